"""A user's Gymnasium environment as a task."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.policy.channels import Channel
from ..environment.task import StepInput, Task
from .gymnasium_spaces import create_channels, flatten_value, get_level_count, unflatten_value

type Env = gymnasium.Env[Any, Any]

DEFAULT_RATE_HZ = 50
DEFAULT_STEP_LIMIT = 1000
_GOAL_BONUS_RATIO = 10


def create_gymnasium_task(env: Env, make_env: Callable[[], Env]) -> Task:
    """Describe `env`, which is then closed, as a task whose environments come from `make_env`."""
    with closing(env):
        step_s = getattr(env.unwrapped, "dt", None) or getattr(env.unwrapped, "tau", None)
        rate_hz = float(1 / step_s if step_s else env.metadata.get("render_fps") or DEFAULT_RATE_HZ)
        observations = create_channels(env.observation_space, "observation")
        return Task(
            observations=tuple(Channel(channel.name, channel.unit) for channel in observations),
            actions=tuple(create_channels(env.action_space, "action")),
            levels=get_level_count(env.action_space),
            base_rate_hz=rate_hz,
            episode_s=_get_step_limit(env) / rate_hz,
            fixed_step=True,
            max_batch=32,
            physics=partial(GymnasiumPhysics, make_env),
        )


def is_goal_termination(rewards: Sequence[float], info: Mapping[str, Any]) -> bool:
    """Classify a termination, given the episode's rewards. Gymnasium does not say which kind it is.

    It is a success if `info` says so, if it ends a minimum-time task (a constant negative reward), or if it
    pays a bonus far above the other rewards. Anything else counts as a failure.
    """
    for key in ("is_success", "success"):
        if key in info:
            return bool(info[key])
    *step_rewards, final_reward = rewards
    if not step_rewards:
        return False
    if min(step_rewards) == max(step_rewards) < 0:
        return final_reward >= step_rewards[0]
    return final_reward > _GOAL_BONUS_RATIO * float(np.abs(step_rewards).mean())


class GymnasiumPhysics:
    """Implements `Physics` with one Gymnasium environment for each row of the batch."""

    state_dim = 0

    def __init__(self, make_env: Callable[[], Env], batch_size: int) -> None:
        self._envs = [make_env() for _ in range(batch_size)]
        self._observation_space = self._envs[0].observation_space
        observation_dim = len(create_channels(self._observation_space, "observation"))
        self._observations = np.zeros((batch_size, observation_dim))
        self._episode_rewards: list[list[float]] = [[] for _ in range(batch_size)]
        self.truncated = np.zeros(batch_size, bool)
        self.reached_goal = np.zeros(batch_size, bool)

    def reset(self, env_index: int, rng: np.random.Generator) -> None:
        """Start an episode in environment `env_index`."""
        observation, _ = self._envs[env_index].reset(seed=int(rng.integers(2**32)))
        self._store_observation(env_index, observation)
        self._episode_rewards[env_index].clear()
        self.truncated[env_index] = False
        self.reached_goal[env_index] = False

    def advance(self, step: StepInput) -> tuple[Array, Array]:
        """Step each environment whose `dt_s` is not zero. Return the [batch] rewards, and which ended."""
        rewards = np.zeros(len(self._envs))
        ended = np.zeros(len(self._envs), bool)
        for env_index in step.dt_s.nonzero()[0].tolist():
            env = self._envs[env_index]
            action = unflatten_value(env.action_space, iter(step.actions[env_index].tolist()))
            observation, reward, terminated, truncated, info = env.step(action)
            self._store_observation(env_index, observation)
            reward_array = np.asarray(reward)
            if reward_array.size != 1:
                raise BadInput(
                    f"the environment's reward has the shape {reward_array.shape}, expected one number"
                )
            rewards[env_index] = reward_array.item()
            episode_rewards = self._episode_rewards[env_index]
            episode_rewards.append(float(rewards[env_index]))
            ended[env_index] = bool(terminated or truncated)
            self.truncated[env_index] = bool(truncated and not terminated)
            self.reached_goal[env_index] = bool(terminated) and is_goal_termination(episode_rewards, info)
        return rewards, ended

    def get_observations(self) -> Array:
        """Return the [batch, observations] values."""
        return self._observations

    def perturb_state(self, noise: Array) -> None:
        """The state is hidden, so `noise` is empty."""

    def get_pose(self, env_index: int) -> Array:
        """Return a copy of one environment's observation."""
        pose: Array = self._observations[env_index].copy()
        return pose

    def close(self) -> None:
        """Close every environment."""
        for env in self._envs:
            env.close()

    def _store_observation(self, env_index: int, observation: Any) -> None:
        values = flatten_value(self._observation_space, observation)
        expected_size = self._observations.shape[1]
        if values.size != expected_size:
            raise BadInput(
                f"the environment returned {values.size} values, but its "
                f"observation_space has {expected_size}"
            )
        self._observations[env_index] = values


def _get_step_limit(env: Env) -> int:
    """Return the smallest limit of the environment's TimeLimit wrappers."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        # An unregistered environment has no spec, so this private attribute is the only record of its limit.
        if limit := vars(env).get("_max_episode_steps"):
            limits.append(int(limit))
        env = env.env
    return min(limits, default=DEFAULT_STEP_LIMIT)
