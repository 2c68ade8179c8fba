"""A batched ring buffer that is indexed by tick."""

import numpy as np

from ..arrays import Array, Rows, clip_array


class RingBuffer:
    """The values in force on each row's last `depth` ticks. A skipped tick repeats the one before it."""

    def __init__(self, batch_size: int, depth: int, width: int) -> None:
        self.depth = depth
        self._slots = np.zeros((batch_size, depth, width))
        self._newest_ticks = np.zeros(batch_size, np.int64)
        self._row_indices = np.arange(batch_size)

    def reset(self, row: int) -> None:
        """Return `row` to tick 0, with values of zero."""
        self._slots[row, 0] = 0
        self._newest_ticks[row] = 0

    def write(self, rows: Rows, ticks: Array, values: Array) -> None:
        """Store [rows, width] `values` at each row's tick."""
        row_indices = self._row_indices[rows]
        for index in (ticks > self._newest_ticks[rows] + 1).nonzero()[0]:
            self._fill_skipped_ticks(row_indices[index], ticks[index])
        self._slots[row_indices, ticks % self.depth] = values
        self._newest_ticks[rows] = ticks

    def write_row(self, row: int, ticks: Array, values: Array) -> None:
        """Store [len(ticks), width] `values` in `row`, at up to `depth` consecutive `ticks`."""
        self._slots[row, ticks % self.depth] = values
        self._newest_ticks[row] = ticks[-1]

    def read(self, rows: Rows, ticks: Array) -> Array:
        """Return [rows, k, width] values for [rows, k] ticks, which are clipped to those written."""
        stored_ticks = clip_array(ticks, 0, self._newest_ticks[rows, None])
        values: Array = self._slots[self._row_indices[rows, None], stored_ticks % self.depth]
        return values

    def get_slots_since(self, row: int, tick: int) -> tuple[Array, Array]:
        """Return the stored ticks of `row` from `tick` on, and the writable [depth, width] slots of `row`."""
        newest_tick = int(self._newest_ticks[row])
        first_tick = max(tick, newest_tick - self.depth + 1)
        return np.arange(first_tick, newest_tick + 1), self._slots[row]

    def _fill_skipped_ticks(self, row: int, tick: int) -> None:
        newest_tick = int(self._newest_ticks[row])
        skipped_ticks = np.arange(max(newest_tick + 1, tick - self.depth), tick)
        self._slots[row, skipped_ticks % self.depth] = self._slots[row, newest_tick % self.depth]
