"""Resolves a task file's drives against the model, and gives each the channel of its action."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ...core.errors import BadInput, error_context
from ...core.policy.channels import POSITION_UNITS, Channel
from ..physics.actuators import AffineDrive, Drive, ModelActuator, VelocityDrive
from ..physics.model import JointInfo, ModelInfo
from .schema import ActuatorConfig, JointConfig


class Action(NamedTuple):
    """One action of a task."""

    drive: Drive
    channel: Channel
    origin: float | None = None
    """The default position, if the action is an offset from it."""


def resolve_actions(
    info: ModelInfo,
    joints: Mapping[str, JointConfig],
    actuators: Mapping[str, ActuatorConfig],
    default_pose: Mapping[str, float],
) -> list[Action]:
    """Return the actions of the driven joints, and then of the listed actuators."""
    actions = []
    for name, joint in joints.items():
        if joint.drive is None:
            continue
        with error_context(f"joints: {name}"):
            if joint.drive == "actuator":
                action = _resolve_actuator(info, _find_joint_actuator(info, name), name, joint.targets)
            else:
                action = _resolve_drive(name, joint, info.joints[name])
            if joint.max_offset:
                action = _limit_to_offset(action, default_pose[name], joint.max_offset)
        actions.append(action)
    for name, actuator in actuators.items():
        with error_context(f"actuators: {name}"):
            joint_name = info.actuators[name].joint
            if joint_name and joint_name in joints and joints[joint_name].drive:
                raise BadInput(f"its joint, {joint_name!r}, has a drive already")
            actions.append(_resolve_actuator(info, name, name, actuator.targets))
    if not actions:
        raise BadInput("joints: none has a drive, and no actuators are listed")
    return actions


def _resolve_drive(name: str, joint: JointConfig, info: JointInfo) -> Action:
    """Limits that the task file leaves out come from the model."""

    def require_value[T](key: str, value: T | None) -> T:
        if value is None:
            raise BadInput(f"a {joint.drive} drive needs {key}")
        return value

    position_unit, torque_unit = ("m", "N") if info.is_prismatic else ("rad", "N m")
    if joint.drive == "duty":
        stall_torque = require_value("stall_torque", joint.stall_torque)
        damping = stall_torque / require_value("no_load_speed", joint.no_load_speed)
        motor = AffineDrive(name, gain=stall_torque, damping=damping, deadband=joint.deadband or 0.0)
        return Action(motor, Channel(name, "1", -1, 1))
    max_torque = require_value("max_torque", joint.max_torque or info.max_torque)
    max_speed = joint.max_speed or info.max_speed
    if joint.drive == "velocity":
        max_speed = require_value("max_speed", max_speed)
        return Action(
            VelocityDrive(name, max_torque), Channel(name, f"{position_unit}/s", -max_speed, max_speed)
        )
    drive = AffineDrive(name, max_torque=max_torque, max_speed=max_speed or math.inf)
    if joint.drive == "torque":
        return Action(drive, Channel(name, torque_unit, -max_torque, max_torque))
    stiffness = require_value("stiffness", joint.stiffness)
    drive = drive._replace(
        gain=stiffness, stiffness=stiffness, damping=require_value("damping", joint.damping)
    )
    if joint.max_offset and not (joint.targets or info.position_limits):
        return Action(drive, Channel(name, position_unit))
    return Action(
        drive, Channel(name, position_unit, *require_value("targets", joint.targets or info.position_limits))
    )


def _find_joint_actuator(info: ModelInfo, joint_name: str) -> str:
    names = [name for name, actuator in info.actuators.items() if actuator.joint == joint_name]
    if not names:
        raise BadInput("drive: actuator needs an MJCF actuator on this joint, and the model has none")
    if len(names) > 1:
        raise BadInput(f"it has {len(names)} control inputs; list them under actuators: {', '.join(names)}")
    return names[0]


def _resolve_actuator(
    info: ModelInfo, name: str, channel_name: str, targets: tuple[float, ...] | None
) -> Action:
    actuator = info.actuators[name]
    limits = targets or actuator.control_limits
    if limits is None:
        raise BadInput(f"actuator {name!r} has no ctrlrange, so it needs targets")
    return Action(ModelActuator(name), Channel(channel_name, actuator.unit, *limits))


def _limit_to_offset(action: Action, origin: float, max_offset: float) -> Action:
    channel = action.channel
    if channel.unit not in POSITION_UNITS:
        raise BadInput(f"max_offset needs a position actuator, but its control is in {channel.unit!r}")
    if not channel.low <= origin <= channel.high:
        raise BadInput(
            f"its default position, {origin:g}, is outside its targets, [{channel.low:g}, {channel.high:g}]"
        )
    low = max(channel.low, origin - max_offset)
    high = min(channel.high, origin + max_offset)
    return Action(action.drive, Channel(channel.name, channel.unit, low, high), origin)
