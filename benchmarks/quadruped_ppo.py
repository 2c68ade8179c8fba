"""Stable-Baselines3's PPO beside `naf-spline`, on the quadruped's own batched environment and all cores.

To try other settings of PPO: python -m benchmarks.quadruped_ppo SECONDS SEED [KEY=VALUE ...]
"""

import sys
import tempfile
import time
from contextlib import closing

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import ontick
from benchmarks.common import print_line
from ontick.analysis.evaluator import Evaluator, Scenario, derive_scoring_seeds
from ontick.trainer.data.simulators import LocalSimulator
from ontick.trainer.plan import TrainingPlan
from ontick.trainer.presets import resolve_config

EPISODE_COUNT = 100
PPO_DURATION_S = 600
PPO_SETTINGS = {"envs": 256, "steps": 24, "epochs": 5, "learning_rate": 5e-4, "gamma": 0.97, "std": 0.25}
"""Chosen from six runs of 100 s on seed 100, in which lower rates and longer horizons did better."""
SHORT_TRAIN_S = 18_000
"""Half of the preset's."""


def encode_inputs(plan, inputs):
    """Give PPO the gait clock as a cosine and a sine, as ontick's network gets it."""
    clock_index = len(plan.interface.observations) + len(plan.interface.commands)
    angles = 2 * np.pi * inputs[:, clock_index]
    return np.column_stack([np.delete(inputs, clock_index, axis=1), np.cos(angles), np.sin(angles)])


class QuadrupedEnv(VecEnv):
    """The environments of ontick's training, with actions in [-1, 1]."""

    def __init__(self, plan, env_count, seed):
        self._plan = plan
        self._simulator = LocalSimulator(plan, env_count)
        self._rng = np.random.default_rng(seed)
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (plan.layout.input_dim + 1,))
        super().__init__(env_count, observation_space, gymnasium.spaces.Box(-1, 1, (plan.layout.action_dim,)))

    def reset(self):
        return self._start_episodes(range(self.num_envs))

    def step_async(self, actions):
        self._simulator.send_actions(self._plan.action_mapping.apply(actions, None))

    def step_wait(self):
        step = self._simulator.receive_step()
        observations = encode_inputs(self._plan, step.inputs)
        infos = [{} for _ in range(self.num_envs)]
        done_indices = step.done.nonzero()[0].tolist()
        for index in done_indices:
            infos[index]["terminal_observation"] = observations[index].copy()
            infos[index]["TimeLimit.truncated"] = not step.terminated[index]
        if done_indices:
            observations[done_indices] = self._start_episodes(done_indices)
        return observations, step.rewards, step.done, infos

    def close(self):
        self._simulator.close()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self, attr_name, None)] * self.num_envs

    def set_attr(self, attr_name, value, indices=None):
        setattr(self, attr_name, value)

    def env_method(self, method_name, *arguments, **options):
        return [getattr(self, method_name)(*arguments, **options)]

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    def _start_episodes(self, env_indices):
        seeds = {index: int(self._rng.integers(2**63)) for index in env_indices}
        return encode_inputs(self._plan, self._simulator.reset(seeds))


def score_ppo(duration_s, seed, settings):
    """Train for `duration_s`, over which the learning rate decays. Return the mean return and the steps."""
    plan = TrainingPlan.from_config(resolve_config("quadruped", {}))
    env_count = int(settings["envs"])
    envs = VecNormalize(QuadrupedEnv(plan, env_count, seed), gamma=settings["gamma"])
    end_s = time.perf_counter() + duration_s
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda _: (
            settings["learning_rate"] * max((end_s - time.perf_counter()) / duration_s, 0.05)
        ),
        n_steps=int(settings["steps"]),
        batch_size=env_count * int(settings["steps"]) // 8,
        n_epochs=int(settings["epochs"]),
        gamma=settings["gamma"],
        policy_kwargs={
            "net_arch": [128, 128],
            "activation_fn": torch.nn.ELU,
            "log_std_init": float(np.log(settings["std"])),
        },
        seed=seed,
    )
    end_s = time.perf_counter() + duration_s  # without the time to create the model
    model.learn(10**9, callback=lambda *_: time.perf_counter() < end_s)

    def compute_actions(inputs):
        actions, _ = model.predict(envs.normalize_obs(encode_inputs(plan, inputs)), deterministic=True)
        return plan.action_mapping.apply(actions, None)

    scenario = Scenario(plan.task, plan.rate_hz, plan.config)
    with closing(Evaluator(scenario, plan.interface, EPISODE_COUNT)) as evaluator:
        returns, _ = evaluator.run_episodes(compute_actions, derive_scoring_seeds(0, EPISODE_COUNT))
    return returns.mean(), model.num_timesteps


def compare_with_ppo():
    """PPO for 10 minutes, and the preset at half its length, scored on the same episodes."""
    score, step_count = score_ppo(PPO_DURATION_S, 0, PPO_SETTINGS)
    print_line(f"PPO: {score:.0f} after {step_count:,} steps, {PPO_DURATION_S} s")
    with tempfile.TemporaryDirectory() as directory:
        result = ontick.train("quadruped", out=directory, train_s=SHORT_TRAIN_S)
        score = ontick.eval(result.policy, episodes=EPISODE_COUNT, delay_s=[0, 0.02]).mean_return
    print_line(f"ontick: {score:.0f} after {result.env_steps:,} steps, {result.learn_s:.0f} s")


BENCHMARKS = {"quadruped-ppo": compare_with_ppo}

if __name__ == "__main__":
    overrides = {key: float(value) for key, value in (argument.split("=") for argument in sys.argv[3:])}
    print_line(overrides, score_ppo(float(sys.argv[1]), int(sys.argv[2]), PPO_SETTINGS | overrides))
