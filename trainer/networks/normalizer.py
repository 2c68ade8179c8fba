"""Running statistics of a policy's inputs."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array

_MIN_RELATIVE_SCALE = 0.1
_MIN_SCALE = 1e-6


class InputScaling[T](NamedTuple):
    """Normalized inputs are (inputs - mean) * gain. Both are [input_dim]."""

    mean: T
    gain: T


class Normalizer:
    """`sums` is [3, input_dim]: the count, the sum and the sum of squares of the inputs so far."""

    def __init__(self, sums: Array) -> None:
        self.sums = sums.astype(np.float64)

    @classmethod
    def create_empty(cls, input_dim: int) -> Normalizer:
        """Return a normalizer that has seen no inputs."""
        return cls(np.zeros((3, input_dim)))

    def add(self, inputs: Array) -> None:
        """Accumulate [row_count, input_dim] inputs."""
        inputs = inputs.astype(np.float64)
        self.sums[0] += len(inputs)
        self.sums[1] += inputs.sum(axis=0)
        self.sums[2] += (inputs * inputs).sum(axis=0)

    def compute_mean_and_std(self) -> tuple[Array, Array]:
        """Return each input's mean and standard deviation."""
        mean, mean_square = self.sums[1:] / np.maximum(self.sums[0], 1)
        variance = np.maximum(mean_square - mean * mean, 0)
        return mean, np.sqrt(variance)

    def compute_scaling(self) -> InputScaling[Array]:
        """Return the float32 scaling to zero mean and unit variance.

        The gain of a nearly constant input, such as the cosine of a small angle, is limited, because
        amplified noise on it would dominate the other inputs. A constant input has a gain of 1.
        """
        mean, std = self.compute_mean_and_std()
        scale = np.maximum(std, _MIN_RELATIVE_SCALE * np.abs(mean))
        gain = 1 / np.where(scale > _MIN_SCALE, scale, 1)
        return InputScaling(mean.astype(np.float32), gain.astype(np.float32))
