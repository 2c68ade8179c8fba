"""One policy under many conditions, always from the same start states."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.physics.equations import Equations
from ..evaluator import Evaluator, Scenario, derive_scoring_seeds
from ..statistics import compute_percentile_interval, draw_bootstrap_weights
from .conditions import Condition, ScenarioFactory
from .jobs import Job, JobResult
from .results import Point

_JOB_SIZE = 48
_EQUATIONS_JOB_SIZE = 512
"""Episodes in a job. They do not depend on the number of workers, so neither does any result."""
_OBSERVED_EPISODE_COUNT = 16


class Episodes(NamedTuple):
    """Each episode's return, and whether it failed."""

    returns: Array
    failed: Array

    def get_first(self, count: int) -> Episodes:
        """Return the first `count` episodes."""
        return Episodes(self.returns[:count], self.failed[:count])

    def concatenate(self, other: Episodes) -> Episodes:
        """Return these episodes followed by `other`."""
        return Episodes(np.append(self.returns, other.returns), np.append(self.failed, other.failed))


NO_EPISODES = Episodes(np.zeros(0), np.zeros(0, bool))


class Baselines(NamedTuple):
    """The returns at which the score fraction is 1 and 0, for each start state."""

    nominal_returns: Array
    random_returns: Array


type Requests = Mapping[Condition | None, int]
"""The number of episodes that are needed under each condition. None stands for a random policy."""
type Search[T] = Generator[Requests, None, T]
"""A computation that yields what it needs, and is resumed once those episodes have run."""
type RunJobsFn = Callable[[Sequence[Job]], Iterable[tuple[Job, JobResult]]]


class ConditionEvaluator:
    """Runs episodes on demand, and caches them. Episode n has the same seed under every condition."""

    def __init__(
        self,
        policy: Policy,
        scenarios: ScenarioFactory,
        episode_count: int,
        seed: int,
        run_jobs: RunJobsFn,
        on_episodes_done: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.policy = policy
        self.scenarios = scenarios
        self.task = scenarios.task
        self.episode_count = episode_count
        self.seed = seed
        self.on_episodes_done = on_episodes_done
        self.nominal = Condition(policy.contract.rate_hz)
        """Where the score fraction is 1. It excludes the robot's limits, so that their cost counts too."""
        self._run_jobs = run_jobs
        self._job_size = _EQUATIONS_JOB_SIZE if isinstance(self.task.physics, Equations) else _JOB_SIZE
        self._cache: dict[Condition | None, Episodes] = defaultdict(lambda: NO_EPISODES)

    def run_searches[KeyT, ResultT](
        self, searches: Mapping[KeyT, Search[ResultT]], on_search_done: Callable[[int], None]
    ) -> dict[KeyT, ResultT]:
        """Advance all `searches` together, so that their episodes run in parallel, and return their results.

        `on_search_done` gets the number of episodes that a finished search has added.
        """
        results: dict[KeyT, ResultT] = {}
        episode_counts = dict.fromkeys(searches, 0)
        while len(results) < len(searches):
            requests: dict[Condition | None, int] = {}
            for key in [key for key in searches if key not in results]:
                try:
                    search_requests = next(searches[key])
                except StopIteration as stop:
                    results[key] = stop.value
                    on_search_done(episode_counts[key])
                    continue
                for condition, count in search_requests.items():
                    planned_count = requests.get(condition, len(self._cache[condition].returns))
                    requests[condition] = max(count, planned_count)
                    episode_counts[key] += requests[condition] - planned_count
            self.run_missing_episodes(requests)
        return {key: results[key] for key in searches}

    def run_missing_episodes(self, requests: Requests) -> None:
        """Run those episodes of `requests` that are not in the cache."""
        jobs = self._create_jobs(requests)
        results = {}
        # The longest jobs go first, so that the workers finish together.
        for job, result in self._run_jobs(sorted(jobs, key=lambda job: -job.episode_count)):
            results[job] = result
            self.on_episodes_done(job.episode_count)
        for job in jobs:
            conditions = job.conditions or (None,)
            returns = np.reshape(results[job].returns, (len(conditions), -1))
            failed = np.reshape(results[job].failed, returns.shape)
            for index, condition in enumerate(conditions):
                new_episodes = Episodes(returns[index], failed[index])
                self._cache[condition] = self._cache[condition].concatenate(new_episodes)

    def get_episodes(self, condition: Condition, episode_count: int) -> Episodes:
        """Return the first `episode_count` episodes under `condition`."""
        self.run_missing_episodes({condition: episode_count})
        return self._cache[condition].get_first(episode_count)

    def get_baselines(self, episode_count: int) -> Baselines:
        """Return the baselines of the first `episode_count` start states."""
        self.run_missing_episodes({self.nominal: episode_count, None: episode_count})
        return Baselines(*(self._cache[key].returns[:episode_count] for key in (self.nominal, None)))

    def resample_score_fractions(self, episodes: Episodes) -> Array:
        """Return the score fraction in each bootstrap resample of the start states."""
        weights = draw_bootstrap_weights(len(episodes.returns))
        nominal_returns, random_returns = self.get_baselines(len(episodes.returns))
        nominal_advantages = np.maximum(weights @ (nominal_returns - random_returns), 1e-12)
        score_fractions: Array = 1 + weights @ (episodes.returns - nominal_returns) / nominal_advantages
        return score_fractions

    def summarize_episodes(self, value: float, episodes: Episodes) -> Point:
        """Return the estimates for `episodes`, which ran at `value` on some axis."""
        episode_count = len(episodes.returns)
        nominal_returns, random_returns = self.get_baselines(episode_count)
        mean_return = float(episodes.returns.mean())
        nominal_advantage = max(nominal_returns.mean() - random_returns.mean(), 1e-12)
        score_fraction = float(1 + (mean_return - nominal_returns.mean()) / nominal_advantage)
        interval = compute_percentile_interval(self.resample_score_fractions(episodes))
        return Point(
            value, mean_return, score_fraction, interval, float(episodes.failed.mean()), episode_count
        )

    def compute_observation_std(self) -> Array:
        """Return each observation's standard deviation in training, or else in nominal episodes."""
        contract = self.policy.contract
        if contract.spread:
            return np.array(contract.spread)
        seeds = derive_scoring_seeds(self.seed, min(self.episode_count, _OBSERVED_EPISODE_COUNT))
        with closing(Evaluator(Scenario(self.task, contract.rate_hz), contract, len(seeds))) as evaluator:
            inputs = evaluator.collect_inputs(Actor(self.policy, evaluator.batch_size), seeds)
        observation_std: Array = inputs[:, : len(contract.observations)].std(axis=0, dtype=float)
        return observation_std

    def _create_jobs(self, requests: Requests) -> list[Job]:
        """Return the jobs, with each condition's in the order of its episodes."""
        groups: dict[tuple[Condition | None, int, int], list[Condition]] = defaultdict(list)
        for condition, stop in requests.items():
            start = len(self._cache[condition].returns)
            if start < stop:
                groups[_get_batch_key(condition), start, stop] += [condition] if condition else []
        jobs = []
        for (_, start, stop), conditions in groups.items():
            condition_count = max(1, self._job_size // (stop - start))
            # Similar conditions share a job, since their episodes tend to end at similar times.
            batches = list(itertools.batched(sorted(conditions), condition_count, strict=False)) or [()]
            jobs += [
                Job(batch, job_start, min(job_start + self._job_size, stop))
                for batch in batches
                for job_start in range(start, stop, self._job_size)
            ]
        return jobs


def _get_batch_key(condition: Condition | None) -> Condition | None:
    """An episode's override sets the noise of all channels, so noise on one group needs its own batch."""
    if condition is None or any(axis.startswith("noise_std.") for axis, _ in condition.other_values):
        return condition
    return condition._replace(delay_s=0.0, noise_std=0.0)
