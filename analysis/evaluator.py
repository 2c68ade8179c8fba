"""Runs episodes in process, through the same pipeline that the controller uses."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import ALL_ROWS, Array
from ..core.errors import OntickError
from ..core.pipeline.injection import EpisodeOverride, Injection
from ..core.pipeline.limits import Limit
from ..core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ..core.policy.channels import get_indices
from ..core.policy.contract import Interface
from ..core.policy.onnx_policy import Actor
from ..sim_bridge.environment.rollout import Rollout
from ..sim_bridge.environment.task import Task
from ..sim_bridge.environment.vector_env import VectorEnv

type PolicyFn = Callable[[Array], Array]

_MAX_COLLECTED_TICKS = 256


class Scenario(NamedTuple):
    """All that determines an episode besides its policy and its seed."""

    task: Task
    rate_hz: float
    injection: Injection = Injection()
    limits: Mapping[str, Limit] = {}
    safe_ranges: Mapping[str, tuple[float, ...]] = {}
    """{observation: (low, high)}: outside these, the robot's guard stops an episode."""


class SafeRangeCheck:
    """Does in simulation what a robot's guard does with `scenario.safe_ranges`."""

    def __init__(self, scenario: Scenario) -> None:
        self._indices = get_indices(scenario.task.observations, list(scenario.safe_ranges))
        self._low, self._high = np.reshape(list(scenario.safe_ranges.values()), (-1, 2)).T

    def stop_unsafe_episodes(self, environment: VectorEnv) -> Array:
        """Stop the episodes with an observation outside its range. Return the rewards that this charges."""
        values = environment.get_observations()[:, self._indices]
        return environment.stop(((values < self._low) | (values > self._high)).any(axis=1))


class BatchObserver(Protocol):
    """Follows the episodes of an `Evaluator`."""

    def observe_tick(self, rewards: Array, was_running: Array) -> None:
        """A tick has ended. Both arrays have an element for each environment."""

    def finish_batch(self, episodes: range) -> None:
        """Every environment is done. Environment i ran `episodes[i]`."""


class Evaluator:
    """Runs up to `episode_count` episodes in one batch, or as many as `task.max_batch` allows."""

    def __init__(self, scenario: Scenario, interface: Interface, episode_count: int) -> None:
        task = scenario.task
        self.batch_size = min(episode_count, task.max_batch)
        self.observers: list[BatchObserver] = []
        self._safe_range_check = SafeRangeCheck(scenario) if scenario.safe_ranges else None
        self._rollout = Rollout(
            task, interface, scenario.rate_hz, self.batch_size, scenario.injection, scenario.limits
        )
        self.environment = self._rollout.environment

    def run_episodes(
        self, actor: Actor | PolicyFn, seeds: Sequence[int], overrides: Sequence[EpisodeOverride] = ()
    ) -> tuple[Array, Array]:
        """Run one episode for each seed. Return their returns and which failed, both [len(seeds)].

        `overrides` is empty or has one entry for each seed.
        """
        environment = self.environment
        compute_actions = partial(actor, ALL_ROWS) if isinstance(actor, Actor) else actor
        returns = np.zeros(len(seeds))
        failed = np.zeros(len(seeds), bool)
        for first_episode in range(0, len(seeds), self.batch_size):
            episodes = range(first_episode, min(first_episode + self.batch_size, len(seeds)))
            for env_index, episode in enumerate(episodes):
                self._rollout.reset(env_index, seeds[episode], overrides[episode] if overrides else None)
            if isinstance(actor, Actor):
                actor.reset(ALL_ROWS)
            batch_returns = self._run_batch(compute_actions)
            if not np.isfinite(batch_returns + environment.get_observations().sum(axis=1)).all():
                raise OntickError("an action, an observation or a reward was not finite")
            for observer in self.observers:
                observer.finish_batch(episodes)
            returns[episodes] = batch_returns[: len(episodes)]
            failed[episodes] = environment.failed[: len(episodes)]
        return returns, failed

    def collect_inputs(self, actor: Actor, seeds: Sequence[int]) -> Array:
        """Return the policy's [sample_count, input_dim] inputs at evenly spaced ticks of one batch."""
        collected_inputs: list[Array] = []
        ticks = itertools.count()
        stride = 1

        def compute_actions(inputs: Array) -> Array:
            nonlocal collected_inputs, stride
            if next(ticks) % stride == 0:
                collected_inputs.append(inputs[~self.environment.done])
                if len(collected_inputs) == _MAX_COLLECTED_TICKS:
                    collected_inputs = collected_inputs[::2]
                    stride *= 2
            return actor(ALL_ROWS, inputs)

        actor.reset(ALL_ROWS)
        self.run_episodes(compute_actions, seeds[: self.batch_size])
        return np.concatenate(collected_inputs)

    def close(self) -> None:
        """Release the simulator."""
        self._rollout.close()

    def _run_batch(self, compute_actions: PolicyFn) -> Array:
        """Step until every environment is done, and return the [batch_size] returns."""
        environment = self.environment
        returns = np.zeros(self.batch_size)
        while np.count_nonzero(environment.done) < self.batch_size:
            was_running = ~environment.done
            rewards = self._rollout.step(compute_actions(self._rollout.get_inputs()))
            if self._safe_range_check:
                rewards += self._safe_range_check.stop_unsafe_episodes(environment)
            returns += rewards
            for observer in self.observers:
                observer.observe_tick(rewards, was_running)
        return returns


def derive_scoring_seeds(seed: int, stop: int, start: int = 0) -> list[int]:
    """Return the seeds of episodes `start` to `stop`, which a simulator with `seed` would also use."""
    return [derive_episode_seed(seed, SeedNamespace.TEST, index + 1) for index in range(start, stop)]
