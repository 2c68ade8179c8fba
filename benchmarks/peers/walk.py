"""python walk.py PPO|SAC ENVIRONMENT SECONDS: prints a learning curve, as [seconds, steps, mean return].

The settings are the RL Baselines3 Zoo's for that environment, and so are the lengths that the schedules
span. The clock stops for evaluations.
"""

import json
import sys
import time

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

EVALUATION_COUNT = 8
EPISODE_COUNT = 4


def create_ppo(env_id, is_ant):
    """Return the model, the steps that its schedules span, and its observation normalizer."""
    network = {"net_arch": [256, 256], "activation_fn": torch.nn.ReLU, "ortho_init": False}
    envs = VecNormalize(make_vec_env(env_id, 16, seed=1000))
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=3e-5,
        n_steps=512,
        batch_size=128,
        n_epochs=20,
        gae_lambda=0.9,
        clip_range=0.4 if is_ant else lambda remaining_fraction: 0.4 * remaining_fraction,
        use_sde=True,
        sde_sample_freq=4,
        policy_kwargs=network | {"log_std_init": -1 if is_ant else -2},
        seed=1000,
    )
    return model, 2_000_000, envs.normalize_obs


def create_sac(env_id, is_ant):
    """Return the same as `create_ppo`."""
    model = SAC(
        "MlpPolicy",
        env_id,
        learning_rate=7.3e-4 if is_ant else lambda remaining_fraction: 7.3e-4 * remaining_fraction,
        buffer_size=300_000,
        learning_starts=10_000,
        gamma=0.98,
        tau=0.02,
        train_freq=8,
        gradient_steps=8,
        use_sde=True,
        policy_kwargs={"net_arch": [400, 300], "log_std_init": -3},
        seed=1000,
    )
    return model, 1_000_000, np.asarray


def compute_mean_return(env, compute_action):
    total_return = 0.0
    for episode in range(EPISODE_COUNT):
        observation, _ = env.reset(seed=episode)
        is_done = False
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(compute_action(observation))
            total_return += reward
            is_done = terminated or truncated
    return total_return / EPISODE_COUNT


def main(algorithm, env_id, duration_s):
    torch.set_num_threads(1)
    model, step_limit, normalize_observation = {"PPO": create_ppo, "SAC": create_sac}[algorithm](
        env_id, env_id.startswith("Ant")
    )
    env = gymnasium.make(env_id)
    curve = []
    start_s = time.perf_counter()

    def on_step(*_):
        """Evaluate when one is due, and return whether to continue."""
        nonlocal start_s
        elapsed_s = time.perf_counter() - start_s
        if elapsed_s >= float(duration_s) * (len(curve) + 1) / EVALUATION_COUNT:
            score = compute_mean_return(
                env,
                lambda observation: model.predict(normalize_observation(observation), deterministic=True)[0],
            )
            curve.append([elapsed_s, model.num_timesteps, score])
            start_s = time.perf_counter() - elapsed_s
        return len(curve) < EVALUATION_COUNT

    model.learn(step_limit, callback=on_step)
    print(f"\n{json.dumps(curve)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
