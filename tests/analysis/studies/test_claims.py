import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontick.analysis.statistics import compute_stratified_mean, run_van_elteren_test
from ontick.analysis.studies.claims import evaluate_claim
from ontick.analysis.studies.results import Claim, Outcome, StudyRun

SAMPLES = st.lists(st.integers(0, 4), min_size=1, max_size=5)


def create_runs(scores):
    return [
        StudyRun({"task": task, "learner": learner, "seed": str(seed)}, "", 1, Outcome(final_score=score))
        for (task, learner), values in scores.items()
        for seed, score in enumerate(values)
    ]


def get_verdicts(runs, **options):
    claim = Claim(**{"says": "", "more": {"learner": "a"}, "less": {"learner": "b"}} | options)
    return {finding.group_label: finding.verdict for finding in evaluate_claim(claim, runs)}


@given(st.lists(st.tuples(SAMPLES, SAMPLES), min_size=1, max_size=3))
def test_van_elteren_statistic_counts_pairs_within_strata(strata):
    win_fractions = [
        np.mean([(first > second) + (first == second) / 2 for first, second in itertools.product(*sides)])
        for sides in strata
    ]
    assert run_van_elteren_test(*zip(*strata, strict=True))[0] == pytest.approx(np.mean(win_fractions))


def test_p_value_is_that_of_the_exact_test():
    assert run_van_elteren_test([[4, 5, 6]], [[1, 2, 3]]) == pytest.approx((1, 2 / 20), abs=0.01)
    assert run_van_elteren_test([[1], [10], [100]], [[2], [20], [200]]) == pytest.approx(
        (0, 2 / 8), abs=0.015
    )


def test_interval_reflects_the_variance_within_strata_and_not_that_between_them():
    assert compute_stratified_mean([[0, 2], [100, 100, 100]]) == (50.5, (50, 51), 5)
    assert compute_stratified_mean([[0, 2], [100]]).interval is None


def test_rounding_errors_in_equal_returns_decide_nothing():
    runs = create_runs({("car", "a"): [-199.9999999999972] * 5, ("car", "b"): [-200.0] * 5})
    assert get_verdicts(runs) == {"": "undecided"}


def test_claim_holds_fails_or_stays_undecided():
    runs = create_runs(
        {("won", "a"): range(5, 10), ("won", "b"): range(5)}
        | {("lost", "a"): range(-110, -105), ("lost", "b"): range(-105, -100)}
        | {("few", "a"): [9, 8, None], ("few", "b"): [1, 2], ("alone", "a"): [1]}
    )
    assert get_verdicts(runs, for_each="task") == {"won": "holds", "lost": "fails", "few": "undecided"}
    assert get_verdicts(runs, where={"task": ("won", "lost")}) == {"": "undecided"}
    assert get_verdicts(runs, where={"task": "lost"}, slack=0.2) == {"": "holds"}
