"""Exploration in seconds: epsilon-greedy with held random actions, and Ornstein-Uhlenbeck noise."""

import math

import numpy as np

from ...core.arrays import Array, clip_array
from ...core.policy.levels import convert_actions_to_levels, convert_levels_to_actions
from ..plan import TrainingPlan


class Explorer:
    """Draws once for each decision step, and perturbs every tick of that step in the same way."""

    def __init__(
        self, plan: TrainingPlan, level_count: int | None, greedy_action_count: int, rng: np.random.Generator
    ) -> None:
        config = plan.config
        step_s = plan.schedule.step_s
        shape = (config.envs, plan.layout.action_dim)
        self._rng = rng
        self._level_count = level_count
        self._greedy_action_count = greedy_action_count
        self._resample_probability = step_s / max(config.hold_s, step_s)
        self._ou_std = config.ou_std
        self._ou_correlation = plan.schedule.ou_correlation
        self._ou_noise = np.zeros(shape, np.float32)
        self._random_actions = self._sample_uniform_actions()
        self._is_random = np.ones(shape if config.by_joint else (config.envs, 1), bool)
        self._env_indices = np.arange(config.envs)
        self._mode_indices = rng.integers(greedy_action_count, size=config.envs)

    def reset(self, env_index: int) -> None:
        """Start an episode: clear the noise, and choose which of the tied greedy actions to follow."""
        self._ou_noise[env_index] = 0
        if self._greedy_action_count > 1:
            self._mode_indices[env_index] = self._rng.integers(self._greedy_action_count)

    def begin_step(self, epsilon: float) -> None:
        """Draw a decision step's perturbations. On average, a fraction `epsilon` of the steps is random."""
        resample_draws, epsilon_draws = self._rng.random((2, *self._is_random.shape))
        is_resampled = resample_draws < self._resample_probability
        np.copyto(self._is_random, epsilon_draws < epsilon, where=is_resampled)
        np.copyto(self._random_actions, self._sample_uniform_actions(), where=is_resampled)
        if self._ou_std:
            innovation_std = self._ou_std * math.sqrt(1 - self._ou_correlation**2)
            innovations = innovation_std * self._rng.standard_normal(self._ou_noise.shape)
            self._ou_noise[:] = self._ou_correlation * self._ou_noise + innovations

    def perturb_actions(self, greedy_actions: Array) -> Array:
        """From [env_count, greedy_action_count, action_dim], return the actions to take, in [-1, 1]."""
        if self._greedy_action_count > 1:
            actions = greedy_actions[self._env_indices, self._mode_indices]
        else:
            actions = greedy_actions[:, 0]
        if self._ou_std:
            actions = clip_array(actions + self._ou_noise, -1, 1)
            if self._level_count:
                levels = convert_actions_to_levels(actions, self._level_count)
                actions = convert_levels_to_actions(levels, self._level_count)
        return np.where(self._is_random, self._random_actions, actions)

    def _sample_uniform_actions(self) -> Array:
        fractions: Array = self._rng.random(self._ou_noise.shape, np.float32)
        if self._level_count:
            levels: Array = np.floor(fractions * self._level_count)
            return convert_levels_to_actions(levels, self._level_count)
        actions: Array = 2 * fractions - 1
        return actions
