"""Intervals from the curvature of the cost, and which parameters the data cannot tell apart."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...core.arrays import Array
from .parameters import Parameter, ParameterSet
from .results import Estimate, Status

_INTERVAL_STDS = 2.0
_MODEL_ERROR_FRACTION = 0.03
"""Added to each interval: values that are fitted in one physics engine differ by about this in another."""
_DELAY_ERROR_S = 0.001
"""Half a physics step."""
_MAX_RELATIVE_HALF_WIDTH = 0.1
_MAX_ABSOLUTE_HALF_WIDTH = 0.1
"""Of the scale of a parameter that is an offset."""
_MIN_CONFOUNDING_RATIO = 3.0
_MIN_CORRELATION = 0.5


class Posterior:
    """A Gaussian approximation about `values`. `jacobian` is that of the residuals by `values / scales`.

    No sensor of motion shows the factor that all masses and torques have in common. So one of them is the
    `reference`, and the uncertainties of the others are those at its fitted value.
    """

    def __init__(self, parameters: ParameterSet, values: Array, jacobian: Array) -> None:
        self._parameters = parameters
        self._values = values
        precision = jacobian.T @ jacobian + np.diag(parameters.compute_prior(values)[1] ** 2)
        precision /= np.outer(parameters.scales, parameters.scales)
        self._precision = precision
        self._reference_index = self._choose_reference()
        self.reference = parameters.parameters[self._reference_index]
        self._covariance = self._compute_covariance(self._reference_index)
        self._half_widths = self._add_model_error(np.sqrt(self._covariance.diagonal()))
        self._conditional_half_widths = self._add_model_error(1 / np.sqrt(precision.diagonal()))

    def create_estimates(self) -> dict[str, Estimate]:
        """Return each parameter's estimate, by its name."""
        estimates = {}
        for index, parameter in enumerate(self._parameters.parameters):
            value = float(self._values[index])
            half_width = float(self._half_widths[index])
            interval = (value - half_width, value + half_width)
            if parameter.is_factor:
                factor = float(np.exp(half_width / value))
                interval = (value / factor, value * factor)
            estimates[parameter.name] = Estimate(
                value=value,
                nominal=parameter.nominal,
                unit=parameter.unit,
                interval=(max(interval[0], parameter.low), min(interval[1], parameter.high)),
                status=self._get_status(index),
                relative_to=self.reference.name if parameter.scales_with_mass else None,
            )
        return estimates

    def get_independent_half_widths(self) -> dict[str, float]:
        """Return how far each value may be varied alone. If confounded, that is less than its interval."""
        half_widths = np.where(self._find_confounded(), self._conditional_half_widths, self._half_widths)
        return dict(zip(self._list_names(), half_widths.tolist(), strict=True))

    def list_inseparable_groups(self) -> list[list[str]]:
        """Return those that share the common factor, and then each set of correlated, undetermined ones."""
        names = np.array(self._list_names())
        groups = [names[self._parameters.scales_with_mass].tolist()]
        indices = np.flatnonzero(self._find_confounded())
        covariance = self._covariance[np.ix_(indices, indices)]
        stds = np.sqrt(covariance.diagonal())
        group_count, labels = connected_components(
            np.abs(covariance) > _MIN_CORRELATION * np.outer(stds, stds)
        )
        groups += [names[indices[labels == label]].tolist() for label in range(group_count)]
        return [group for group in groups if len(group) > 1]

    def _list_names(self) -> list[str]:
        return [parameter.name for parameter in self._parameters.parameters]

    def _add_model_error(self, stds: Array) -> Array:
        model_errors = _MODEL_ERROR_FRACTION * self._values
        model_errors[self._parameters.find_indices("delay_s")] = _DELAY_ERROR_S
        half_widths: Array = np.hypot(_INTERVAL_STDS * stds, model_errors)
        return half_widths

    def _compute_covariance(self, fixed_index: int) -> Array:
        scales = self._parameters.scales
        is_free = np.arange(len(scales)) != fixed_index
        block = np.ix_(is_free, is_free)
        outer_scales = np.outer(scales, scales)[block]
        covariance: Array = np.zeros_like(self._precision)
        covariance[block] = np.linalg.inv(self._precision[block] * outer_scales) * outer_scales
        return covariance

    def _choose_reference(self) -> int:
        """Return the mass or motor constant whose ratios to the others are best known."""
        parameters = self._parameters.parameters
        candidates = [
            index for index, item in enumerate(parameters) if item.is_factor and item.scales_with_mass
        ]

        def sum_log_widths(index: int) -> float:
            stds = np.sqrt(self._compute_covariance(index).diagonal())
            return float(np.log(self._add_model_error(stds)[candidates]).sum())

        return min(candidates, key=sum_log_widths)

    def _get_status(self, index: int) -> Status:
        parameter = self._parameters.parameters[index]
        if not _is_narrow(parameter, self._values[index], self._half_widths[index]):
            return "undetermined"
        return "relative" if parameter.scales_with_mass else "identified"

    def _find_confounded(self) -> Array:
        """Return which are undetermined, but would be much better known if the others were."""
        is_undetermined = [self._get_status(index) == "undetermined" for index in range(len(self._values))]
        is_confounded: Array = is_undetermined & (
            self._half_widths > _MIN_CONFOUNDING_RATIO * self._conditional_half_widths
        )
        return is_confounded


def _is_narrow(parameter: Parameter, value: float, half_width: float) -> bool:
    if parameter.is_offset:
        return bool(half_width <= _MAX_ABSOLUTE_HALF_WIDTH * parameter.scale)
    return bool(half_width <= _MAX_RELATIVE_HALF_WIDTH * value)
