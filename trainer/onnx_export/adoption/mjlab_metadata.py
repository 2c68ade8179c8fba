"""Reads the metadata that mjlab attaches to an exported policy: comma-separated text, to 3 decimals."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....core.errors import BadInput, error_context, make_unknown_name_error
from ....sim_bridge.physics.model import ModelInfo
from .locomotion import BASE_VELOCITY, COMMAND_UNITS, GRAVITY, GYRO, LocomotionPolicy, PdJoint
from .spec import ActionSpec, AdoptSpec, InputTerm

_REQUIRED_KEYS = (
    "joint_names",
    "joint_stiffness",
    "joint_damping",
    "default_joint_pos",
    "observation_names",
    "action_scale",
)
_VELOCITY_TASK_RANGES = ((-1.0, 1.0), (-1.0, 1.0), (-0.5, 0.5))
_ACTION_SCALE_PER_SATURATION_ERROR = 0.25
"""mjlab's robots set action_scale to this fraction of effort_limit / stiffness."""


def is_mjlab_export(metadata: Mapping[str, str]) -> bool:
    """Return whether an ONNX model's metadata is mjlab's."""
    return "observation_names" in metadata and "joint_names" in metadata


def read_mjlab_metadata(metadata: Mapping[str, str], info: ModelInfo, rate_hz: float) -> LocomotionPolicy:
    """Translate the metadata of a policy for mjlab's velocity task, which was trained at `rate_hz`."""
    for key in _REQUIRED_KEYS:
        if key not in metadata:
            raise BadInput(f"its mjlab metadata has no {key}")
    joints = _split_names(metadata["joint_names"])
    default_pose = dict(zip(joints, _parse_numbers(metadata, "default_joint_pos", len(joints)), strict=True))
    inputs = _read_terms(metadata, default_pose, info)
    driven_joints = _find_driven_joints(joints, len(_split_names(metadata["joint_stiffness"])), info)
    stiffnesses, dampings, scales = (
        _parse_numbers(metadata, key, len(driven_joints))
        for key in ("joint_stiffness", "joint_damping", "action_scale")
    )
    actions = ActionSpec(
        names=tuple(driven_joints),
        scale=tuple(scales),
        offset=tuple(default_pose[name] for name in driven_joints),
    )
    return LocomotionPolicy(
        spec=AdoptSpec(rate_hz=rate_hz, inputs=tuple(inputs), actions=actions),
        default_pose=default_pose,
        driven_joints={
            name: PdJoint(
                stiffness, damping, round(abs(scale) * stiffness / _ACTION_SCALE_PER_SATURATION_ERROR, 2)
            )
            for name, stiffness, damping, scale in zip(
                driven_joints, stiffnesses, dampings, scales, strict=True
            )
        },
        command_ranges=_VELOCITY_TASK_RANGES if any(term.source == "command" for term in inputs) else (),
        notes=(
            "mjlab exports no command ranges; these are the defaults of its velocity task.",
            "It exports no armature either: if the model has none, add each joint's rotor_inertia.",
            "Where the model has no torque limit, max_torque is 4 x action_scale x stiffness.",
        ),
    )


def _find_driven_joints(joints: Sequence[str], driven_count: int, info: ModelInfo) -> list[str]:
    """`joint_names` lists all joints and the gains only the actuated ones, which the model identifies."""
    if driven_count == len(joints):
        return list(joints)
    actuated_joints = {actuator.joint for actuator in info.actuators.values()}
    independent_joints = {name for name, joint in info.joints.items() if not joint.is_coupled}
    driven_joints = [name for name in joints if name in (actuated_joints or independent_joints)]
    if len(driven_joints) != driven_count:
        raise BadInput(
            f"its metadata has gains for {driven_count} of {len(joints)} joints, but {info.files[0].name} "
            f"actuates {len(driven_joints)} of them; give a model with an actuator on each driven joint"
        )
    return driven_joints


def _read_terms(
    metadata: Mapping[str, str], default_pose: Mapping[str, float], info: ModelInfo
) -> list[InputTerm]:
    joints = tuple(default_pose)
    has_velocimeter = "imu_lin_vel" in info.sensors
    known_terms: dict[str, dict[str, Any]] = {
        "base_lin_vel": {
            "source": "robot",
            "names": _list_axes("imu_lin_vel") if has_velocimeter else BASE_VELOCITY,
        },
        "base_ang_vel": {
            "source": "robot",
            "names": _list_axes("imu_ang_vel") if "imu_ang_vel" in info.sensors else GYRO,
        },
        "projected_gravity": {"source": "robot", "names": GRAVITY},
        "joint_pos": {"source": "robot", "names": joints, "offset": tuple(default_pose.values())},
        "joint_vel": {"source": "robot", "names": tuple(f"{name}_velocity" for name in joints)},
        "actions": {"source": "previous_action"},
        "command": {"source": "command", "names": tuple(COMMAND_UNITS)},
    }
    names = _split_names(metadata["observation_names"])
    for name in names:
        if name not in known_terms:
            raise make_unknown_name_error("observation term", name, known_terms)
    if "command" in names and (command_names := metadata.get("command_names", "twist")) not in (
        "twist",
        "base_velocity",
    ):
        raise BadInput(
            f"unknown command term {command_names!r} (only a velocity command, twist, is supported)"
        )
    scales = _parse_entries(metadata, "observation_terms_scale", len(names), default="1")
    clips = _parse_entries(metadata, "observation_terms_clip", len(names), default="-inf;inf")
    history_lengths = _parse_entries(metadata, "observation_terms_history_length", len(names), default="0")
    return [
        InputTerm(
            **known_terms[name],
            scale=scale[0] if len(scale) == 1 else tuple(scale),
            clip=None if all(map(math.isinf, clip)) else (clip[0], clip[-1]),
            stack=max(round(history_length[0]), 1),
        )
        for name, scale, clip, history_length in zip(names, scales, clips, history_lengths, strict=True)
    ]


def _list_axes(sensor: str) -> tuple[str, ...]:
    return tuple(f"{sensor}_{axis}" for axis in "xyz")


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _parse_numbers(metadata: Mapping[str, str], key: str, count: int) -> list[float]:
    return [entry[0] for entry in _parse_entries(metadata, key, count, default="")]


def _parse_entries(metadata: Mapping[str, str], key: str, count: int, default: str) -> list[list[float]]:
    """Return `count` lists of numbers. A single entry stands for all. A list is `1;2` or `[1, 2]`."""
    text = metadata.get(key, default)
    entries = re.findall(r"\[[^\]]*\]|\([^)]*\)|[^,]+", text)
    with error_context(f"metadata {key}"):
        if len(entries) not in (1, count):
            raise BadInput(f"{len(entries)} values, expected {count}")
        try:
            numbers = [np.array(re.split("[;,]", entry.strip("[]() ")), float).tolist() for entry in entries]
        except ValueError:
            raise BadInput(f"expected numbers, got {text!r}") from None
    return numbers * (count // len(numbers))
