"""Named, bounded signals, and how two lists of them are matched."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from ..arrays import Array, clip_array
from ..config.types import describe_field
from ..errors import BadInput, make_unknown_name_error, validate_range
from .units import is_effort_unit, is_velocity_unit, normalize_unit

MAX_CHANNELS = 4096
_UNBOUNDED = (-math.inf, math.inf)
POSITION_UNITS = frozenset({"rad", "deg", "rev", "m", "cm", "mm"})
PLAIN_UNIT = "1"

type Name = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]{1,128}\Z")]
"""Names reach terminals and logs, so they hold no control characters."""


class Channel(msgspec.Struct, frozen=True, omit_defaults=True):
    """One number that a robot reports or takes. The unit of a plain number is "1"."""

    name: Annotated[Name, describe_field("channels are matched by name and unit")]
    unit: Annotated[Name, describe_field("such as rad or N m")]
    low: Annotated[float, describe_field("lower bound; for a robot's observation, of its safe range")] = (
        _UNBOUNDED[0]
    )
    high: Annotated[float, describe_field("upper bound; an action needs both bounds")] = _UNBOUNDED[1]

    def __post_init__(self) -> None:
        # JSON has no infinity, so a missing bound is left out; msgspec does that only for the very default.
        for key, default in zip(("low", "high"), _UNBOUNDED, strict=True):
            bound = float(getattr(self, key))
            msgspec.structs.force_setattr(self, key, default if bound == default else bound)
        validate_range(f"channel {self.name!r}", self.low, self.high, allow_equal=False)


class Command(Channel, frozen=True, omit_defaults=True):
    """A set-point that a user streams, such as a target speed. It falls to `default` when stale.

    Training and evaluation draw a new value within the bounds every `hold_s`.
    """

    default: Annotated[float, describe_field("its value when no set-point is streamed")] = 0.0
    hold_s: Annotated[float, msgspec.Meta(ge=1e-3, le=1e9), describe_field("time between draws")] = 5.0

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.default <= self.high < math.inf:
            raise BadInput(
                f"command {self.name!r} needs finite bounds that contain its default, "
                f"got [{self.low:g}, {self.high:g}] and {self.default:g}"
            )


def get_names(channels: Sequence[Channel]) -> list[str]:
    """Return the channels' names, in order."""
    return [channel.name for channel in channels]


def get_bounds(channels: Sequence[Channel]) -> tuple[Array, Array]:
    """Return the lows and the highs, as float32."""
    return (
        np.array([channel.low for channel in channels], np.float32),
        np.array([channel.high for channel in channels], np.float32),
    )


def get_indices(channels: Sequence[Channel], names: Sequence[str]) -> Array:
    """Return the index in `channels` of each of `names`."""
    indices = {channel.name: index for index, channel in enumerate(channels)}
    for name in names:
        if name not in indices:
            raise make_unknown_name_error("channel", name, indices)
    return np.array([indices[name] for name in names], np.intp)


def validate_channels(observations: Sequence[Channel], actions: Sequence[Channel]) -> None:
    """Raise BadInput if there are too many channels or none, a duplicate name, or an unbounded action."""
    if len(observations) + len(actions) > MAX_CHANNELS:
        raise BadInput(f"{len(observations) + len(actions)} channels are past the limit of {MAX_CHANNELS}")
    for kind, channels in (("observation", observations), ("action", actions)):
        if not channels:
            raise BadInput(f"at least one {kind} channel is needed")
        name, count = Counter(get_names(channels)).most_common(1)[0]
        if count > 1:
            raise BadInput(f"{count} {kind} channels are called {name!r}")
    for action in actions:
        if not -1e30 < action.low < action.high < 1e30:
            raise BadInput(
                f"action {action.name!r} needs finite bounds, got [{action.low:g}, {action.high:g}]"
            )


def match_channels(
    subject: str,
    offered: tuple[Sequence[Channel], Sequence[Channel]],
    expected: tuple[Sequence[Channel], Sequence[Channel]],
) -> tuple[Array, Array]:
    """Match a robot's (observations, actions) with a policy's, by name and unit.

    Returns the indices that put the robot's observations in the policy's order, and those that put the
    policy's actions in the robot's. The robot may have additional observations, but no additional actions.
    """
    for verb, robot_channels, policy_channels in zip(("reports", "takes"), offered, expected, strict=True):
        units = {channel.name: channel.unit for channel in robot_channels}
        for name, unit in ((channel.name, channel.unit) for channel in policy_channels):
            if name not in units:
                listed = ", ".join(get_names(robot_channels)[:20])
                raise BadInput(f"{subject} {verb} no {name!r}, which the policy needs (it {verb}: {listed})")
            if units[name] != unit:
                raise BadInput(f"{subject} {verb} {name!r} in {units[name]}, but the policy expects {unit}")
    if undriven := set(get_names(offered[1])) - set(get_names(expected[1])):
        raise BadInput(f"{subject} takes {min(undriven)!r}, which the policy does not drive")
    return get_indices(offered[0], get_names(expected[0])), get_indices(expected[1], get_names(offered[1]))


class NeutralAction:
    """The neutral action: the one that leaves a robot as it is.

    Each value is the observation of the same name and unit. Without such an observation it is zero for an
    effort, a velocity or a plain number, and otherwise NaN: zero in an unknown unit may be a far position.
    """

    def __init__(self, observations: Sequence[Channel], actions: Sequence[Channel]) -> None:
        indices = {
            (channel.name, normalize_unit(channel.unit)): index for index, channel in enumerate(observations)
        }
        self._indices = np.array(
            [indices.get((action.name, normalize_unit(action.unit)), -1) for action in actions]
        )
        is_plain = np.array([action.unit == PLAIN_UNIT for action in actions])
        is_velocity = np.array([is_velocity_unit(action.unit) for action in actions])
        self.is_measured: Array = self._indices >= 0
        """For each action, whether there is an observation of the same name and unit."""
        self.is_effort: Array = np.array([is_effort_unit(action.unit) for action in actions])
        """For each action, whether its unit is known to be an effort."""
        self.is_position: Array = ~(self.is_effort | is_velocity | (is_plain & ~self.is_measured))
        """For each action, whether it must be treated as a position target."""
        unknown_indices = np.flatnonzero(self.is_position & ~self.is_measured).tolist()
        self.unknown = [actions[index].name for index in unknown_indices]
        """The names of the actions whose neutral value is NaN."""
        self._unmeasured_values = np.where(self.is_position, np.nan, 0).astype(np.float32)
        # Two plain numbers of one name need not share a scale, so that observation is clipped.
        low, high = get_bounds(actions)
        self._low = np.where(is_plain, low, -np.inf)
        self._high = np.where(is_plain, high, np.inf)

    def __call__(self, observation: Array) -> Array:
        """Return the neutral action for `observation`."""
        measured_values = clip_array(observation[self._indices], self._low, self._high)
        return np.where(self.is_measured, measured_values, self._unmeasured_values)
