"""Resolves a training config from presets, a file and overrides."""

import os
from collections.abc import Mapping, Set
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from ..core.config.conversion import convert_settings, validate_settings
from ..core.config.yaml_loader import load_yaml, merge_mappings, parse_yaml
from ..core.errors import BadInput, error_context, make_unknown_name_error
from ..core.files import PathLike
from ..core.logger import logger
from ..core.pipeline.injection import Injection
from ..sim_bridge.tasks import registry
from .config import TrainConfig
from .derived_defaults import DEFAULT_LEARNER, derive_live_defaults, derive_training_defaults
from .fine_tuning.source import load_network_settings

_PRESET_DIRECTORY = resources.files("ontick.configs")
_NON_TUNING_KEYS = {
    *Injection.__struct_fields__,
    *("task", "inherit", "learner", "rate_hz", "seed", "dynamics_noise", "limits", "device", "workers"),
    *("train_s", "train_episodes", "target_return", "max_wall_s", "evaluations", "eval_episodes"),
    *("max_stalled_evaluations", "init", "recordings", "live", "rest_s", "exploration_slew_per_s"),
}
_OTHER_LEARNERS_KEYS = {
    *("modes", "curvature", "squash", "levels", "branching"),
    *("features", "tilings", "tile_width", "per_tick"),
}


@cache
def list_presets() -> list[str]:
    """Return the names of the presets that come with ontick."""
    file_names = [file.name for file in _PRESET_DIRECTORY.iterdir()]
    return sorted(name.removesuffix(".yaml") for name in file_names if name.endswith(".yaml"))


def resolve_config(
    source: PathLike | None, overrides: Mapping[str, Any], base_directory: Path = Path()
) -> TrainConfig:
    """Merge a task file's derived defaults, the task's preset, the preset or file `source`, and `overrides`.

    A path in `overrides` is relative to `base_directory`.
    """
    source_data = {} if source is None else _load_source(source)
    with _source_error_context(source):
        validate_settings(source_data, TrainConfig)
    overrides = _resolve_paths(overrides, base_directory)
    validate_settings(overrides, TrainConfig)
    with _source_error_context(source):
        task_name = _resolve_task_name(overrides.get("task", source_data.get("task")), base_directory)
    if registry.find_builtin_name(str(source)):  # a task's own preset does not apply to another task
        source_data = {}
    is_preset = _normalize_name(str(source)) in list_presets()
    init = overrides.get("init", source_data.get("init"))
    network_settings = load_network_settings(init) if init else {}
    learner = overrides.get("learner", None if is_preset and init else source_data.get("learner"))
    if isinstance(learner, str) and _normalize_name(learner) != network_settings.get("learner"):
        network_settings = {}
    # The network of `init` replaces a preset's, but not one that the user has described.
    source_data = source_data | network_settings if is_preset else network_settings | source_data
    task_preset = _load_task_preset(task_name, overrides.get("learner", source_data.get("learner")))
    with _source_error_context(source):
        data = merge_mappings(source_data, overrides)
        with error_context("inherit"):
            inherits = convert_settings(data.get("inherit", True), bool)
        if inherits and data.get("live") and registry.find_task_file(task_name):
            live_defaults = derive_live_defaults(registry.load_task(task_name), is_fine_tuning=bool(init))
            data = merge_mappings(live_defaults, data)
        if inherits:
            data = merge_mappings(task_preset, data)
        if isinstance(data.get("learner"), str):
            data["learner"] = _normalize_name(data["learner"])
    file_keys = source_data.keys() | task_preset.keys()
    if inherits and registry.find_task_file(task_name) and _uses_derived_defaults(data, file_keys):
        defaults = derive_training_defaults(registry.load_task(task_name))
        data = merge_mappings(defaults, data) | {"learner": DEFAULT_LEARNER}
    with _source_error_context(source):
        # The result is complete, so a saved copy keeps its meaning when a preset changes.
        return convert_settings(data | {"task": task_name, "inherit": False}, TrainConfig)


def _uses_derived_defaults(data: Mapping[str, Any], file_keys: Set[str]) -> bool:
    """A file's tuned settings can fail on top of those derived for another learner, so it must name that one.

    An override adjusts the learner that would run without it, unless only other learners have its key.
    """
    if data.get("learner") is not None:
        return bool(data["learner"] == DEFAULT_LEARNER)
    tuning_keys = sorted((file_keys - _NON_TUNING_KEYS) | (data.keys() & _OTHER_LEARNERS_KEYS))
    if tuning_keys:
        logger.info(
            "%s set without a learner, so the plain defaults apply; "
            "learner=%s would derive the other settings from the task",
            ", ".join(tuning_keys),
            DEFAULT_LEARNER,
        )
    return not tuning_keys


def _source_error_context(source: PathLike | None) -> AbstractContextManager[None]:
    return nullcontext() if source is None else error_context(source)


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "-")


def _resolve_task_name(task: object, base_directory: Path) -> str:
    name = os.fspath(task) if isinstance(task, os.PathLike) else task
    if not isinstance(name, str):
        raise BadInput("needs a task, such as 'task: pendulum' or --task pendulum")
    if registry.is_task_file(name):
        return str((base_directory / name).resolve())
    return registry.find_builtin_name(name) or name


def _resolve_paths(settings: Mapping[str, Any], base_directory: Path) -> dict[str, Any]:
    """Return `settings` with absolute paths in `init` and `recordings`, which may also be a single path."""

    def resolve_path(value: object) -> object:
        return str((base_directory / value).resolve()) if isinstance(value, str | os.PathLike) else value

    resolved = dict(settings)
    if "init" in settings:
        resolved["init"] = resolve_path(settings["init"])
    if "recordings" in settings:
        paths = settings["recordings"]
        resolved["recordings"] = [*map(resolve_path, paths if isinstance(paths, list | tuple) else [paths])]
    return resolved


def _load_source(source: PathLike) -> dict[str, Any]:
    preset_name = _normalize_name(str(source))
    if preset_name in list_presets():
        return _load_preset(preset_name)
    path = Path(source).absolute()
    if not (path.suffix or path.exists()):
        raise make_unknown_name_error("preset", str(source), list_presets())
    data = load_yaml(source)
    if "model" in data or "joints" in data:
        if not registry.is_task_file(path.name):
            raise BadInput(f"{source}: a task file's name ends in .yaml")
        return {"task": str(path)}
    data = _resolve_paths(data, path.parent)
    task_name = data.get("task")
    if isinstance(task_name, str) and registry.is_task_file(task_name):
        return data | {"task": str(path.parent / task_name)}
    return data


def _load_task_preset(task_name: str, learner: object) -> dict[str, Any]:
    """Return a built-in task's preset, or a task file's `training` section.

    A preset that is tuned for `naf-spline` may have a companion, TASK-dal, for the other learners.
    """
    if task_name in registry.BUILTIN_TASKS:
        is_other_learner = isinstance(learner, str) and _normalize_name(learner) != DEFAULT_LEARNER
        has_companion = f"{task_name}-dal" in list_presets()
        return _load_preset(f"{task_name}-dal" if is_other_learner and has_companion else task_name)
    if not registry.is_task_file(task_name):
        return {}
    data = load_yaml(task_name).get("training", {})
    with error_context(f"{task_name}: training"):
        if not isinstance(data, dict):
            raise BadInput(f"expected lines of 'key: value', got {data!r}")
        validate_settings(data, TrainConfig)
    return data


@cache
def _load_preset(name: str) -> dict[str, Any]:
    data: dict[str, Any] = parse_yaml(_PRESET_DIRECTORY.joinpath(f"{name}.yaml").read_bytes())
    return data
