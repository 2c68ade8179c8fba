"""Measures the episodes of a vector environment as they run."""

from collections import defaultdict

import numpy as np

from ...core.arrays import Array
from ...core.errors import make_unknown_name_error
from ...core.policy.channels import get_names
from .measures import ActionStatistics, Failure, Measures, TrackingStatistics, find_range_violation
from .task import SignalSource
from .vector_env import VectorEnv


class EpisodeMonitor:
    """The `StepObserver` of `environment`. Call `finish_episode` for each episode that is over."""

    def __init__(self, environment: VectorEnv) -> None:
        environment.observer = self
        self._environment = environment
        self._task = environment.task
        batch_size = len(environment.time_ns)
        physics = environment.physics
        self._signal_source = physics if isinstance(physics, SignalSource) else None
        self._validate_signal_names()
        self._actions = ActionStatistics(self._task.actions, batch_size)
        self._tracking = TrackingStatistics(self._task.tracked_signals)
        self._episode_terms: dict[str, Array] = defaultdict(lambda: np.zeros(batch_size))
        self._term_sums: dict[str, float] = defaultdict(float)
        self._failures: list[Failure] = []
        self._episode_count = 0
        self._duration_s = 0.0

    def observe_reset(self, env_index: int) -> None:
        """Start an episode."""
        self._actions.reset(env_index)
        for rewards in self._episode_terms.values():
            rewards[env_index] = 0

    def observe_actions(self, actions: Array) -> None:
        """Add a tick's actions."""
        self._actions.add(actions, ~self._environment.done)

    def observe_step(self, dt_s: Array) -> None:
        """Add the state at the end of a physics step."""
        self._duration_s += float(dt_s.sum())
        if self._task.tracked_signals:
            self._tracking.add(self._environment.get_signals(), dt_s)
        if self._signal_source:
            period_fractions = dt_s * self._task.base_rate_hz
            for label, rewards in self._signal_source.reward_terms.items():
                self._episode_terms[label] += rewards * period_fractions

    def finish_episode(self, env_index: int, stop_cause: str) -> None:
        """Add the episode in `env_index`. `stop_cause` is the cause of its failure if it was stopped."""
        environment = self._environment
        if self._signal_source:
            self._add_reward_terms(env_index)
        if environment.failed[env_index]:
            self._failures.append(self._describe_failure(env_index, stop_cause))
        self._episode_count += 1

    def compute_measures(self) -> Measures:
        """Return the measures of the episodes so far."""
        return Measures(
            tracking=self._tracking.compute_measures(),
            failures=self._failures,
            reward_terms={label: total / self._episode_count for label, total in self._term_sums.items()},
            actions=self._actions.compute_measures(self._duration_s),
        )

    def _validate_signal_names(self) -> None:
        task = self._task
        valid_names = task.signal_units or get_names(task.channel_signals)
        tracked_names = [tracked.name for tracked in task.tracked_signals.values()]
        for name in (*task.termination_ranges, *task.tracked_signals, *tracked_names):
            if name not in valid_names:
                raise make_unknown_name_error(
                    "signal in the task's ranges or tracked signals", name, valid_names
                )

    def _add_reward_terms(self, env_index: int) -> None:
        environment = self._environment
        for label, rewards in self._episode_terms.items():
            self._term_sums[label] += float(rewards[env_index])
        if self._task.terminal_reward and environment.terminated[env_index]:
            self._term_sums["terminal_reward"] += self._task.terminal_reward
        if stop_reward := float(environment.stop_rewards[env_index]):
            self._term_sums["time left after a stop"] += stop_reward

    def _describe_failure(self, env_index: int, stop_cause: str) -> Failure:
        environment = self._environment
        time_s = int(environment.time_ns[env_index]) / 1e9
        if environment.stopped[env_index]:
            return Failure(self._episode_count, time_s, stop_cause)
        ranges = self._task.termination_ranges
        signals = environment.get_signals()
        values = {name: float(signals[name][env_index]) for name in ranges}
        violation = find_range_violation(self._episode_count, time_s, values, ranges)
        return violation or Failure(self._episode_count, time_s, "the task terminated it")
