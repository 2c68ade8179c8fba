"""Feature extractors map normalized inputs to a head's outputs. Weights are arguments, and never state."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..config import TrainConfig

type Weights = Mapping[str, Tensor]
type BatchStats = dict[str, Tensor]
"""A training batch's values of those weights that are running statistics."""

_NORM_EPSILON = 1e-5
_OUTPUT_INIT_GAIN = 0.1


class Features(Protocol):
    """A differentiable function of named weights and inputs."""

    def init_weights(self, generator: torch.Generator) -> dict[str, Tensor]:
        """Return the initial weights by name."""

    def __call__(self, weights: Weights, inputs: Tensor, batch_stats: BatchStats | None) -> Sequence[Tensor]:
        """Map [batch_size, input_dim] to one [batch_size, size] tensor for each output size.

        `batch_stats` is filled while training, and is None otherwise.
        """


class Mlp:
    """A multilayer perceptron with ReLU, optional normalization, and optional dueling streams."""

    def __init__(self, input_dim: int, output_sizes: Sequence[int], config: TrainConfig) -> None:
        self._norm = config.norm
        self._has_streams = config.stream is not None
        # A head's first output is its value. With streams, that has a hidden layer of its own.
        if self._has_streams and len(output_sizes) > 1:
            self._output_groups = [output_sizes[:1], output_sizes[1:]]
        else:
            self._output_groups = [output_sizes]
        widths = [input_dim, *config.hidden]
        shapes = itertools.pairwise(widths)
        self._hidden_shapes = {f"hidden{index}": shape for index, shape in enumerate(shapes)}
        self._trunk_names = list(self._hidden_shapes)
        if config.stream:
            for index in range(len(self._output_groups)):
                self._hidden_shapes[f"stream{index}"] = (widths[-1], config.stream)
        self._feature_dim = config.stream or widths[-1]

    def init_weights(self, generator: torch.Generator) -> dict[str, Tensor]:
        """Return weights that are uniform within 1 / sqrt(fan-in), and a tenth of that in output layers."""
        weights: dict[str, Tensor] = {}
        for name, (input_dim, output_dim) in self._hidden_shapes.items():
            weights |= _init_linear(name, input_dim, output_dim, 1, generator)
            if self._norm != "none":
                weights[f"{name}.gain"] = torch.ones(output_dim)
                weights[f"{name}.shift"] = torch.zeros(output_dim)
            if self._norm == "batch":
                weights[f"{name}.mean"] = torch.zeros(output_dim)
                weights[f"{name}.variance"] = torch.ones(output_dim)
        for index, sizes in enumerate(self._output_groups):
            name = f"output{index}"
            weights |= _init_linear(name, self._feature_dim, sum(sizes), _OUTPUT_INIT_GAIN, generator)
        return weights

    def __call__(self, weights: Weights, inputs: Tensor, batch_stats: BatchStats | None) -> Sequence[Tensor]:
        """Return one [batch_size, size] tensor for each output size."""
        trunk = self._compute_trunk(weights, inputs, batch_stats)
        outputs: list[Tensor] = []
        for index, sizes in enumerate(self._output_groups):
            features = trunk
            if self._has_streams:
                features = self._apply_hidden_layer(weights, f"stream{index}", trunk, batch_stats)
            outputs += torch.split(_apply_linear(weights, f"output{index}", features), list(sizes), dim=1)
        return outputs

    def _compute_trunk(self, weights: Weights, inputs: Tensor, batch_stats: BatchStats | None) -> Tensor:
        trunk = inputs
        for name in self._trunk_names:
            trunk = self._apply_hidden_layer(weights, name, trunk, batch_stats)
        return trunk

    def _apply_hidden_layer(
        self, weights: Weights, name: str, inputs: Tensor, batch_stats: BatchStats | None
    ) -> Tensor:
        activations = _apply_linear(weights, name, inputs)
        if self._norm == "none":
            return activations.relu()
        if self._norm == "batch" and batch_stats is None:
            centered = activations - weights[f"{name}.mean"]
            variance = weights[f"{name}.variance"]
        else:
            axis = 0 if self._norm == "batch" else 1
            mean = activations.mean(axis, keepdim=True)
            centered = activations - mean
            variance = (centered * centered).mean(axis, keepdim=True)
            if self._norm == "batch" and batch_stats is not None:
                batch_stats[f"{name}.mean"] = mean[0]
                batch_stats[f"{name}.variance"] = variance[0]
        normalized = centered * (variance + _NORM_EPSILON).rsqrt()
        return (normalized * weights[f"{name}.gain"] + weights[f"{name}.shift"]).relu()


class ResidualMlp(Mlp):
    """An MLP with a skip connection around each hidden layer that keeps its width, then RMS normalization."""

    def _compute_trunk(self, weights: Weights, inputs: Tensor, batch_stats: BatchStats | None) -> Tensor:
        trunk = inputs
        for index, name in enumerate(self._trunk_names):
            activations = self._apply_hidden_layer(weights, name, trunk, batch_stats)
            has_skip = index > 0 and activations.shape == trunk.shape
            trunk = trunk + activations if has_skip else activations
        mean_square = (trunk * trunk).mean(1, keepdim=True)
        return trunk * (mean_square + _NORM_EPSILON).rsqrt()


def _init_linear(
    name: str, input_dim: int, output_dim: int, gain: float, generator: torch.Generator
) -> dict[str, Tensor]:
    shapes = {f"{name}.weight": (input_dim, output_dim), f"{name}.bias": (output_dim,)}
    return {
        key: _sample_uniform(shape, generator) * gain / math.sqrt(input_dim) for key, shape in shapes.items()
    }


def _sample_uniform(shape: Sequence[int], generator: torch.Generator) -> Tensor:
    return 2 * torch.rand(shape, generator=generator) - 1


def _apply_linear(weights: Weights, name: str, inputs: Tensor) -> Tensor:
    return torch.addmm(weights[f"{name}.bias"], inputs, weights[f"{name}.weight"])


class TileCoding:
    """Linear in offset grids over the inputs, hashed into one table (Sutton and Barto, section 9.5.4)."""

    table_size = 32_749  # a prime

    def __init__(self, input_dim: int, output_sizes: Sequence[int], config: TrainConfig) -> None:
        self._output_sizes = list(output_sizes)
        self._create_tilings(input_dim, config.tilings, config.tile_width)

    def init_weights(self, generator: torch.Generator) -> dict[str, Tensor]:
        """Return a table of zeros."""
        return {"table": torch.zeros(self.table_size, sum(self._output_sizes))}

    def __call__(self, weights: Weights, inputs: Tensor, batch_stats: BatchStats | None) -> Sequence[Tensor]:
        """Return the sum of the active tiles' rows, split by output size."""
        tile_coordinates = (inputs.unsqueeze(1) / self._tile_width + self._tiling_offsets).floor().long()
        hashes = (tile_coordinates * self._hash_multipliers).sum(2) + self._hash_offsets
        total = torch.nn.functional.embedding(hashes % self.table_size, weights["table"]).sum(1)
        return torch.split(total / math.sqrt(len(self._hash_offsets)), self._output_sizes, dim=1)

    def _create_tilings(self, input_dim: int, tiling_count: int, tile_width: float) -> None:
        self._tile_width = tile_width
        # Each input has another odd stride, so that the grids do not line up along a diagonal.
        strides = 2 * torch.arange(input_dim) + 1
        offset_indices = torch.arange(tiling_count)[:, None] * strides % tiling_count
        # No tile's edge is at zero, where a constant input lies.
        self._tiling_offsets = (offset_indices + 0.5) / tiling_count
        generator = torch.Generator().manual_seed(0)
        multipliers = torch.randint(1, self.table_size, (input_dim,), generator=generator, device="cpu")
        offsets = torch.randint(self.table_size, (tiling_count,), generator=generator, device="cpu")
        self._hash_multipliers = multipliers.to(strides.device)
        self._hash_offsets = offsets.to(strides.device)


class RandomHashFeatures(TileCoding):
    """One fine grid of uniform numbers: a random policy that is a deterministic function of its inputs."""

    table_size = 8191

    def __init__(self, input_dim: int, output_sizes: Sequence[int], config: TrainConfig) -> None:
        self._output_sizes = list(output_sizes)
        self._create_tilings(input_dim, tiling_count=1, tile_width=0.01)

    def init_weights(self, generator: torch.Generator) -> dict[str, Tensor]:
        """Return a table that is uniform in [-1, 1]."""
        return {"table": _sample_uniform((self.table_size, sum(self._output_sizes)), generator)}


FEATURES: dict[str, Callable[[int, Sequence[int], TrainConfig], Features]] = {
    "mlp": Mlp,
    "residual": ResidualMlp,
    "tiles": TileCoding,
    "dice": RandomHashFeatures,
}
