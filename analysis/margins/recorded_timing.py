"""When each robot in a recording read its sensors and applied its actions."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput, error_context
from ...core.recording.reader import Recording
from ...core.recording.schema import Setup, Tick
from ...core.transport.protocol import Fault

_MAX_RATE_RATIO = 10
"""A measured rate above this multiple of the configured one means that the robot's timestamps are wrong."""
_TIMING_FAULT_LABELS = {
    fault.label for fault in (Fault.OBSERVATION_LATE, Fault.ACTION_LATE, Fault.TOO_MANY_MISSED_TICKS)
}


class TickTiming(NamedTuple):
    """One driven tick of a recording."""

    interval_s: float
    """The time until the next driven tick's read, on the robot's clock."""
    tick_increment: int
    latency_s: float
    """From the start of the read to the action's application, without the injected delay."""
    injected_delay_s: float
    is_lost: bool


class RobotTiming(NamedTuple):
    """One robot's driven ticks, in order."""

    robot: str
    setup: Setup
    ticks: list[TickTiming]
    timing_fault_count: int

    @property
    def rate_hz(self) -> float:
        """The measured rate of the reads that the policy received."""
        return len(self.ticks) / sum(tick.interval_s for tick in self.ticks)

    @property
    def latency_p99_s(self) -> float:
        """The 99th percentile of the loop's own latency."""
        return float(np.percentile([tick.latency_s for tick in self.ticks], 99))

    @property
    def delays_s(self) -> Array:
        """Each tick's whole time from observation to action."""
        action_delays_s = np.array([tick.latency_s + tick.injected_delay_s for tick in self.ticks])
        return action_delays_s + self.setup.injection.observation_delay_s


class _SessionReader:
    """Appends the timing of one session's driven ticks to `timings`."""

    def __init__(self, timings: list[TickTiming]) -> None:
        self._timings = timings
        self._previous_tick: Tick | None = None
        self._unconfirmed: deque[tuple[int, int]] = deque()
        """The sequence number and the index in `timings` of each action that may still be applied."""

    def add_tick(self, tick: Tick) -> None:
        """Complete the previous tick: a robot reports an action's latency with a later observation."""
        previous_tick = self._previous_tick
        self._previous_tick = tick
        if previous_tick is None or previous_tick.episode != tick.episode:
            self._unconfirmed.clear()
            return
        if tick.latency_s <= 0:
            return
        self._timings.append(
            TickTiming(
                interval_s=tick.robot_time_s - previous_tick.robot_time_s,
                tick_increment=tick.sequence - previous_tick.sequence,
                latency_s=tick.latency_s,
                injected_delay_s=previous_tick.delay_s or 0.0,
                is_lost=bool(previous_tick.lost),
            )
        )
        if tick.applied_sequence is not None:
            self._unconfirmed.append((previous_tick.sequence, len(self._timings) - 1))
            self._confirm_action(tick.applied_sequence, tick.latency_s)

    def _confirm_action(self, applied_sequence: int, latency_s: float) -> None:
        """Give the applied action its own latency. An earlier one that was never reported counts as lost."""
        while self._unconfirmed and self._unconfirmed[0][0] <= applied_sequence:
            sequence, index = self._unconfirmed.popleft()
            timing = self._timings[index]
            if sequence == applied_sequence:
                self._timings[index] = timing._replace(latency_s=latency_s)
            else:
                self._timings[index] = timing._replace(is_lost=True)


def read_robot_timings(recording: Recording) -> list[RobotTiming]:
    """Return each driven robot's timing. Raise BadInput if `recording` is incomplete or has none."""
    ticks: dict[str, list[TickTiming]] = defaultdict(list)
    readers: dict[tuple[str, str], _SessionReader] = {}
    fault_counts: Counter[str] = Counter()
    for _, robot, content in recording:
        if not isinstance(content, Tick):
            fault_counts[robot] += content.event == "faulted" and content.detail in _TIMING_FAULT_LABELS
        elif content.tick is not None:
            if (robot, content.session) not in readers:
                readers[robot, content.session] = _SessionReader(ticks[robot])
            readers[robot, content.session].add_tick(content)
    timings = [
        RobotTiming(robot, recording.setup, robot_ticks, fault_counts[robot])
        for robot, robot_ticks in ticks.items()
        if robot_ticks
    ]
    with error_context(recording.path):
        if not recording.complete:
            raise BadInput("the recording is damaged or truncated, so its timing is unknown")
        if not timings or recording.setup.clock == "lockstep":
            raise BadInput("the recording holds no robot that was driven in real time")
        for timing in timings:
            _validate_timestamps(timing)
    return timings


def _validate_timestamps(timing: RobotTiming) -> None:
    is_increasing = all(tick.interval_s > 0 and tick.tick_increment > 0 for tick in timing.ticks)
    if not is_increasing or timing.rate_hz > _MAX_RATE_RATIO * timing.setup.rate_hz:
        raise BadInput(f"robot_time_s of robot {timing.robot!r} does not advance with its ticks")
