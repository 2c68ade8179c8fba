"""A run's directory. One process writes it at a time, and nothing overwrites it by accident."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
import yaml

from ...core.arrays import Array
from ...core.config.conversion import convert_settings
from ...core.config.yaml_loader import load_yaml
from ...core.errors import BadInput, error_context
from ...core.files import TEMPORARY_PREFIX, PathLike, acquire_file_lock, write_atomically
from ...sim_bridge.tasks.provenance import list_changed_files
from ..config import TrainConfig
from .checkpoint import Checkpoint, read_replay_buffer

type CheckpointName = Literal["best", "last"]

_LOCK_FILE = ".lock"
_LEADING_CONFIG_KEYS = ("task", "learner", "rate_hz", "seed")
_TEMPORARY_PATTERNS = (f"{TEMPORARY_PREFIX}*", ".tmp??????")
"""The second is how safetensors names the file that it is writing."""
_KEYS_THAT_RESUME_MAY_CHANGE = (
    "train_s",
    "train_episodes",
    "target_return",
    "max_wall_s",
    "max_stalled_evaluations",
    "device",
    "workers",
)


class RunDirectory:
    """The files of one training run. The constructor does not touch the disk."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.policy_path = self.path / "policy.onnx"
        self.initial_policy_path = self.path / "initial.onnx"
        """A copy of the policy that `init` names."""
        self.recording_directory = self.path / "recordings"
        """The directory of a live run's experience."""
        self._config_path = self.path / "config.yaml"

    def has_config(self) -> bool:
        """Return whether a run has been started in the directory."""
        return self._config_path.exists()

    def load_config(self) -> TrainConfig:
        """Return the config that the run was trained with."""
        if not self.has_config():
            raise BadInput(f"{self.path} is not a run directory: it has no config.yaml")
        data = load_yaml(self._config_path)
        with error_context(self._config_path):
            return convert_settings(data, TrainConfig)

    def validate_for_training(self, config: TrainConfig, *, resume: bool) -> None:
        """Raise BadInput unless the directory is new, empty, or holds the run that `config` resumes."""
        with error_context(self.path):
            has_files = self.path.exists() and any(entry.name != _LOCK_FILE for entry in self.path.iterdir())
        if not has_files:
            return
        if not resume:
            hint = "add --resume to continue it, or " if self.has_config() else ""
            raise BadInput(f"{self.path} is not empty; {hint}choose another directory")
        saved_config = self.load_config()
        for key, value in msgspec.structs.asdict(config).items():
            saved_value = getattr(saved_config, key)
            if key not in _KEYS_THAT_RESUME_MAY_CHANGE and saved_value != value:
                raise BadInput(f"{self.path} was trained with {key}={saved_value}, not {value}")

    @contextmanager
    def open_for_training(
        self, config: TrainConfig, file_digests: Mapping[str, str], *, resume: bool
    ) -> Iterator[Checkpoint | None]:
        """Lock the directory and write `config` into it. Yield the checkpoint to resume from, if any."""
        with error_context(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock_file = acquire_file_lock(
                self.path / _LOCK_FILE, "another process is training in this directory"
            )
        with lock_file:
            self.validate_for_training(config, resume=resume)
            resumed = self._load_resumed_checkpoint(file_digests) if self.has_checkpoint("last") else None
            self._remove_temporary_files()
            self._write_config(config)
            yield resumed

    def has_checkpoint(self, name: CheckpointName) -> bool:
        """Return whether that checkpoint has been saved."""
        return self._get_checkpoint_path(name).exists()

    def save_checkpoint(self, name: CheckpointName, checkpoint: Checkpoint) -> None:
        """Replace that checkpoint."""
        checkpoint.write(self._get_checkpoint_path(name))

    def load_checkpoint(self, name: CheckpointName) -> Checkpoint:
        """Return that checkpoint, without its replay buffer."""
        if not self.has_checkpoint(name):
            raise BadInput(f"{self.path} has no {name} checkpoint yet")
        return Checkpoint.read(self._get_checkpoint_path(name))

    def read_replay_buffer(self) -> Iterator[Array]:
        """Yield the last checkpoint's transitions in chunks, oldest first."""
        oldest_index = self.load_checkpoint("last").progress.oldest_transition
        return read_replay_buffer(self._get_checkpoint_path("last"), oldest_index)

    def _load_resumed_checkpoint(self, file_digests: Mapping[str, str]) -> Checkpoint:
        checkpoint = self.load_checkpoint("last")
        if self.has_checkpoint("best"):  # after a kill, the best may be newer than the last
            checkpoint.progress.best_return = self.load_checkpoint("best").progress.best_return
        if checkpoint.file_digests is None:
            return checkpoint
        if changed_files := list_changed_files(checkpoint.file_digests, file_digests):
            raise BadInput(
                f"{self.path} cannot be resumed, because its task has changed since it was trained: "
                f"{', '.join(changed_files)}; restore the task, or train into another directory"
            )
        return checkpoint

    def _remove_temporary_files(self) -> None:
        """Remove what a kill during a save has left."""
        for pattern in _TEMPORARY_PATTERNS:
            for path in self.path.glob(pattern):
                path.unlink()

    def _write_config(self, config: TrainConfig) -> None:
        data = dict.fromkeys(_LEADING_CONFIG_KEYS) | msgspec.to_builtins(config)
        with write_atomically(self._config_path) as temporary_path:
            temporary_path.write_text(yaml.safe_dump(data, sort_keys=False, default_flow_style=None), "utf-8")

    def _get_checkpoint_path(self, name: CheckpointName) -> Path:
        return self.path / f"{name}.safetensors"
