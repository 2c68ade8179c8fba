"""The demo's figure."""

from pathlib import Path

import numpy as np

from ontick.analysis.report.plots import BLUE, ORANGE, create_subplots, set_axes_labels
from ontick.analysis.run_logs import read_columns
from ontick.core.files import PathLike, write_atomically
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick


def draw_demo(run_directory: Path, recording: Recording, output_path: PathLike) -> None:
    """Plot the learning curve, the pole's angle in `recording` and the loop's latency to `output_path`."""
    figure, (learning_axes, pole_axes, latency_axes) = create_subplots(3)
    learning_times_s, scores = read_columns(run_directory / "metrics.csv", "learn_s", "mean_return")
    learning_axes.plot(learning_times_s, scores, "o-", color=BLUE)
    learning_axes.set(xlim=0, ylim=0)
    set_axes_labels(learning_axes, "Learning", "training time (s)", "return")

    ticks = [content for _, _, content in recording if isinstance(content, Tick) and content.sent_action]
    times_s = [tick.robot_time_s - ticks[0].robot_time_s for tick in ticks]
    true_sines = np.array([tick.observation["pole_sin"] for tick in ticks])
    noisy_sines = np.array([(tick.noisy_observation or {})["pole_sin"] for tick in ticks])
    pole_axes.plot(times_s, noisy_sines, color=ORANGE, linewidth=0.6, label="as the policy saw it")
    pole_axes.plot(times_s, true_sines, color=BLUE, label="true")
    pole_axes.set(ylim=(-0.2, 0.2))
    pole_axes.legend(frameon=False, ncols=2)
    set_axes_labels(pole_axes, "The pole, live (it fails at 0.2)", "time (s)", "sine of its angle")

    latencies_us = [1e6 * tick.latency_s for tick in ticks[1:] if tick.latency_s]
    latency_axes.hist(latencies_us, bins=50, color=BLUE, log=True)
    set_axes_labels(latency_axes, "Latency minus the injected delay", "latency (µs)", "ticks")
    with write_atomically(output_path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)
