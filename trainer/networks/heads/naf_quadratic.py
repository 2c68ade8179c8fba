"""Petridis's two heads of several quadratics (2019, chapter 5)."""

from torch import Tensor

from ...config import TrainConfig
from . import Outputs
from .naf import NafHead
from .quadratic_base import QuadraticHead, compute_straight_through_max


class QuadraticMeanHead(NafHead):
    """A = mean q_i, shifted to a maximum of zero. With a shared L that is a quadratic at the mean center."""

    def compute_centers(self, outputs: Outputs) -> Tensor:
        """Return the mean of the centers, as [batch_size, 1, action_dim]."""
        return super().compute_centers(outputs).mean(1, keepdim=True)

    def _get_mode_count(self, config: TrainConfig) -> int:
        return config.modes


class QuadraticMaxHead(QuadraticHead):
    """A = max q_i. All modes have the same height."""

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return max q_i(a), as [batch_size]."""
        return compute_straight_through_max(self.compute_action_quadratics(outputs, actions))
