"""A run's learning curves, as CSV and as TensorBoard events."""

import csv
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from ..data.experience import Episode
from ..progress import Progress

_COLUMNS = {
    "metrics.csv": ["env_steps", "simulated_s", "updates", "learn_s", "mean_return", "td_error", "epsilon"],
    "episodes.csv": ["env_steps", "episode", "return", "length_s"],
}


class MetricsWriter:
    """A resumed run discards what was logged after its checkpoint, so that no step appears twice."""

    def __init__(self, directory: Path, progress: Progress) -> None:
        self._files = {name: (directory / name).open("a", newline="") for name in _COLUMNS}
        self._csv_writers = {name: csv.writer(file) for name, file in self._files.items()}
        for name, file in self._files.items():
            valid_bytes = min(progress.logged_bytes.get(name, 0), file.tell())
            file.truncate(valid_bytes)
            file.seek(valid_bytes)
            if not valid_bytes:
                self._csv_writers[name].writerow(_COLUMNS[name])
        self._event_writer = EventFileWriter(str(directory))
        restart = SessionLog(status=SessionLog.START)
        self._event_writer.add_event(
            Event(wall_time=time.time(), step=progress.env_steps + 1, session_log=restart)
        )
        self._recent_returns: list[float] = []

    def log_episode(self, progress: Progress, episode: Episode) -> None:
        """Append a training episode to episodes.csv."""
        self._csv_writers["episodes.csv"].writerow([progress.env_steps, progress.episodes, *episode])
        self._recent_returns.append(episode.episode_return)

    def log_evaluation(self, progress: Progress, simulated_s: float, td_error: float, epsilon: float) -> None:
        """Append the evaluation in `progress.last_return` to metrics.csv and to the event file."""
        scalars = {"mean_return": progress.last_return, "td_error": td_error, "epsilon": epsilon}
        counters = [progress.env_steps, round(simulated_s, 6), progress.updates, round(progress.learn_s, 4)]
        self._csv_writers["metrics.csv"].writerow([*counters, *scalars.values()])
        self._files["metrics.csv"].flush()
        if self._recent_returns:
            scalars["training_return"] = sum(self._recent_returns) / len(self._recent_returns)
            self._recent_returns.clear()
        summary = Summary(
            value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        )
        self._event_writer.add_event(Event(wall_time=time.time(), step=progress.env_steps, summary=summary))

    def flush(self, progress: Progress) -> None:
        """Write everything out, and store the CSV files' lengths in `progress`."""
        self._event_writer.flush()
        for name, file in self._files.items():
            file.flush()
            progress.logged_bytes[name] = file.tell()

    def close(self) -> None:
        """Close the files."""
        self._event_writer.close()
        for file in self._files.values():
            file.close()
