"""Multiple shooting: least squares over the parameters, and over the initial state of each segment.

The states are eliminated by variable projection. Each round refines them, weights the residuals, and gives
SciPy the part of each segment's residuals that no change of its state could remove.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from ...core.arrays import Array
from .segments import Segments
from .simulator import SegmentSimulator

_DIFFERENCE_STEP = 1e-4
_STATE_PRIOR_STD = 0.3
"""In units of `StateSpace.scales`. It bounds the correction of a state that the samples do not determine."""
_MIN_NOISE_FRACTION = 1e-3
_DISCONTINUITY_RATIO = 20
_OUTLIER_STDS = 3.0
_OUTLIER_VARIANCE_RATIO = 3.0


class ShootingProblem:
    """`values` and `noise_stds` are the current estimates of the parameters and of each sensor's residual."""

    def __init__(self, simulator: SegmentSimulator, segments: Segments, values: Array) -> None:
        self.values = values
        self.noise_stds = segments.scales
        self._simulator = simulator
        self._segments = segments
        self._is_valid = np.isfinite(segments.values)
        # A state is what the sensors show plus a correction, so that it follows a change of their biases.
        self._corrections = np.zeros((segments.segment_count, len(simulator.state_space.estimated_indices)))
        self._get_starts = lru_cache(maxsize=2)(self._compute_starts)
        self._weights = self._is_valid / segments.scales
        self._state_basis = np.zeros((segments.segment_count, self._weights[0].size, 0))

    def predict(self, values: Array | None = None) -> Array:
        """Return the sensors' values from the current states, by default with the current parameters."""
        return self._predict_from(self.values if values is None else values, self._corrections)

    def predict_after_warm_up(self, noise_stds: Array) -> Array:
        """Estimate the states from each segment's warm-up alone, and return the predictions from those."""
        self._weights = (self._is_valid & self._segments.is_warm_up) / noise_stds
        for _ in range(2):
            self._correct_states(*self._linearize_states())
        return self.predict()

    def update_states(self, independent_count: float) -> None:
        """Begin a round. Against the prior, the data then weighs as much as `independent_count` residuals."""
        errors, sensitivities = self._linearize_states()
        remaining_errors = errors + self._project_onto_states(errors, sensitivities)
        self._update_weights(remaining_errors)
        cost = np.sum((remaining_errors * self._weights) ** 2)
        self._weights *= np.sqrt(independent_count / max(cost, independent_count))
        self._correct_states(errors, sensitivities)
        self._state_basis = self._decompose(sensitivities)[0]

    def scan_parameter(self, index: int, candidates: Sequence[float]) -> None:
        """Set one parameter to the best of its value and `candidates`, where a gradient cannot be trusted."""
        trials = np.array([self.values] * (1 + len(candidates)))
        trials[1:, index] = np.clip(candidates, *self._simulator.parameters.bounds[:, index])
        self.values = min(trials, key=self._compute_cost)

    def _compute_cost(self, values: Array) -> float:
        """Return the sum of the squared residuals of the data, under this round's weights."""
        return float(np.sum(self._compute_residuals(values) ** 2))

    def _predict_from(self, values: Array, corrections: Array) -> Array:
        starts = self._get_starts(self._simulator.get_biases(values).tobytes(), corrections.tobytes())
        return self._simulator.predict(values, self._segments, starts)

    def _compute_starts(self, biases: bytes, corrections: bytes) -> tuple[Array, Array]:
        """The arguments are arrays, as bytes so that they can be a cache's key."""
        space = self._simulator.state_space
        states = space.read_states(self._segments, np.frombuffer(biases))
        scaled_corrections = space.scales * np.frombuffer(corrections).reshape(len(states), -1)
        states[:, space.estimated_indices] += scaled_corrections
        return space.convert_states(states)

    def _compute_errors(self, predictions: Array) -> Array:
        return np.where(self._is_valid, predictions - self._segments.values, 0)

    def _linearize_states(self) -> tuple[Array, Array]:
        """Return the errors, and their [segments, samples, sensors, states] derivatives."""
        predictions = self.predict()
        steps = _DIFFERENCE_STEP * np.eye(self._corrections.shape[1])
        columns = [self._predict_from(self.values, self._corrections + step) for step in steps]
        sensitivities = (np.stack(columns, axis=-1) - predictions[..., None]) / _DIFFERENCE_STEP
        return self._compute_errors(predictions), sensitivities

    def _decompose(self, sensitivities: Array) -> tuple[Array, Array]:
        """Return the QR factors of each segment's weighted sensitivities. Q has only the samples' rows."""
        segment_count, *_, state_count = sensitivities.shape
        rows = (sensitivities * self._weights[..., None]).reshape(segment_count, -1, state_count)
        prior_rows = np.tile(np.eye(state_count) / _STATE_PRIOR_STD, (segment_count, 1, 1))
        basis, triangle = np.linalg.qr(np.concatenate([rows, prior_rows], axis=1))
        return basis[:, :-state_count], triangle

    def _solve_corrections(self, errors: Array, sensitivities: Array) -> Array:
        basis, triangle = self._decompose(sensitivities)
        residuals = (errors * self._weights).reshape(len(errors), -1, 1)
        corrections: Array = -np.linalg.solve(triangle, basis.mT @ residuals)[..., 0]
        return corrections

    def _project_onto_states(self, errors: Array, sensitivities: Array) -> Array:
        corrections = self._solve_corrections(errors, sensitivities)
        changes: Array = np.einsum("skcx,sx->skc", sensitivities, corrections)
        return changes * self._is_valid

    def _correct_states(self, errors: Array, sensitivities: Array) -> None:
        """Take a Gauss-Newton step in each segment where that lowers the cost."""
        corrections = self._corrections + self._solve_corrections(errors, sensitivities)
        new_errors = self._compute_errors(self._predict_from(self.values, corrections))
        is_better = ((new_errors**2 - errors**2) * self._weights**2).sum(axis=(1, 2)) < 0
        self._corrections[is_better] = corrections[is_better]

    def _update_weights(self, errors: Array) -> None:
        """Weight each sensor by its noise. Outlying samples, and disturbed segments, count for less."""
        variances = (errors**2).sum(axis=1) / self._is_valid.sum(axis=1)
        min_stds = _MIN_NOISE_FRACTION * self._segments.scales
        self.noise_stds = np.maximum(np.sqrt(np.quantile(variances, 0.7, axis=0)), min_stds)
        sample_weights = 1 / np.hypot(1, errors / self.noise_stds / _OUTLIER_STDS)
        variance_ratios = (variances / self.noise_stds**2).mean(axis=1)
        segment_weights = 1 / np.hypot(1, variance_ratios / _OUTLIER_VARIANCE_RATIO)
        self._weights = self._is_valid * sample_weights * segment_weights[:, None, None] / self.noise_stds

    def _compute_residuals(self, values: Array) -> Array:
        residuals = self._compute_errors(self.predict(values)) * self._weights
        residuals = residuals.reshape(len(residuals), -1, 1)
        projected_residuals: Array = residuals - self._state_basis @ (self._state_basis.mT @ residuals)
        return projected_residuals[..., 0]

    def _remove_discontinuities(self, jacobian: Array, point: Array) -> Array:
        """Zero the rows of each segment in which a finite difference spans a jump, as at a new contact.

        Such a segment seems to change if all masses and torques are scaled together, which no motion does.
        """
        blocks = jacobian.reshape(self._segments.segment_count, -1, len(point))
        changes = np.linalg.norm(blocks @ (point * self._simulator.parameters.scales_with_mass), axis=1)
        blocks[changes > _DISCONTINUITY_RATIO * np.median(changes)] = 0
        return blocks.reshape(jacobian.shape)

    def optimize_parameters(self, max_evaluation_count: int) -> Array:
        """Improve `values`. Return the derivatives of the data's residuals by `values / scales`."""
        parameters = self._simulator.parameters
        scales = parameters.scales
        jacobians: list[Array] = []

        @lru_cache(maxsize=1)
        def compute_data_residuals(point: tuple[float, ...]) -> Array:
            return self._compute_residuals(scales * point).ravel()

        def compute_all_residuals(point: Array) -> Array:
            return np.concatenate(
                [compute_data_residuals(tuple(point)), parameters.compute_prior(scales * point)[0]]
            )

        def compute_jacobian(point: Array) -> Array:
            if jacobians and compute_data_residuals.cache_info().misses >= max_evaluation_count:
                return jacobians[-1]  # SciPy asks for one after its last step, and does not use it
            residuals = compute_data_residuals(tuple(point))
            can_increase = scales * (point + _DIFFERENCE_STEP) < parameters.bounds[1]
            steps = np.where(can_increase, _DIFFERENCE_STEP, -_DIFFERENCE_STEP)
            columns = [
                self._compute_residuals(scales * (point + step)).ravel() - residuals
                for step in np.diag(steps)
            ]
            prior_rows = np.diag(parameters.compute_prior(scales * point)[1])
            data_rows = self._remove_discontinuities(np.column_stack(columns) / steps, point)
            jacobians.append(np.vstack([data_rows, prior_rows]))
            return jacobians[-1]

        result = least_squares(
            compute_all_residuals,
            np.clip(self.values / scales, *parameters.bounds / scales),
            compute_jacobian,
            bounds=parameters.bounds / scales,
            ftol=1e-3,
            max_nfev=max_evaluation_count,
        )
        self.values = np.clip(scales * result.x, *parameters.bounds)
        jacobian: Array = result.jac[: -len(scales)]
        return jacobian
