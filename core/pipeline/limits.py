"""Bounds and slew-rate limits on actions. The controller and the robot each apply their own."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np

from ..arrays import Array, Rows, clip_array
from ..config.types import Positive, Settings, describe_field
from ..errors import BadInput, error_context
from ..policy.channels import Channel, get_bounds, get_indices


class Limit(Settings, frozen=True, kw_only=True):
    """Tightens one action channel."""

    low: Annotated[float | None, describe_field("lower bound; default: the channel's")] = None
    high: Annotated[float | None, describe_field("upper bound; default: the channel's")] = None
    slew_per_s: Annotated[
        Positive | None, describe_field("largest rate of change, in the channel's unit per second")
    ] = None


type Limits = Annotated[
    dict[str, Limit], describe_field("tighter limits on actions: {channel: {low, high, slew_per_s}}")
]


class Limiter:
    """Applies `limits`, and the channels' own bounds, to [rows, action_dim] actions."""

    def __init__(self, actions: Sequence[Channel], limits: Mapping[str, Limit], batch_size: int) -> None:
        self.low, self.high = get_bounds(actions)
        slew_rates = np.full(len(actions), math.inf, np.float32)
        with error_context("limits"):
            for index, limit in zip(get_indices(actions, list(limits)), limits.values(), strict=True):
                channel = actions[index]
                low = channel.low if limit.low is None else limit.low
                high = channel.high if limit.high is None else limit.high
                if not channel.low <= low <= high <= channel.high:
                    raise BadInput(
                        f"[{low:g}, {high:g}] is not a range within the bounds of {channel.name!r}, "
                        f"[{channel.low:g}, {channel.high:g}]"
                    )
                self.low[index] = low
                self.high[index] = high
                slew_rates[index] = limit.slew_per_s or math.inf
        self._slew_rates = slew_rates
        self.has_slew_limit = bool(np.isfinite(slew_rates).any())
        self._previous_actions = np.zeros((batch_size, len(actions)), np.float32)

    def reset(self, row: int, start_action: Array) -> None:
        """Slew from `start_action`. Where that is NaN, the first action is not limited."""
        self._previous_actions[row] = start_action

    def clip_actions(self, actions: Array) -> Array:
        """Return `actions` within the bounds."""
        return clip_array(actions, self.low, self.high)

    def limit_slew_rate(self, rows: Rows, actions: Array, elapsed_s: float) -> Array:
        """Move from the previous actions towards `actions`, as far as the limits allow in `elapsed_s`."""
        max_change = self._slew_rates * max(elapsed_s, 1e-9)
        high = self._previous_actions[rows] + max_change
        low = self._previous_actions[rows] - max_change
        # Comparisons, unlike a clip, let a NaN action through to the check that stops the robot.
        actions = np.where(actions > high, high, actions)
        actions = np.where(actions < low, low, actions)
        self._previous_actions[rows] = actions
        return actions
