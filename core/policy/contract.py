"""A policy's inputs and outputs, and the conditions of its training."""

from typing import Annotated

import msgspec

from ..config.types import Duration, Rate
from ..errors import BadInput
from ..pipeline.action_history import HistorySpec
from ..pipeline.injection import Injection
from .channels import Channel, Command, Name, validate_channels

FORMAT_VERSION = 1
METADATA_KEY = "ontick"


class Phase(msgspec.Struct, frozen=True):
    """A clock input: the fraction of `period_s` that has passed, from 0 up to 1, since arming."""

    name: Name
    period_s: Duration


class Interface(msgspec.Struct, frozen=True, kw_only=True):
    """A policy's inputs and outputs. `observation` is the robot's channels, then commands, then clocks."""

    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    commands: tuple[Command, ...] = ()
    clocks: tuple[Phase, ...] = ()
    history: HistorySpec = HistorySpec()
    state_size: Annotated[int, msgspec.Meta(ge=0, le=1 << 20)] = 0

    def __post_init__(self) -> None:
        validate_channels(self.observations + self.commands, self.actions)

    @property
    def input_widths(self) -> dict[str, int]:
        """The graph's inputs. Within ontick they are concatenated, in this order."""
        widths = {
            "observation": len(self.observations) + len(self.commands) + len(self.clocks),
            "history": self.history.count * len(self.actions),
            "state": self.state_size,
        }
        return {name: width for name, width in widths.items() if width}

    @property
    def output_widths(self) -> dict[str, int]:
        """The graph's outputs that ontick reads."""
        return {"action": len(self.actions)} | ({"next_state": self.state_size} if self.state_size else {})

    @property
    def width(self) -> int:
        """The number of columns of all inputs together."""
        return sum(self.input_widths.values())


class Sample(msgspec.Struct, frozen=True):
    """The graph's inputs, concatenated, and the action that they must give."""

    inputs: tuple[float, ...]
    action: tuple[float, ...]


class Contract(Interface, frozen=True, kw_only=True):
    """The metadata of a policy file."""

    format_version: int = FORMAT_VERSION
    rate_hz: Rate
    counts_ticks: bool = False
    task: Name | None = None
    learner: Name
    trained_with: Injection = msgspec.field(default_factory=Injection)
    spread: tuple[float, ...] = ()
    """The standard deviation of each observation during training."""
    training_ranges: tuple[tuple[float, float], ...] = ()
    """The low and the high of each observation's usual values during training."""
    samples: tuple[Sample, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for sample in self.samples:
            if (len(sample.inputs), len(sample.action)) != (self.width, len(self.actions)):
                raise BadInput(
                    f"a sample does not fit the channels: it has {len(sample.inputs)} inputs and "
                    f"{len(sample.action)} actions, expected {self.width} and {len(self.actions)}"
                )
