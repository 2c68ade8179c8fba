"""Drafts the `ros2` section of a robot config from a task's channels."""

from collections.abc import Sequence
from typing import Any

from ....core.errors import BadInput
from ....core.policy.channels import Channel, get_names
from ..dds.imu import IMU_CHANNELS
from .config import CHANNEL_SUFFIXES, PRISMATIC_UNITS, REVOLUTE_UNITS, JointQuantity

_QUANTITIES_BY_UNIT = {
    unit: quantity for units in (REVOLUTE_UNITS, PRISMATIC_UNITS) for quantity, unit in units.items()
}
_DERIVED_SUFFIXES = ("_x", "_y", "_z", "_roll", "_pitch", "_yaw", "_offset", "_action")
"""A task's signals in rad or m that are not joint positions end in one of these."""


def draft_settings(observations: Sequence[Channel], actions: Sequence[Channel]) -> dict[str, Any]:
    """Return settings for ros2_control's forward controllers, with their customary topics.

    Raises BadInput for a channel that neither `JointState` nor `Imu` provides.
    """
    joints: dict[str, dict[str, Any]] = {}
    commands: dict[str, dict[str, Any]] = {}
    for action in actions:
        mode = _QUANTITIES_BY_UNIT.get(action.unit)
        if mode is None:
            raise BadInput(
                f"the ros2 driver cannot take the action {action.name!r} in {action.unit!r}; "
                "give its joint a position, velocity or torque drive"
            )
        _add_joint(joints, action.name, action.unit, ["position"] if mode == "position" else [])
        topic = f"/forward_{mode}_controller/commands"
        command = commands.setdefault(topic, {"type": "Float64MultiArray", "mode": mode, "actions": {}})
        command["actions"][action.name] = {"low": action.low, "high": action.high}
    imu_quantities = {channel.name: quantity for quantity, group in IMU_CHANNELS.items() for channel in group}
    velocity_names = [name for name in get_names(observations) if name.endswith("_velocity")]
    known_joints = {*joints, *(name.removesuffix("_velocity") for name in velocity_names)}
    imu_reads = {}
    for channel in observations:
        if channel.name in imu_quantities and channel.name not in known_joints:
            imu_reads[imu_quantities[channel.name]] = True
        else:
            name, quantity = _parse_joint_channel(channel, known_joints)
            _add_joint(joints, name, channel.unit, [quantity])
    imu = {"imu": {"topic": "/imu", "read": list(imu_reads)}} if imu_reads else {}
    network = {"interface": "lo", "domain": 0}
    return network | {"joint_states": "/joint_states", "joints": joints} | imu | {"commands": commands}


def _add_joint(joints: dict[str, dict[str, Any]], name: str, unit: str, reads: list[JointQuantity]) -> None:
    joint = joints.setdefault(name, {"read": []})
    joint["read"] += [quantity for quantity in reads if quantity not in joint["read"]]
    if unit in PRISMATIC_UNITS.values():
        joint["prismatic"] = True


def _parse_joint_channel(channel: Channel, known_joints: set[str]) -> tuple[str, JointQuantity]:
    if channel.unit == "1" and channel.name.endswith(("_cos", "_sin")):
        return channel.name.rpartition("_")[0], "position"
    quantity = _QUANTITIES_BY_UNIT.get(channel.unit)
    if quantity and channel.name.endswith(CHANNEL_SUFFIXES[quantity]):
        name = channel.name.removesuffix(CHANNEL_SUFFIXES[quantity])
        if name in known_joints or not name.endswith(_DERIVED_SUFFIXES):
            return name, quantity
    raise BadInput(
        f"the ros2 driver cannot provide {channel.name!r}: it reads joints' positions, velocities and "
        "torques, and an IMU"
    )
