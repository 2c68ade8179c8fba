"""Loads, verifies and runs a policy file."""

import hashlib
import itertools
import mmap
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..arrays import Array, Rows
from ..errors import BadInput, error_context, validate_format_version
from ..files import PathLike, read_limited
from .channels import get_bounds
from .contract import FORMAT_VERSION, METADATA_KEY, Contract
from .onnx_runtime import Session, bind_buffers, open_session

MAX_POLICY_MIB = 1024
ACTION_TOLERANCE = 1e-5
"""The largest error in a sample's action, as a fraction of the action's range."""
_CPU_CACHE_BYTES = 1 << 19


class _Binding(NamedTuple):
    """The session bound to buffers for one batch size."""

    run: Callable[[], None]
    input_buffers: list[tuple[Array, slice | None]]
    """Each input port's buffer, and its columns among the policy's inputs, or None if it has them all."""
    outputs: tuple[Array, Array]


class Policy:
    """A graph that has been verified against its contract. `source` names it in messages."""

    def __init__(self, model: Buffer, source: str = "") -> None:
        self.source = source
        self.digest = hashlib.sha256(model).hexdigest()
        try:
            self._session = open_session(model)
        except OSError, MemoryError:
            raise
        except Exception:  # onnxruntime's errors share no narrower base
            raise BadInput("not an ONNX model that this onnxruntime can load, or truncated") from None
        self.contract = _read_contract(self._session)
        self._fits_cpu_cache = memoryview(model).nbytes < _CPU_CACHE_BYTES
        self._buffer_capacity = 0
        self._buffers: dict[str, Array] = {}
        self._bindings: dict[int, _Binding] = {}
        self._validate_shapes()
        self._validate_samples()

    @classmethod
    def load(cls, path: PathLike) -> Policy:
        """Open and verify the policy file at `path`."""
        with error_context(path), _read_model(path) as model:
            return cls(model, str(path))

    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        """Return the actions and the next state for [batch_size, width] inputs, valid until the next call."""
        batch_size = len(inputs)
        run, input_buffers, outputs = self._bindings.get(batch_size) or self._create_binding(batch_size)
        for buffer, columns in input_buffers:
            buffer[:] = inputs if columns is None else inputs[:, columns]
        run()
        return outputs

    def close(self) -> None:
        """Free the model now, on the calling thread. The policy cannot be called afterwards."""
        self._bindings.clear()
        self._session = None

    def warm_up(self) -> None:
        """Load a small model into the processor's cache, by running it once."""
        if self._fits_cpu_cache:
            binding = self._bindings.get(1) or self._create_binding(1)
            binding.run()

    def _allocate_buffers(self, capacity: int) -> None:
        widths = {"next_state": 0} | self.contract.input_widths | self.contract.output_widths
        self._buffers = {name: np.zeros((capacity, width), np.float32) for name, width in widths.items()}
        self._buffer_capacity = capacity
        self._bindings.clear()

    def _create_binding(self, batch_size: int) -> _Binding:
        if batch_size > self._buffer_capacity:
            self._allocate_buffers(2 * batch_size)
        views = {name: buffer[:batch_size] for name, buffer in self._buffers.items()}
        inputs = {name: views[name] for name in self.contract.input_widths}
        outputs = {name: views[name] for name in self.contract.output_widths}
        offsets = itertools.accumulate(self.contract.input_widths.values(), initial=0)
        column_slices = [
            slice(*bounds) if len(inputs) > 1 else None for bounds in itertools.pairwise(offsets)
        ]
        binding = _Binding(
            run=bind_buffers(self._session, inputs, outputs),
            input_buffers=list(zip(inputs.values(), column_slices, strict=True)),
            outputs=(views["action"], views["next_state"]),
        )
        self._bindings[batch_size] = binding
        return binding

    def _validate_shapes(self) -> None:
        shapes = {port.name: port.shape[1:] for port in self._session.get_inputs()}
        if shapes != {name: [width] for name, width in self.contract.input_widths.items()}:
            raise BadInput(f"the graph takes {shapes}, but its contract says {self.contract.input_widths}")

    def _validate_samples(self) -> None:
        samples = self.contract.samples
        if not samples:
            raise BadInput("its contract has no samples to check the graph with")
        inputs = np.array([sample.inputs for sample in samples], np.float32)
        expected_actions = np.array([sample.action for sample in samples], np.float32)
        low, high = get_bounds(self.contract.actions)
        for batch_size in (len(samples), 1):
            try:
                actions, _ = self(inputs[:batch_size])
            except Exception as error:
                raise BadInput(f"the graph does not run: {' '.join(str(error).split())}") from None
            relative_error = (np.abs(actions - expected_actions[:batch_size]) / (high - low)).max()
            if not relative_error <= ACTION_TOLERANCE:
                raise BadInput(
                    f"the graph is off by {relative_error:.2g} of an action's range on its own samples; "
                    "the file is damaged, or this onnxruntime computes it differently"
                )


class Actor:
    """A policy together with the recurrent state of each row that it drives."""

    def __init__(self, policy: Policy, batch_size: int) -> None:
        self.policy = policy
        self.contract = policy.contract
        self.state = np.zeros((batch_size, self.contract.state_size), np.float32)

    def reset(self, rows: Rows | int) -> None:
        """Clear the recurrent state of `rows`."""
        self.state[rows] = 0

    def __call__(self, rows: Rows, inputs: Array) -> Array:
        """Return the actions of `rows`, valid until the policy's next call, and advance their state."""
        if not self.contract.state_size:
            return self.policy(inputs)[0]
        actions, next_state = self.policy(np.concatenate([inputs, self.state[rows]], axis=1))
        self.state[rows] = next_state
        return actions


@contextmanager
def _read_model(path: PathLike) -> Iterator[Buffer]:
    """Yield a copy of the file. An anonymous map, unlike bytes, is freed without holding the GIL."""
    size = Path(path).stat().st_size
    if not 0 < size <= MAX_POLICY_MIB << 20:  # a pipe has no size, and an oversized file is an error
        yield read_limited(path, MAX_POLICY_MIB)
        return
    with Path(path).open("rb") as file, mmap.mmap(-1, size, mmap.MAP_PRIVATE) as model:
        file.readinto(model)
        yield model


class _VersionHeader(msgspec.Struct):
    format_version: int


def _read_contract(session: Session) -> Contract:
    try:
        text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise BadInput("an ONNX model without ontick's contract; add one with 'ontick adopt'")
        version = msgspec.json.decode(text, type=_VersionHeader).format_version
        validate_format_version("policy", version, FORMAT_VERSION)
        return msgspec.json.decode(text, type=Contract)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise BadInput(f"its contract is damaged: {error}") from None
