"""A checkpoint: arrays and counters in one safetensors file. Opening one runs no code."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from ...core.arrays import Array
from ...core.errors import BadInput, OntickError, error_context, validate_format_version
from ...core.files import write_atomically
from ...core.policy.contract import Interface
from ..progress import Progress

FORMAT_VERSION = 1
_CHUNK_BYTES = 16 << 20


class Checkpoint(NamedTuple):
    """The array "memory", if present, is the replay buffer."""

    progress: Progress
    arrays: dict[str, Array]
    file_digests: dict[str, str] | None
    """Of the user's files that defined the task. None if the checkpoint does not record them."""

    @classmethod
    def from_interface(
        cls, progress: Progress, arrays: dict[str, Array], interface: Interface, file_digests: dict[str, str]
    ) -> Checkpoint:
        """Return a checkpoint that stores `interface` among its arrays."""
        encoded_interface = np.frombuffer(msgspec.json.encode(interface), np.uint8)
        return cls(progress, arrays | {"interface": encoded_interface}, file_digests)

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        """Read everything but the replay buffer."""
        with error_context(path):
            try:
                with safetensors.safe_open(path, "np") as file:
                    metadata = file.metadata() or {}
                    validate_format_version("run", metadata["format_version"], FORMAT_VERSION)
                    arrays = {name: file.get_tensor(name) for name in set(file.keys()) - {"memory"}}
                progress = msgspec.json.decode(metadata["progress"], type=Progress)
                encoded_digests = metadata.get("file_digests", "null")
                return cls(progress, arrays, msgspec.json.decode(encoded_digests, type=dict[str, str] | None))
            except safetensors.SafetensorError, KeyError, msgspec.MsgspecError:
                raise BadInput("not an ontick checkpoint, or damaged") from None

    def write(self, path: Path) -> None:
        """Replace `path` atomically."""
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "progress": msgspec.json.encode(self.progress).decode(),
        }
        if self.file_digests is not None:
            metadata["file_digests"] = msgspec.json.encode(self.file_digests).decode()
        with write_atomically(path) as temporary_path:
            try:
                safetensors.numpy.save_file(self.arrays, temporary_path, metadata)
            except safetensors.SafetensorError as error:
                raise OntickError(f"{path} cannot be written: {error}") from None

    def get_interface(self) -> Interface:
        """Return the inputs and outputs that the network was trained with."""
        return msgspec.json.decode(self.arrays["interface"].tobytes(), type=Interface)

    def validate_compatibility(self, interface: Interface, weights: Array) -> None:
        """Raise BadInput if the task or the run's config has been edited so that this no longer fits."""
        if self.arrays["weights"].shape != weights.shape:
            raise BadInput(
                f"the checkpoint does not fit the run's config.yaml: it has {self.arrays['weights'].size} "
                f"weights, expected {weights.size}"
            )
        if self.get_interface() != interface:
            raise BadInput("the task's channels or bounds have changed since this run was trained")


def read_replay_buffer(path: Path, oldest_index: int) -> Iterator[Array]:
    """Yield a checkpoint's transitions in chunks, oldest first."""
    with safetensors.safe_open(path, "np") as file:
        row_count, row_width = file.get_slice("memory").get_shape()
    rows_per_chunk = max(1, _CHUNK_BYTES // (4 * row_width))
    for start, end in ((oldest_index, row_count), (0, oldest_index)):
        for first_row in range(start, end, rows_per_chunk):
            # Mapping the file again for each chunk keeps the earlier chunks out of resident memory.
            with safetensors.safe_open(path, "np") as file:
                yield file.get_slice("memory")[first_row : min(first_row + rows_per_chunk, end)]
