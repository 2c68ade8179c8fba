"""Percentiles of any number of durations, in constant memory."""

import math

import numpy as np

_BINS_PER_LOG_UNIT = 2000
_MIN_DURATION_NS = 100
_MAX_DURATION_NS = 1e12
_BIN_COUNT = math.ceil(math.log(_MAX_DURATION_NS / _MIN_DURATION_NS) * _BINS_PER_LOG_UNIT)


class DurationHistogram:
    """A logarithmic histogram from 0.1 us to 1,000 s, whose bins are 0.05% wide."""

    def __init__(self) -> None:
        self._counts = [0] * _BIN_COUNT

    def add(self, duration_ns: int) -> None:
        """Count one duration, clipped to the histogram's range."""
        log_ratio = math.log(max(duration_ns, _MIN_DURATION_NS) / _MIN_DURATION_NS)
        self._counts[min(round(log_ratio * _BINS_PER_LOG_UNIT), _BIN_COUNT - 1)] += 1

    def compute_percentile_s(self, percent: float) -> float | None:
        """Return a percentile in seconds, or None if the histogram is empty."""
        cumulative_counts = np.cumsum(self._counts)
        total_count = cumulative_counts[-1]
        if not total_count:
            return None
        bin_index = np.searchsorted(cumulative_counts, total_count * percent / 100)
        return _MIN_DURATION_NS * math.exp(bin_index / _BINS_PER_LOG_UNIT) / 1e9
