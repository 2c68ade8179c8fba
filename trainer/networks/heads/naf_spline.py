"""A multimodal NAF head in which each action's advantage is a quadratic spline.

Q(s, a) = V(s) + mean_j (A_j(s, a_j) - the mean of A_j over [-1, 1]), with A_j = sum_k w_jk(s) B_k(a_j). The
B_k are the uniform quadratic B-splines on `segments` equal segments. Q is linear in the network's outputs, so
no gradient is scaled by a learned curvature, and A_j can have several peaks.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...config import TrainConfig
from . import Outputs

_OUTPUT_GAIN = 2.0
_MIN_CURVATURE = 1e-12


def compute_basis(actions: Tensor, segment_count: int) -> list[Tensor]:
    """Return the `segment_count` + 2 B-splines at `actions` in [-1, 1]. They sum to 1."""
    positions = (actions + 1) * (segment_count / 2)
    basis = []
    for index in range(segment_count + 2):
        distances = (positions - (index - 0.5)).abs()
        outer = (1.5 - distances).relu()
        inner = (0.5 - distances).relu()
        basis.append(0.5 * outer * outer - 1.5 * inner * inner)
    return basis


class SplineHead:
    """The outputs are V, and then each spline coefficient as [batch_size, action_dim]."""

    level_count: int | None = None

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        segment_count = config.segments
        self._segment_count = segment_count
        self.output_sizes: tuple[int, ...] = (1, *[action_dim] * (segment_count + 2))
        # These coefficients give -a^2 / 2, plus a constant, so a new policy rests at the center of its range.
        knot_centers = [(2 * index - 1) / segment_count - 1 for index in range(segment_count + 2)]
        self._initial_coefficients = [-0.5 * center**2 for center in knot_centers]
        # On each segment, the three B-splines that overlap it have means of 1/6, 4/6 and 1/6.
        self._basis_means = [0.0] * (segment_count + 2)
        for segment in range(segment_count):
            for offset, mean in enumerate((1 / 6, 4 / 6, 1 / 6)):
                self._basis_means[segment + offset] += mean / segment_count

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return max Q, as [batch_size]."""
        coefficients = self._get_coefficients(outputs)
        spline_means = _compute_weighted_sum(coefficients, self._basis_means)
        return outputs[0].squeeze(1) + (self._compute_maxima(coefficients) - spline_means).mean(1)

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return Q(s, a) - max Q, as [batch_size]."""
        coefficients = self._get_coefficients(outputs)
        spline_values = _compute_weighted_sum(coefficients, compute_basis(actions, self._segment_count))
        return (spline_values - self._compute_maxima(coefficients)).mean(1)

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Return the exact maximizer, as [batch_size, 1, action_dim]."""
        (best_actions, best_values), *candidates = self._list_candidates(self._get_coefficients(outputs))
        for actions, values in candidates:
            best_actions = torch.where(values > best_values, actions, best_actions)
            best_values = torch.maximum(values, best_values)
        return best_actions.unsqueeze(1)

    def stack_coefficients(self, outputs: Outputs) -> Tensor:
        """Return the splines' coefficients, as [batch_size, segments + 2, action_dim]."""
        return torch.cat([part.unsqueeze(1) for part in self._get_coefficients(outputs)], dim=1)

    def _get_coefficients(self, outputs: Outputs) -> list[Tensor]:
        pairs = zip(outputs[1:], self._initial_coefficients, strict=True)
        return [_OUTPUT_GAIN * output + initial_value for output, initial_value in pairs]

    def _compute_maxima(self, coefficients: Sequence[Tensor]) -> Tensor:
        """Return each spline's maximum. It cancels in Q = V + A, so it takes no gradient."""
        (_, maxima), *candidates = self._list_candidates([part.detach() for part in coefficients])
        for _, values in candidates:
            maxima = torch.maximum(maxima, values)
        return maxima

    def _list_candidates(self, coefficients: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return (action, value) pairs that include the maximum: each segment's vertex, and the upper bound.

        A vertex is clipped to its segment. A convex segment gives the end that its initial slope points to.
        """
        segment_width = 2 / self._segment_count
        candidates = []
        for segment in range(self._segment_count):
            left, middle, right = coefficients[segment : segment + 3]
            slope = middle - left
            curvature = slope - (right - middle)
            fraction = (slope / curvature.clamp(min=_MIN_CURVATURE)).clamp(0, 1)
            value = left + 0.5 * slope + fraction * (slope - 0.5 * curvature * fraction)
            candidates.append((fraction * segment_width + (segment * segment_width - 1), value))
        upper_bound_value = 0.5 * (coefficients[-2] + coefficients[-1])
        return [*candidates, (torch.ones(1), upper_bound_value)]


def _compute_weighted_sum(tensors: Sequence[Tensor], weights: Sequence[Tensor | float]) -> Tensor:
    first_term, *terms = (tensor * weight for tensor, weight in zip(tensors, weights, strict=True))
    return sum(terms, first_term)
