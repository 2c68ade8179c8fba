"""Confidence bounds on a mean that stay valid however often they are recomputed as samples arrive.

They invert a mixture of betting martingales by Ville's inequality (Waudby-Smith and Ramdas, "Estimating
means of bounded random variables by betting").
"""

import numpy as np

from ...core.arrays import Array

ERROR_PROBABILITY = 0.05
"""The probability that a bound is on the wrong side of the true mean at any sample count."""

_BET_FRACTIONS = np.array([1.0, 0.75, 0.5, 0.25, 0.1])
_BISECTION_STEPS = 30


def compute_confidence_bounds(samples: Array, minimum: float, maximum: float) -> tuple[float, float]:
    """Return the lower and the upper bound on the mean of independent samples in [`minimum`, `maximum`]."""
    lower_bound = minimum + _compute_lower_bound(samples - minimum)
    upper_bound = maximum - _compute_lower_bound(maximum - samples)
    return lower_bound, upper_bound


def _compute_lower_bound(samples: Array) -> float:
    """Return the largest mean that nonnegative `samples` reject as too low."""
    log_threshold = np.log(len(_BET_FRACTIONS) / ERROR_PROBABILITY)
    rejected_mean = 0.0
    accepted_mean = float(samples.mean())
    if not accepted_mean:
        return 0.0
    for _ in range(_BISECTION_STEPS):
        candidate_mean = (rejected_mean + accepted_mean) / 2
        with np.errstate(divide="ignore"):
            log_factors = np.log1p(np.outer(_BET_FRACTIONS, samples / candidate_mean - 1))
        if np.logaddexp.reduce(log_factors.sum(axis=1)) >= log_threshold:
            rejected_mean = candidate_mean
        else:
            accepted_mean = candidate_mean
    return rejected_mean
