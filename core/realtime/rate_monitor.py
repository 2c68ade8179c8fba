"""Finds the missed ticks of a robot that keeps its own time."""

from .clock import to_ns, to_period_ns

_ARRIVAL_JITTER_NS = to_ns(0.25)


class RateMonitor:
    """Counts the periods between the observations of a robot on its own clock.

    A robot that ticks slowly may still number its ticks consecutively, and its clock may be slow too. So the
    count is the largest of what its sequence numbers, its timestamps and the arrival times imply.
    """

    def __init__(self, rate_hz: float) -> None:
        self._period_ns = to_period_ns(rate_hz)
        self._previous: tuple[int, int] | None = None
        # The time that has passed on each clock, minus the periods that have been counted.
        self._timestamp_lag_ns = 0
        self._arrival_lag_ns = 0

    def count_periods(self, sequence_step: int, timestamp_ns: int, arrival_ns: int) -> int:
        """Return the periods since the previous observation, which is at least `sequence_step`."""
        previous = self._previous
        self._previous = timestamp_ns, arrival_ns
        if previous is None:
            return sequence_step
        previous_timestamp_ns, previous_arrival_ns = previous
        arrival_interval_ns = arrival_ns - previous_arrival_ns
        self._arrival_lag_ns += arrival_interval_ns
        # A step of the robot's clock is not elapsed time.
        max_interval_ns = arrival_interval_ns + _ARRIVAL_JITTER_NS
        self._timestamp_lag_ns += min(timestamp_ns - previous_timestamp_ns, max_interval_ns)
        lag_ns = max(self._timestamp_lag_ns, self._arrival_lag_ns - _ARRIVAL_JITTER_NS)
        period_count = max(sequence_step, lag_ns // self._period_ns)
        counted_ns = period_count * self._period_ns
        # The lower bounds keep an interval of fast ticks from hiding later misses.
        self._timestamp_lag_ns = max(self._timestamp_lag_ns - counted_ns, -self._period_ns)
        self._arrival_lag_ns = max(self._arrival_lag_ns - counted_ns, -self._period_ns)
        return period_count
