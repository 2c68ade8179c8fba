"""Discrete actions: `level_count` evenly spaced values from `low` to `high`, indexed from zero.

The functions take NumPy arrays and torch tensors alike.
"""

from typing import Any


def convert_levels_to_actions[T](levels: T, level_count: int, low: Any = -1, high: Any = 1) -> T:
    """Return the action that each level stands for."""
    actions: T = low + (high - low) * levels / (level_count - 1)
    return actions


def convert_actions_to_levels(actions: Any, level_count: int, low: Any = -1, high: Any = 1) -> Any:
    """Return the nearest level to each action, as a floating-point number."""
    levels_per_unit = (level_count - 1) / (high - low)
    return ((actions - low) * levels_per_unit).round()
