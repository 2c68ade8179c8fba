"""The one path from observations to a policy and on to the robot: for training, serving and replay."""

from collections.abc import Callable, Mapping

import numpy as np

from ..arrays import ALL_ROWS, Array, Rows, clip_array
from ..policy.channels import NeutralAction, get_names
from ..policy.contract import Interface
from .action_history import ActionHistory
from .commands import CommandSampler, CommandSchedule
from .exploration import ActionExplorer
from .exploration_config import ExplorationConfig
from .injection import EpisodeOverride, Injection, Injector
from .limits import Limit, Limiter

_DEFAULT_SCHEDULE = CommandSchedule()


class Pipeline:
    """A tick is `begin_tick`, the policy, and `finish_tick`.

    The pipeline is batched and reads no clock: `ticks` counts each row's periods since its episode started.
    It stores at least `history_s` of actions, for policies with a longer history than that of `interface`.
    """

    def __init__(
        self,
        interface: Interface,
        rate_hz: float,
        batch_size: int,
        injection: Injection,
        limits: Mapping[str, Limit],
        *,
        draw_commands: bool,
        history_s: float = 0.0,
    ) -> None:
        action_dim = len(interface.actions)
        self._rate_hz = rate_hz
        self._commands = interface.commands
        self._action_names = get_names(interface.actions)
        self._injector = Injector(injection, interface.observations, rate_hz, batch_size)
        self._limiter = Limiter(interface.actions, limits, batch_size)
        self._neutral_action = NeutralAction(interface.observations, interface.actions)
        span_s = max(history_s, interface.history.span_s)
        is_unread = bool(span_s) and not interface.history.count
        self.history = ActionHistory(batch_size, action_dim, rate_hz, span_s, is_lazy=is_unread)
        self._robot_low = np.full((batch_size, action_dim), -np.inf, np.float32)
        self._robot_high = -self._robot_low
        self._has_tighter_robot_limits = False
        self.default_setpoints = np.zeros((batch_size, len(self._commands)), np.float32)
        """The set-points of each row when none is drawn or streamed."""
        self.set_default_setpoints(ALL_ROWS, {})
        self.setpoints = self.default_setpoints.copy()
        self.explorer: ActionExplorer | None = None
        """Perturbs one row's actions before the limits, while a learner trains on that robot."""
        self._command_sampler = None
        if draw_commands and self._commands:
            self._command_sampler = CommandSampler(self._commands, rate_hz, batch_size)

    def set_default_setpoints(self, rows: Rows | int, held_commands: Mapping[str, float]) -> None:
        """Use `held_commands` in `rows`, instead of the policy's defaults."""
        values = [held_commands.get(command.name, command.default) for command in self._commands]
        self.default_setpoints[rows] = values

    def set_robot_limits(self, rows: Rows | int, limits: Mapping[str, Limit]) -> None:
        """Set the range to which the robots in `rows` clip each action, and therefore the history too."""
        ordered_limits = [limits.get(name, Limit()) for name in self._action_names]
        low = np.array([-np.inf if limit.low is None else limit.low for limit in ordered_limits], np.float32)
        high = np.array(
            [np.inf if limit.high is None else limit.high for limit in ordered_limits], np.float32
        )
        self._robot_low[rows] = low
        self._robot_high[rows] = high
        if (low > self._limiter.low).any() or (high < self._limiter.high).any():
            self._has_tighter_robot_limits = True

    def start_exploration(self, row: int, config: ExplorationConfig, rng: np.random.Generator) -> None:
        """Perturb the actions of `row` as `config` says. If it is already perturbed, it stays continuous."""
        if self.explorer and self.explorer.row == row:
            self.explorer.set_config(config)
        else:
            batch_size = len(self.setpoints)
            self.explorer = ActionExplorer(config, row, batch_size, self._neutral_action, self._rate_hz, rng)

    def reset(
        self,
        row: int,
        seed: int,
        observation: Array,
        override: EpisodeOverride | None = None,
        command_schedule: CommandSchedule = _DEFAULT_SCHEDULE,
    ) -> None:
        """Start an episode in `row`, whose first observation is `observation`."""
        self._injector.reset(row, seed, override)
        self._limiter.reset(row, self._limiter.clip_actions(self._neutral_action(observation)))
        self.history.reset(row)
        if self.explorer and self.explorer.row == row:
            self.explorer.reset(observation)
        if self._command_sampler:
            self._command_sampler.reset(row, seed, command_schedule)

    def begin_tick(self, rows: Rows, ticks: Array, observations: Array, interface: Interface) -> Array:
        """From float32 `observations`, return the inputs of a policy with `interface`.

        Their first columns are the noisy observations.
        """
        if self._command_sampler:
            self.setpoints[rows] = self._command_sampler.get_setpoints(rows, ticks)
        if self.explorer:
            self.explorer.record_observations(rows, observations)
        if self._injector.corrupts_observations:
            observations = self._injector.corrupt_observations(rows, ticks, observations)
        return self.build_inputs(rows, ticks, observations, interface, self.setpoints)

    def build_inputs(
        self, rows: Rows, ticks: Array, noisy_observations: Array, interface: Interface, setpoints: Array
    ) -> Array:
        """Return [rows, width] inputs without the recurrent state. `setpoints` has every row of the batch."""
        parts = [noisy_observations]
        if interface.commands:
            parts.append(setpoints[rows])
        for clock in interface.clocks:
            parts.append((ticks[:, None] / (clock.period_s * self._rate_hz) + 1e-9) % 1)
        if interface.history.count:
            parts.append(self.history.compute_window_means(rows, ticks, interface.history))
        return np.concatenate(parts, axis=1, dtype=np.float32) if len(parts) > 1 else noisy_observations

    def finish_tick(
        self, rows: Rows, ticks: Array, actions: Array, send: Callable[[Array, Array], None] | None = None
    ) -> tuple[Array, Array]:
        """Limit the policy's `actions`, and add them to the history. Return them and their delays in ns.

        `send` is called with the same two arrays before the history is updated, so that it need not wait.
        """
        if self.explorer:
            actions = self.explorer.perturb_actions(rows, actions)
        sent_actions = self._limiter.clip_actions(actions)
        if self._limiter.has_slew_limit:
            sent_actions = self._limiter.limit_slew_rate(rows, sent_actions, 1 / self._rate_hz)
        delays_ns = self._injector.sample_delays_ns(rows, ticks)
        if send:
            send(sent_actions, delays_ns)
        if self.history.span_s:
            applied_actions = sent_actions
            if self._has_tighter_robot_limits:
                applied_actions = clip_array(sent_actions, self._robot_low[rows], self._robot_high[rows])
            self.history.add(rows, ticks, applied_actions)
        return sent_actions, delays_ns
