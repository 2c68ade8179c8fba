"""What a robot and a controller tell each other as a session begins."""

from typing import Annotated

import msgspec

from ..config.types import Rate
from ..errors import BadInput
from ..pipeline.commands import CommandSchedule
from ..pipeline.injection import Delay
from ..pipeline.limits import Limit
from ..policy.channels import Channel, Name, validate_channels
from ..realtime.clock import ClockName


class Hello(msgspec.Struct, frozen=True):
    """A robot's description of itself."""

    name: Name
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    simulated: bool = False
    command_schedule: CommandSchedule | msgspec.UnsetType = msgspec.UNSET
    """The set-points that a simulator asks for."""
    feedback: bool = False
    """Whether the robot can append `protocol.FEEDBACK` to its observations."""
    limits: dict[str, Limit] = msgspec.field(default_factory=dict)
    """The robot's own limits on its actions, beyond their channels' bounds."""
    allow_learning: bool = False
    """Whether a live learner may explore and change the policy. A simulator always allows that."""

    def __post_init__(self) -> None:
        validate_channels(self.observations, self.actions)
        if self.command_schedule is not msgspec.UNSET and not self.simulated:
            raise BadInput("only a simulated robot may send a command_schedule")


class Welcome(msgspec.Struct, frozen=True, kw_only=True):
    """A session's parameters. The robot may reject them. `delay_s` is the longest, jitter included."""

    clock: ClockName
    rate_hz: Rate
    policy_rate_hz: Rate
    delay_s: Delay = 0.0
    delay_jitter_s: Delay = 0.0
    observation_delay_s: Delay = 0.0
    packet_loss: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    commands: tuple[Name, ...] = ()
    feedback: bool = False
    """Whether observations carry `protocol.FEEDBACK`. It is true only if the robot offered that."""
