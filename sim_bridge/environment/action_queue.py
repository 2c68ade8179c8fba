"""Actions that have been sent and have not yet arrived."""

import numpy as np

from ...core.arrays import Array
from ...core.realtime.clock import NEVER_NS

_INITIAL_CAPACITY = 4


class DelayedActionQueue:
    """A FIFO ring buffer of actions for each environment, with the time at which each is due."""

    def __init__(self, batch_size: int, action_dim: int) -> None:
        self._due_ns = np.full((batch_size, _INITIAL_CAPACITY), NEVER_NS)
        self._actions = np.zeros((batch_size, _INITIAL_CAPACITY, action_dim))
        self._heads = np.zeros(batch_size, np.intp)
        self._lengths = np.zeros(batch_size, np.intp)
        self._env_ids = np.arange(batch_size)

    def clear(self, env_index: int) -> None:
        """Discard one environment's pending actions."""
        self._due_ns[env_index] = NEVER_NS
        self._lengths[env_index] = 0

    def add(self, env_ids: Array, due_ns: Array, actions: Array) -> None:
        """Queue the rows `env_ids` of the full-batch arrays `due_ns` and `actions`."""
        if self._lengths.max() == self._due_ns.shape[1]:
            self._double_capacity()
        slots = (self._heads[env_ids] + self._lengths[env_ids]) % self._due_ns.shape[1]
        self._due_ns[env_ids, slots] = due_ns[env_ids]
        self._actions[env_ids, slots] = actions[env_ids]
        self._lengths[env_ids] += 1

    def deliver_due_actions(self, now_ns: Array, actions: Array, previous_actions: Array) -> Array:
        """Update both arrays with what is due by `now_ns`. Return when each next action is due."""
        while True:
            due_ns: Array = self._due_ns[self._env_ids, self._heads]
            env_ids = (due_ns <= now_ns).nonzero()[0]
            if not len(env_ids):
                return due_ns
            slots = self._heads[env_ids]
            previous_actions[env_ids] = actions[env_ids]
            actions[env_ids] = self._actions[env_ids, slots]
            self._due_ns[env_ids, slots] = NEVER_NS
            self._heads[env_ids] = (slots + 1) % self._due_ns.shape[1]
            self._lengths[env_ids] -= 1

    def _double_capacity(self) -> None:
        capacity = self._due_ns.shape[1]
        oldest_first = self._env_ids[:, None], (self._heads[:, None] + np.arange(capacity)) % capacity
        self._due_ns = np.hstack([self._due_ns[oldest_first], np.full_like(self._due_ns, NEVER_NS)])
        self._actions = np.hstack([self._actions[oldest_first], np.zeros_like(self._actions)])
        self._heads[:] = 0
