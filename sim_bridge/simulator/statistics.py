"""The returns and the timing that a simulated robot measures."""

from typing import NamedTuple

import msgspec
import numpy as np

from ...core.realtime.histogram import DurationHistogram
from ..environment.measures import Measures


class EpisodeResult(NamedTuple):
    """One finished episode. `stopped` means that the robot was stopped before the episode's end."""

    episode_return: float
    failed: bool
    stopped: bool
    simulated_ns: int
    wall_ns: int


class SimReport(msgspec.Struct, frozen=True, kw_only=True):
    """What the robot measured. A metric without any sample is None."""

    returns: list[float]
    mean_return: float | None
    failures: int
    stops: int
    dropped_actions: int
    rate_hz: float | None
    latency_p50_s: float | None
    latency_p99_s: float | None
    delay_s: float | None
    realtime_factor: float | None
    measures: Measures


class SimStatistics:
    """Accumulates a `SimReport` over episodes and sessions."""

    def __init__(self) -> None:
        self.returns: list[float] = []
        self.latencies = DurationHistogram()
        self.delays = DurationHistogram()
        self.dropped_actions = 0
        self._failure_count = 0
        self._stop_count = 0
        self._simulated_ns = 0
        self._wall_ns = 0
        self._interval_count = 0
        self._interval_sum_ns = 0

    def record_action_interval(self, interval_ns: int) -> None:
        """Add the wall time between two applied actions."""
        self._interval_count += 1
        self._interval_sum_ns += interval_ns

    def record_episode(self, result: EpisodeResult) -> None:
        """Add a finished episode."""
        self.returns.append(result.episode_return)
        self._failure_count += result.failed
        self._stop_count += result.stopped
        self._simulated_ns += result.simulated_ns
        self._wall_ns += result.wall_ns

    def create_report(self, measures: Measures) -> SimReport:
        """Return the metrics so far, with `measures`."""
        return SimReport(
            returns=self.returns,
            mean_return=float(np.mean(self.returns)) if self.returns else None,
            failures=self._failure_count,
            stops=self._stop_count,
            dropped_actions=self.dropped_actions,
            rate_hz=1e9 * self._interval_count / self._interval_sum_ns if self._interval_count else None,
            latency_p50_s=self.latencies.compute_percentile_s(50),
            latency_p99_s=self.latencies.compute_percentile_s(99),
            delay_s=self.delays.compute_percentile_s(50),
            realtime_factor=self._simulated_ns / self._wall_ns if self._wall_ns else None,
            measures=measures,
        )
