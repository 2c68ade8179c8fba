"""The settings with which `ontick command` follows a source of set-points."""

from typing import Annotated

from msgspec import Meta, field

from ....core.config.types import describe_field
from ....core.errors import BadInput
from .config import DdsConfig, TwistField, UnitreeRobot, validate_topic_name


class FollowConfig(DdsConfig, frozen=True, kw_only=True):
    """A source of set-points on DDS. Its values are clipped to the bounds of the policy's commands."""

    twist: Annotated[str | None, describe_field("follow this ROS 2 Twist topic, such as /cmd_vel")] = None
    map: Annotated[
        dict[str, TwistField],
        describe_field("a command's field of the Twist; default: vx=linear.x, vy=linear.y, wz=angular.z"),
        Meta(extra={"repeatable": True}),
    ] = field(default_factory=dict)
    remote: Annotated[
        UnitreeRobot | None, describe_field("follow the sticks of a Unitree remote control: go2 or g1")
    ] = None
    policy: Annotated[
        str | None,
        describe_field("the policy file with the commands' bounds; default: the controller's path"),
    ] = None

    def __post_init__(self) -> None:
        if (self.twist is None) == (self.remote is None):
            raise BadInput("needs exactly one of twist and remote")
        if self.twist is not None:
            validate_topic_name(self.twist)
        if self.map and not self.twist:
            raise BadInput("map is for twist, but remote is given")
