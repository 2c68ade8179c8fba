"""Evaluated episodes as arrays or as CSV: one row for each tick, and one column for each signal."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike, write_new_file
from ..core.spreadsheet import escape_formula
from ..sim_bridge.environment.vector_env import VectorEnv

type Trajectory = dict[str, Array]
"""One episode's `episode`, `time_s`, `reward` and signals, each with a value for the end of every tick."""
type TrajectorySink = Callable[[Trajectory], None]

_FIXED_COLUMNS = ("episode", "time_s", "reward")


def get_column_name(signal_name: str) -> str:
    """Return the key of a signal in a `Trajectory`."""
    return f"signal.{signal_name}" if signal_name in _FIXED_COLUMNS else signal_name


class TrajectoryRecorder:
    """A `BatchObserver` that buffers one batch, and then passes each episode to all `sinks`."""

    def __init__(self, environment: VectorEnv, sinks: Sequence[TrajectorySink]) -> None:
        self._environment = environment
        self._sinks = sinks
        self._tick_values: list[Array] = []
        self._tick_env_ids: list[Array] = []

    def observe_tick(self, rewards: Array, was_running: Array) -> None:
        """Add the state at the end of a tick, for the environments that ran in it."""
        environment = self._environment
        values = np.column_stack([environment.time_ns / 1e9, rewards, *environment.get_signals().values()])
        self._tick_values.append(values[was_running])
        self._tick_env_ids.append(np.flatnonzero(was_running))

    def finish_batch(self, episodes: range) -> None:
        """Pass on the buffered episodes. Environment i ran `episodes[i]`."""
        names = [*_FIXED_COLUMNS, *map(get_column_name, self._environment.get_signals())]
        values = np.concatenate(self._tick_values)
        env_ids = np.concatenate(self._tick_env_ids)
        self._tick_values.clear()
        self._tick_env_ids.clear()
        for env_index, episode in enumerate(episodes):
            rows = np.insert(values[env_ids == env_index], 0, episode, axis=1)
            for sink in self._sinks:
                sink(dict(zip(names, rows.T, strict=True)))


@contextmanager
def open_trajectory_file(path: PathLike) -> Iterator[TrajectorySink]:
    """Yield a sink whose CSV file appears at `path` only once it is complete."""
    with (
        write_new_file(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):

        def write_episode(trajectory: Trajectory) -> None:
            if not file.tell():
                csv.writer(file, lineterminator="\n").writerow(map(escape_formula, trajectory))
            np.savetxt(file, np.column_stack(list(trajectory.values())), fmt="%.10g", delimiter=",")

        yield write_episode
