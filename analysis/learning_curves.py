"""A learning curve, measured as a step response (Ravi, 2017, section 4-2-1). Times count episodes.

Levels are fractions of the change from the curve's initial value to its final value, so they also hold for
negative returns.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..core.arrays import Array

_MAX_WINDOW_EPISODES = 100


class CurveMetrics(msgspec.Struct, frozen=True):
    """A curve's mean, its best mean over 100 episodes, and its rise and settling times. None if undefined."""

    mean_return: float | None = None
    best_100_mean: float | None = None
    rise_episodes: int | None = None
    settling_episodes: int | None = None


def compute_curve_metrics(returns: Sequence[float]) -> CurveMetrics:
    """Measure the episodes' `returns`. Times use a moving mean over a tenth of them, and at most 100."""
    if not returns:
        return CurveMetrics()
    window_size = min(_MAX_WINDOW_EPISODES, max(1, len(returns) // 10))
    smoothed_returns = compute_moving_mean(returns, window_size)
    settling_index = compute_settling_time(smoothed_returns)
    return CurveMetrics(
        mean_return=float(np.mean(returns)),
        best_100_mean=float(compute_moving_mean(returns, min(_MAX_WINDOW_EPISODES, len(returns))).max()),
        rise_episodes=compute_rise_time(smoothed_returns),
        settling_episodes=None if settling_index is None else settling_index + window_size - 1,
    )


def compute_moving_mean(values: Sequence[float] | Array, window_size: int) -> Array:
    """Return the mean of each full window, [len(values) - window_size + 1]."""
    return np.asarray(np.convolve(values, np.ones(window_size), "valid") / window_size)


def compute_rise_time(curve: Array) -> int | None:
    """Return the episodes from 10% to 90% of the improvement, or None if `curve` does not improve."""
    improvement = _get_last_tenth(curve).mean() - curve[0]
    if improvement <= 1e-9 * abs(curve[0]):
        return None
    return int(
        np.argmax(curve >= curve[0] + 0.9 * improvement) - np.argmax(curve >= curve[0] + 0.1 * improvement)
    )


def compute_settling_time(curve: Array) -> int | None:
    """Return the index from which `curve` stays within 5% of its final value, relative to its change.

    Return None if it leaves that band in its last tenth.
    """
    last_tenth = _get_last_tenth(curve)
    tolerance = 0.05 * abs(last_tenth.mean() - curve[0]) + 1e-9 * abs(curve[0])
    outside_indices = np.flatnonzero(np.abs(curve - last_tenth.mean()) > tolerance)
    settling_index = int(outside_indices[-1]) + 1 if len(outside_indices) else 0
    return settling_index if settling_index <= len(curve) - len(last_tenth) else None


def _get_last_tenth(curve: Array) -> Array:
    return curve[-max(2, len(curve) // 10) :]
