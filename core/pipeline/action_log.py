"""The newest actions of each row, stored as they are. It stands in for a history that no policy reads."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array, Rows


class ActionLog:
    """A ring of `depth` ticks for each row. A skipped tick leaves an older entry in its slot."""

    def __init__(self, batch_size: int, depth: int, action_dim: int) -> None:
        self._depth = depth
        self._actions = np.zeros((batch_size, depth, action_dim), np.float32)
        # Zero marks an empty slot, so that the pages of unused rows are never touched.
        self._ticks_plus_one = np.zeros((batch_size, depth), np.int64)
        self._row_indices = np.arange(batch_size)
        self._used_rows: set[int] = set()

    def reset(self, row: int) -> None:
        """Discard the actions of `row`."""
        self._ticks_plus_one[row] = 0
        self._used_rows.add(row)

    def add(self, rows: Rows, ticks: Array, actions: Array) -> None:
        """Store [rows, action_dim] `actions` at `ticks`."""
        slots = self._row_indices[rows], ticks % self._depth
        self._actions[slots] = actions
        self._ticks_plus_one[slots] = ticks + 1

    def replace_action(self, row: int, tick: int, action: Array) -> None:
        """Replace the action of `tick`, if it is still stored."""
        if self._ticks_plus_one[row, tick % self._depth] == tick + 1:
            self._actions[row, tick % self._depth] = action

    def list_rows(self) -> Iterator[tuple[int, Array, Array]]:
        """Yield each row that has actions, with their ascending ticks and their values."""
        for row in self._used_rows:
            slots = np.flatnonzero(self._ticks_plus_one[row])
            slots = slots[self._ticks_plus_one[row, slots].argsort()]
            if len(slots):
                yield row, self._ticks_plus_one[row, slots] - 1, self._actions[row, slots]
