"""Intervals and tests. They are seeded, so that the same data always give the same report."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array

RESAMPLE_COUNT = 2000
_PERMUTATION_COUNT = 10_000


@lru_cache(maxsize=4)
def draw_bootstrap_weights(sample_count: int) -> Array:
    """Return each sample's weight in each resample, [RESAMPLE_COUNT, sample_count]. Do not modify it."""
    probabilities = np.full(sample_count, 1 / sample_count)
    return np.random.default_rng(0).multinomial(sample_count, probabilities, RESAMPLE_COUNT) / sample_count


def compute_percentile_interval(values: Array) -> tuple[float, float]:
    """Return the interval that holds the central 95% of `values`."""
    low, high = np.percentile(values, [2.5, 97.5], method="nearest")
    return float(low), float(high)


def compute_mean_interval(values: Sequence[float] | Array) -> tuple[float, float]:
    """Return a 95% percentile bootstrap interval of the mean."""
    return compute_percentile_interval(draw_bootstrap_weights(len(values)) @ np.asarray(values, float))


def run_permutation_test(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the two-sided p-value of the difference in means. It is exact for small samples."""
    pooled = np.array([*first, *second], float)
    first_count = len(first)
    # Row 0 of `subsets` selects the observed sample.
    if math.comb(len(pooled), first_count) <= _PERMUTATION_COUNT:
        subsets = np.array(list(itertools.combinations(range(len(pooled)), first_count)))
    else:
        permutations = np.random.default_rng(0).random((_PERMUTATION_COUNT, len(pooled))).argsort(axis=1)
        subsets = np.vstack([np.arange(first_count), permutations[:, :first_count]])
    deviations = np.abs(pooled[subsets].mean(axis=1) - pooled.mean())
    tolerance = 1e-12 * np.abs(pooled).max()
    return float((deviations >= deviations[0] - tolerance).mean())


class Estimate(NamedTuple):
    """A mean and its 95% interval, which is None if some stratum has a single run."""

    mean: float
    interval: tuple[float, float] | None
    run_count: int


def compute_stratified_mean(strata: Sequence[Sequence[float]]) -> Estimate:
    """Estimate the mean of the strata's means. The bootstrap resamples each stratum separately."""
    rng = np.random.default_rng(0)
    resampled_means = [rng.choice(stratum, (RESAMPLE_COUNT, len(stratum))).mean(axis=1) for stratum in strata]
    run_counts = [len(stratum) for stratum in strata]
    interval = compute_percentile_interval(np.mean(resampled_means, axis=0)) if min(run_counts) > 1 else None
    mean = float(np.mean([np.mean(stratum) for stratum in strata]))
    return Estimate(mean, interval, sum(run_counts))


def run_van_elteren_test(
    first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]
) -> tuple[float, float]:
    """Return how often a value of `first` exceeds one of `second` in its stratum, and the two-sided p-value.

    A tie counts as half. The test permutes within each stratum and uses only ranks, so the strata may have
    any scales. They are weighted equally.
    """
    rng = np.random.default_rng(0)
    statistics = np.zeros(_PERMUTATION_COUNT)  # element 0 is the observed one
    for first_values, second_values in zip(first, second, strict=True):
        pooled = np.array([*first_values, *second_values], float)
        sorted_values = np.sort(pooled)
        smaller_counts = sorted_values.searchsorted(pooled, "left")
        larger_counts = len(pooled) - sorted_values.searchsorted(pooled, "right")
        centered_ranks = smaller_counts - larger_counts
        permuted_ranks = rng.permuted(np.tile(centered_ranks, (_PERMUTATION_COUNT, 1)), axis=1)
        permuted_ranks[0] = centered_ranks
        pair_count = len(first_values) * len(second_values)
        statistics += permuted_ranks[:, : len(first_values)].sum(axis=1) / (pair_count * len(first))
    win_fraction = float(1 + statistics[0]) / 2
    p_value = float((np.abs(statistics) >= abs(statistics[0]) - 1e-9).mean())
    return win_fraction, p_value


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, corrected for multiple comparisons by Holm's method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in corrected]
