"""What `eval --out` stores, and `report` reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..core.arrays import Array
from ..core.policy.onnx_policy import Policy
from ..sim_bridge.environment.measures import Measures
from ..sim_bridge.environment.task import Task
from .episode_capture import capture_episode, find_worst_episode
from .evaluation import Scores
from .evaluator import Scenario
from .results import StoredResult
from .trajectory import Trajectory, get_column_name

EVALUATION_FILE = "evaluation.json"
MAX_PLOT_COUNT = 48
_MAX_SEGMENT_COUNT = 2000


class SignalPlot(msgspec.Struct, frozen=True):
    """A signal, the value that it should follow, and the finite ends of the range that it must stay in."""

    name: str
    unit: str
    values: list[float | None]
    targets: list[float | None] = []
    bounds: list[float] = []


class EvaluationRecord(StoredResult, frozen=True, kw_only=True):
    """`plots` are of the episode `worst_episode`, at `times_s`."""

    policy: str
    settings: dict[str, Any]
    """Those that were given."""
    returns: list[float]
    measures: Measures
    worst_episode: int
    times_s: list[float | None]
    plots: list[SignalPlot]


def record_evaluation(
    policy: Policy,
    scenario: Scenario,
    seeds: Sequence[int],
    scores: Scores,
    settings: dict[str, Any],
    directory: Path,
) -> EvaluationRecord:
    """Run the worst episode of `scores` again, write its video into `directory`, and return the record."""
    episode = find_worst_episode(scores.returns, [failure.episode for failure in scores.measures.failures])
    trajectory = capture_episode(policy, scenario, seeds[episode], directory, in_batch=len(seeds) > 1)
    return EvaluationRecord(
        policy=policy.source,
        settings=settings,
        returns=scores.returns,
        measures=scores.measures,
        worst_episode=episode,
        times_s=decimate_signal(trajectory["time_s"]).tolist(),
        plots=_create_signal_plots(scenario.task, trajectory),
    )


def decimate_signal(values: Array) -> Array:
    """Reduce a long signal to the minimum and the maximum of each segment, so that no spike is lost."""
    if len(values) <= 2 * _MAX_SEGMENT_COUNT:
        return values
    starts = np.linspace(0, len(values), _MAX_SEGMENT_COUNT, endpoint=False, dtype=int)
    return np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()


def _create_signal_plots(task: Task, trajectory: Trajectory) -> list[SignalPlot]:
    """Return the signals that follow a command or end an episode, then the actions and the observations."""
    units = {channel.name: channel.unit for channel in task.channel_signals} | dict(task.signal_units)
    targets = {
        tracked.name: tracked.scale * trajectory[get_column_name(command)]
        for command, tracked in task.tracked_signals.items()
    }
    channel_names = [channel.name for channel in task.channel_signals]
    action_names = channel_names[-len(task.actions) :]
    names = dict.fromkeys([*targets, *task.termination_ranges, *action_names, *channel_names])
    plots = [
        SignalPlot(
            name=name,
            unit=units[name],
            values=decimate_signal(trajectory[get_column_name(name)]).tolist(),
            targets=decimate_signal(targets[name]).tolist() if name in targets else [],
            bounds=[bound for bound in task.termination_ranges.get(name, ()) if np.isfinite(bound)],
        )
        for name in names
        if get_column_name(name) in trajectory and name not in task.tracked_signals
    ]
    return plots[:MAX_PLOT_COUNT]
