"""Task files as Gymnasium environments."""

import warnings
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import ontick
import ontick.envs
from ontick.analysis.evaluator import derive_scoring_seeds
from tests.support.onnx_models import adopt_with_spec, write_linear_onnx
from tests.support.robot_models import format_lever, write_task


@pytest.fixture
def servo_task(tmp_path):
    servo = {"drive": "position", "stiffness": 20, "damping": 4, "max_torque": 9, "max_offset": 0.5}
    return write_task(
        tmp_path,
        format_lever(),
        joints={"hinge": servo},
        default_pose={"hinge": 2},
        start={"hinge": [1.8, 2.2]},
        commands={"goal": {"unit": "rad", "low": 1.5, "high": 2.5, "default": 2}},
        reward=[{"of": "hinge", "target": "goal", "shape": "absolute", "weight": -1}],
        episode_s=0.4,
    )


def test_task_file_passes_check_env_and_its_action_is_an_offset_from_the_default_pose(servo_task):
    with closing(gymnasium.make("ontick/Task-v0", task=servo_task)) as env, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it advises against unbounded observations
        check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
        assert env.action_space == spaces.Box(-0.5, 0.5, (1,))
        start = env.reset(seed=0)[0][0]
        end = [env.step(np.zeros(1)) for _ in range(20)][-1][0][0]
    assert abs(end - 2) < 0.3 * abs(start - 2)


def test_vector_environment_equals_single_ones_and_resets_on_the_next_step(servo_task):
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 3, 1))
    with closing(gymnasium.make_vec("ontick/Task-v0", 3, task=servo_task)) as envs:
        envs.reset(seed=10)
        observations, rewards, _, truncated, _ = [envs.step(action) for action in actions][-1]
        assert truncated.all()
        reset_observations, reset_rewards, _, truncated, _ = envs.step(actions[0])
    assert reset_observations[:, 1].tolist() == [0] * 3
    assert reset_rewards.tolist() == [0] * 3
    assert not truncated.any()
    with closing(gymnasium.make("ontick/Task-v0", task=servo_task)) as env:
        env.reset(seed=12)
        observation, reward, *_ = [env.step(action) for action in actions[:, 2]][-1]
    assert (observation.tolist(), reward) == (observations[2].tolist(), rewards[2])


def test_policy_for_the_gymnasium_environment_scores_the_same_once_adopted(servo_task, tmp_path):
    with closing(gymnasium.make("ontick/Task-v0", task=servo_task, delay_s=0.03)) as env:
        weights = np.random.default_rng(0).normal(0, 0.1, (*env.observation_space.shape, 1))
        observation, _ = env.reset(seed=derive_scoring_seeds(0, 1)[0])
        episode_return = 0
        for _ in range(20):
            observation, reward, *_ = env.step(observation @ weights)
            episode_return += reward
    model = write_linear_onnx(tmp_path / "model.onnx", weights)
    policy = adopt_with_spec(model, "task: task.yaml\ntrained_with: {delay_s: 0.03}")
    assert ontick.eval(policy, task=servo_task, delay_s=0.03, episodes=1).mean_return == pytest.approx(
        episode_return
    )
