"""The robot config that `adopt` writes for a Unitree robot."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ontick.core.errors import BadInput
from ontick.core.policy.contract import Contract
from ontick.robot_bridge.drivers.unitree.config import MOTOR_NAMES
from ontick.robot_bridge.drivers.unitree.draft import draft_settings
from ontick.sim_bridge.task_file.yaml_writer import format_entry, round_significant

if TYPE_CHECKING:
    from ontick.trainer.onnx_export.adoption.locomotion import PdJoint

_START_DURATION_S = 2.0
_HEADER = """\
# Written by `ontick adopt`. The gains, the pose and the bounds are the policy's own.
# Once armed, the robot moves to the pose, holds it, and blends into the policy.
"""
_NETWORK_COMMENT = (
    "Unitree's simulator uses lo and domain 1. For the robot, name its interface, and domain 0."
)


def format_robot_config(
    contract: Contract, joints: Mapping[str, PdJoint], default_pose: Mapping[str, float]
) -> str:
    """Return the config's text, or raise BadInput if no Unitree robot has the policy's channels."""
    gains = {name: (joint.stiffness, joint.damping) for name, joint in joints.items()}
    settings = draft_settings(contract.observations, contract.actions, gains)
    for joint in settings["joints"].values():  # the contract's bounds are float32
        joint.update({key: round_significant(value, 6) for key, value in joint.items()})
    entries = {
        "name": settings["robot"],
        "stop": "damp",
        "start": "pose",
        "start_s": _START_DURATION_S,
        "pose": {action.name: default_pose[action.name] for action in contract.actions},
    }
    driver_text = "".join(
        format_entry(key, value, _NETWORK_COMMENT if key == "interface" else "")
        for key, value in (settings | {"domain": 1}).items()
    )
    guard_text = "".join(format_entry(key, value) for key, value in entries.items())
    return f"{_HEADER}{guard_text}unitree:\n{textwrap.indent(driver_text, '  ')}"


def validate_motor_order(joint_names: list[str]) -> None:
    """Raise BadInput unless a model's order, by which `deploy.yaml` was read, is that of a robot's motors."""
    if joint_names not in MOTOR_NAMES.values():
        raise BadInput("the model's motors are not in the robot's order; use the model from unitree_mujoco")
