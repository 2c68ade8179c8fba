"""The page for an identification: what differs, the parameters, and the recording against both models."""

import numpy as np
from matplotlib.figure import Figure

from ...core.arrays import Array
from ..identification.fit import Fit
from ..identification.results import Identification
from ..identification.segments import WARM_UP_FRACTION
from .page import Page
from .plots import BLUE, ORANGE, add_legend, create_subplots, format_unit, set_axes_labels

_PLOTTED_SEGMENT_COUNT = 5
_MAX_PLOT_COUNT = 36
_SPACING_FRACTION = 1.15


def build_identification_page(task_name: str, result: Identification, fit: Fit) -> Page:
    """Return the page for `result`, the summary of `fit`."""
    page = Page(f"Identification of {task_name}")
    page.add_text(
        f"The model was fitted to {result.fitted_s:g} s of motion. On {result.held_out_s:g} s that were held "
        f"out, its error fell from {result.nominal_error:.1%} of the motion to {result.fitted_error:.1%}."
    )
    for note in result.notes:
        page.add_text(f"Note: {note}.")
    page.add_heading("What differs")
    for difference in result.differences or ["No determined parameter differs from the task file"]:
        page.add_text(f"{difference}.")
    _add_predictions(page, fit)
    page.add_heading("Parameters")
    page.add_text(
        "Motion shows only the ratios of masses to torques, so their intervals hold at the fitted value of "
        f"{fit.posterior.reference.name}. An undetermined value is as near to nominal as the data allows."
    )
    rows = [
        (
            name,
            format_unit(estimate.unit),
            estimate.nominal,
            estimate.value,
            estimate.interval,
            estimate.status,
        )
        for name, estimate in result.parameters.items()
    ]
    page.add_table(["parameter", "unit", "nominal", "fitted", "95% interval", "status"], rows)
    page.add_heading("What the data cannot tell apart")
    page.add_text("A heavier robot with proportionally stronger motors and friction moves in the same way.")
    for group in result.inseparable[1:]:
        page.add_text(f"A change in one of these can be offset by the others: {', '.join(group)}.")
    return page


def _add_predictions(page: Page, fit: Fit) -> None:
    segments = fit.held_out_segments
    page.add_heading("Held-out segments")
    page.add_text(
        f"Each model takes its initial state from the first {WARM_UP_FRACTION:.0%} of a segment of "
        f"{segments.duration_s:.2g} s, and predicts the rest from the applied actions. The segments that "
        "are drawn side by side are spread evenly over the recording."
    )
    page.add_figure(
        "segments", _draw_segments(fit), "The recording over the nominal and the fitted simulation"
    )

    def compute_rms_errors(predictions: Array) -> list[float]:
        errors = np.where(segments.is_warm_up, np.nan, predictions - segments.values)
        return list(np.sqrt(np.nanmean(errors**2, axis=(0, 1))).tolist())

    rows = zip(
        [sensor.name for sensor in segments.timeline.sensors],
        [format_unit(sensor.unit) for sensor in segments.timeline.sensors],
        compute_rms_errors(fit.nominal_predictions),
        compute_rms_errors(fit.fitted_predictions),
        strict=True,
    )
    page.add_table(["signal", "unit", "nominal RMS error", "fitted RMS error"], rows)


def _draw_segments(fit: Fit) -> Figure:
    segments = fit.held_out_segments
    sensors = segments.timeline.sensors[:_MAX_PLOT_COUNT]
    figure, subplots = create_subplots(len(sensors), row_height_in=2.4)
    indices = np.unique(np.linspace(0, segments.segment_count - 1, _PLOTTED_SEGMENT_COUNT).astype(int))
    lines = {}
    for column, (axes, sensor) in enumerate(zip(subplots, sensors, strict=True)):
        for position, index in enumerate(indices):
            is_valid = np.isfinite(segments.values[index, :, column])
            times_s = (
                segments.sample_times_s[index, is_valid] + position * _SPACING_FRACTION * segments.duration_s
            )
            rows = (index, is_valid, column)
            (lines["nominal",],) = axes.plot(times_s, fit.nominal_predictions[rows], color=ORANGE)
            (lines["fitted",],) = axes.plot(times_s, fit.fitted_predictions[rows], color=BLUE)
            (lines["recorded",],) = axes.plot(
                times_s, segments.values[rows], ".", color="black", markersize=3
            )
        set_axes_labels(axes, sensor.name, "time (s)", format_unit(sensor.unit))
    add_legend(figure, ["values"], dict(lines.items()))
    return figure
