"""Gymnasium spaces as flat lists of channels, and the conversion of their values."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.policy.channels import MAX_CHANNELS, Channel

type Space = spaces.Space[Any]

_DISCRETE_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def create_channels(space: Space, name: str) -> list[Channel]:
    """Return one channel for each number in `space`. A discrete value is one channel, not one-hot."""
    return _create_channels(space, name, prefix="")


def get_level_count(space: Space) -> int | None:
    """Return the number of values of each element, if `space` is discrete and they all have the same."""
    if not isinstance(space, _DISCRETE_SPACES):
        return None
    low, high = _get_bounds(space, "action")
    counts = set((high - low + 1).tolist())
    return int(counts.pop()) if len(counts) == 1 and counts != {1} else None


def flatten_value(space: Space, value: Any) -> Array:
    """Return an element of `space` as a flat array, in the order of its channels."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([flatten_value(part, value[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flatten_value(part, value[index]) for index, part in enumerate(space.spaces)])
    return np.ravel(value)


def unflatten_value(space: Space, values: Iterator[float]) -> Any:
    """Build an element of `space` from the next `values`. Integers are rounded."""
    if isinstance(space, spaces.Dict):
        return {key: unflatten_value(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(unflatten_value(part, values) for part in space.spaces)
    shape = space.shape or ()
    array = np.array(list(itertools.islice(values, math.prod(shape))))
    if not np.issubdtype(space.dtype, np.floating):
        array = array.round()
    if isinstance(space, spaces.Discrete):
        return int(array[0])
    return array.reshape(shape).astype(space.dtype)


def _create_channels(space: Space, name: str, prefix: str) -> list[Channel]:
    """The parts of a Dict are named by their keys, after the `prefix` of any enclosing part."""
    if isinstance(space, spaces.Dict):
        parts = {f"{prefix}{key}": part for key, part in space.items()}
    elif isinstance(space, spaces.Tuple):
        parts = {f"{name}_{index}": part for index, part in enumerate(space.spaces)}
    else:
        lows, highs = _get_bounds(space, name)
        # A channel's range cannot be empty, so a constant gets the next float32 as its upper bound.
        highs = np.where(highs > lows, highs, np.nextafter(lows.astype(np.float32), np.float32(np.inf)))
        return [
            Channel(name if len(lows) == 1 else f"{name}_{index}", "1", low, high)
            for index, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True))
        ]
    return [channel for key, part in parts.items() for channel in _create_channels(part, key, f"{key}_")]


def _get_bounds(space: Space, name: str) -> tuple[Array, Array]:
    if not isinstance(space, (spaces.Box, *_DISCRETE_SPACES)):
        raise BadInput(
            f"its {name} is a {type(space).__name__} space, which is not a fixed number of values; expected "
            "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        )
    size = math.prod(space.shape or ())
    if size > MAX_CHANNELS:
        raise BadInput(f"its {name} has the shape {space.shape}, past the limit of {MAX_CHANNELS} channels")
    if isinstance(space, spaces.Box):
        return space.low.ravel().astype(float), space.high.ravel().astype(float)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(size), np.ones(size)
    lows = np.ravel(space.start).astype(float)
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return lows, lows + counts - 1
