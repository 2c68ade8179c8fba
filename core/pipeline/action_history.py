"""A policy's recent actions, as means over windows of time."""

import math
from typing import Annotated

import msgspec
import numpy as np

from ..arrays import Array, Rows
from .action_log import ActionLog
from .ring_buffer import RingBuffer

MAX_WINDOWS = 8
MAX_SPAN_S = 40


class HistorySpec(msgspec.Struct, frozen=True):
    """`count` consecutive windows of `width_s` each, the first of which ends now."""

    count: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0
    width_s: Annotated[float, msgspec.Meta(ge=0, le=20)] = 0.0

    def __post_init__(self) -> None:
        if self.count and not 0 < self.span_s <= MAX_SPAN_S:
            raise ValueError(
                f"the history must span over 0 s and at most {MAX_SPAN_S} s, got {self.span_s:g} s"
            )

    @classmethod
    def from_delay(cls, delay_s: float, base_period_s: float) -> HistorySpec:
        """Return windows that cover `delay_s`: one for each base period, or `MAX_WINDOWS` wider ones."""
        if not delay_s:
            return cls()
        width_s = max(base_period_s, delay_s / MAX_WINDOWS)
        return cls(max(1, math.ceil(delay_s / width_s - 1e-9)), width_s)

    @property
    def span_s(self) -> float:
        """The duration of all windows together."""
        return self.count * self.width_s


class ActionHistory:
    """Time-weighted means of the actions. The windows are in seconds, so they are valid at any rate.

    Each tick stores the intercepts and slopes of the line that the actions' integral follows from then on.
    The mean over a window of any length then takes two look-ups. A lazy history only logs the actions,
    and computes the lines when it is first read.
    """

    def __init__(
        self, batch_size: int, action_dim: int, rate_hz: float, span_s: float, *, is_lazy: bool = False
    ) -> None:
        self.span_s = span_s
        self.depth = math.ceil(span_s * rate_hz) + 2
        """The number of ticks that are stored."""
        self._rate_hz = rate_hz
        self._intercepts = slice(0, action_dim)
        self._slopes = slice(action_dim, None)
        self._lines = RingBuffer(batch_size, self.depth, 2 * action_dim)
        self._newest_lines = np.zeros((batch_size, 2 * action_dim))
        self._log = ActionLog(batch_size, self.depth, action_dim) if is_lazy else None

    def reset(self, row: int) -> None:
        """Start an episode in `row`. Actions before it count as zero."""
        self._lines.reset(row)
        self._newest_lines[row] = 0
        if self._log:
            self._log.reset(row)

    def add(self, rows: Rows, ticks: Array, actions: Array) -> None:
        """Record that [rows, action_dim] `actions` are in force from `ticks` on."""
        if self._log:
            self._log.add(rows, ticks, actions)
            return
        lines = self._newest_lines[rows]
        lines[:, self._intercepts] += (lines[:, self._slopes] - actions) * ticks[:, None]
        lines[:, self._slopes] = actions
        self._newest_lines[rows] = lines
        self._lines.write(rows, ticks, lines)

    def replace_action(self, row: int, tick: int, next_tick: int | None, action: Array) -> None:
        """Replace the action that was added at `tick`. The next was added at `next_tick`, if there is one."""
        if self._log:
            self._log.replace_action(row, tick, action)
            return
        ticks, lines = self._lines.get_slots_since(row, tick)
        in_force_count = len(ticks) if next_tick is None else next_tick - ticks[0]
        if in_force_count <= 0:
            return
        slots = ticks % self.depth
        in_force_slots = slots[:in_force_count]
        change = action - lines[slots[0], self._slopes]
        if not change.any():
            return
        lines[in_force_slots, self._intercepts] -= change * tick
        lines[in_force_slots, self._slopes] = action
        if next_tick is not None:
            lines[slots[in_force_count:], self._intercepts] += change * (next_tick - tick)
        self._newest_lines[row] = lines[slots[-1]]

    def compute_window_means(self, rows: Rows, ticks: Array, spec: HistorySpec) -> Array:
        """Return [rows, spec.count * action_dim] means before `ticks`, with the newest window first."""
        if self._log:
            self._integrate_log(self._log)
        width_ticks = spec.width_s * self._rate_hz
        edge_ticks = np.maximum(ticks[:, None] - width_ticks * np.arange(spec.count + 1), 0)
        lines = self._lines.read(rows, edge_ticks.astype(np.int64))
        integrals = lines[..., self._intercepts] + lines[..., self._slopes] * edge_ticks[..., None]
        means: Array = (integrals[:, :-1] - integrals[:, 1:]) / width_ticks
        return means.reshape(len(ticks), -1)

    def _integrate_log(self, log: ActionLog) -> None:
        """Compute at once the lines that `add` would have, up to a constant that no mean depends on."""
        self._log = None
        for row, ticks, actions in log.list_rows():
            slopes = np.vstack([np.zeros(actions.shape[1]), actions])
            intercept_changes = np.diff(slopes, axis=0, prepend=0) * np.append(0, ticks)[:, None]
            lines = np.hstack([-intercept_changes.cumsum(axis=0), slopes])
            stored_ticks = np.arange(max(ticks[-1] - self.depth + 1, 0), ticks[-1] + 1)
            self._lines.write_row(row, stored_ticks, lines[ticks.searchsorted(stored_ticks, side="right")])
            self._newest_lines[row] = lines[-1]
