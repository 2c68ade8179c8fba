"""Digests that tie a result to the task, the model and the code that produced it."""

import hashlib
import os
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path

import msgspec

from ...core.config.yaml_loader import load_yaml
from ...core.errors import error_context
from ..environment.task import Task
from .registry import is_task_file

_RESULT_PACKAGES = ("analysis", "core", "robot_bridge", "sim_bridge", "trainer")


def compute_file_digests(task: Task) -> dict[str, str]:
    """Return the SHA-256 of each of the user's files, by its path from the directory of the first one.

    A task file is digested as parsed and without `training`, since comments and presets are not the task.
    """
    digests = {}
    for path in task.files:
        if is_task_file(path.name):
            entries = {key: value for key, value in load_yaml(path).items() if key != "training"}
            digest = hashlib.sha256(msgspec.json.encode(entries))
        else:
            with error_context(path), path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        digests[os.path.relpath(path, task.files[0].parent)] = digest.hexdigest()
    return digests


def list_changed_files(recorded: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return the files that differ between two results of `compute_file_digests`."""
    return [name for name in {**recorded, **current} if recorded.get(name) != current.get(name)]


@cache
def compute_code_digest() -> str:
    """Return the SHA-256 of the source of ontick that computes results."""
    digest = hashlib.sha256()
    for package in _RESULT_PACKAGES:
        for path in sorted(Path(str(resources.files(f"ontick.{package}"))).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
