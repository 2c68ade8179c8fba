"""The messages between a study and its workers."""

import hashlib

import msgspec

from ...analysis.studies.results import Outcome
from ...sim_bridge.environment.task import Task
from ...sim_bridge.tasks.provenance import compute_code_digest, compute_file_digests
from ..config import TrainConfig


class Job(msgspec.Struct, frozen=True):
    """One run. The worker compares `source_digest` with its own, to detect another ontick or another task."""

    config: TrainConfig
    episodes: int
    source_digest: str = msgspec.field(name="code")


class JobResult(msgspec.Struct, frozen=True):
    """A run's outcome and, unless it failed, its policy file: workers need not share a disk."""

    outcome: Outcome
    policy_file: bytes = b""


def compute_source_digest(task: Task) -> str:
    """Return one digest of the files of a user's task and of ontick's code."""
    digests = [compute_code_digest(), compute_file_digests(task)]
    return hashlib.sha256(msgspec.json.encode(digests)).hexdigest()
