"""What episodes achieved, in physical units, and the statistics that a simulation and a recording share."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel, get_bounds
from .task import TrackedSignal

_REVERSAL_FRACTION = 0.005
"""An action reverses when it moves back by this fraction of its range. Smaller changes are jitter."""
_BOUND_FRACTION = 1e-4
"""An action within this fraction of its range from a bound is at that bound."""


class TrackingError(msgspec.Struct, frozen=True):
    """The distance of `signal` from its command, in `unit`, over all time."""

    signal: str
    unit: str
    mean: float
    rms: float


class Failure(msgspec.Struct, frozen=True):
    """`episode` counts from 0. If a signal left its range, `signal`, `value` and `range` say which."""

    episode: int
    time_s: float
    cause: str
    signal: str | None = None
    value: float | None = None
    range: tuple[float | None, float | None] | None = None


class ActionMeasures(msgspec.Struct, frozen=True):
    """How hard an action works its motor. `change_per_s` is the mean absolute rate, in `unit` per second."""

    unit: str
    change_per_s: float
    reversals_per_s: float
    fraction_at_bound: float


class Measures(msgspec.Struct, frozen=True):
    """`tracking` is by command. `reward_terms` are means over the episodes, and add up to the mean return."""

    tracking: dict[str, TrackingError] = {}
    failures: list[Failure] = []
    reward_terms: dict[str, float] = {}
    actions: dict[str, ActionMeasures] = {}


class ActionStatistics:
    """Accumulates `ActionMeasures` over a batch of episodes, in constant memory."""

    def __init__(self, channels: Sequence[Channel], batch_size: int) -> None:
        self._channels = channels
        low, high = get_bounds(channels)
        self._min_reversal = _REVERSAL_FRACTION * (high - low)
        self._center = (low + high) / 2
        self._bound_distance = (0.5 - _BOUND_FRACTION) * (high - low)
        shape = batch_size, len(channels)
        self._has_action = np.zeros((batch_size, 1), bool)
        self._previous_actions = np.zeros(shape)
        self._extremes = np.zeros(shape)
        """Each action's furthest value in its present direction."""
        self._directions = np.zeros(shape)
        self._total_changes = np.zeros(shape)
        self._reversal_counts = np.zeros(shape, np.int64)
        self._bound_counts = np.zeros(shape, np.int64)
        self._sample_count = 0

    def reset(self, row: int) -> None:
        """Start an episode in `row`. Its first action has no predecessor."""
        self._has_action[row] = False
        self._directions[row] = 0

    def add(self, actions: Array, is_running: Array) -> None:
        """Add a tick's [batch, action_dim] actions, in the rows where `is_running` is true."""
        is_running = is_running[:, None]
        is_successor = is_running & self._has_action
        self._total_changes += np.abs(actions - self._previous_actions) * is_successor
        offsets = actions - self._extremes
        directions = np.sign(offsets)
        is_moving = is_successor & ((np.abs(offsets) > self._min_reversal) | (directions == self._directions))
        self._reversal_counts += is_moving & (directions * self._directions < 0)
        np.copyto(self._directions, directions, where=is_moving)
        np.copyto(self._extremes, actions, where=is_moving | ~self._has_action)
        self._bound_counts += is_running & (np.abs(actions - self._center) >= self._bound_distance)
        self._previous_actions[:] = actions
        self._has_action |= is_running
        self._sample_count += int(np.count_nonzero(is_running))

    def compute_measures(self, duration_s: float) -> dict[str, ActionMeasures]:
        """Return each action's measures, given the total duration of the episodes."""
        if not (duration_s and self._sample_count):
            return {}
        changes_per_s = self._total_changes.sum(axis=0) / duration_s
        reversals_per_s = self._reversal_counts.sum(axis=0) / duration_s
        fractions_at_bound = self._bound_counts.sum(axis=0) / self._sample_count
        rows = np.column_stack([changes_per_s, reversals_per_s, fractions_at_bound]).tolist()
        return {
            channel.name: ActionMeasures(channel.unit, *row)
            for channel, row in zip(self._channels, rows, strict=True)
        }


class TrackingStatistics:
    """Accumulates a `TrackingError` for each command in `tracked_signals`."""

    def __init__(self, tracked_signals: Mapping[str, TrackedSignal]) -> None:
        self._tracked_signals = tracked_signals
        self._absolute_sums = np.zeros(len(tracked_signals))
        self._squared_sums = np.zeros(len(tracked_signals))
        self._duration_s = 0.0

    def add(self, signals: Mapping[str, Array], durations_s: Array) -> None:
        """Add samples of `signals`, each of which stands for its element of `durations_s`."""
        errors = np.abs(
            [
                signals[tracked.name] - tracked.scale * signals[command]
                for command, tracked in self._tracked_signals.items()
            ]
        )
        weighted_errors = errors * durations_s
        self._absolute_sums += weighted_errors.sum(axis=1)
        self._squared_sums += (weighted_errors * errors).sum(axis=1)
        self._duration_s += float(durations_s.sum())

    def compute_measures(self) -> dict[str, TrackingError]:
        """Return the errors by command, or nothing if no time has passed."""
        if not self._duration_s:
            return {}
        mean_errors = self._absolute_sums / self._duration_s
        rms_errors = np.sqrt(self._squared_sums / self._duration_s)
        return {
            command: TrackingError(tracked.name, tracked.unit, float(mean), float(rms))
            for (command, tracked), mean, rms in zip(
                self._tracked_signals.items(), mean_errors, rms_errors, strict=True
            )
        }


def find_range_violation(
    episode: int, time_s: float, values: Mapping[str, float], ranges: Mapping[str, tuple[float, float]]
) -> Failure | None:
    """Return a failure that names the first of `values` that is outside its range, if there is one."""
    for name, (low, high) in ranges.items():
        if name in values and not low <= values[name] <= high:
            cause = f"{name} was {values[name]:.4g}, outside [{low:.4g}, {high:.4g}]"
            # JSON has no infinity.
            value, finite_low, finite_high = (
                float(number) if np.isfinite(number) else None for number in (values[name], low, high)
            )
            return Failure(episode, time_s, cause, name, value, (finite_low, finite_high))
    return None
