"""The error rates of the sequential test, on distributions whose means are known."""

import numpy as np
import pytest

from ontick.analysis.margins.condition_evaluator import Baselines, Episodes
from ontick.analysis.margins.confidence import compute_confidence_bounds
from ontick.analysis.margins.config import Criteria
from ontick.analysis.margins.gate import run_sequential_test

CRITERIA = Criteria(min_score_fraction=0.9, max_failure_rate=0.1)
TRIAL_COUNT = 60


def count_passes(failure_rate, zero_return_rate, random_return=0.0):
    """An episode returns 1 or 0. The true score is 1 - `zero_return_rate` / (1 - `random_return`)."""

    def run_trial(seed):
        samples = np.random.default_rng(seed).random((2, CRITERIA.episode_limit))
        episodes = Episodes((samples[0] >= zero_return_rate).astype(float), samples[1] < failure_rate)
        return run_sequential_test(
            episodes.get_first,
            lambda count: Baselines(np.ones(count), np.full(count, random_return)),
            CRITERIA,
        )

    return sum(run_trial(seed).verdict == "pass" for seed in range(TRIAL_COUNT))


@pytest.mark.parametrize(
    ("failure_rate", "zero_return_rate", "random_return"), [(0.101, 0, 0), (0, 0.101, 0), (0, 0.0505, 0.5)]
)
def test_false_pass_rate_just_beyond_a_limit_is_at_most_5_percent(
    failure_rate, zero_return_rate, random_return
):
    assert count_passes(failure_rate, zero_return_rate, random_return) <= 0.05 * TRIAL_COUNT


def test_policy_well_inside_both_limits_passes():
    assert count_passes(failure_rate=0.03, zero_return_rate=0.03) == TRIAL_COUNT


def test_exact_false_pass_probability_is_at_most_5_percent_with_a_decision_after_every_episode():
    undecided_probabilities = np.ones(1)  # by the number of failures so far
    pass_probability = 0.0
    min_failure_count = 0
    for episode_count in range(1, 1001):
        undecided_probabilities = np.convolve(undecided_probabilities, [0.9, 0.1])
        failed = (np.arange(episode_count) < min_failure_count).astype(float)
        if compute_confidence_bounds(failed, 0, 1)[1] <= 0.1:
            pass_probability += undecided_probabilities[: min_failure_count + 1].sum()
            undecided_probabilities[: min_failure_count + 1] = 0
            min_failure_count += 1
    assert 0.02 < pass_probability <= 0.05
