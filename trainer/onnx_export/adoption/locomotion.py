"""A velocity-tracking policy as another stack describes it, and the task file that matches it."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ....core.errors import BadInput, make_unknown_name_error
from ....core.policy.channels import get_bounds, get_indices
from ....sim_bridge.environment.task import Task
from ....sim_bridge.physics.model import ModelInfo, Range
from ....sim_bridge.task_file.yaml_writer import format_entry, format_model_path, round_significant
from .spec import AdoptSpec

COMMAND_UNITS = {"vx": "m/s", "vy": "m/s", "wz": "rad/s"}
GYRO = ("gyro_x", "gyro_y", "gyro_z")
GRAVITY = ("gravity_x", "gravity_y", "gravity_z")
BASE_VELOCITY = ("base_velocity_x", "base_velocity_y", "base_velocity_z")
_MAX_TILT_GRAVITY_Z = -0.5
"""An episode fails at a tilt of 60 degrees."""


class PdJoint(NamedTuple):
    """A joint under PD position control."""

    stiffness: float
    damping: float
    max_torque: float | None = None
    """Used if the model has no limit."""


class LocomotionPolicy(NamedTuple):
    """`spec` has no task. Its robot channels are signals of the task that `format_task_file` writes."""

    spec: AdoptSpec
    default_pose: Mapping[str, float]
    """Of every joint that the policy observes or drives."""
    driven_joints: Mapping[str, PdJoint]
    command_ranges: Sequence[Range]
    """Of vx, vy and wz, or empty."""
    notes: Sequence[str] = ()
    """What the description left out, for the head of the task file."""


def format_task_file(policy: LocomotionPolicy, info: ModelInfo, model_reference: str, task_path: Path) -> str:
    """Return the text of a task file at `task_path`, in which the policy runs as it was trained."""
    joints = {
        name: _describe_joint(name, policy.driven_joints.get(name), info) for name in policy.default_pose
    }
    joint_signals = {name + suffix for name in joints for suffix in ("", "_velocity")}
    robot_signals = [name for term in policy.spec.inputs if term.source == "robot" for name in term.names]
    other_signals = [name for name in robot_signals if name not in {*joint_signals, *GYRO, *GRAVITY}]
    entries: dict[str, Any] = {
        "model": format_model_path(model_reference, task_path),
        "base": "free",
        "base_rate_hz": policy.spec.rate_hz,
        "episode_s": 10,
        "joints": joints,
        "default_pose": dict(policy.default_pose),
        "imu": {"link": info.root_link, "observe": ["gyro", "gravity"]},
    }
    if other_signals:
        entries["observe"] = other_signals
    if policy.command_ranges:
        entries["commands"] = {
            name: {"unit": unit, "low": low, "high": high, "default": min(max(0, low), high)}
            for (name, unit), (low, high) in zip(
                COMMAND_UNITS.items(), map(_widen_empty_range, policy.command_ranges), strict=True
            )
        }
        entries["reward"] = [
            {
                "of": ["base_forward_speed", "base_left_speed"],
                "target": ["vx", "vy"],
                "shape": "bell",
                "width": 0.5,
            },
            {"of": "base_yaw_rate", "target": "wz", "shape": "bell", "width": 0.5, "weight": 0.5},
        ]
    else:
        entries["alive"] = 1
    entries["stay_within"] = {"gravity_z": [-1.1, _MAX_TILT_GRAVITY_Z]}
    header = [
        "Written by `ontick adopt`. The gains, the default pose and the rate are the policy's own.",
        "The targets reach past each joint's limits, as far as its torque keeps rising.",
        "The reward is for tracking the commands, and an episode fails at a tilt of 60 degrees.",
        *policy.notes,
    ]
    return "".join(
        [*(f"# {line}\n" for line in header), *(format_entry(*entry) for entry in entries.items())]
    )


def limit_actions_to_task(spec: AdoptSpec, task: Task) -> AdoptSpec:
    """Return `spec` with its action bounds, which may be infinite, within the task's."""
    actions = spec.actions
    indices = get_indices(task.actions, actions.names)
    task_lows, task_highs = get_bounds(task.actions)
    lows = np.maximum(actions.get_values("low", actions.names, -np.inf), task_lows[indices])
    highs = np.minimum(actions.get_values("high", actions.names, np.inf), task_highs[indices])
    return replace(spec, actions=replace(actions, low=tuple(lows.tolist()), high=tuple(highs.tolist())))


def _describe_joint(name: str, pd: PdJoint | None, info: ModelInfo) -> dict[str, Any] | None:
    if name not in info.joints:
        raise make_unknown_name_error(f"joint of {info.files[0].name}", name, info.joints)
    if pd is None:
        return None
    joint = info.joints[name]
    max_torque = joint.max_torque or pd.max_torque
    if max_torque is None:
        raise BadInput(f"{info.files[0].name} gives no torque limit for {name!r}; add one to the model")
    if pd.stiffness <= 0:
        raise BadInput(f"the stiffness of {name!r} is {pd.stiffness:g}, so it is not under position control")
    low, high = joint.position_limits or (-math.tau, math.tau)
    saturation_error = max_torque / pd.stiffness
    return {
        "drive": "position",
        "stiffness": pd.stiffness,
        "damping": pd.damping,
        "max_torque": max_torque,
        "targets": [round_significant(low - saturation_error), round_significant(high + saturation_error)],
    }


def _widen_empty_range(limits: Range) -> Range:
    """A policy may be trained with a constant command, and a channel's range cannot be empty."""
    low, high = limits
    return (low, high) if low != high else (low, low + 1e-6)
