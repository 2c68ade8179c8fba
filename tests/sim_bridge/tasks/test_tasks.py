import warnings
from contextlib import closing

import gymnasium as gym
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401
import pytest
from gymnasium.utils.env_checker import check_env

import ontick.envs  # noqa: F401 (registers the ids)
from ontick.sim_bridge.tasks import registry
from tests.support.reference_evaluation import REFERENCES


def create_env(name, **settings):
    return closing(gym.make(f"ontick/{registry.BUILTIN_TASKS[name].gym_name}-v0", **settings))


@pytest.mark.parametrize("name", REFERENCES)
def test_task_follows_its_reference_step_for_step(name):
    with create_env(name) as env, closing(gym.make(REFERENCES[name])) as reference_env:
        assert env.action_space == reference_env.action_space
        reference_env.reset()  # the reference's first episode counts the walker's parts differently
        env.action_space.seed(0)
        for seed in range(3):
            np.testing.assert_allclose(env.reset(seed=seed)[0], reference_env.reset(seed=seed)[0], atol=1e-6)
            for _ in range(60 if "Bullet" in REFERENCES[name] else 500):
                # Multiples of 1/64, which float32 and float64 turn into the same torque.
                action = env.action_space.sample()
                action = np.round(action * 64) / 64 if action.shape else action
                actual = env.step(action)
                expected = reference_env.step(action)
                np.testing.assert_allclose(actual[0], expected[0], atol=1e-4)
                assert actual[1:4] == (pytest.approx(expected[1], abs=1e-4), *expected[2:4])
                if actual[2] or actual[3]:
                    break


@pytest.mark.parametrize("name", registry.BUILTIN_TASKS)
def test_higher_rates_converge_on_the_same_motion(name):
    task = registry.load_task(name)
    base_rate_hz = task.base_rate_hz
    is_continuous = [not channel.name.endswith("_contact") for channel in task.observations]
    is_continuous += [False] * len(task.commands)

    def compute_trajectory(rate_multiple):
        with create_env(name, rate_hz=base_rate_hz * rate_multiple) as env:
            env.action_space.seed(1)
            observations = [env.reset(seed=1)[0]]
            for _ in range(12):
                action = env.action_space.sample()
                action = action * np.float32(0.1) if action.shape else action
                observations.append([env.step(action) for _ in range(rate_multiple)][-1][0])
        return np.array(observations)[:, is_continuous]

    reference_trajectory = compute_trajectory(40)
    errors = [
        np.linalg.norm(compute_trajectory(rate_multiple) - reference_trajectory)
        / np.linalg.norm(reference_trajectory)
        for rate_multiple in (1, 2, 5, 10)
    ]
    assert max(errors) < 0.1, errors
    assert errors[-1] < errors[0], errors


@pytest.mark.parametrize("name", registry.BUILTIN_TASKS)
def test_task_passes_check_env_and_can_be_drawn(name):
    with (
        create_env(name, delay_s=0.03, noise_std=0.01, render_mode="rgb_array") as env,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # it advises against unbounded observations
        check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
        env.reset(seed=0)
        env.action_space.seed(0)
        first_frame = env.render()
        action = env.action_space.sample()
        for _ in range(15):
            env.step(action if action.shape else env.action_space.n - 1)
        assert first_frame.shape == (320, 480, 3)
        assert (env.render() != first_frame).any()


def test_stable_baselines3_learns_on_a_task():
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    with create_env("cartpole") as env:
        model = PPO("MlpPolicy", env, n_steps=512, learning_rate=2e-3, seed=0).learn(2048)
        assert evaluate_policy(model, model.get_env())[0] > 80  # acting at random gives 22
