"""The page for one training run."""

from pathlib import Path

import msgspec
import numpy as np
from matplotlib.axes import Axes

from ...core.config.yaml_loader import load_yaml
from ..learning_curves import compute_curve_metrics
from ..run_logs import read_columns
from .page import Page
from .plots import BLUE, ORANGE, create_subplots, set_axes_labels


def build_run_page(run_directory: Path) -> Page:
    """Return the page for the run in `run_directory`: its metrics, its learning curves and its config."""
    config = load_yaml(run_directory / "config.yaml")
    evaluation_steps, scores, td_errors, learning_times_s = read_columns(
        run_directory / "metrics.csv", "env_steps", "mean_return", "td_error", "learn_s"
    )
    episode_end_steps, returns = read_columns(run_directory / "episodes.csv", "env_steps", "return")
    page = Page(f"{config.get('learner')} on {config.get('task')}")

    summary = {
        "best evaluation": max(scores, default=None),
        "learning time (s)": max(learning_times_s, default=None),
        "episodes": len(returns),
    }
    metrics = msgspec.structs.asdict(compute_curve_metrics(returns))
    summary |= {key.replace("_", " "): value for key, value in metrics.items()}
    page.add_table(list(summary), [list(summary.values())])

    figure, (return_axes, error_axes) = create_subplots(2)
    if returns:
        _draw_training_returns(return_axes, episode_end_steps, returns)
    return_axes.plot(evaluation_steps, scores, "o-", color=BLUE, label="evaluations")
    return_axes.legend(frameon=False)
    set_axes_labels(return_axes, "Return", "environment steps", "return")
    error_axes.plot(evaluation_steps, td_errors, "o-", color=BLUE)
    set_axes_labels(error_axes, "Mean TD error of one batch", "environment steps", "scaled reward")
    page.add_figure("learning", figure, "Return and TD error over training")

    page.add_heading("Config")
    page.add_table(
        ["key", "value"],
        [(key, str(value).replace("'", "")) for key, value in config.items() if value is not None],
    )
    return page


def _draw_training_returns(axes: Axes, episode_end_steps: list[float], returns: list[float]) -> None:
    bin_count = max(1, min(len(returns) // 10, 50))
    bin_centers = [steps.mean() for steps in np.array_split(episode_end_steps, bin_count)]
    percentiles = [np.percentile(values, [10, 50, 90]) for values in np.array_split(returns, bin_count)]
    low, median, high = np.transpose(percentiles)
    axes.fill_between(bin_centers, low, high, color=ORANGE, alpha=0.2, linewidth=0)
    axes.plot(bin_centers, median, ".-", color=ORANGE, label="exploring: median, 10% to 90%")
