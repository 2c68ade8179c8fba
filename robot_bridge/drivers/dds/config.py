"""The settings that the drivers on DDS and `ontick command` share. Importing them loads no NumPy."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from ....core.config.types import Settings, describe_field
from ....core.errors import BadInput, validate_range

type TwistField = Literal["linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z"]
type UnitreeRobot = Literal["go2", "g1"]

LOOPBACK_INTERFACE = "lo"


class DdsConfig(Settings, frozen=True, kw_only=True):
    """The network on which DDS discovers its peers."""

    interface: Annotated[
        str, Meta(pattern=r"\A[A-Za-z0-9_.-]{1,15}\Z"), describe_field("the one network interface to use")
    ] = LOOPBACK_INTERFACE
    domain: Annotated[int, Meta(ge=0, le=232), describe_field("the DDS domain, as in ROS_DOMAIN_ID")] = 0


class ActionBounds(Settings, frozen=True, kw_only=True):
    """The range of one action."""

    low: Annotated[float, describe_field("lower bound of the action")]
    high: Annotated[float, describe_field("upper bound of the action")]

    def __post_init__(self) -> None:
        validate_range("bounds", self.low, self.high, allow_equal=False)


def validate_topic_name(topic: str) -> None:
    """Raise BadInput unless `topic` is an absolute name of a ROS topic."""
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", topic):
        raise BadInput(f"expected a topic's absolute name, such as /cmd_vel, got {topic!r}")
