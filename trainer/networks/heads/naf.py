"""Normalized advantage functions (Gu et al., 2016)."""

from torch import Tensor

from ...config import TrainConfig
from . import Outputs
from .quadratic_base import QuadraticHead


class NafHead(QuadraticHead):
    """A(s, a) = q(a), a single quadratic."""

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return q(a), as [batch_size]."""
        return self.compute_action_quadratics(outputs, actions).squeeze(1)

    def _get_mode_count(self, config: TrainConfig) -> int:
        return 1
