"""The built-in tasks, and how a name becomes a task."""

import dataclasses
import importlib
import os
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from ...core.errors import BadInput, require_extra
from ...core.files import PathLike, validate_new_path
from ..environment.options import DEFAULT_OPTIONS, TaskOptions
from ..environment.task import Task

_TASK_FILE_DIRECTORY = Path(str(resources.files("ontick.configs"))) / "tasks"


class TaskEntry(NamedTuple):
    """A built-in task. `reference` is MODULE:ATTRIBUTE in this package, or a file in `configs/tasks`."""

    reference: str
    gym_name: str
    summary: str


BUILTIN_TASKS = {
    "point-mass": TaskEntry("point_mass:TASK", "PointMass", "push a mass to the end of a track"),
    "cartpole": TaskEntry("cartpole:TASK", "CartPole", "balance a pole by pushing its cart left or right"),
    "acrobot": TaskEntry("acrobot:TASK", "Acrobot", "swing two links up with a motor at the elbow"),
    "mountain-car": TaskEntry("mountain_car:TASK", "MountainCar", "rock a weak car up a hill"),
    "pendulum": TaskEntry("pendulum:TASK", "Pendulum", "swing a pendulum up and hold it"),
    "inverted-pendulum": TaskEntry(
        "inverted_pendulum:SINGLE", "InvertedPendulum", "PyBullet: balance a pole on a cart"
    ),
    "inverted-double-pendulum": TaskEntry(
        "inverted_pendulum:DOUBLE", "InvertedDoublePendulum", "PyBullet: balance two poles on a cart"
    ),
    "hopper": TaskEntry("walkers:HOPPER", "Hopper", "PyBullet: hop on one leg"),
    "walker2d": TaskEntry("walkers:WALKER2D", "Walker2D", "PyBullet: walk on two legs in a plane"),
    "ant": TaskEntry("walkers:ANT", "Ant", "PyBullet: walk on four legs"),
    "humanoid": TaskEntry("walkers:HUMANOID", "Humanoid", "PyBullet: walk with 17 joints"),
    "quadruped": TaskEntry("quadruped.yaml", "Quadruped", "MuJoCo: an A1 follows velocity commands"),
    "arm-reach": TaskEntry("arm-reach.yaml", "ArmReach", "MuJoCo: a KUKA iiwa reaches for commanded points"),
}


def find_builtin_name(name: str) -> str | None:
    """Return the built-in task that `name` means, however it is capitalised or joined."""
    key = name.lower().replace("_", "-")
    return key if key in BUILTIN_TASKS else None


def is_task_file(name: str) -> bool:
    """Return whether `name` has the extension of a task file."""
    return name.lower().endswith((".yaml", ".yml"))


def find_task_file(name: str) -> Path | None:
    """Return the task file that defines the task `name`, which may be a built-in one, or None."""
    if builtin_name := find_builtin_name(name):
        reference = BUILTIN_TASKS[builtin_name].reference
        return _TASK_FILE_DIRECTORY / reference if is_task_file(reference) else None
    return Path(name) if is_task_file(name) else None


def validate_new_task_path(path: PathLike) -> None:
    """Raise BadInput unless a task file can be created at `path`."""
    validate_new_path(path)
    if not is_task_file(os.fspath(path)):
        raise BadInput(f"{path}: a task file's name ends in .yaml")


def get_task_label(name: str) -> str:
    """Return the task's name for a policy file. A task file's directory is private, so it is left out."""
    return Path(name).name if is_task_file(name) else find_builtin_name(name) or name


def load_task(name: str, options: TaskOptions = DEFAULT_OPTIONS, *, all_signals: bool = False) -> Task:
    """Load a built-in task, a task file, a Gymnasium id or `module:attribute`. All but the first run code.

    With `all_signals`, a task file measures the signals that nothing in it reads.
    """
    task_path = find_task_file(name)
    if options.engine and not task_path:
        raise BadInput(f"engine={options.engine} applies only to a task file, and {name} is not one")
    with require_extra("sim"):
        if task_path:
            from ..task_file.builder import load_task_file

            task = load_task_file(task_path, options, all_signals=all_signals)
        elif builtin_name := find_builtin_name(name):
            module_name, _, attribute = BUILTIN_TASKS[builtin_name].reference.partition(":")
            task = getattr(importlib.import_module(f"{__package__}.{module_name}"), attribute)
        else:
            from .user_tasks import load_user_task

            task = load_user_task(name, BUILTIN_TASKS)
    for key in options.fixed_dynamics:
        if key not in task.nominal_dynamics:
            reason = "its model has none" if task_path else "it is not a task file"
            raise BadInput(f"{key} does not apply to {name}: {reason}")
    if options.dynamics_noise:
        if task.fixed_step:
            raise BadInput(f"{name} hides its state, so it takes no dynamics_noise")
        task = dataclasses.replace(task, dynamics_noise=options.dynamics_noise)
    if options.command:
        task = dataclasses.replace(task, held_commands={**task.held_commands, **options.command})
    return task
