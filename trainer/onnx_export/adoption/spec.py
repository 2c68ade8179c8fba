"""The spec: how an external ONNX policy is fed and read. See `docs/adopting.md`."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, field

from ....core.arrays import Array
from ....core.config.types import Duration, Pair, Positive, Rate, Settings, describe_field
from ....core.errors import BadInput, error_context, make_unknown_name_error, validate_range
from ....core.pipeline.injection import Injection
from ....core.policy.channels import Channel, Command, Name

type Values = float | tuple[float, ...] | dict[str, float]
"""One number for all channels, a list in their order, or a mapping by name."""
type StackSize = Annotated[int, Meta(ge=1, le=1024)]

_REQUIRED_KEYS = {"robot": "names", "command": "names", "clock": "period_s", "constant": "value"}
_CLOCK_KEYS = ("phases", "order", "rest_phase", "fast_period_s", "fast_command")


class ChannelGroup(Settings, frozen=True, kw_only=True):
    """Channels of an input term or of the actions.

    A number applies to all channels, a list gives them in order, and a mapping gives them by name.
    """

    names: Annotated[tuple[Name, ...], describe_field("the channels, in the model's order")] = ()
    unit: Annotated[
        Name | tuple[Name, ...], describe_field("one unit for all channels, or one for each")
    ] = ()
    low: Annotated[Values | None, describe_field("lower bounds")] = None
    high: Annotated[Values | None, describe_field("upper bounds")] = None
    offset: Annotated[Values | None, describe_field("subtracted from an input, or added to an action")] = None
    scale: Annotated[Values | None, describe_field("multiplies an input or an output")] = None
    clip: Annotated[
        Positive | Pair[float] | None,
        describe_field("a symmetric bound or [low, high], applied before scale"),
    ] = None

    def __post_init__(self) -> None:
        if isinstance(self.clip, tuple):
            validate_range("clip", *self.clip)

    def get_values(self, key: str, names: tuple[str, ...], default: float = 0.0) -> Array:
        """Return the setting `key` as one float32 for each of `names`."""
        setting = getattr(self, key)
        with error_context(key):
            if isinstance(setting, dict):
                for name in setting.keys() - set(names):
                    raise make_unknown_name_error("channel", name, names)
                setting = tuple(setting.get(name, default) for name in names)
            return np.array(
                _broadcast_setting(default if setting is None else setting, len(names)), np.float32
            )

    def create_channels(self) -> list[Channel]:
        """Return a channel for each of `names`."""
        with error_context("unit"):
            units = _broadcast_setting(self.unit, len(self.names))
        lows = self.get_values("low", self.names, -np.inf).tolist()
        highs = self.get_values("high", self.names, np.inf).tolist()
        return [Channel(*fields) for fields in zip(self.names, units, lows, highs, strict=True)]


class InputTerm(ChannelGroup, frozen=True, kw_only=True):
    """One part of the model's input: `clip(value - offset) * scale`."""

    source: Annotated[
        Literal[
            "robot", "command", "previous_action", "tracking_error", "action_history", "clock", "constant"
        ],
        describe_field("where the value comes from"),
    ]
    input: Annotated[
        str | None, describe_field("the model input that it feeds; default: inputs are filled in order")
    ] = None
    stack: Annotated[StackSize, describe_field("number of consecutive ticks of this term")] = 1
    lag: Annotated[int, Meta(ge=0, le=1024), describe_field("age of the newest of those ticks, in ticks")] = 0
    default: Annotated[Values, describe_field("command: the value when no set-point is streamed")] = 0.0
    value: Annotated[tuple[float, ...], describe_field("constant: the values")] = ()
    period_s: Annotated[Duration | None, describe_field("clock: duration of one cycle")] = None
    phases: Annotated[
        tuple[float, ...],
        describe_field("clock: each foot's offset, as a fraction of the period; default: [0]"),
    ] = ()
    order: Annotated[
        tuple[Literal["sin", "cos"], ...],
        describe_field("clock: the functions, each given for all phases; default: [sin, cos]"),
    ] = ()
    rest_phase: Annotated[
        float | None, describe_field("clock: every foot's phase while the norm of the commands is below 0.01")
    ] = None
    fast_period_s: Annotated[
        Duration | None,
        describe_field("clock: the period at fast_command; the frequency is linear up to there"),
    ] = None
    fast_command: Annotated[
        Positive | None,
        describe_field("clock: the norm of the commands at which the period is fast_period_s"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("names", "period_s", "value"):
            if bool(getattr(self, key)) != (_REQUIRED_KEYS.get(self.source) == key):
                verb = "takes no" if getattr(self, key) else "needs"
                raise BadInput(f"an input from {self.source} {verb} {key}")
        for key in _CLOCK_KEYS:
            if self.source != "clock" and getattr(self, key) not in ((), None):
                raise BadInput(f"an input from {self.source} takes no {key}")
        if (self.fast_period_s is None) != (self.fast_command is None):
            raise BadInput("a clock needs both fast_period_s and fast_command, or neither")

    def create_commands(self) -> list[Command]:
        """Return a command for each of `names`."""
        defaults = self.get_values("default", self.names).tolist()
        return [
            Command(channel.name, channel.unit, channel.low, channel.high, default)
            for channel, default in zip(self.create_channels(), defaults, strict=True)
        ]


class ActionSpec(ChannelGroup, frozen=True, kw_only=True):
    """The model's output: `action = clip(output) * scale + offset`, limited to `low` and `high`."""

    levels: Annotated[
        Annotated[int, Meta(ge=2)] | None,
        describe_field("the output selects one of this many evenly spaced values"),
    ] = None
    incremental: Annotated[
        bool, describe_field("add the scaled output to the previous action, which starts at the offset")
    ] = False


class AdoptSpec(Settings, frozen=True, kw_only=True):
    """How an external ONNX model's inputs are built, and how its output becomes an action."""

    rate_hz: Annotated[
        Rate | None, describe_field("the rate that it was trained at; default: the task's")
    ] = None
    task: Annotated[
        str | None, describe_field("a task that supplies the default rate, inputs, actions, units and bounds")
    ] = None
    trained_with: Annotated[Injection, describe_field("the noise and delay of its training")] = field(
        default_factory=Injection
    )
    inputs: Annotated[tuple[InputTerm, ...], describe_field("the terms of the model's input, in order")] = ()
    actions: Annotated[ActionSpec, describe_field("the model's output")] = field(default_factory=ActionSpec)
    default_pose: Annotated[
        dict[str, float],
        describe_field("{joint: position}: subtracted from that observation, and added to that action"),
    ] = field(default_factory=dict)
    input_clip: Annotated[Positive | None, describe_field("symmetric bound on all inputs, after scaling")] = (
        None
    )
    stack: Annotated[StackSize, describe_field("number of consecutive ticks of the whole input")] = 1
    newest: Annotated[Literal["last", "first"], describe_field("position of the newest tick in a stack")] = (
        "last"
    )
    fill: Annotated[
        Literal["repeat", "zeros"],
        describe_field("initial content of a stack: the first tick repeated, or zeros"),
    ] = "repeat"
    output: Annotated[str | None, describe_field("name of the model's action output; default: its first")] = (
        None
    )
    state: Annotated[
        dict[str, str], describe_field("a recurrent model's {input: output}, such as {h_in: h_out}")
    ] = field(default_factory=dict)

    def list_observations(self) -> tuple[Channel, ...]:
        """Return the robot's channels, each once, though one may feed several terms."""
        channels = [
            channel for term in self.inputs if term.source == "robot" for channel in term.create_channels()
        ]
        if any(term.source == "tracking_error" for term in self.inputs):
            names = {channel.name for channel in channels}
            actions = self.actions.create_channels()
            channels += [Channel(action.name, action.unit) for action in actions if action.name not in names]
        return tuple(dict.fromkeys(channels))

    def list_commands(self) -> tuple[Command, ...]:
        """Return the set-points, each once."""
        terms = (term for term in self.inputs if term.source == "command")
        return tuple(dict.fromkeys(command for term in terms for command in term.create_commands()))


def _broadcast_setting(setting: object, count: int) -> tuple[Any, ...]:
    if not isinstance(setting, tuple):
        return (setting,) * count
    if len(setting) != count:
        raise BadInput(f"{len(setting)} values for {count} channels")
    return setting
