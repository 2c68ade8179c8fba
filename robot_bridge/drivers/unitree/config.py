"""The settings of the `unitree` driver, and the motors of each robot."""

import math
from typing import Annotated

from msgspec import Meta

from ....core.config.types import describe_field
from ....core.errors import make_unknown_name_error
from ....core.policy.channels import Channel, Name
from ..dds.config import ActionBounds, DdsConfig, UnitreeRobot
from ..dds.imu import IMU_CHANNELS

_G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_G1_ARM = (
    "shoulder_pitch",
    "shoulder_roll",
    "shoulder_yaw",
    "elbow",
    "wrist_roll",
    "wrist_pitch",
    "wrist_yaw",
)
_G1_LIMBS = (
    ("left", _G1_LEG),
    ("right", _G1_LEG),
    ("waist", ("yaw", "roll", "pitch")),
    ("left", _G1_ARM),
    ("right", _G1_ARM),
)
MOTOR_NAMES: dict[UnitreeRobot, list[str]] = {
    "go2": [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")],
    "g1": [f"{limb}_{part}_joint" for limb, parts in _G1_LIMBS for part in parts],
}
"""The joints' names in Unitree's models, in the order of `motor_cmd` and `motor_state`."""


class UnitreeJoint(ActionBounds, frozen=True, kw_only=True):
    """A joint that takes position targets, in rad. Its gains must be those of the policy's training."""

    stiffness: Annotated[
        Annotated[float, Meta(gt=0, le=1000)] | None,
        describe_field("kp in N m/rad; null, as drafted, is rejected"),
    ]
    damping: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None,
        describe_field("kd in N m s/rad; null, as drafted, is rejected"),
    ]


class UnitreeConfig(DdsConfig, frozen=True, kw_only=True):
    """A Unitree Go2, or a G1 with 29 motors."""

    robot: Annotated[UnitreeRobot, describe_field("which robot it is")]
    joints: Annotated[
        dict[Name, UnitreeJoint],
        Meta(min_length=1),
        describe_field("the driven joints, by their names in Unitree's model; the others are damped"),
    ]
    max_tilt_rad: Annotated[
        float, Meta(gt=0, le=4), describe_field("a larger tilt is a fault; above pi, none is")
    ] = 1.0

    def __post_init__(self) -> None:
        for name in self.joints:
            if name not in MOTOR_NAMES[self.robot]:
                raise make_unknown_name_error(f"joint of the {self.robot}", name, MOTOR_NAMES[self.robot])


def create_sensor_channels(robot: UnitreeRobot, max_tilt_rad: float = math.inf) -> list[Channel]:
    """Return each motor's position, velocity and torque, followed by the IMU's channels."""
    channels = [
        Channel(name + suffix, unit)
        for name in MOTOR_NAMES[robot]
        for suffix, unit in (("", "rad"), ("_velocity", "rad/s"), ("_torque", "N m"))
    ]
    max_gravity_z = -math.cos(max_tilt_rad) if max_tilt_rad < math.pi else math.inf
    for group in IMU_CHANNELS.values():
        channels += [
            Channel(channel.name, channel.unit, high=max_gravity_z)
            if channel.name == "gravity_z"
            else channel
            for channel in group
        ]
    return channels
