"""python learn.py LIBRARY TASK SEED: prints the learning time until the task's threshold is reached.

The clock stops for evaluations, and for a library's imports and compiling. A peer that does not get
there prints the time that it has used, which is in its favor. The tuned settings were the fastest of those
tried on seeds from 100 up; `rltools-default` has the library's own.
"""

import json
import sys
import time

import gymnasium
import numpy as np

TASKS = {"pendulum": ("Pendulum-v1", -200, 250, 20_000), "cartpole": ("CartPole-v1", 475, 1024, 100_000)}
"""Its id and threshold, the steps between evaluations, and the step limit."""
EPISODE_COUNT = 32


def reaches_threshold(compute_actions, env_id, threshold):
    """Return whether the mean return is at least `threshold`. `compute_actions` takes a batch."""
    envs = gymnasium.make_vec(env_id, EPISODE_COUNT)
    observations, _ = envs.reset(seed=10_000)
    returns = np.zeros(EPISODE_COUNT)
    is_running = np.ones(EPISODE_COUNT, bool)
    while is_running.any():
        observations, rewards, terminated, truncated, _ = envs.step(compute_actions(observations))
        returns += rewards * is_running
        is_running &= ~(terminated | truncated)
    return returns.mean() >= threshold


def create_rltools_learner(env_id, seed, evaluation_interval, step_limit, tune):
    """Return a function that trains SAC for `evaluation_interval` steps, and the policy."""
    from rltools import SAC

    def create_env():
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(env_id, disable_env_checker=True), -1, 1)
        env.reset(seed=seed)
        return env

    tuned_settings = {"OPTIMIZER_ALPHA": 3e-3, "CRITIC_POLYAK": 0.95} if tune else {}
    state = SAC(
        create_env,
        enable_evaluation=False,
        STEP_LIMIT=step_limit,
        interface_name=f"tuned_{tune}",
        **tuned_settings,
    ).State(seed)

    def train_until_evaluation():
        for _ in range(evaluation_interval):
            state.step()

    return (
        train_until_evaluation,
        lambda observations: 2 * np.array([state.action(observation) for observation in observations]),
    )


def create_baselines_learner(library, env_id, seed, evaluation_interval):
    """SAC on two layers of 64, or DQN with the RL Baselines3 Zoo's settings for CartPole."""
    import torch

    torch.set_num_threads(1)
    module = __import__(library)
    if env_id == "Pendulum-v1":
        tuned_settings = {
            "learning_rate": 3e-3,
            "tau": 0.05,
            "batch_size": 128,
            "policy_kwargs": {"net_arch": [64, 64]},
        }
        model = module.SAC("MlpPolicy", env_id, seed=seed, **tuned_settings)
    else:
        zoo_settings = {
            "learning_rate": 2.3e-3,
            "batch_size": 64,
            "buffer_size": 100_000,
            "learning_starts": 1000,
        }
        zoo_settings |= {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128}
        model = module.DQN(
            "MlpPolicy", env_id, seed=seed, policy_kwargs={"net_arch": [256, 256]}, **zoo_settings
        )
        # The Zoo's epsilon falls to 0.04 over 16% of 50,000 steps, however `learn` is split up.
        model.exploration_schedule = lambda _: max(0.04, 1 - 0.96 * model.num_timesteps / 8000)

    def train_until_evaluation():
        model.learn(evaluation_interval, reset_num_timesteps=False)

    return train_until_evaluation, lambda observations: model.predict(observations, deterministic=True)[0]


def main(library, task, seed):
    env_id, threshold, evaluation_interval, step_limit = TASKS[task]
    if library.startswith("rltools"):
        train_until_evaluation, compute_actions = create_rltools_learner(
            env_id, int(seed), evaluation_interval, step_limit, tune=library == "rltools"
        )
    else:
        train_until_evaluation, compute_actions = create_baselines_learner(
            library, env_id, int(seed), evaluation_interval
        )
    durations_s = []
    evaluation_s = 0.0
    for _ in range(step_limit // evaluation_interval):
        start_s = time.perf_counter()
        train_until_evaluation()
        durations_s.append(time.perf_counter() - start_s)
        is_solved = reaches_threshold(compute_actions, env_id, threshold)
        evaluation_s += time.perf_counter() - start_s - durations_s[-1]
        if is_solved:
            break
    # JAX compiles in the first two rounds.
    learn_s = sum(durations_s[2:]) + sum(
        min(duration_s, np.median(durations_s)) for duration_s in durations_s[:2]
    )
    print(f"\n{json.dumps([learn_s, evaluation_s])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
