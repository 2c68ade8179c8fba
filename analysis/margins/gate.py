"""A sequential test of whether a policy keeps its score and its failure rate under one condition."""

import math
from collections.abc import Callable

from ..results import Interval
from .condition_evaluator import Baselines, Episodes
from .confidence import compute_confidence_bounds
from .config import Criteria
from .results import Evidence, Verdict

_INITIAL_EPISODE_COUNT = 48
_EPISODE_GROWTH_FACTOR = 1.5
_ASSUMED_MIN_SCORE_FRACTION = -1.0
"""Returns have no known range. The bound allows for rare episodes this low that have not been sampled."""


def run_sequential_test(
    get_episodes: Callable[[int], Episodes], get_baselines: Callable[[int], Baselines], criteria: Criteria
) -> Evidence:
    """Add episodes until the confidence bounds decide, or until `criteria.episode_limit`.

    Both callables return the first `count` episodes of one sequence of start states.
    """
    episode_count = _INITIAL_EPISODE_COUNT
    while True:
        evidence = _evaluate_episodes(get_episodes(episode_count), get_baselines(episode_count), criteria)
        if evidence.verdict != "not shown" or episode_count == criteria.episode_limit:
            return evidence
        episode_count = min(math.ceil(episode_count * _EPISODE_GROWTH_FACTOR), criteria.episode_limit)


def _evaluate_episodes(episodes: Episodes, baselines: Baselines, criteria: Criteria) -> Evidence:
    score_fraction, score_bounds = _estimate_score_fraction(episodes, baselines, criteria.min_score_fraction)
    failure_rate_bounds = compute_confidence_bounds(episodes.failed.astype(float), 0.0, 1.0)
    # A pass needs both bounds, so each may have the whole error probability.
    verdict: Verdict = "not shown"
    if score_bounds[1] < criteria.min_score_fraction or failure_rate_bounds[0] > criteria.max_failure_rate:
        verdict = "fail"
    elif (
        score_bounds[0] >= criteria.min_score_fraction and failure_rate_bounds[1] <= criteria.max_failure_rate
    ):
        verdict = "pass"
    return Evidence(
        verdict=verdict,
        episodes=len(episodes.returns),
        share=score_fraction,
        share_bounds=score_bounds,
        failure_rate=float(episodes.failed.mean()),
        failure_rate_bounds=failure_rate_bounds,
    )


def _estimate_score_fraction(
    episodes: Episodes, baselines: Baselines, min_score_fraction: float
) -> tuple[float, Interval]:
    """Return the score fraction and its bounds.

    The fraction is a ratio of means. It exceeds `min_score_fraction` exactly if the mean of `surpluses` is
    positive, so the bounds are those of that mean, in units of the fraction.
    """
    nominal_advantages = baselines.nominal_returns - baselines.random_returns
    if nominal_advantages.mean() <= 0:
        return 0.0, (0.0, 0.0)
    surpluses = episodes.returns - baselines.random_returns - min_score_fraction * nominal_advantages
    score_fractions = min_score_fraction + surpluses / nominal_advantages.mean()
    minimum = min(_ASSUMED_MIN_SCORE_FRACTION, float(score_fractions.min()))
    maximum = max(1.0, float(score_fractions.max()))
    return float(score_fractions.mean()), compute_confidence_bounds(score_fractions, minimum, maximum)
