import numpy as np
import pytest

from ontick.trainer.data.boltzmann import BoltzmannSampler
from tests.support.training import create_plan

ENV_COUNT = 1000


def sample_steps(coefficients, target_std, step_count=60, **settings):
    """Return [step, environment] actions for one spline."""
    settings |= {"learner": "naf-spline", "envs": ENV_COUNT, "segments": len(coefficients) - 2}
    sampler = BoltzmannSampler(create_plan("pendulum", **{"hold_s": 0} | settings), np.random.default_rng(0))
    batch = np.tile(np.float32(coefficients)[:, None], (ENV_COUNT, 1, 1))
    actions = []
    for _ in range(step_count):
        sampler.begin_step(target_std)
        actions.append(sampler.sample_actions(batch)[:, 0])
    return np.array(actions)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize("target_std", [0.1, 0.3])
def test_distance_from_the_greedy_action_reaches_its_target_at_any_scale(scale, target_std):
    actions = sample_steps(scale * np.array([-9, -1, -1, -9]), target_std, step_count=120)[-20:]
    assert actions.mean() == pytest.approx(0, abs=0.01)
    assert actions.std() == pytest.approx(target_std, rel=0.1)


def test_both_peaks_are_sampled_and_the_valley_between_them_is_not():
    actions = sample_steps([-3, 0, -3, -3, 0.01, -3], 0.6)[-1]
    assert np.abs(actions).max() <= 1
    assert (actions < -0.4).mean() > 0.1
    assert (actions > 0.4).mean() > 0.5
    assert (np.abs(actions) < 0.2).mean() < 0.01


def test_held_quantile_correlates_actions_for_hold_s():
    actions = sample_steps([-9, -1, -1, -9], 0.2, hold_s=0.25)[30:]
    assert (actions[1:] * actions[:-1]).mean() / actions.var() == pytest.approx(1 - 0.05 / 0.25, abs=0.03)
