"""Boltzmann exploration for the spline head."""

import itertools

import numpy as np
import torch

from ...core.arrays import Array
from ..networks.heads.naf_spline import compute_basis
from ..plan import TrainingPlan

_CELL_COUNT = 32
_INITIAL_TEMPERATURE = 0.1
_TEMPERATURE_RANGE = (1e-6, 1e3)
_ADAPTATION_RATE = 0.2
_MIN_LOGIT = -50.0
"""Keeps `exp` from producing denormal numbers, which are slow to compute with."""


class BoltzmannSampler:
    """Samples each action from a density proportional to exp(A_j / T), on a grid of equal cells.

    The temperature T adapts so that the RMS distance from the greedy action follows a target, so it needs no
    scale. An action is the inverse CDF of a quantile, and holding that quantile correlates it in time.
    """

    def __init__(self, plan: TrainingPlan, rng: np.random.Generator) -> None:
        config = plan.config
        self._rng = rng
        self._resample_probability = plan.schedule.step_s / max(config.hold_s, plan.schedule.step_s)
        self._quantiles = rng.random((config.envs, plan.layout.action_dim), np.float32)
        self._temperature = _INITIAL_TEMPERATURE
        self._cell_centers = (2 * np.arange(_CELL_COUNT, dtype=np.float32) + 1) / _CELL_COUNT - 1
        basis = compute_basis(torch.tensor(self._cell_centers), config.segments)
        self._basis = torch.stack(basis, dim=1).numpy()
        self._measured_std: float | None = None

    def begin_step(self, target_std: float) -> None:
        """Adapt the temperature, and draw new quantiles for the actions whose hold has ended."""
        if self._measured_std:
            # Near a quadratic peak, the variance is proportional to the temperature.
            temperature = self._temperature * (target_std / self._measured_std) ** (2 * _ADAPTATION_RATE)
            self._temperature = float(np.clip(temperature, *_TEMPERATURE_RANGE))
        resample_draws, quantiles = self._rng.random((2, *self._quantiles.shape), np.float32)
        np.copyto(self._quantiles, quantiles, where=resample_draws < self._resample_probability)

    def sample_actions(self, coefficients: Array) -> Array:
        """From [env_count, segments + 2, action_dim] coefficients, return [env_count, action_dim] actions."""
        # With the cells on the first axis, every operation below runs along long, contiguous rows.
        # A matrix product would wake BLAS's threads, which spin on the cores that the workers need.
        coefficient_rows = coefficients.transpose(1, 0, 2).reshape(coefficients.shape[1], -1)
        logits = np.einsum("gk,kn->gn", self._basis, coefficient_rows)
        logits -= logits.max(axis=0)
        greedy_actions = self._cell_centers[logits.argmax(axis=0)]
        densities = np.exp(np.maximum(logits / self._temperature, _MIN_LOGIT))
        cumulative_sums = densities.copy()
        for previous_row, row in itertools.pairwise(cumulative_sums):  # several times faster than `cumsum`
            row += previous_row
        thresholds = self._quantiles.ravel() * cumulative_sums[-1]
        cells = np.count_nonzero(cumulative_sums[:-1] < thresholds, axis=0)
        columns = np.arange(len(cells))
        cell_fractions = 1 - (cumulative_sums[cells, columns] - thresholds) / densities[cells, columns]
        actions: Array = (cells + cell_fractions.clip(0, 1)).astype(np.float32) * (2 / _CELL_COUNT) - 1
        self._measured_std = float(np.sqrt(np.mean((actions - greedy_actions) ** 2)))
        return actions.reshape(self._quantiles.shape)
