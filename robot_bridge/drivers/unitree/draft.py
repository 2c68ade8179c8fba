"""Drafts the `unitree` section of a robot config from a task's channels."""

from collections.abc import Mapping, Sequence
from typing import Any

from ....core.errors import BadInput
from ....core.policy.channels import Channel
from ..angle_features import AngleFeatures
from ..dds.config import UnitreeRobot
from .config import MOTOR_NAMES, create_sensor_channels


def draft_settings(
    observations: Sequence[Channel],
    actions: Sequence[Channel],
    gains: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, Any]:
    """Return settings for the robot that has these joints. Raise BadInput for a channel that it lacks.

    `gains` maps each action to its stiffness and damping. Without it they are None, which the driver rejects.
    """
    robot: UnitreeRobot = "go2" if actions[0].name in MOTOR_NAMES["go2"] else "g1"
    for action in actions:
        if action.name not in MOTOR_NAMES[robot] or action.unit != "rad":
            raise BadInput(
                f"the unitree driver cannot take the action {action.name!r} in {action.unit!r}: it takes "
                "position targets for the joints of a Go2 or a G1, by their names in Unitree's models"
            )
    units = {channel.name: channel.unit for channel in AngleFeatures(create_sensor_channels(robot)).channels}
    for channel in observations:
        if units.get(channel.name) != channel.unit:
            raise BadInput(
                f"the unitree driver cannot provide {channel.name!r}: a {robot} reports its joints' "
                "positions, velocities and torques, and its IMU"
            )
    joints = {}
    for action in actions:
        stiffness, damping = gains[action.name] if gains else (None, None)
        joints[action.name] = {
            "stiffness": stiffness,
            "damping": damping,
            "low": action.low,
            "high": action.high,
        }
    return {"robot": robot, "interface": "lo", "domain": 0, "joints": joints}
