"""A live run's experience on the disk: an ordinary recording for each lease on the robot."""

import time
from collections.abc import Iterable
from pathlib import Path

from ...core.recording.schema import Record, Setup
from ...core.recording.writer import RecordingWriter

_FLUSH_INTERVAL_S = 0.3


def list_recording_paths(directory: Path) -> list[Path]:
    """Return the recordings in `directory`, oldest first. A kill may have left an empty file."""
    return [path for path in sorted(directory.glob("[0-9]*.mcap")) if path.stat().st_size]


class ExperienceLog:
    """Writes the next numbered recording in `directory`."""

    def __init__(self, directory: Path, setup: Setup) -> None:
        directory.mkdir(exist_ok=True)
        numbers = [int(path.stem) for path in directory.glob("*.mcap") if path.stem.isdecimal()]
        self._file = (directory / f"{max(numbers, default=0) + 1:05d}.mcap").open("xb")
        self._writer = RecordingWriter(self._file, setup)
        self._next_flush_s = 0.0

    def write_records(self, records: Iterable[Record]) -> None:
        """Append `records`, and flush if that is due. Call it regularly, also without records."""
        for record in records:
            self._writer.write_record(record)
        if time.monotonic() >= self._next_flush_s:
            self._writer.flush()
            self._next_flush_s = time.monotonic() + _FLUSH_INTERVAL_S

    def close(self) -> None:
        """Complete the file."""
        with self._file:
            self._writer.write_footer()
