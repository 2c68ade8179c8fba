"""The stages of a fit: a coarse one, a check of the wiring, a fine one, and the held-out predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from .parameters import ParameterSet, list_parameters
from .segments import MAX_DELAY_S, Segments
from .shooting import ShootingProblem
from .simulator import SegmentSimulator
from .task_model import TaskModel
from .uncertainty import Posterior
from .wiring import WiringFault, list_wiring_faults

_HELD_OUT_STRIDE = 4
_MAX_HELD_OUT_COUNT = 64
_COARSE_STEP_S = 0.005
_COARSE_SEGMENT_COUNT = 24
_COARSE_INDEPENDENT_COUNT = 1000
_MAX_COARSE_ROUND_COUNT = 8
_MIN_ROUND_GAIN = 0.15
_EVALUATIONS_PER_ROUND = 3
_FINE_STEP_S = 0.002
_FINE_ROUND_COUNT = 2
_FINE_WORK = 1.3e6
"""Segments x steps x degrees of freedom x parameters in one Jacobian. It bounds a fit's time."""
_INDEPENDENT_RESIDUALS_PER_SEGMENT = 15
"""A model's errors are correlated in time, so a segment carries less information than its samples would."""
_DELAY_SCAN_STEP_S = 0.02
_SATURATION_SCAN_FACTORS = (0.45, 0.6, 0.8)
_MIN_FAULT_ERROR = 0.03
"""A fit with a lower error than this leaves nothing for a fault to explain."""
_MAX_TESTED_FAULT_COUNT = 4
_MAX_FAULT_ERROR_RATIO = 0.6
_MAX_ALTERNATIVE_ERROR_RATIO = 1.25
_MAX_LAG_ERROR_RATIO = 2.0


class _Round(NamedTuple):
    values: Array
    error: float


class Fit(NamedTuple):
    """Fitted values, and both models' [segments, samples, sensors] predictions of the held-out segments."""

    parameters: ParameterSet
    values: Array
    posterior: Posterior
    fitted_segments: Segments
    held_out_segments: Segments
    nominal_predictions: Array
    fitted_predictions: Array


def fit_model(model: TaskModel, segments: Segments) -> Fit:
    """Fit on three quarters of `segments`. Raise BadInput if a reversed or swapped channel explains them."""
    timeline = segments.timeline
    latency_s = float(np.median(timeline.latencies_s))
    parameters = list_parameters(model, timeline.sensors, latency_s)
    is_held_out = np.arange(segments.segment_count) % _HELD_OUT_STRIDE == _HELD_OUT_STRIDE // 2
    held_out_segments = segments.select(np.flatnonzero(is_held_out)).subsample(_MAX_HELD_OUT_COUNT)
    training_segments = segments.select(np.flatnonzero(~is_held_out))

    simulator = SegmentSimulator(model, timeline.sensors, parameters, latency_s, _COARSE_STEP_S)
    coarse_segments = training_segments.subsample(_COARSE_SEGMENT_COUNT)
    rounds = list(_iterate_coarse_rounds(simulator, coarse_segments))
    _validate_wiring(model, simulator, coarse_segments, rounds)
    values = rounds[-1].values

    simulator = SegmentSimulator(model, timeline.sensors, parameters, latency_s, _FINE_STEP_S)
    segment_work = segments.duration_s / simulator.step_s * simulator.dof_count * len(values)
    fitted_segments = training_segments.subsample(max(int(_FINE_WORK / segment_work), _COARSE_SEGMENT_COUNT))
    problem = ShootingProblem(simulator, fitted_segments, values)
    for _ in range(_FINE_ROUND_COUNT):
        problem.update_states(_INDEPENDENT_RESIDUALS_PER_SEGMENT * fitted_segments.segment_count)
        jacobian = problem.optimize_parameters(_EVALUATIONS_PER_ROUND)

    values = parameters.zero_negligible(problem.values)

    def predict_held_out(trial_values: Array) -> Array:
        return ShootingProblem(simulator, held_out_segments, trial_values).predict_after_warm_up(
            problem.noise_stds
        )

    return Fit(
        parameters=parameters,
        values=values,
        posterior=Posterior(parameters, values, jacobian),
        fitted_segments=fitted_segments,
        held_out_segments=held_out_segments,
        nominal_predictions=predict_held_out(parameters.nominal_values),
        fitted_predictions=predict_held_out(values),
    )


def _iterate_coarse_rounds(simulator: SegmentSimulator, segments: Segments) -> Iterator[_Round]:
    """Yield the result of each round, until one gains little."""
    parameters = simulator.parameters
    problem = ShootingProblem(simulator, segments, parameters.nominal_values)
    problem.update_states(_COARSE_INDEPENDENT_COUNT)
    (delay_index,) = parameters.find_indices("delay_s")
    problem.scan_parameter(delay_index, np.arange(0, MAX_DELAY_S, _DELAY_SCAN_STEP_S).tolist())
    error = np.inf
    for _ in range(_MAX_COARSE_ROUND_COUNT):
        problem.optimize_parameters(_EVALUATIONS_PER_ROUND)
        problem.update_states(_COARSE_INDEPENDENT_COUNT)
        for index in parameters.find_indices("max_torque"):  # a limit that is never reached has no gradient
            problem.scan_parameter(
                index, [factor * problem.values[index] for factor in _SATURATION_SCAN_FACTORS]
            )
        previous_error = error
        error = segments.compute_error(problem.predict())
        yield _Round(problem.values, error)
        if error > (1 - _MIN_ROUND_GAIN) * previous_error:
            return


def _validate_wiring(
    model: TaskModel, simulator: SegmentSimulator, segments: Segments, rounds: list[_Round]
) -> None:
    """Fit each of the few faults that improve the nominal model most. `rounds` are those without a fault."""

    def compute_nominal_error(trial_segments: Segments) -> float:
        problem = ShootingProblem(simulator, trial_segments, simulator.parameters.nominal_values)
        return trial_segments.compute_error(problem.predict())

    def fit_fault(fault: WiringFault) -> float:
        """Stop once it is behind the fit without a fault, or far behind another fault's."""
        errors: list[float] = []
        for index, (_, error) in enumerate(_iterate_coarse_rounds(simulator, fault.correct(segments))):
            errors.append(error)
            if index and any(error > limits[min(index, len(limits) - 1)] for limits in error_limits):
                break
        error_limits.append([_MAX_LAG_ERROR_RATIO * error for error in errors])
        return errors[-1]

    error_limits = [[error for _, error in rounds]]
    fitted_error = rounds[-1].error
    if fitted_error < _MIN_FAULT_ERROR:
        return
    faults = list(list_wiring_faults(segments.timeline.sensors, model.task.actions))
    nominal_errors = np.array([compute_nominal_error(fault.correct(segments)) for fault in faults])
    indices = np.argsort(nominal_errors)[:_MAX_TESTED_FAULT_COUNT]
    indices = indices[nominal_errors[indices] < compute_nominal_error(segments)]
    results = sorted((fit_fault(faults[index]), faults[index].description) for index in indices)
    if results and (best_error := results[0][0]) < _MAX_FAULT_ERROR_RATIO * fitted_error:
        causes = [cause for error, cause in results if error <= _MAX_ALTERNATIVE_ERROR_RATIO * best_error]
        raise BadInput(
            f"{', or '.join(causes)}: correcting that lowers the fit's error from {fitted_error:.0%} to "
            f"{best_error:.0%} of the motion; correct the robot's config, and record it again"
        )
