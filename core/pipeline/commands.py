"""Set-points for simulated episodes: drawn at random within ranges, or held at a value."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from ..arrays import Array, Rows
from ..errors import BadInput, make_unknown_name_error
from ..policy.channels import Command, get_bounds, get_names
from .seeding import RandomStream, create_rng

_DRAW_COUNT = 64
"""Values drawn for each command of an episode. A longer episode repeats them."""


class CommandSchedule(msgspec.Struct, frozen=True, kw_only=True):
    """The set-points that a simulated task asks for. Other commands are drawn as the policy declares them."""

    ranges: tuple[Command, ...] = ()
    """Replace the bounds and `hold_s` of the policy's commands of the same names."""
    zero_fraction: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0
    """The probability that a draw sets every command in `ranges` to zero."""
    held: dict[str, float] = msgspec.field(default_factory=dict)
    """Commands that keep one value for the whole episode."""

    def validate_for_policy(self, policy_commands: Sequence[Command]) -> None:
        """Raise BadInput unless the policy takes each command, and each held value is within its bounds."""
        policy_names = get_names(policy_commands)
        for command in self.ranges:
            if command.name not in policy_names:
                raise BadInput(f"the task gives the command {command.name!r}, which the policy does not take")
        for name, value in self.held.items():
            if name not in policy_names:
                raise make_unknown_name_error("command", name, policy_names)
            declarations = [command for command in (*policy_commands, *self.ranges) if command.name == name]
            low = min(command.low for command in declarations)
            high = max(command.high for command in declarations)
            if not np.float32(low) <= np.float32(value) <= np.float32(high):
                raise BadInput(f"command {name}={value:g} is outside its bounds, [{low:g}, {high:g}]")


class CommandSampler:
    """Draws a new value of each command every `hold_s`, from the episode's seed."""

    def __init__(self, commands: Sequence[Command], rate_hz: float, batch_size: int) -> None:
        self._commands = commands
        self._rate_hz = rate_hz
        self._draws = np.zeros((batch_size, len(commands), _DRAW_COUNT), np.float32)
        self._hold_ticks = np.ones((batch_size, len(commands)))
        self._row_indices = np.arange(batch_size)[:, None]
        self._command_indices = np.arange(len(commands))

    def reset(self, row: int, seed: int, schedule: CommandSchedule) -> None:
        """Draw the values of a new episode in `row`."""
        task_ranges = {command.name: command for command in schedule.ranges}
        commands = [task_ranges.get(command.name, command) for command in self._commands]
        rng = create_rng(seed, RandomStream.COMMANDS)
        low, high = get_bounds(commands)
        draws = rng.uniform(low, high, (_DRAW_COUNT, len(commands))).T
        is_zero = rng.random(_DRAW_COUNT) < schedule.zero_fraction
        for index, command in enumerate(commands):
            if command.name in schedule.held:
                draws[index] = schedule.held[command.name]
            elif command.name in task_ranges:
                draws[index, is_zero] = 0
            self._hold_ticks[row, index] = command.hold_s * self._rate_hz
        self._draws[row] = draws

    def get_setpoints(self, rows: Rows, ticks: Array) -> Array:
        """Return the [rows, commands] values in force at `ticks`."""
        draw_indices = (ticks[:, None] / self._hold_ticks[rows] + 1e-9).astype(np.intp) % _DRAW_COUNT
        setpoints: Array = self._draws[self._row_indices[rows], self._command_indices, draw_indices]
        return setpoints
