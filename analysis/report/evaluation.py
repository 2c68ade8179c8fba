"""The page for an evaluation: its measures, and its worst episode."""

from pathlib import Path

import msgspec
import numpy as np
from matplotlib.figure import Figure

from ..episode_capture import MAX_VIDEO_S, VIDEO_FILE
from ..evaluation_record import MAX_PLOT_COUNT, EvaluationRecord
from .page import Page
from .plots import BLUE, ORANGE, create_subplots, format_unit, set_axes_labels


def build_evaluation_page(record: EvaluationRecord, directory: Path) -> Page:
    """Return the page for `record`, which was read from `directory`."""
    page = Page(f"Evaluation of {record.policy}")
    returns = record.returns
    page.add_text(
        f"Over {len(returns)} episodes, its mean return is {np.mean(returns):.4g}, "
        f"from {min(returns):.4g} to {max(returns):.4g}, and {len(record.measures.failures)} failed."
    )
    page.add_measures(record.measures)
    page.add_heading(f"The worst episode: number {record.worst_episode}")
    causes = [
        failure.cause for failure in record.measures.failures if failure.episode == record.worst_episode
    ]
    outcome = f" It failed: {causes[0]}." if causes else ""
    page.add_text(f"Its return is {returns[record.worst_episode]:.4g}.{outcome}")
    if (directory / VIDEO_FILE).exists():
        page.add_text(f"The video shows its end, at most {MAX_VIDEO_S} s.")
        page.add_video(directory / VIDEO_FILE)
    truncation = f" Only the first {MAX_PLOT_COUNT} are drawn." if len(record.plots) == MAX_PLOT_COUNT else ""
    page.add_text(
        f"Signals are blue, and commands orange. A red line is a bound that ends an episode.{truncation}"
    )
    page.add_figure("signals", _draw_signals(record), "The worst episode's signals over time")
    if record.settings:
        page.add_heading("Settings")
        rows = [
            (key, value if isinstance(value, str) else msgspec.json.encode(value).decode())
            for key, value in record.settings.items()
        ]
        page.add_table(["setting", "value"], rows)
    return page


def _draw_signals(record: EvaluationRecord) -> Figure:
    times_s = np.array(record.times_s, float)
    figure, subplots = create_subplots(len(record.plots), row_height_in=2.2)
    for axes, plot in zip(subplots, record.plots, strict=True):
        axes.plot(times_s, np.array(plot.values, float), color=BLUE, linewidth=0.8)
        if plot.targets:
            axes.plot(times_s, np.array(plot.targets, float), color=ORANGE, linewidth=1.2)
        for bound in plot.bounds:
            axes.axhline(bound, color="red", linewidth=0.8)
        set_axes_labels(axes, plot.name, "time (s)", format_unit(plot.unit))
    return figure
