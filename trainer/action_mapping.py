"""From a network's actions in [-1, 1] to actions in their units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, clip_array
from ..core.errors import BadInput, error_context
from ..core.policy.channels import NeutralAction, get_bounds, get_indices, get_names
from ..core.policy.contract import Interface


class ActionMapping(NamedTuple):
    """An action is `scale * network_action` from its origin, within `low` and `high`.

    The origin is the center of the action's range or, for an increment, the joint's observed position.
    """

    low: Array
    high: Array
    scale: Array
    center: Array
    """Zero for an increment."""
    position_selector: Array | None
    """[input_dim, action_dim]: picks each increment's position from the inputs. None if there are none."""

    @classmethod
    def from_settings(
        cls, interface: Interface, reach: float, max_increment: float | Mapping[str, float] | None
    ) -> ActionMapping:
        """Return the mapping for these settings. One `max_increment` applies to every position."""
        low, high = get_bounds(interface.actions)
        unused_margin = (1 - reach) * (high - low) / 2
        low = low + unused_margin
        high = high - unused_margin
        mapping = cls(low, high, scale=(high - low) / 2, center=(high + low) / 2, position_selector=None)
        if not max_increment:
            return mapping
        selector = np.zeros((interface.width, len(interface.actions)), np.float32)
        with error_context("max_increment"):
            for name, increment in _resolve_increments(interface, max_increment).items():
                (action_index,) = get_indices(interface.actions, [name])
                (input_index,) = get_indices(interface.observations, [name])
                selector[input_index, action_index] = 1
                mapping.scale[action_index] = increment
                mapping.center[action_index] = 0
        return mapping._replace(position_selector=selector)

    def apply(self, network_actions: Any, inputs: Any) -> Any:
        """Return [row_count, action_dim] actions, from NumPy arrays or from tensors."""
        actions = self.center + self.scale * network_actions
        if self.position_selector is None:
            return actions
        return actions + inputs @ self.position_selector

    def compute_network_actions(self, actions: Array, inputs: Array) -> Array:
        """Return the network's actions, in [-1, 1], that are nearest to [row_count, action_dim] `actions`."""
        origins = self.apply(np.zeros_like(actions), inputs)
        return clip_array((actions - origins) / self.scale, -1, 1)


def list_observed_positions(interface: Interface) -> list[str]:
    """Return the names of the actions that are position targets, and have an observation of that position."""
    neutral_action = NeutralAction(interface.observations, interface.actions)
    is_candidate = neutral_action.is_position & neutral_action.is_measured
    return [
        name
        for name, is_included in zip(get_names(interface.actions), is_candidate, strict=True)
        if is_included
    ]


def _resolve_increments(
    interface: Interface, max_increment: float | Mapping[str, float]
) -> Mapping[str, float]:
    position_names = list_observed_positions(interface)
    if not isinstance(max_increment, Mapping):
        if not position_names:
            raise BadInput("no action is a position target with an observation of the same name and unit")
        return dict.fromkeys(position_names, max_increment)
    get_indices(interface.actions, list(max_increment))  # validates the names
    for name in max_increment:
        if name not in position_names:
            raise BadInput(f"{name!r} is not a position target with an observation of the same name and unit")
    return max_increment
