"""Turns a fit into its result, with sentences on how the robot differs from its task file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ...core.errors import OntickError
from .fit import Fit
from .results import Estimate, Identification

_MIN_CHANGE_FRACTION = 0.1
_MAX_WIDTH_FRACTION = 0.5
_POOR_FIT_ERROR = 0.3


def summarize_fit(fit: Fit, task_path: Path, report_path: Path) -> Identification:
    """Return the result. Raise OntickError if the fitted model predicts no better than a constant would."""
    segments = fit.held_out_segments
    estimates = fit.posterior.create_estimates()
    nominal_error = segments.compute_error(fit.nominal_predictions)
    fitted_error = segments.compute_error(fit.fitted_predictions)
    if not fitted_error < 1:
        raise OntickError(
            f"no values of the parameters explain the recording: the held-out error is {fitted_error:.0%} "
            "of the motion; check that the task file is this robot's, and each channel's scale and offset"
        )
    notes = list(segments.timeline.notes)
    if fitted_error > _POOR_FIT_ERROR:
        notes.append(
            f"the fitted model still misses {fitted_error:.0%} of the motion; the robot has an effect "
            "that the model lacks, such as backlash, a wrong length or scale, or a disturbance"
        )
    (delay_index,) = fit.parameters.find_indices("delay_s")
    if estimates["delay_s"].interval[1] >= (max_delay_s := fit.parameters.bounds[1, delay_index]):
        notes.append(f"the delay may exceed the longest that can be fitted, {max_delay_s:.3g} s")
    return Identification(
        task=str(task_path),
        report=str(report_path),
        parameters=estimates,
        nominal_error=nominal_error,
        fitted_error=fitted_error,
        inseparable=fit.posterior.list_inseparable_groups(),
        differences=list(_describe_differences(estimates)),
        notes=notes,
        fitted_s=round(fit.fitted_segments.segment_count * segments.duration_s, 1),
        held_out_s=round(segments.segment_count * segments.duration_s, 1),
    )


def _describe_differences(estimates: Mapping[str, Estimate]) -> Iterator[str]:
    """Yield a sentence for each parameter whose interval is fairly narrow, and excludes its nominal value."""
    for name, estimate in estimates.items():
        expected = estimate.nominal
        subject = name
        if estimate.relative_to:
            reference = estimates[estimate.relative_to]
            expected *= reference.value / reference.nominal
            subject = f"the ratio of {name} to {estimate.relative_to}"
        low, high = estimate.interval
        is_wide = high - low > _MAX_WIDTH_FRACTION * abs(estimate.value)
        if low <= expected <= high or (estimate.status == "undetermined" and is_wide):
            continue
        if not expected or name.startswith(("sensor_bias.", "delay_s")):
            value = f"{estimate.value:.3g} {estimate.unit}".removesuffix(" 1")
            yield f"{name} is {value}, and not {estimate.nominal:.3g}"
        elif abs(change := estimate.value / expected - 1) >= _MIN_CHANGE_FRACTION:
            direction = "higher" if change > 0 else "lower"
            yield f"{subject} is {abs(change):.0%} {direction} than in the task file"
