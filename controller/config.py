"""The controller's settings."""

from typing import Annotated

from msgspec import Meta, field

from ..core.config.types import Duration, Rate, Seed, describe_field
from ..core.pipeline.injection import Injection
from ..core.pipeline.limits import Limits
from ..core.realtime.clock import ClockName
from ..core.transport.endpoint import EndpointSetting

MAX_ROBOTS = 1024


class ServeConfig(Injection, frozen=True, kw_only=True):
    """The settings of `ontick serve`."""

    rate_hz: Annotated[Rate | None, describe_field("control rate; default: the policy's own")] = None
    clock: Annotated[ClockName, describe_field("who keeps time: controller, robot, or lockstep")] = (
        "controller"
    )
    endpoint: EndpointSetting = None
    seed: Seed = 0
    limits: Limits = field(default_factory=dict)
    record: Annotated[str | None, describe_field("write an MCAP recording to this new file")] = None
    keys: Annotated[str | None, describe_field("a directory from 'ontick keys'; turns on CURVE")] = None
    blend_s: Annotated[
        float, Meta(ge=0, le=10), describe_field("duration of the blend after a swap or a command timeout")
    ] = 0.5
    command_timeout_s: Annotated[
        Duration, describe_field("age at which a set-point falls to its default")
    ] = 0.5
    draw_commands: Annotated[bool, describe_field("draw set-points as eval does; for simulators only")] = (
        False
    )
    priority: Annotated[
        Annotated[int, Meta(ge=1, le=99)] | None,
        describe_field("run the loop under SCHED_FIFO at this priority"),
    ] = None
    cpus: Annotated[
        tuple[Annotated[int, Meta(ge=0, le=4095)], ...],
        describe_field("pin the loop to these CPUs, such as [2, 3]"),
    ] = ()
    lock_memory: Annotated[bool, describe_field("keep the process out of swap")] = False
