"""A multimodal NAF head whose modes differ in height."""

from typing import NamedTuple

from torch import Tensor

from ...config import TrainConfig
from . import Outputs
from .quadratic_base import (
    compute_cholesky_diagonal,
    compute_straight_through_max,
    init_mode_centers,
    select_best_action,
)


class _Modes(NamedTuple):
    heights: Tensor
    centers: Tensor
    cholesky_diagonals: Tensor

    def evaluate_at(self, points: Tensor) -> Tensor:
        """Return b_i + q_i at one point for each mode, as [batch_size, mode_count]."""
        offsets = self.cholesky_diagonals * (points - self.centers)
        return self.heights - 0.5 * (offsets * offsets).sum(2)


class PeaksHead:
    """A = max (b_i + q_i(a)), minus its maximum. Each mode has its own height b_i and diagonal L."""

    level_count: int | None = None

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        self._initial_centers = init_mode_centers(config.modes, action_dim)
        center_size = config.modes * action_dim
        self.output_sizes: tuple[int, ...] = (1, config.modes, center_size, center_size)

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return the first output."""
        return outputs[0].squeeze(1)

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return A(s, a), as [batch_size]."""
        modes = self._decode_modes(outputs)
        action_values = modes.evaluate_at(actions.unsqueeze(1))
        max_values = modes.evaluate_at(modes.centers.clamp(-1, 1))
        return compute_straight_through_max(action_values) - compute_straight_through_max(max_values)

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Return the exact maximizer: with a diagonal L, each mode is highest at its clipped center."""
        modes = self._decode_modes(outputs)
        clipped_centers = modes.centers.clamp(-1, 1)
        return select_best_action(clipped_centers, modes.evaluate_at(clipped_centers))

    def _decode_modes(self, outputs: Outputs) -> _Modes:
        _, heights, center_offsets, raw_diagonals = outputs
        mode_count, action_dim = self._initial_centers.shape
        centers = center_offsets.reshape(-1, mode_count, action_dim) + self._initial_centers
        diagonals = compute_cholesky_diagonal(raw_diagonals, action_dim).reshape(-1, mode_count, action_dim)
        return _Modes(heights, centers, diagonals)
