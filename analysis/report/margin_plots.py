"""The figures of a margin's page."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from ..margins.formatting import AxisFormat
from ..margins.results import Map, Margins, Sweep, rank_sweeps
from .plots import BLUE, GRAY, ORANGE, create_subplots, escape_text, set_axes_labels

_FACTOR_RANGE = 0.1, 100
_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 1}
_FACTOR_LABEL = "safety factor: distance to the threshold, in typical deviations of a real robot"


def draw_ranking(margins: Margins) -> Figure:
    """Return a bar for each sweep's safety factor, with the weakest at the top."""
    ranked_sweeps = rank_sweeps(margins.sweeps)
    axes = _create_factor_axes([key for key, _ in ranked_sweeps], row_height_in=0.3)
    for row, (key, sweep) in enumerate(ranked_sweeps):
        factor = _clip_factor(sweep)
        color = (ORANGE if factor < 1 else BLUE) if sweep.found else GRAY
        axes.barh(row, factor, height=0.7, color=color)
        threshold = escape_text(AxisFormat(key, sweep.unit).format_threshold(sweep))
        axes.annotate(
            threshold,
            (factor, row),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
            bbox=_LABEL_BOX,
        )
    return _get_figure(axes)


def draw_comparison(results: Mapping[str, Margins], keys: list[str]) -> Figure:
    """Return the safety factors of several results, with a row for each of `keys`."""
    axes = _create_factor_axes(keys, row_height_in=0.12 + 0.14 * len(results))
    bar_height = 0.8 / len(results)
    for index, (name, margins) in enumerate(results.items()):
        rows = [
            row
            for row, key in enumerate(keys)
            if key in margins.sweeps and margins.sweeps[key].safety_factor is not None
        ]
        sweeps = [margins.sweeps[keys[row]] for row in rows]
        positions = np.add(rows, (index + 0.5) * bar_height - 0.4)
        bars = axes.barh(positions, list(map(_clip_factor, sweeps)), bar_height, color=f"C{index}")
        bars.set_label(f"{index + 1}: {escape_text(name)}")
        axes.bar_label(bars, ["" if sweep.found else "or more" for sweep in sweeps], padding=3, fontsize=8)
    figure = _get_figure(axes)
    figure.legend(loc="outside lower left", ncols=min(len(results), 3), frameon=False, fontsize=9)
    return figure


def draw_sweeps(margins: Margins) -> Figure:
    """Return the score fraction and the failure rate along each sweep, from the weakest."""
    figure, subplots = create_subplots(len(margins.sweeps), row_height_in=2.5)
    for axes, (key, sweep) in zip(subplots, rank_sweeps(margins.sweeps), strict=True):
        _draw_sweep(axes, AxisFormat(key, sweep.unit), sweep, margins.required_share)
    figure.legend(*subplots[0].get_legend_handles_labels(), loc="outside upper left", ncols=4, frameon=False)
    return figure


def draw_maps(margins: Margins) -> Figure:
    """Return the figure of the score fractions over pairs of axes."""
    figure, subplots = create_subplots(len(margins.maps), row_height_in=3.8)
    for axes, score_map in zip(subplots, margins.maps, strict=True):
        row_format = AxisFormat(score_map.axis, margins.sweeps[score_map.axis].unit)
        _draw_map(axes, score_map, row_format, margins.required_share)
    return figure


def _get_figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _clip_factor(sweep: Sweep) -> float:
    return float(np.clip(sweep.safety_factor or 0, 1.1 * _FACTOR_RANGE[0], _FACTOR_RANGE[1]))


def _create_factor_axes(keys: list[str], row_height_in: float) -> Axes:
    figure = Figure(figsize=(11, 1.2 + row_height_in * len(keys)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(_FACTOR_RANGE[0], 5 * _FACTOR_RANGE[1]))
    axes.set_yticks(range(len(keys)), [escape_text(AxisFormat(key).label) for key in keys])
    axes.set_ylim(len(keys) - 0.4, -0.6)
    axes.set_xticks([0.1, 1, 10, 100], ["0.1 or less", "1", "10", "100 or more"])
    axes.set_xticks([], minor=True)
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    set_axes_labels(axes, "", "", "")
    axes.set_xlabel(_FACTOR_LABEL)
    return axes


def _draw_sweep(axes: Axes, axis_format: AxisFormat, sweep: Sweep, required_fraction: float) -> None:
    values = axis_format.scale * np.array([point.value for point in sweep.points])
    low, high = 100 * np.transpose([point.interval for point in sweep.points])
    scores = [100 * point.share for point in sweep.points]
    failure_rates = [100 * point.failed_share for point in sweep.points]
    axes.fill_between(values, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(values, scores, ".-", color=BLUE, label="score")
    axes.plot(values, failure_rates, ":", color=ORANGE, label="episodes that failed")
    axes.axhline(100 * required_fraction, color=GRAY, linewidth=0.8, label="required score")
    interval = axis_format.scale * np.array(sweep.interval)
    axes.axvspan(*interval, color=GRAY, alpha=0.3, linewidth=0, label="95% interval of the threshold")
    if values.min() > 0 and values.max() > 10 * values.min():
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
        # The coarse values reach far beyond a threshold, and would squeeze it into a corner.
        span = 3 * np.abs(interval - values[0]).max()
        if span:
            axes.set_xlim(max(values.min(), values[0] - span), min(values.max(), values[0] + span))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.set_ylim(max(min(low.min(), 0), -100) - 5, min(max(high.max(), 100), 200) + 5)
    title = f"{axis_format.label}: {axis_format.format_threshold(sweep)}"
    set_axes_labels(axes, title, axis_format.plot_label, "%")


def _draw_map(axes: Axes, score_map: Map, row_format: AxisFormat, required_fraction: float) -> None:
    score_fractions = np.array(score_map.shares)
    axes.imshow(score_fractions, cmap="Blues", vmin=0, vmax=1.25, origin="lower", aspect="auto")
    for (row, column), score_fraction in np.ndenumerate(score_fractions):
        color = "white" if score_fraction > 0.7 else "black"
        weight = "bold" if score_fraction >= required_fraction else "normal"
        text = f"{round(100 * score_fraction)}"
        axes.text(column, row, text, color=color, weight=weight, ha="center", va="center", fontsize=9)
    delay_format = AxisFormat("delay_s")
    axes.set_xticks(range(len(score_map.delays_s)), map(delay_format.format_number, score_map.delays_s))
    axes.set_yticks(range(len(score_map.values)), map(row_format.format_number, score_map.values))
    title = f"Score kept (%); bold from {required_fraction:.0%}"
    set_axes_labels(axes, title, delay_format.plot_label, row_format.plot_label)
