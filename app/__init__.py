"""ontick: train a robot policy, serve it on time, and learn how much delay it survives.

Every command is a function of the same name. Names load on first use, so that serving a policy never
imports a simulator or torch.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ontick.api.admin import arm, command, keys, status, stop, swap
    from ontick.api.adopt import adopt
    from ontick.api.catalog import inspect
    from ontick.api.catalog import list_catalog as list
    from ontick.api.demo import demo
    from ontick.api.evaluate import evaluate_policy_file as eval
    from ontick.api.evaluate import replay
    from ontick.api.excite import excite
    from ontick.api.identify import identify
    from ontick.api.init import init
    from ontick.api.margin import margin
    from ontick.api.robot import check_signs, connect, dry_run, robot, scan_robot
    from ontick.api.robustness import report, study
    from ontick.api.serve import serve
    from ontick.api.simulate import run, sim
    from ontick.api.train import export, train
    from ontick.core.errors import BadInput, Diverged, HardwareFault, OntickError
    from ontick.core.policy.channels import Channel, Command
    from ontick.robot_bridge.interface import Robot
    from ontick.sim_bridge.environment.task import Task, TrackedSignal
    from ontick.sim_bridge.physics.equations import Equations

__all__ = [
    "BadInput",
    "Channel",
    "Command",
    "Diverged",
    "Equations",
    "HardwareFault",
    "OntickError",
    "Robot",
    "Task",
    "TrackedSignal",
    "adopt",
    "arm",
    "check_signs",
    "command",
    "connect",
    "demo",
    "dry_run",
    "eval",
    "excite",
    "export",
    "identify",
    "init",
    "inspect",
    "keys",
    "list",
    "margin",
    "replay",
    "report",
    "robot",
    "run",
    "scan_robot",
    "serve",
    "sim",
    "status",
    "stop",
    "study",
    "swap",
    "train",
]

_NAMES_BY_MODULE = {
    "api.adopt": ("adopt",),
    "api.catalog": ("inspect", "list"),
    "core.policy.channels": ("Channel", "Command"),
    "core.errors": ("BadInput", "Diverged", "HardwareFault", "OntickError"),
    "api.demo": ("demo",),
    "api.admin": ("arm", "command", "keys", "status", "stop", "swap"),
    "api.margin": ("margin",),
    "api.robustness": ("report", "study"),
    "api.evaluate": ("eval", "replay"),
    "api.robot": ("check_signs", "connect", "dry_run", "robot", "scan_robot"),
    "api.serve": ("serve",),
    "robot_bridge.interface": ("Robot",),
    "sim_bridge.environment.task": ("Task", "TrackedSignal"),
    "sim_bridge.physics.equations": ("Equations",),
    "api.simulate": ("run", "sim"),
    "api.excite": ("excite",),
    "api.identify": ("identify",),
    "api.init": ("init",),
    "api.train": ("export", "train"),
}
_MODULES_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_DEFINITION_NAMES = {"eval": "evaluate_policy_file", "list": "list_catalog"}
"""These functions are defined under other names, so that they do not shadow builtins."""


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'ontick' has no attribute {name!r}")
    module = importlib.import_module(f"ontick.{_MODULES_BY_NAME[name]}")
    return getattr(module, _DEFINITION_NAMES.get(name, name))


def __dir__() -> tuple[str, ...]:
    return tuple(_MODULES_BY_NAME)


if "gymnasium" in sys.modules:
    importlib.import_module("ontick.envs")
