import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontick.analysis.learning_curves import (
    CurveMetrics,
    compute_curve_metrics,
    compute_rise_time,
    compute_settling_time,
)
from ontick.analysis.statistics import apply_holm_correction, compute_mean_interval, run_permutation_test

#          10% at 2, 90% at 5; the last that is over 5 from 100 is at 7.
OVERSHOOT = [0, 5, 20, 50, 80, 95, 120, 106, 97, 100, 100, 100]


@pytest.mark.parametrize(
    ("curve", "rise_episodes", "settling_episodes"),
    [
        (OVERSHOOT, 3, 8),
        (np.array(OVERSHOOT) * 10 - 1200, 3, 8),  # from -1200 to -200
        (np.array(OVERSHOOT) - 100, 3, 8),  # to a final value of zero
        ([0, 20, 40, 60, 80, 100, 60, 100, 60, 100], 3, None),  # ends at 80 on average, and oscillates
        ([-100, -120, -150, -199, -200, -200], None, 3),  # falls
        ([7, 7, 7, 7], None, 0),
        ([0, 100, 100, 100], 0, 1),
    ],
)
def test_rise_and_settling_match_hand_computed_values(curve, rise_episodes, settling_episodes):
    assert (compute_rise_time(np.array(curve, float)), compute_settling_time(np.array(curve, float))) == (
        rise_episodes,
        settling_episodes,
    )


def test_metrics_of_a_step_match_hand_computed_values():
    # A window of 20 turns the step at episode 50 into a ramp of 50 an episode, from 50 to 69.
    assert compute_curve_metrics([-1000] * 50 + [0] * 150) == CurveMetrics(
        -250, 0, rise_episodes=16, settling_episodes=68
    )
    assert compute_curve_metrics([]) == CurveMetrics()


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=50), st.sampled_from([-4096, 64]))
def test_times_do_not_depend_on_where_zero_is(values, offset):
    curve = np.array(values) + np.random.default_rng(0).random(len(values))
    assert (compute_rise_time(curve), compute_settling_time(curve)) == (
        compute_rise_time(curve + offset),
        compute_settling_time(curve + offset),
    )


def test_permutation_test_and_holms_correction_match_hand_computed_values():
    assert run_permutation_test([1, 2, 3], [4, 5, 6]) == pytest.approx(2 / 20)
    assert run_permutation_test([500] * 3, [500] * 4) == 1
    assert run_permutation_test(range(30), range(100, 130)) < 0.001
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_interval_covers_the_true_mean_about_95_percent_of_the_time():
    intervals = [compute_mean_interval(sample) for sample in np.random.default_rng(0).normal(size=(300, 40))]
    assert 0.9 < np.mean([low < 0 < high for low, high in intervals]) < 0.98
