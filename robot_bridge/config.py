"""The settings of a robot's guard and connection."""

from typing import Annotated, Literal

from msgspec import field

from ..core.config.types import Duration, Fraction, NonNegative, Pair, Rate, describe_field
from ..core.errors import BadInput
from ..core.pipeline.injection import Delay
from ..core.pipeline.limits import Limits
from ..core.policy.channels import Name
from ..core.transport.keys import ConnectionConfig
from .interface import StopMode


class RobotConfig(ConnectionConfig, frozen=True, kw_only=True):
    """The keyword arguments of `ontick.connect`."""

    name: Annotated[Name, describe_field("the robot's name in admin commands and recordings")] = "robot"
    start: Annotated[
        Literal["ramp", "pose", "engage"],
        describe_field("once armed: blend into the policy, go to a pose first, or engage at once"),
    ] = "ramp"
    start_s: Annotated[Duration, describe_field("duration of a blend to the pose or the policy")] = 1.0
    pose: Annotated[dict[str, float], describe_field("for start: pose, a value for each action")] = field(
        default_factory=dict
    )
    hold_s: Annotated[NonNegative, describe_field("for start: pose, how long the pose is held")] = 0.5
    window: Annotated[
        dict[str, Pair[float]], describe_field("{channel: [low, high]}: observations at which it may start")
    ] = field(default_factory=dict)
    window_wait_s: Annotated[
        Duration, describe_field("how long an armed robot waits to be inside its window")
    ] = 30.0
    stop: Annotated[StopMode, describe_field("the mode that is passed to the robot's stop method")] = "brake"
    safe_range: Annotated[
        dict[str, Pair[float]], describe_field("{channel: [low, high]}: tighter safe ranges for observations")
    ] = field(default_factory=dict)
    limits: Limits = field(default_factory=dict)
    timeout_s: Annotated[
        Duration | None,
        describe_field("time without a valid action before it stops; default: max(3 periods, 0.1 s)"),
    ] = None
    max_missed: Annotated[
        Fraction, describe_field("fraction of a second's ticks that may pass without an action")
    ] = 0.5
    frozen_timeout_s: Annotated[
        Duration | None,
        describe_field("stop after this long with a large action and constant observations; null disables"),
    ] = 2.0
    rate_hz: Annotated[
        Rate | Pair[Rate] | None,
        describe_field("the rate, or range, that it allows; default: the policy's own"),
    ] = None
    max_delay_s: Annotated[Delay, describe_field("largest injected delay that it allows")] = 0.0
    allow_learning: Annotated[
        bool,
        describe_field("let 'train --live' add noise to its actions, and run policies that are untested"),
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pose and self.start != "pose":
            raise BadInput("a pose is given, but start is not 'pose'")
