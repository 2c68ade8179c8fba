"""Gives a task's signals their names and units."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.policy.channels import Channel
from ..physics.backend import ANGULAR_VELOCITY, FRAME_DIM
from ..physics.model import ModelInfo
from . import signal_groups as groups
from .schema import ClockConfig
from .signals import Signal, SignalGroup, SignalSet

IMU_VECTORS = ("gyro", "accelerometer", "gravity")


class SignalSources(NamedTuple):
    """The parts of a task that have signals."""

    default_pose: Mapping[str, float]
    """The default position of each listed joint, in their order."""
    actions: Sequence[Channel]
    commands: Sequence[Channel]
    link_frames: Mapping[str, int]
    """The index in `SimulationConfig.frames` of each link that has signals."""
    imu_frame: int | None
    clocks: Mapping[str, ClockConfig]


def create_signals(info: ModelInfo, sources: SignalSources) -> SignalSet:
    """Return all signals. Where two would have one name, it goes to the one that is added first."""
    signals = SignalSet()
    for index, name in enumerate(sources.default_pose):
        signals.add(name, Signal(groups.get_joint_positions, index, _get_position_unit(info, name)))
    for index, command in enumerate(sources.commands):
        signals.add(command.name, Signal(groups.get_setpoints, index, command.unit))
    _add_joint_signals(signals, info, sources.default_pose)
    for index, action in enumerate(sources.actions):
        signals.add(f"{action.name}_action", Signal(groups.get_actions, index, action.unit), "action")
        signals.add(
            f"{action.name}_previous_action",
            Signal(groups.get_previous_actions, index, action.unit),
            "action",
        )
    if sources.imu_frame is not None:
        _add_imu_signals(signals, sources.imu_frame, info.gravity)
    for link, frame_index in sources.link_frames.items():
        _add_link_signals(signals, link, frame_index)
    for name, config in sources.clocks.items():
        clock = groups.Clock(config.period_s, config.offset)
        for column, suffix in enumerate(("phase", "sin", "cos", "swing")):
            signals.add(f"{name}_{suffix}", Signal(clock, column, "1"))
    for name, sensor in info.sensors.items():
        for index, suffix in enumerate(sensor.suffixes):
            signal = Signal(groups.get_sensor_values, sensor.first_column + index, sensor.unit)
            signals.add(name + suffix, signal, "sensor")
    signals.add("time", Signal(groups.get_time, 0, "s"), "episode")
    return signals


def _get_position_unit(info: ModelInfo, joint: str) -> str:
    return "m" if info.joints[joint].is_prismatic else "rad"


def _add_joint_signals(signals: SignalSet, info: ModelInfo, default_pose: Mapping[str, float]) -> None:
    offsets = groups.JointOffsets(tuple(default_pose.values()))
    for index, name in enumerate(default_pose):
        unit = _get_position_unit(info, name)
        parts: dict[str, tuple[SignalGroup, str]] = {
            "velocity": (groups.get_joint_velocities, f"{unit}/s"),
            "acceleration": (groups.get_joint_accelerations, f"{unit}/s^2"),
            "torque": (groups.get_joint_torques, "N" if unit == "m" else "N m"),
            "offset": (offsets, unit),
        }
        if unit == "rad":
            parts |= {"cos": (groups.compute_joint_cosines, "1"), "sin": (groups.compute_joint_sines, "1")}
        for suffix, (group, part_unit) in parts.items():
            signals.add(f"{name}_{suffix}", Signal(group, index, part_unit), "joint")


def _add_imu_signals(signals: SignalSet, frame_index: int, gravity: tuple[float, float, float]) -> None:
    magnitude = math.hypot(*gravity)
    down = tuple(component / magnitude for component in gravity) if magnitude else (0.0, 0.0, -1.0)
    vectors: list[tuple[SignalGroup, str]] = [
        (groups.compute_local_angular_velocities, "rad/s"),
        (groups.ProperAcceleration(gravity), "m/s^2"),
        (groups.LocalDirection(down), "1"),
    ]
    for name, (group, unit) in zip(IMU_VECTORS, vectors, strict=True):
        for axis_index, axis in enumerate("xyz"):
            signals.add(f"{name}_{axis}", Signal(group, 3 * frame_index + axis_index, unit), "imu")
    signals.add("pitch", Signal(groups.compute_rpy, 3 * frame_index + 1, "rad"), "imu")


def _add_link_signals(signals: SignalSet, link: str, frame_index: int) -> None:
    def add_signals(suffixes: str, group: SignalGroup, first_column: int, unit: str) -> None:
        for index, suffix in enumerate(suffixes.split()):
            signals.add(f"{link}_{suffix}", Signal(group, first_column + index, unit), "link")

    vector_column = 3 * frame_index
    add_signals("x y z", groups.get_frames, FRAME_DIM * frame_index, "m")
    add_signals("roll pitch yaw", groups.compute_rpy, vector_column, "rad")
    add_signals("forward_speed left_speed up_speed", groups.compute_heading_velocities, vector_column, "m/s")
    add_signals("yaw_rate", groups.get_frames, FRAME_DIM * frame_index + ANGULAR_VELOCITY.start + 2, "rad/s")
    add_signals("velocity_x velocity_y velocity_z", groups.compute_local_velocities, vector_column, "m/s")
    add_signals(
        "angular_velocity_x angular_velocity_y angular_velocity_z",
        groups.compute_local_angular_velocities,
        vector_column,
        "rad/s",
    )
    add_signals("contact", groups.compute_contacts, frame_index, "1")
    add_signals("contact_force", groups.compute_contact_force_norms, frame_index, "N")
    add_signals(
        "contact_force_x contact_force_y contact_force_z", groups.get_contact_forces, vector_column, "N"
    )
    add_signals("air_time", groups.get_air_times, frame_index, "s")
