"""Resolves a task file's start pose, default pose and randomization against its model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.config.types import Pair
from ...core.errors import BadInput, error_context, make_unknown_name_error, validate_range
from ...core.pipeline.injection import to_range
from ..physics.model import ModelInfo, Range
from ..physics.randomization import RandomizationRanges
from .patterns import expand_keys
from .schema import RandomizationConfig, TaskFile

_BASE_ANGLES = ("base_roll", "base_pitch", "base_yaw")


class EpisodeStart(NamedTuple):
    """Where episodes begin."""

    ranges: Array
    """As `TaskDefinition.start_ranges`."""
    default_pose: dict[str, float]


def resolve_start(
    task_file: TaskFile, info: ModelInfo, joints: Sequence[str], has_free_base: bool
) -> EpisodeStart:
    """A joint starts at `start`, else at `default_pose`, else at the keyframe, else as in the model."""
    model_pose = {name: info.joints[name].initial_position for name in joints}
    if task_file.keyframe is not None:
        if task_file.keyframe not in info.keyframes:
            raise make_unknown_name_error("keyframe", task_file.keyframe, info.keyframes)
        model_pose = {name: info.keyframes[task_file.keyframe][name] for name in joints}
    with error_context("default_pose"):
        default_pose = expand_keys(task_file.default_pose, joints, "listed joint")
        _validate_positions(info, _to_ranges(default_pose))
    velocity_names = [f"{name}_velocity" for name in joints]
    with error_context("start"):
        valid_names = [*joints, *velocity_names, *_BASE_ANGLES * has_free_base]
        ranges = _to_ranges(_expand_start(task_file.start, joints, valid_names))
        _validate_positions(info, {name: ranges[name] for name in joints if name in ranges})
    positions = [ranges.get(name, to_range(default_pose.get(name, model_pose[name]))) for name in joints]
    others = [ranges.get(name, (0.0, 0.0)) for name in (*velocity_names, *_BASE_ANGLES)]
    if task_file.keyframe is None:
        model_pose = {name: (low + high) / 2 for name, (low, high) in zip(joints, positions, strict=True)}
    return EpisodeStart(np.array(positions + others).T, model_pose | default_pose)


def resolve_randomization(
    config: RandomizationConfig,
    info: ModelInfo,
    movable_links: Sequence[str],
    joints: Sequence[str],
    strengths: Mapping[str, float],
) -> RandomizationRanges:
    """Return the ranges to sample. A single `mass` applies to each of `movable_links`.

    `strengths` has each action's constant factor, which multiplies its range in `motors`.
    """
    if isinstance(config.mass, dict):
        mass_scales = _to_ranges(expand_keys(config.mass, info.links, "link"))
    else:
        mass_scales = dict.fromkeys(movable_links, _to_ranges({"mass": config.mass})["mass"])
    motor_ranges = _resolve_scales("motors", config.motors, list(strengths), "action")
    motor_scales = [
        (low * strength, high * strength)
        for (low, high), strength in zip(motor_ranges, strengths.values(), strict=True)
    ]
    friction_scales = _resolve_scales("joint_friction", config.joint_friction, joints, "listed joint")
    ground_friction = _to_ranges({"ground_friction": config.ground_friction or 0})["ground_friction"]
    return RandomizationRanges(
        mass_scales={name: scale for name, scale in mass_scales.items() if scale != (1, 1)},
        motor_scales=None if set(motor_scales) <= {(1, 1)} else motor_scales,
        joint_friction_scales=None if set(friction_scales) <= {(1, 1)} else friction_scales,
        ground_friction=None if config.ground_friction is None else ground_friction,
    )


def _resolve_scales(
    key: str, setting: float | Pair[float] | dict[str, float | Pair[float]], names: Sequence[str], kind: str
) -> list[Range]:
    """Return the range for each of `names`. One that a mapping leaves out is not randomized."""
    if not isinstance(setting, dict):
        return [_to_ranges({key: setting})[key]] * len(names)
    with error_context(key):
        ranges = _to_ranges(expand_keys(setting, names, kind))
    return [ranges.get(name, (1.0, 1.0)) for name in names]


def _expand_start(
    entries: Mapping[str, float | Pair[float]], joints: Sequence[str], valid_names: Sequence[str]
) -> dict[str, float | Pair[float]]:
    """A pattern sets positions, unless it ends in `_velocity`, so that `*` does not also set speeds."""
    position_entries = {
        key: value
        for key, value in entries.items()
        if set(key) & set("*?[") and not key.endswith("_velocity") and not key.startswith("base_")
    }
    other_entries = {key: value for key, value in entries.items() if key not in position_entries}
    return expand_keys(position_entries, joints, "listed joint") | expand_keys(
        other_entries, valid_names, "signal"
    )


def _validate_positions(info: ModelInfo, ranges: Mapping[str, Range]) -> None:
    for name, (low, high) in ranges.items():
        limits = info.joints[name].position_limits
        if limits and (low < limits[0] or high > limits[1]):
            raise BadInput(f"{name} moves only from {limits[0]:g} to {limits[1]:g}, got [{low:g}, {high:g}]")


def _to_ranges(values: Mapping[str, float | Pair[float]]) -> dict[str, Range]:
    ranges = {name: to_range(value) for name, value in values.items()}
    for name, (low, high) in ranges.items():
        validate_range(name, low, high)
    return ranges
