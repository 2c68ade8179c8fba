"""A vector environment behind the pipeline: the closed loop without the policy."""

from collections.abc import Mapping

import numpy as np

from ...core.arrays import ALL_ROWS, Array
from ...core.pipeline.action_history import HistorySpec
from ...core.pipeline.injection import EpisodeOverride, Injection
from ...core.pipeline.limits import Limit
from ...core.pipeline.pipeline import Pipeline
from ...core.policy.channels import get_bounds, get_indices, get_names, match_channels
from ...core.policy.contract import Interface
from ...core.realtime.clock import to_ns
from .task import Task
from .vector_env import VectorEnv, validate_timing


def create_interface(task: Task, injection: Injection) -> Interface:
    """Return the inputs and outputs of a policy for `task`. Under delay they include its recent actions."""
    history = HistorySpec.from_delay(injection.max_total_delay_s, 1 / task.base_rate_hz)
    return Interface(
        observations=task.observations, actions=task.actions, commands=task.commands, history=history
    )


def match_task(task: Task, interface: Interface, rate_hz: float, injection: Injection) -> tuple[Array, Array]:
    """Raise BadInput unless a policy with `interface` can run `task`. Return `match_channels`' indices."""
    validate_timing(task, rate_hz, injection)
    indices = match_channels(
        "the task", (task.observations, task.actions), (interface.observations, interface.actions)
    )
    task.command_schedule.validate_for_policy(interface.commands)
    return indices


class Rollout:
    """Training, evaluation and the Gymnasium adapters run through this. A tick is `get_inputs`, `step`."""

    def __init__(
        self,
        task: Task,
        interface: Interface,
        rate_hz: float,
        batch_size: int,
        injection: Injection,
        limits: Mapping[str, Limit] | None = None,
    ) -> None:
        self._observation_indices, self._action_indices = match_task(task, interface, rate_hz, injection)
        self._command_indices = get_indices(interface.commands, get_names(task.commands))
        self._command_schedule = task.command_schedule
        self._interface = interface
        # A robot's guard clips to its own bounds, which an adopted policy's may exceed.
        self._task_bounds = None if set(task.actions) == set(interface.actions) else get_bounds(task.actions)
        self._jitter_ns = to_ns(injection.delay_jitter_s)
        self._ticks = np.zeros(batch_size, np.int64)
        self._pending_resets: dict[int, tuple[int, EpisodeOverride | None]] = {}
        self._pipeline = Pipeline(interface, rate_hz, batch_size, injection, limits or {}, draw_commands=True)
        task_limits = {action.name: Limit(low=action.low, high=action.high) for action in task.actions}
        self._pipeline.set_robot_limits(ALL_ROWS, task_limits)
        self.environment = VectorEnv(task, rate_hz, batch_size)
        self.observations = np.zeros((batch_size, 0), np.float32)
        """The last observations before noise and delay, in the policy's order."""

    def reset(self, env_index: int, seed: int, override: EpisodeOverride | None = None) -> None:
        """Start a new episode in one environment."""
        self.environment.reset(env_index, seed)
        self._ticks[env_index] = 0
        self._pending_resets[env_index] = seed, override

    def get_inputs(self, *, only_reset: bool = False) -> Array:
        """Return the policy's inputs: for all environments, or for those reset since the last call."""
        self.observations = self.environment.get_observations().take(self._observation_indices, axis=1)
        env_ids = np.fromiter(self._pending_resets, np.intp) if only_reset else ALL_ROWS
        while self._pending_resets:
            env_index, (seed, override) = self._pending_resets.popitem()
            self._pipeline.reset(
                env_index, seed, self.observations[env_index], override, self._command_schedule
            )
        return self._pipeline.begin_tick(
            env_ids, self._ticks[env_ids], self.observations[env_ids], self._interface
        )

    def step(self, actions: Array) -> Array:
        """Send the policy's `actions`, advance by a period, and return the rewards."""
        task_actions, delays_ns = self._finish_tick(actions)
        self._ticks += 1
        if len(self._command_indices):
            self.environment.setpoints[:] = self._get_task_setpoints()
        return self.environment.step(task_actions, delays_ns, self._jitter_ns)

    def close(self) -> None:
        """Release the simulator."""
        self.environment.close()

    def _finish_tick(self, actions: Array) -> tuple[Array, Array]:
        """Return the limited actions in the task's order, and their delays in nanoseconds."""
        sent_actions, delays_ns = self._pipeline.finish_tick(ALL_ROWS, self._ticks, actions)
        task_actions = sent_actions.take(self._action_indices, axis=1)
        if self._task_bounds is not None:
            task_actions = task_actions.clip(*self._task_bounds)
        return task_actions, delays_ns

    def _get_task_setpoints(self) -> Array:
        return self._pipeline.setpoints.take(self._command_indices, axis=1)
