"""A Q-network: features and a head, over one flat vector of weights."""

import importlib
import math
from collections.abc import Callable

import msgspec
import torch
from torch import Tensor

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.policy.onnx_policy import MAX_POLICY_MIB
from ..config import TrainConfig
from ..plan import TrainingPlan
from .features import FEATURES, BatchStats, Weights
from .heads import Head, Outputs
from .heads.naf_spline import SplineHead
from .normalizer import InputScaling

type NetworkFunction = Callable[[Tensor, InputScaling[Tensor], Tensor], Tensor]
"""A method of `QNetwork` from flat weights, their scaling and a batch of inputs to a batch of results."""

INPUT_LIMIT = 10.0
"""Inputs are clipped this many standard deviations from their mean."""


def create_head(name: str, action_dim: int, config: TrainConfig) -> Head:
    """Instantiate the head that `name`, of the form `module.Class`, refers to."""
    module_name, _, class_name = name.partition(".")
    module = importlib.import_module(f".heads.{module_name}", __package__)
    head: Head = getattr(module, class_name)(action_dim, config)
    return head


def convert_scaling_to_tensors(scaling: InputScaling[Array]) -> InputScaling[Tensor]:
    """Copy `scaling` to torch's default device."""
    return InputScaling(torch.tensor(scaling.mean), torch.tensor(scaling.gain))


class QNetwork:
    """With flat weights, Adam and the target update are a few vector operations for any number of layers."""

    def __init__(self, plan: TrainingPlan, device: str = "cpu") -> None:
        config = msgspec.structs.replace(plan.config, levels=plan.task.levels or plan.config.levels)
        self.input_dim = plan.layout.input_dim
        self.action_dim = plan.layout.action_dim
        self._clock_count = len(plan.interface.clocks) if plan.is_trainable else 0
        self._first_clock_column = len(plan.interface.observations) + len(plan.interface.commands)
        feature_input_dim = self.input_dim + self._clock_count
        with torch.device(device):  # for the constants that they create
            self.head = create_head(plan.learner_spec.head, self.action_dim, config)
            create_features = FEATURES[plan.learner_spec.features]
            self._features = create_features(feature_input_dim, self.head.output_sizes, config)
        named_weights = self._features.init_weights(torch.Generator().manual_seed(config.seed))
        self._weight_shapes = {name: weight.shape for name, weight in named_weights.items()}
        self.hidden_matrix_names = [
            name for name in named_weights if name.endswith(".weight") and not name.startswith("output")
        ]
        self.initial_weights = self.flatten_weights(named_weights)
        if self.initial_weights.nbytes > MAX_POLICY_MIB << 20:
            raise BadInput(
                f"the network takes {self.initial_weights.nbytes >> 20} MiB, "
                f"past the limit of {MAX_POLICY_MIB} MiB for a policy file"
            )

    def flatten_weights(self, named_weights: Weights) -> Tensor:
        """Return one vector, with zeros for the weights that `named_weights` lacks."""
        parts = [
            named_weights[name].flatten() if name in named_weights else torch.zeros(shape.numel())
            for name, shape in self._weight_shapes.items()
        ]
        return torch.cat(parts)

    def unflatten_weights(self, weights: Tensor) -> dict[str, Tensor]:
        """Return views of the vector `weights`, by name."""
        parts = torch.split(weights, [shape.numel() for shape in self._weight_shapes.values()])
        named_shapes = self._weight_shapes.items()
        return {name: part.view(shape) for (name, shape), part in zip(named_shapes, parts, strict=True)}

    def compute_outputs(
        self,
        weights: Weights,
        scaling: InputScaling[Tensor],
        inputs: Tensor,
        batch_stats: BatchStats | None = None,
    ) -> Outputs:
        """Return the head's outputs for raw [batch_size, input_dim] inputs."""
        normalized_inputs = ((inputs - scaling.mean) * scaling.gain).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        if self._clock_count:  # a phase wraps around, so it is replaced with its sine and its cosine
            start = self._first_clock_column
            end = start + self._clock_count
            angles = math.tau * inputs[:, start:end]
            parts = [normalized_inputs[:, :start], angles.sin(), angles.cos(), normalized_inputs[:, end:]]
            normalized_inputs = torch.cat(parts, dim=1)
        return self._features(weights, normalized_inputs, batch_stats)

    def compute_greedy_actions(
        self, weights: Tensor, scaling: InputScaling[Tensor], inputs: Tensor
    ) -> Tensor:
        """Return [batch_size, greedy_action_count, action_dim] in [-1, 1], for training and for export."""
        outputs = self.compute_outputs(self.unflatten_weights(weights), scaling, inputs)
        return self.head.compute_greedy_actions(outputs)

    def compute_spline_coefficients(
        self, weights: Tensor, scaling: InputScaling[Tensor], inputs: Tensor
    ) -> Tensor:
        """Return [batch_size, segments + 2, action_dim]. The head must be a `SplineHead`."""
        assert isinstance(self.head, SplineHead)
        return self.head.stack_coefficients(
            self.compute_outputs(self.unflatten_weights(weights), scaling, inputs)
        )
