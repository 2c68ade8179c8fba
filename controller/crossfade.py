"""Keeps each robot's action continuous when its source changes, in a swap or a command timeout."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Rows
from ..core.policy.onnx_policy import Actor, Policy

MIN_BLEND_TICKS = 10


@dataclass
class OutgoingSource:
    """A policy with its own recurrent state and set-points. Each array has a row for each robot."""

    actor: Actor
    setpoints: Array
    remaining_ticks: Array
    weight_per_tick: Array


class Crossfade:
    """The action is a weighted mean of the current source and the outgoing ones, which keep running.

    An outgoing source retains the weight that it had, which then falls linearly to zero. A change during a
    blend is therefore continuous too. Weights fall only on ticks that produce an action, so neither a low
    rate nor a missed tick enlarges a step.
    """

    def __init__(self, blend_s: float, rate_hz: float, batch_size: int) -> None:
        self._tick_count = max(MIN_BLEND_TICKS, math.ceil(blend_s * rate_hz - 1e-9)) if blend_s else 0
        self._row_indices = np.arange(batch_size)
        self.sources: list[OutgoingSource] = []

    def start_blend(self, rows: Array, actor: Actor, setpoints: Array) -> None:
        """Make `actor` with `setpoints` an outgoing source of `rows`. Call it before either changes."""
        if not self._tick_count:
            return
        weights = np.ones(len(rows))
        for source in self.sources:
            weights -= source.remaining_ticks[rows] * source.weight_per_tick[rows]
        has_weight = weights > 1e-9
        rows = rows[has_weight]
        if not len(rows):
            return
        source = self._acquire_source(rows, actor.policy, setpoints)
        source.actor.state[rows] = actor.state[rows]
        source.setpoints[rows] = setpoints[rows]
        source.remaining_ticks[rows] = self._tick_count
        source.weight_per_tick[rows] = weights[has_weight] / self._tick_count

    def cancel_blend(self, row: int) -> None:
        """Give the current source the full weight in `row`."""
        for source in self.sources:
            source.remaining_ticks[row] = 0

    def blend_actions(
        self, rows: Rows, actions: Array, run_source: Callable[[OutgoingSource, Array, Array], Array]
    ) -> tuple[Array, list[bool]]:
        """Advance `rows` by a tick. Return their blended actions, and whether each one is a blend.

        `run_source(source, source_rows, batch_indices)` returns a source's actions for a subset of `rows`.
        """
        rows = self._row_indices[rows]
        current_actions = actions.copy()  # a source may run the same policy, which reuses its output buffer
        blended_actions = actions.copy()
        is_blended = np.zeros(len(rows), bool)
        for source in self.sources:
            remaining_ticks = np.maximum(source.remaining_ticks[rows] - 1, 0)
            source.remaining_ticks[rows] = remaining_ticks
            indices = np.flatnonzero(remaining_ticks)
            if len(indices):
                weights = remaining_ticks[indices] * source.weight_per_tick[rows[indices]]
                difference = run_source(source, rows[indices], indices) - current_actions[indices]
                blended_actions[indices] += weights[:, None] * difference
                is_blended[indices] = True
        return blended_actions, is_blended.tolist()

    def remove_finished_sources(self) -> None:
        """Drop the sources that have no weight in any row."""
        self.sources = [source for source in self.sources if source.remaining_ticks.any()]

    def _acquire_source(self, rows: Array, policy: Policy, setpoints: Array) -> OutgoingSource:
        # Sharing a source keeps the timeouts of many robots in one batch.
        for source in self.sources:
            if source.actor.policy is policy and not source.remaining_ticks[rows].any():
                return source
        batch_size = len(self._row_indices)
        source = OutgoingSource(
            actor=Actor(policy, batch_size),
            setpoints=np.zeros_like(setpoints),
            remaining_ticks=np.zeros(batch_size, np.int64),
            weight_per_tick=np.zeros(batch_size),
        )
        self.sources.append(source)
        return source
