"""`init`: a first task file for a model, or a first robot config for a task."""

import os
from pathlib import Path
from typing import Literal, overload

import msgspec

from ontick.core.errors import BadInput, error_context, make_unknown_name_error, require_extra
from ontick.core.files import PathLike, validate_new_path, write_new_file
from ontick.core.policy.channels import get_names
from ontick.sim_bridge.tasks import registry


class TaskDraft(msgspec.Struct, frozen=True):
    """A task file that has been written, and the names of its channels."""

    task: str
    observations: list[str]
    actions: list[str]


class RobotDraft(msgspec.Struct, frozen=True):
    """A robot config that has been written, and the names of its task's channels."""

    config: str
    observations: list[str]
    actions: list[str]


@overload
def init(model: PathLike, *, out: PathLike, base: Literal["fixed", "free"] | None = None) -> TaskDraft: ...
@overload
def init(model: PathLike, *, out: PathLike, base: None = None, driver: str) -> RobotDraft: ...
def init(
    model: PathLike,
    *,
    out: PathLike,
    base: Literal["fixed", "free"] | None = None,
    driver: str | None = None,
) -> TaskDraft | RobotDraft:
    """Draft a task file for a robot model and check that it runs, or draft a robot config for a task.

    - `model`: the URDF or MJCF file. With `driver`, a task file or a task's name.
    - `out`: the new task file, or the new robot config.
    - `base`: `"fixed"` attaches the base to the world, and `"free"` lets it move on the ground. The default
      is the model's own, or a guess for URDF.
    - `driver`: `"dynamixel"`, `"feetech"`, `"serial"`, `"ros2"` or `"unitree"`.

    Returns the file's path (`task` or `config`) and the names of its channels. Raises `BadInput` if `out`
    exists, the model cannot be simulated or the driver lacks a channel of the task, and `OntickError` if the
    simulation is unstable.
    """
    if driver is None:
        return _write_task_file(model, out, base)
    if base is not None:
        raise BadInput("base is for a task file, and cannot be combined with driver")
    return _write_robot_config(os.fspath(model), out, driver)


def _write_robot_config(task_name: str, out: PathLike, driver: str) -> RobotDraft:
    from ontick.api.robot_draft import TEMPLATES, draft_robot_config

    if driver not in TEMPLATES:
        raise make_unknown_name_error("driver", driver, TEMPLATES)
    if task_name.lower().endswith((".urdf", ".xml")):
        raise BadInput(f"{task_name}: driver needs a task, not a model; first draft one without driver")
    validate_new_path(out)
    task = registry.load_task(task_name)
    with error_context(task_name):
        text = draft_robot_config(task, task_name, driver)
    with write_new_file(out) as temporary_path:
        temporary_path.write_text(text, "utf-8")
    return RobotDraft(os.fspath(out), get_names(task.observations), get_names(task.actions))


def _write_task_file(model: PathLike, out: PathLike, base: Literal["fixed", "free"] | None) -> TaskDraft:
    if registry.is_task_file(os.fspath(model)):
        raise BadInput(f"{model} is a task file; to draft a robot config for it, give a driver")
    if base not in (None, "fixed", "free"):
        raise make_unknown_name_error("base", base, ("fixed", "free"))
    registry.validate_new_task_path(out)
    with require_extra("sim"):
        from ontick.sim_bridge.physics.engines import load_referenced_model
        from ontick.sim_bridge.task_file.builder import load_task_file
        from ontick.sim_bridge.task_file.draft import draft_task_file
    reference = os.fspath(model)
    text = draft_task_file(load_referenced_model(reference, Path(), {}), reference, Path(out), base)
    with write_new_file(out) as temporary_path:
        temporary_path.write_text(text, "utf-8")
        task = load_task_file(temporary_path, label=out)
    return TaskDraft(os.fspath(out), get_names(task.observations), get_names(task.actions))
