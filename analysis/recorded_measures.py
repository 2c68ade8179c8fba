"""The measures of a recorded robot, from the channels that it reported."""

import math
from array import array
from typing import NamedTuple

import msgspec
import numpy as np

from ..core.arrays import Array
from ..core.policy.channels import Channel, get_names
from ..core.policy.contract import Contract
from ..core.recording.schema import Setup, Signal, Tick
from ..sim_bridge.environment.measures import (
    ActionStatistics,
    Failure,
    Measures,
    TrackingStatistics,
    find_range_violation,
)
from ..sim_bridge.environment.task import Task

_CHUNK_TICK_COUNT = 4096
_IS_RUNNING = np.ones(1, bool)


class RangeCoverage(NamedTuple):
    """One observation's values while the policy drove, against its range in training."""

    channel: Channel
    training_range: tuple[float, float]
    recorded_range: tuple[float, float]
    fraction_outside: float


class RecordedMeasures:
    """Accumulates one robot's driven ticks, in constant memory. An episode is one arming.

    Without `task` there are no tracking errors and no reward terms, and without `contract` no coverage.
    """

    def __init__(
        self, setup: Setup, observations: tuple[Channel, ...], task: Task | None, contract: Contract | None
    ) -> None:
        interface = setup.interface
        self._period_s = 1 / setup.rate_hz
        self._is_lockstep = setup.clock == "lockstep"
        self._task = task
        self._observations = observations
        self._action_names = get_names(interface.actions)
        self._command_names = get_names(interface.commands)
        self._signal_names = [*get_names(observations), *self._command_names]
        self._signal_names += [f"{name}_action" for name in self._action_names]
        self._actions = ActionStatistics(interface.actions, 1)
        self._tracked_signals = {
            command: tracked
            for command, tracked in (task.tracked_signals if task else {}).items()
            if {command, tracked.name} <= set(self._signal_names)
        }
        self._tracking = TrackingStatistics(self._tracked_signals)
        self._training_ranges = {}
        if contract and contract.training_ranges:
            self._training_ranges = dict(
                zip(get_names(contract.observations), contract.training_ranges, strict=True)
            )
        self._recorded_ranges = dict.fromkeys(self._training_ranges, (math.inf, -math.inf))
        self._outside_counts = dict.fromkeys(self._training_ranges, 0)
        self._term_sums: dict[str, float] = {}
        self._failures: list[Failure] = []
        self._rows = array("d")
        """The duration and the signals of each tick since the last chunk."""
        self._last_tick: Tick | None = None
        self._last_driven_tick: Tick | None = None
        self._episode_count = 0
        self.tick_count = 0
        self._duration_s = 0.0

    def add_tick(self, time_s: float, tick: Tick) -> None:
        """Add any tick of the robot, which was recorded at `time_s`."""
        if self._last_tick and self._last_tick is self._last_driven_tick:
            self._check_termination(time_s, tick)
        self._last_tick = tick
        if tick.tick is None or tick.sent_action is None:
            return
        previous_tick = self._last_driven_tick
        self._last_driven_tick = tick
        duration_s = self._period_s
        if not previous_tick or (previous_tick.session, previous_tick.episode) != (
            tick.session,
            tick.episode,
        ):
            self._episode_count += 1
            self._actions.reset(0)
        elif not self._is_lockstep:
            duration_s = max(tick.robot_time_s - previous_tick.robot_time_s, 0.0)
        actions = _get_values(tick.sent_action, self._action_names)
        if all(map(math.isfinite, actions)):
            self._actions.add(np.array([actions]), _IS_RUNNING)
        observations = _get_values(tick.observation, get_names(self._observations))
        self._rows.extend(
            [duration_s, *observations, *_get_values(tick.command, self._command_names), *actions]
        )
        self._duration_s += duration_s
        self.tick_count += 1
        if self.tick_count % _CHUNK_TICK_COUNT == 0:
            self._process_chunk()

    def add_fault(self, time_s: float, fault: str) -> None:
        """Add a fault at `time_s` of the recording. An observation outside its safe range is named."""
        episode = max(self._episode_count - 1, 0)
        observation = self._last_tick.observation if self._last_tick else None
        names = get_names(self._observations)
        values = dict(zip(names, _get_values(observation, names), strict=True))
        ranges = {channel.name: (channel.low, channel.high) for channel in self._observations}
        violation = find_range_violation(episode, time_s, values, ranges) if self._last_tick else None
        if violation and fault.startswith("observation"):
            self._failures.append(msgspec.structs.replace(violation, cause=f"{fault}: {violation.cause}"))
        else:
            self._failures.append(Failure(episode, time_s, fault))

    def compute_measures(self) -> Measures:
        """Return the measures. They include only the reward terms whose signals were recorded."""
        self._process_chunk()
        return Measures(
            tracking=self._tracking.compute_measures(),
            failures=self._failures,
            reward_terms={label: total / self._episode_count for label, total in self._term_sums.items()},
            actions=self._actions.compute_measures(self._duration_s),
        )

    def compute_coverage(self) -> list[RangeCoverage]:
        """Return each of the policy's observations, from the one that was outside its range the most."""
        self._process_chunk()
        coverage = [
            RangeCoverage(
                channel,
                self._training_ranges[channel.name],
                self._recorded_ranges[channel.name],
                self._outside_counts[channel.name] / self.tick_count,
            )
            for channel in self._observations
            if channel.name in self._training_ranges and self.tick_count
        ]
        return sorted(coverage, key=lambda row: -row.fraction_outside)

    def _check_termination(self, time_s: float, tick: Tick) -> None:
        """Add an episode's first observation outside the task's ranges as a failure."""
        episode = self._episode_count - 1
        if not self._task or (self._failures and self._failures[-1].episode == episode):
            return
        ranges = self._task.termination_ranges
        values = {name: value for name in ranges if (value := tick.observation.get(name)) is not None}
        if violation := find_range_violation(episode, time_s, values, ranges):
            self._failures.append(violation)

    def _process_chunk(self) -> None:
        rows = np.array(self._rows).reshape(-1, 1 + len(self._signal_names))
        del self._rows[:]
        if not len(rows):
            return
        signals = dict(zip(self._signal_names, rows.T[1:], strict=True))
        for name in self._training_ranges.keys() & signals.keys():
            self._update_coverage(name, signals[name])
        # A channel that the policy does not read may be missing, and must not hide the others.
        durations_s = rows[:, 0]
        if self._tracked_signals:
            names = [
                name for command, tracked in self._tracked_signals.items() for name in (command, tracked.name)
            ]
            is_finite = np.isfinite([signals[name] for name in names]).all(axis=0)
            self._tracking.add({name: signals[name][is_finite] for name in names}, durations_s[is_finite])
        if task := self._task:
            for label, compute_rewards in task.reward_terms.items():
                if (rewards := compute_rewards(signals)) is not None:
                    total = float(np.nansum(rewards * durations_s)) * task.base_rate_hz
                    self._term_sums[label] = self._term_sums.get(label, 0.0) + total

    def _update_coverage(self, name: str, values: Array) -> None:
        low, high = self._training_ranges[name]
        self._outside_counts[name] += int(np.count_nonzero((values < low) | (values > high)))
        recorded_low, recorded_high = self._recorded_ranges[name]
        self._recorded_ranges[name] = (
            float(np.fmin.reduce(values, initial=recorded_low)),
            float(np.fmax.reduce(values, initial=recorded_high)),
        )


def _get_values(signal: Signal | None, names: list[str]) -> list[float]:
    values = map((signal or {}).get, names)
    return [math.nan if value is None else value for value in values]
