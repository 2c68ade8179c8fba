"""A batch of episodes of one task, stepped at a rate."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.pipeline.injection import LOST_DELAY_NS, Injection, to_range
from ...core.pipeline.seeding import BufferedRandomStream, RandomStream
from ...core.policy.channels import get_names
from ...core.realtime.clock import get_default_timeout_ns, to_ns, to_period_ns
from .action_queue import DelayedActionQueue
from .task import SignalSource, StepInput, Task

_WHOLE_STEP_TOLERANCE = 5e-3
"""A duration within this fraction of a step of a whole number of steps is that number: 0.0333 s at 30 Hz."""


class StepObserver(Protocol):
    """Is told what a `VectorEnv` does."""

    def observe_reset(self, env_index: int) -> None:
        """An episode has started."""

    def observe_actions(self, actions: Array) -> None:
        """A tick's [batch, action_dim] actions have been sent or applied."""

    def observe_step(self, dt_s: Array) -> None:
        """The physics has advanced each environment by its `dt_s`."""


class VectorEnv:
    """Owns simulated time: substeps, splitting a step where an action arrives, reward scaling, time limits.

    Each environment has its own clock. One whose episode is over does not move until it is reset.
    """

    def __init__(self, task: Task, rate_hz: float, batch_size: int) -> None:
        self.task = task
        self._base_period_ns = to_period_ns(task.base_rate_hz)
        self._max_step_ns = to_period_ns(task.physics_hz or task.base_rate_hz)
        self.set_rate(rate_hz)
        self.physics = task.physics(batch_size)
        self._signal_source = self.physics if isinstance(self.physics, SignalSource) else None
        self.observer: StepObserver | None = None
        self.setpoints = np.zeros((batch_size, len(task.commands)))
        self.time_ns = np.zeros(batch_size, np.int64)
        self.terminated = np.zeros(batch_size, bool)
        self.stopped = np.zeros(batch_size, bool)
        self.stop_rewards = np.zeros(batch_size)
        """What `stop` has charged each episode."""
        self.actions = np.zeros((batch_size, len(task.actions)))
        """The actions in force."""
        self._previous_actions = np.zeros_like(self.actions)
        self._zero_action = [min(max(0, action.low), action.high) for action in task.actions]
        self._end_ns = np.zeros(batch_size, np.int64)
        self._silence_ns = np.zeros(batch_size, np.int64)
        self._queue: DelayedActionQueue | None = None
        self._process_noise: BufferedRandomStream | None = None
        if task.dynamics_noise:
            self._process_noise = BufferedRandomStream(
                batch_size, self.physics.state_dim, RandomStream.DYNAMICS, np.random.Generator.standard_normal
            )

    @property
    def done(self) -> Array:
        """Which episodes are over, for any reason."""
        return self.time_ns >= self._end_ns

    @property
    def failed(self) -> Array:
        """Which episodes were stopped, or terminated without reaching a goal."""
        if self.task.ends_at_goal:
            return self.stopped
        failed: Array = self.stopped | (self.terminated & ~self.physics.reached_goal)
        return failed

    def set_rate(self, rate_hz: float) -> None:
        """Set the control rate of the episodes that follow."""
        self.period_ns = self.round_to_physics_steps(to_period_ns(rate_hz))
        # An episode that is a whole number of periods stays so, although periods are rounded.
        tick_count = self.task.episode_s * rate_hz
        if tick_count >= 1 and abs(tick_count - round(tick_count)) < 1e-3:
            self._time_limit_ns = round(tick_count) * self.period_ns
        else:
            self._time_limit_ns = self.round_to_physics_steps(to_ns(self.task.episode_s))

    def round_to_physics_steps[T: (int, Array)](self, duration_ns: T) -> T:
        """Return the nearest duration by which the task can advance."""
        if not self.task.fixed_step:
            return duration_ns
        step_count: T = (duration_ns + self._base_period_ns // 2) // self._base_period_ns
        rounded_ns: T = step_count * self._base_period_ns
        return rounded_ns

    def reset(self, env_index: int, seed: int) -> None:
        """Start a new episode in one environment."""
        initial_action = self.physics.reset(env_index, np.random.default_rng(seed))
        self.actions[env_index] = self._zero_action if initial_action is None else initial_action
        self._previous_actions[env_index] = self.actions[env_index]
        self.time_ns[env_index] = self._silence_ns[env_index] = 0
        self.stop_rewards[env_index] = 0
        self.terminated[env_index] = self.stopped[env_index] = False
        self._end_ns[env_index] = self._time_limit_ns
        if self._queue:
            self._queue.clear(env_index)
        if self._process_noise:
            self._process_noise.reset(env_index, seed)
        if self.observer:
            self.observer.observe_reset(env_index)

    def get_observations(self) -> Array:
        """Return the [batch, observations] float32 values."""
        return self.physics.get_observations().astype(np.float32, order="C")

    def get_signals(self) -> Mapping[str, Array]:
        """Return [batch] values by name: the physics' signals, or the observations, commands and actions."""
        if self._signal_source:
            return self._signal_source.get_signals()
        values = np.hstack([self.physics.get_observations(), self.setpoints, self.actions])
        return dict(zip(get_names(self.task.channel_signals), values.T, strict=True))

    def apply(self, actions: Array) -> None:
        """Put `actions` in force from now on."""
        self._previous_actions[:] = self.actions
        self.actions[:] = actions
        if self.observer:
            self.observer.observe_actions(actions)

    def step(self, actions: Array, delay_ns: Array, jitter_ns: int = 0) -> Array:
        """Send `actions`, which arrive after `delay_ns` unless LOST. Advance a period; return the rewards."""
        if self._queue is None and not np.count_nonzero(delay_ns):
            self.apply(actions)
            return self.advance(self.period_ns)
        if self.observer:
            self.observer.observe_actions(actions)
        self._queue = self._queue or DelayedActionQueue(*self.actions.shape)
        lost = delay_ns == LOST_DELAY_NS
        receivers = (~(lost | self.done)).nonzero()[0]
        self._queue.add(receivers, self.time_ns + self.round_to_physics_steps(delay_ns), actions)
        rewards = self.advance(self.period_ns)
        # This is the robot's watchdog, in simulated time.
        self._silence_ns = (self._silence_ns + self.period_ns) * lost
        timed_out = self._silence_ns >= get_default_timeout_ns(self.period_ns) + jitter_ns
        return rewards + self.stop(timed_out) if np.count_nonzero(timed_out) else rewards

    def advance(self, duration_ns: int) -> Array:
        """Simulate `duration_ns`, and return the reward earned in that time."""
        until_ns = np.minimum(self.time_ns + duration_ns, self._end_ns)
        rewards = np.zeros(len(until_ns))
        while np.count_nonzero(step_ns := until_ns - self.time_ns):
            if self._queue:
                due_ns = self._queue.deliver_due_actions(self.time_ns, self.actions, self._previous_actions)
                step_ns = np.minimum(step_ns, due_ns - self.time_ns)
            if duration_ns > self._max_step_ns:
                step_ns = np.minimum(step_ns, self._max_step_ns)
            period_fraction = step_ns / self._base_period_ns
            step = StepInput(self.actions, self._previous_actions, self.setpoints, step_ns / 1e9)
            step_rewards, ended = self.physics.advance(step)
            rewards += step_rewards * period_fraction
            self.time_ns += step_ns
            if self.observer:
                self.observer.observe_step(step.dt_s)
            if self._process_noise:
                self._add_process_noise(self._process_noise, period_fraction)
            if np.count_nonzero(ended):
                env_ids = (ended & (step_ns > 0)).nonzero()[0]
                self.terminated[env_ids] = ~self.physics.truncated[env_ids]
                rewards[env_ids] += self.task.terminal_reward * self.terminated[env_ids]
                until_ns[env_ids] = self._end_ns[env_ids] = self.time_ns[env_ids]
        return rewards

    def stop(self, mask: Array) -> Array:
        """End the episodes in `mask` as failures, and return the reward charged for their remaining time."""
        remaining_ns = (self._end_ns - self.time_ns) * mask
        self.stopped |= remaining_ns > 0
        self._end_ns -= remaining_ns
        rewards: Array = self.task.stopped_reward * remaining_ns / self._base_period_ns
        self.stop_rewards += rewards
        return rewards

    def close(self) -> None:
        """Release the simulator."""
        self.physics.close()

    def _add_process_noise(self, stream: BufferedRandomStream, period_fraction: Array) -> None:
        moved_ids = period_fraction.nonzero()[0]
        noise = np.zeros((len(period_fraction), self.physics.state_dim))
        noise[moved_ids] = stream.sample(moved_ids)
        self.physics.perturb_state(noise * self.task.dynamics_noise * np.sqrt(period_fraction)[:, None])


def validate_timing(task: Task, rate_hz: float, injection: Injection) -> None:
    """Raise BadInput for a rate or a delay that a task with a fixed time step cannot simulate."""
    if not task.fixed_step:
        return
    cause = f"this task's time step of {1 / task.base_rate_hz:g} s cannot be changed, so"
    steps_per_tick = task.base_rate_hz / rate_hz
    if round(steps_per_tick) < 1 or not _is_whole(steps_per_tick):
        raise BadInput(
            f"{cause} rate_hz must be {task.base_rate_hz:g} divided by a whole number, got {rate_hz:g}"
        )
    low_s, high_s = to_range(injection.delay_s)
    if low_s != high_s or injection.delay_jitter_s or not _is_whole(low_s * task.base_rate_hz):
        raise BadInput(
            f"{cause} a delay must be a constant, whole number of steps, got delay_s={injection.delay_s} "
            f"and delay_jitter_s={injection.delay_jitter_s:g}"
        )


def _is_whole(step_count: float) -> bool:
    return abs(step_count - round(step_count)) <= _WHOLE_STEP_TOLERANCE
