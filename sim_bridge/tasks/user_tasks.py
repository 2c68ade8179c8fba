"""A user's own task: a Gymnasium id, or `module:attribute` for a `Task` or a Gymnasium environment."""

import dataclasses
from collections.abc import Iterable
from functools import partial

import gymnasium

from ...core.config.user_modules import get_source_files, import_user_module
from ...core.errors import BadInput, error_context, make_unknown_name_error
from ..environment.task import Task
from ..physics.gymnasium_physics import create_gymnasium_task


def load_user_task(name: str, builtin_names: Iterable[str]) -> Task:
    """Import or make the task `name`. `builtin_names` are suggested if there is none."""
    module_name, _, attribute = name.rpartition(":")
    with error_context(f"task {name!r}"):
        module = import_user_module(module_name) if module_name else None
        definition = getattr(module, attribute, None)
        if definition is None and attribute in gymnasium.registry:
            definition = partial(gymnasium.make, attribute, disable_env_checker=True)
        if definition is not None:
            task = definition() if callable(definition) else definition
            if isinstance(task, gymnasium.Env) and callable(definition):
                task = create_gymnasium_task(task, definition)
            if not isinstance(task, Task):
                raise BadInput(
                    "expected a Task, or a callable that makes a Task or a Gymnasium environment, "
                    f"got {type(task).__name__}"
                )
            return dataclasses.replace(task, files=(*task.files, *get_source_files(module)))
    raise make_unknown_name_error("task", name, [*builtin_names, *gymnasium.registry])
