"""The finished jobs of a search, on disk, so that an interrupted one can resume."""

import hashlib
from pathlib import Path

import msgspec

from ...core.errors import error_context
from .jobs import Job, JobResult

JOB_CACHE_FILE = ".margin-jobs.jsonl"

_decoder = msgspec.json.Decoder(tuple[str, Job, JobResult])


class JobCache:
    """A line for each job. Those of another `context`, and one that a kill has truncated, are ignored."""

    def __init__(self, path: Path, context: bytes) -> None:
        self.path = path
        self._context_digest = hashlib.sha256(context).hexdigest()
        self.results: dict[Job, JobResult] = {}
        with error_context(path):
            lines = path.read_bytes().splitlines() if path.exists() else []
        for line in lines:
            try:
                context_digest, job, result = _decoder.decode(line)
            except msgspec.MsgspecError, UnicodeError:
                continue
            if context_digest == self._context_digest:
                self.results[job] = result

    def append(self, job: Job, result: JobResult) -> None:
        """Store a result. Its line starts with the line break, so a truncated one cannot swallow it."""
        with self.path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode((self._context_digest, job, result)))
