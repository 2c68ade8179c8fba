"""Random numbers that are determined by an episode's seed, so that the size of a batch never changes them."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from ..arrays import Array, Rows

_BLOCK_VALUES = 1024


class SeedNamespace(IntEnum):
    """Episodes in different namespaces never share a seed."""

    TRAINING = 1
    VALIDATION = 2
    TEST = 3


class RandomStream(IntEnum):
    """Each has a generator of its own, so that enabling one does not change another."""

    CONDITIONS = 1
    NOISE = 2
    NETWORK = 3
    DYNAMICS = 4
    COMMANDS = 5


def derive_episode_seed(seed: int, namespace: SeedNamespace, episode: int, robot_index: int = 0) -> int:
    """Return a seed that is unique to this combination."""
    return namespace << 128 | robot_index << 96 | seed << 64 | episode


def create_rng(seed: int, stream: RandomStream) -> np.random.Generator:
    """Return the generator of one stream of the episode with `seed`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream,)))


class BufferedRandomStream:
    """Gives each row `width` random numbers at a time. `distribution(rng, out=...)` draws them in blocks."""

    def __init__(
        self, batch_size: int, width: int, stream: RandomStream, distribution: Callable[..., Array]
    ) -> None:
        self._stream = stream
        self._distribution = distribution
        self._block_length = max(1, _BLOCK_VALUES // width)
        self._blocks = np.zeros((batch_size, self._block_length, width))
        self._read_indices = np.zeros(batch_size, np.intp)
        self._row_indices = np.arange(batch_size)
        self._generators: dict[int, np.random.Generator] = {}

    def reset(self, row: int, seed: int) -> None:
        """Start the stream of a new episode in `row`."""
        self._generators[row] = create_rng(seed, self._stream)
        self._refill_block(row)

    def sample(self, rows: Rows) -> Array:
        """Return the next [rows, width] numbers."""
        row_indices = self._row_indices[rows]
        for row in row_indices[self._read_indices[rows] == self._block_length]:
            self._refill_block(row)
        values: Array = self._blocks[row_indices, self._read_indices[rows]]
        self._read_indices[rows] += 1
        return values

    def _refill_block(self, row: int) -> None:
        self._distribution(self._generators[row], out=self._blocks[row])
        self._read_indices[row] = 0
