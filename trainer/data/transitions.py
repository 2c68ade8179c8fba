"""The layout of a stored transition, and the n-step returns in it."""

import itertools
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array


class Transitions[T](NamedTuple):
    """The columns of n-step transitions, in their stored order.

    `rewards` is the discounted sum over the n steps. `discounts` multiplies the value of `next_inputs`, and
    is zero after a termination. Each of the two is one column wide.
    """

    inputs: T
    actions: T
    rewards: T
    discounts: T
    next_inputs: T


class TransitionLayout:
    """A transition is one float32 row, so that sampling a batch is a single gather."""

    def __init__(self, input_dim: int, action_dim: int) -> None:
        self.input_dim = input_dim
        self.action_dim = action_dim
        self.column_widths = Transitions(input_dim, action_dim, 1, 1, input_dim)
        self.width = sum(self.column_widths)
        offsets = itertools.accumulate(self.column_widths, initial=0)
        self._column_slices = [slice(start, end) for start, end in itertools.pairwise(offsets)]

    def split_columns(self, rows: Array) -> Transitions[Array]:
        """Return views of the columns of [..., width] rows."""
        return Transitions(*[rows[..., columns] for columns in self._column_slices])


class NStepAccumulator:
    """Turns the steps of `env_count` environments into n-step transitions, summing each reward once."""

    def __init__(self, layout: TransitionLayout, env_count: int, step_count: int, discount: float) -> None:
        self._layout = layout
        self._discount = discount
        # A ring of the last `step_count` steps' transitions, which still accumulate rewards.
        self._pending_rows = np.zeros((step_count, env_count, layout.width), np.float32)
        self._pending = layout.split_columns(self._pending_rows)
        self._is_pending = np.zeros((step_count, env_count), bool)
        self._write_index = 0
        self._next_inputs = np.zeros((env_count, layout.input_dim), np.float32)

    def add(
        self,
        inputs: Array,
        actions: Array,
        rewards: Array,
        next_inputs: Array,
        done: Array,
        terminated: Array,
    ) -> Array:
        """Add one step of every environment. Return the rows of the transitions that it completes."""
        pending = self._pending
        index = self._write_index
        pending.inputs[index] = inputs
        pending.actions[index] = actions
        pending.rewards[index] = 0
        pending.discounts[index] = 1
        self._is_pending[index] = True

        reward_sums = pending.rewards[..., 0]
        discounts = pending.discounts[..., 0]
        reward_sums += discounts * rewards
        discounts *= self._discount * ~terminated

        oldest_index = (index + 1) % len(self._pending_rows)
        self._write_index = oldest_index
        is_complete = self._is_pending & done
        is_complete[oldest_index] = self._is_pending[oldest_index]
        self._next_inputs = next_inputs
        return self._pop_rows(is_complete)

    def truncate_episodes(self) -> Array:
        """End every episode after its last step. Return the rows of the transitions that were pending."""
        return self._pop_rows(self._is_pending.copy())

    def _pop_rows(self, is_complete: Array) -> Array:
        self._is_pending ^= is_complete
        rows: Array = self._pending_rows[is_complete]
        _, env_indices = is_complete.nonzero()
        self._layout.split_columns(rows).next_inputs[:] = self._next_inputs[env_indices]
        return rows
