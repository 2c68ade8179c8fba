"""python rotate_recording.py SERVE_CONFIG

Renames the config's `record` file, if it exists, after the time of its last change. `ontick serve` never
overwrites a recording, so ontick.service runs this before each start.
"""

import itertools
import sys
from datetime import UTC, datetime
from pathlib import Path

import yaml


def rotate_recording(path: Path) -> None:
    """Rename `path` to NAME-TIMESTAMP-INDEX, with the lowest index that is unused."""
    timestamp = datetime.fromtimestamp(path.stat().st_mtime, UTC).strftime("%Y%m%dT%H%M%SZ")
    # A computer without a real-time clock may repeat a timestamp.
    candidates = (path.with_stem(f"{path.stem}-{timestamp}-{index}") for index in itertools.count())
    path.rename(next(candidate for candidate in candidates if not candidate.exists()))


config = yaml.load(Path(sys.argv[1]).read_text(), yaml.BaseLoader) or {}
recording_path = Path(config.get("record", ""))
if recording_path.is_file():
    rotate_recording(recording_path)
