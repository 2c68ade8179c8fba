import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ontick
from ontick import BadInput
from ontick.sim_bridge.physics.gymnasium_physics import is_goal_termination
from tests.support.onnx_models import adopt_with_spec, write_linear_onnx


class ConstantRewardEnv(gymnasium.Env):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, dt=1 / 30, reward=1.0):
        self.dt = dt
        self._reward = reward

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self._reward, False, False, {}


def make_thirty_hz_env():
    return gymnasium.wrappers.TimeLimit(ConstantRewardEnv(), 30)


def make_long_env():
    return gymnasium.wrappers.TimeLimit(ConstantRewardEnv(dt=0.05), 1500)


def make_array_reward_env():
    return gymnasium.wrappers.TimeLimit(ConstantRewardEnv(reward=np.ones(1)), 30)


def make_vector_reward_env():
    return ConstantRewardEnv(reward=np.ones(2))


def evaluate_linear_policy(tmp_path, task, weights=((1,),), **settings):
    policy = adopt_with_spec(write_linear_onnx(tmp_path / "model.onnx", weights), f"task: {task}")
    return ontick.eval(policy, task=task, episodes=3, **settings)


@pytest.mark.parametrize(
    ("factory", "settings", "expected_return"),
    [
        ("make_thirty_hz_env", {"delay_s": 0.1}, 30),
        ("make_thirty_hz_env", {"delay_s": 0.0333, "rate_hz": 10}, 30),
        ("make_long_env", {}, 1500),
        ("make_array_reward_env", {}, 30),
    ],
)
def test_environment_takes_each_of_its_steps_once(tmp_path, factory, settings, expected_return):
    assert (
        evaluate_linear_policy(tmp_path, f"{__name__}:{factory}", **settings).returns == [expected_return] * 3
    )


def test_reward_of_several_numbers_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"reward has the shape \(2,\), expected one number"):
        evaluate_linear_policy(tmp_path, f"{__name__}:make_vector_reward_env")


@pytest.mark.parametrize(
    ("task", "weights", "expected_failures"),
    [
        ("MountainCarContinuous-v0", [[0], [1e6]], 0),
        ("MountainCar-v0", [[0, 0, 0], [-1, 0, 1]], 0),
        ("CartPole-v1", np.zeros((4, 2)), 3),
    ],
)
def test_reaching_a_goal_is_no_failure_and_falling_is(tmp_path, task, weights, expected_failures):
    scores = evaluate_linear_policy(tmp_path, task, weights)
    assert scores.failures == expected_failures
    assert scores.mean_return > -200


@pytest.mark.parametrize(
    ("rewards", "info", "expected"),
    [
        ([1, 1, 1], {"is_success": True}, True),
        ([-1, -1, -100], {}, False),
        ([-0.1, -0.3, -0.2], {}, False),
        ([0, 0, 0], {}, False),
    ],
)
def test_termination_is_a_failure_without_evidence_of_a_goal(rewards, info, expected):
    assert is_goal_termination(rewards, info) == expected
