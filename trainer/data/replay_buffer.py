"""The replay buffer, with uniform or prioritized sampling."""

import numpy as np

from ...core.arrays import Array

_TREE_FANOUT = 32
_MIN_TD_ERROR = 1e-3
_INITIAL_IMPORTANCE_EXPONENT = 0.4


class ReplayBuffer:
    """A ring of the newest transitions.

    With a positive `priority_exponent`, those with large TD errors are sampled more (Schaul et al., 2016).
    """

    def __init__(
        self,
        capacity: int,
        width: int,
        priority_exponent: float,
        rng: np.random.Generator,
        pinned_count: int = 0,
    ) -> None:
        """The first `pinned_count` transitions are never overwritten, and do not count towards `capacity`."""
        self.size = 0
        self._pinned_count = pinned_count
        capacity += pinned_count
        self._rows = np.zeros((capacity, width), np.float32)
        self._write_index = 0
        self._rng = rng
        self._priority_exponent = priority_exponent
        self._priorities = SumTree(capacity) if priority_exponent else None
        self._max_priority = 1.0
        self._sampled_indices = np.zeros(0, np.intp)

    def add(self, transitions: Array) -> None:
        """Store [row_count, width] transitions, overwriting the oldest when the buffer is full."""
        capacity = len(self._rows)
        indices = self._write_index + np.arange(len(transitions) + 1)
        if indices[-1] >= capacity:
            ring_indices = self._pinned_count + (indices - capacity) % (capacity - self._pinned_count)
            indices = np.where(indices < capacity, indices, ring_indices)
        self._write_index = int(indices[-1])
        indices = indices[:-1]
        self._rows[indices] = transitions
        self.size = min(self.size + len(indices), capacity)
        if self._priorities:
            self._priorities.set_values(indices, self._max_priority)

    def get_contents(self) -> Array:
        """Return a view of the stored rows, in the ring's order."""
        return self._rows[: self.size]

    def get_unpinned_contents(self) -> Array:
        """Return `get_contents` without the pinned rows."""
        return self._rows[self._pinned_count : self.size]

    def get_oldest_index(self) -> int:
        """Return the index in `get_unpinned_contents` of the row that was added first."""
        return self._write_index - self._pinned_count if self.size == len(self._rows) else 0

    def sample(self, transitions: Array, importance_weights: Array, progress_fraction: float) -> None:
        """Fill a batch in place. The correction for priorities is complete at a `progress_fraction` of 1."""
        batch_size = len(transitions)
        if self._priorities is None:
            indices = (self._rng.random(batch_size) * self.size).astype(np.intp)
        else:
            indices = np.minimum(self._priorities.sample(self._rng, batch_size), self.size - 1)
            exponent = _INITIAL_IMPORTANCE_EXPONENT + (1 - _INITIAL_IMPORTANCE_EXPONENT) * progress_fraction
            weights = self._priorities.values[indices] ** -exponent
            importance_weights[:] = weights / weights.max()
            self._sampled_indices = indices
        self._rows.take(indices, axis=0, out=transitions, mode="clip")

    def update_priorities(self, td_errors: Array) -> None:
        """Set the priorities of the last batch from its TD errors."""
        if self._priorities:
            priorities = (np.abs(td_errors) + _MIN_TD_ERROR) ** self._priority_exponent
            self._max_priority = max(self._max_priority, float(priorities.max()))
            self._priorities.set_values(self._sampled_indices, priorities)


class SumTree:
    """Samples indices in proportion to their values. A high fanout saves NumPy calls."""

    def __init__(self, size: int) -> None:
        self._levels: list[Array] = []
        node_count = size
        while not self._levels or node_count > 1:
            node_count = -(-node_count // _TREE_FANOUT)
            self._levels.append(np.zeros((node_count, _TREE_FANOUT)))
        self.values = self._levels[0].reshape(-1)

    def set_values(self, indices: Array, values: Array | float) -> None:
        """Set the leaves at `indices`, and update their ancestors."""
        for level in self._levels:
            level.reshape(-1)[indices] = values
            indices = indices // _TREE_FANOUT
            values = level[indices].sum(axis=1)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` indices, drawn with replacement."""
        indices = np.zeros(count, np.intp)
        for level in reversed(self._levels):
            cumulative_sums = level[indices].cumsum(axis=1)
            thresholds = rng.random((count, 1)) * cumulative_sums[:, -1:]
            indices = indices * _TREE_FANOUT + (cumulative_sums > thresholds).argmax(axis=1)
        return indices
