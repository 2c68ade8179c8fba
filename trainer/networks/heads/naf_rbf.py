"""Petridis's two heads of radial basis functions (2019, chapter 5), with a learned amplitude h(s) > 0."""

import torch
from torch import Tensor

from ...config import TrainConfig
from . import Outputs
from .naf_quadratic import QuadraticMaxHead
from .quadratic_base import QuadraticHead, select_best_action

MEAN_SHIFT_STEPS = 8
_TIE_BREAK_EPSILON = 1e-4
"""Each candidate's penalty relative to the one before. Near a flat maximum, rounding would decide."""


class RbfHead(QuadraticHead):
    """Adds the amplitude as the last output."""

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        super().__init__(action_dim, config)
        self.output_sizes += (1,)

    def compute_amplitude(self, outputs: Outputs) -> Tensor:
        """Return h(s), as [batch_size]. Its logarithm is bounded to [-4, 4]."""
        log_amplitude = 4 * (outputs[-1].squeeze(1) / 4).tanh()
        return log_amplitude.exp()


class RbfMaxHead(RbfHead, QuadraticMaxHead):
    """A = h (max exp(q_i) - 1)."""

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return A(s, a), as [batch_size]."""
        amplitude = self.compute_amplitude(outputs)
        max_quadratic = super().compute_advantage(outputs, actions)
        return amplitude * (max_quadratic.exp() - 1)


class RbfMeanHead(RbfHead):
    """A = h (S(a) - S(a*)), with S = mean exp(q_i). The maximizer a* need not be a center."""

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return A(s, a), as [batch_size]."""
        with torch.no_grad():  # S is stationary at a*, so no gradient flows through a*
            greedy_actions = self.compute_greedy_actions(outputs)
        points = torch.cat([actions.unsqueeze(1), greedy_actions], dim=1)
        mixture = self._compute_mixture(outputs, self.compute_centers(outputs), points)
        action_mixture, max_mixture = torch.split(mixture, [1, 1], dim=1)
        return self.compute_amplitude(outputs) * (action_mixture - max_mixture).squeeze(1)

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Run mean shift from each center, and return the best result as [batch_size, 1, action_dim]."""
        centers = self.compute_centers(outputs)
        points = centers.clamp(-1, 1)
        for _ in range(MEAN_SHIFT_STEPS):
            responsibilities = self.compute_quadratics(outputs, centers, points).softmax(2)
            points = torch.bmm(responsibilities, centers).clamp(-1, 1)
        mixture = self._compute_mixture(outputs, centers, points)
        return select_best_action(points, mixture - _TIE_BREAK_EPSILON * torch.arange(points.shape[1]))

    def _compute_mixture(self, outputs: Outputs, centers: Tensor, points: Tensor) -> Tensor:
        return self.compute_quadratics(outputs, centers, points).exp().mean(2)
