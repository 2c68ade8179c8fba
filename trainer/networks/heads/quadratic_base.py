"""What the NAF heads share: quadratics q_i(a) = -1/2 |L^T (a - mu_i)|^2, and a separate value."""

import math

import torch
from torch import Tensor

from ...config import TrainConfig
from . import Outputs

SOFTMAX_TEMPERATURE = 0.1
"""In units of scaled value. At a much higher one the modes never specialize: each fits the whole curve."""


def init_mode_centers(mode_count: int, action_dim: int) -> Tensor:
    """Return [mode_count, action_dim] initial centers: evenly spaced, in another order for each action."""
    ranks = (torch.arange(mode_count)[:, None] + torch.arange(action_dim)) % mode_count
    return (2 * ranks + 1) / mode_count - 1


def compute_cholesky_diagonal(raw_outputs: Tensor, action_dim: int) -> Tensor:
    """Return L's diagonal. Its logarithm is bounded, since a very flat or sharp quadratic stops learning."""
    log_diagonal = 2 * (raw_outputs / 2).tanh()
    return log_diagonal.exp() / math.sqrt(action_dim)


def compute_straight_through_max(values: Tensor) -> Tensor:
    """Return the maximum over axis 1, with a softmax's gradient so that every mode keeps learning."""
    detached_values = values.detach()
    softmax_weights = (detached_values / SOFTMAX_TEMPERATURE).softmax(1)
    return detached_values.amax(1) + (softmax_weights * (values - detached_values)).sum(1)


def select_best_action(candidates: Tensor, scores: Tensor) -> Tensor:
    """From [batch_size, k, action_dim] with [batch_size, k] scores, return [batch_size, 1, action_dim]."""
    is_best = scores.argmax(1, keepdim=True) == torch.arange(scores.shape[1])
    return (candidates * is_best.float().unsqueeze(2)).sum(1, keepdim=True)


class QuadraticHead:
    """Modes that share one L. The outputs are V, the centers, L's diagonal and L's lower triangle.

    With a diagonal L a center may lie beyond the bounds, where tanh would have no gradient, and clipping it
    gives the exact maximum. That does not hold for a full L, so there tanh keeps the centers inside.
    """

    level_count: int | None = None

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        self._action_dim = action_dim
        self._initial_centers = init_mode_centers(self._get_mode_count(config), action_dim)
        self._is_full = config.curvature == "full" and action_dim > 1
        self._is_identity = config.curvature == "identity"
        self._squashes_centers = config.squash or self._is_full
        self.output_sizes: tuple[int, ...] = (1, self._initial_centers.numel())
        if not self._is_identity:
            self.output_sizes += (action_dim,)
        if self._is_full:
            self.output_sizes += (action_dim * action_dim,)

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return the first output."""
        return outputs[0].squeeze(1)

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Return the clipped centers, which all have the same advantage."""
        return self.compute_centers(outputs).clamp(-1, 1)

    def compute_centers(self, outputs: Outputs) -> Tensor:
        """Return each mu_i, as [batch_size, mode_count, action_dim]."""
        centers = outputs[1].reshape(-1, *self._initial_centers.shape) + self._initial_centers
        return centers.tanh() if self._squashes_centers else centers

    def compute_quadratics(self, outputs: Outputs, centers: Tensor, points: Tensor) -> Tensor:
        """Return each q_i minus its maximum within the bounds: [batch_size, point_count, mode_count]."""
        transformed = self._apply_cholesky_factor(outputs, torch.cat([points, centers], dim=1))
        transformed_points, transformed_centers = torch.split(
            transformed, [points.shape[1], centers.shape[1]], dim=1
        )
        offsets = transformed_points.unsqueeze(2) - transformed_centers.unsqueeze(1)
        squared_distances = (offsets * offsets).sum(3)
        if not self._squashes_centers:
            clip_offsets = self._apply_cholesky_factor(outputs, centers.clamp(-1, 1) - centers)
            squared_distances = squared_distances - (clip_offsets * clip_offsets).sum(2).unsqueeze(1)
        return -0.5 * squared_distances

    def compute_action_quadratics(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return `compute_quadratics` at one action for each state: [batch_size, mode_count]."""
        centers = self.compute_centers(outputs)
        return self.compute_quadratics(outputs, centers, actions.unsqueeze(1)).squeeze(1)

    def _get_mode_count(self, config: TrainConfig) -> int:
        return config.modes

    def _apply_cholesky_factor(self, outputs: Outputs, vectors: Tensor) -> Tensor:
        if self._is_identity:
            return vectors
        diagonal_part = vectors * compute_cholesky_diagonal(outputs[2], self._action_dim).unsqueeze(1)
        if not self._is_full:
            return diagonal_part
        lower_mask = torch.ones(self._action_dim, self._action_dim).tril(-1)
        lower_triangle = outputs[3].reshape(-1, *lower_mask.shape) * lower_mask
        return diagonal_part + torch.bmm(vectors, lower_triangle)
