"""Corrects a policy's action history with the actions that a robot reports to have applied."""

from collections import deque

import numpy as np

from ..arrays import Array
from .action_history import ActionHistory


class ActionFeedback:
    """Matches one robot's reports with its row of an `ActionHistory`, for the controller and for replay.

    Actions are float32 bytes in the robot's channel order, so an unchanged action costs one comparison.
    """

    def __init__(self, history: ActionHistory, row: int, action_indices: Array | None = None) -> None:
        """`action_indices` selects the robot's order from the policy's. None means that they are equal."""
        self._history = history
        self._row = row
        self._policy_order = slice(None) if action_indices is None else np.argsort(action_indices)
        self._unconfirmed: deque[tuple[int, int, bytes]] = deque(maxlen=history.depth)

    def reset(self) -> None:
        """Discard the actions of the previous episode."""
        self._unconfirmed.clear()

    def add_sent_action(self, sequence: int, tick: int, action: bytes) -> None:
        """Store the action that answered observation `sequence` at `tick` of the episode."""
        self._unconfirmed.append((sequence, tick, action))

    def confirm_action(self, sequence: int, applied_action: bytes) -> bool:
        """Write the action applied for `sequence` into the history. Return True if it was not as sent."""
        unconfirmed = self._unconfirmed
        while unconfirmed and unconfirmed[0][0] < sequence:
            unconfirmed.popleft()
        if not unconfirmed or unconfirmed[0][0] != sequence:
            return False
        _, tick, sent_action = unconfirmed.popleft()
        if applied_action == sent_action:
            return False
        values = np.frombuffer(applied_action, "<f4")[self._policy_order]
        if np.isfinite(values).all():
            next_tick = unconfirmed[0][1] if unconfirmed else None
            self._history.replace_action(self._row, tick, next_tick, values)
        return True
