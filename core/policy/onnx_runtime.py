"""onnxruntime for a control loop: one thread that does not spin, and buffers that are bound once."""

import os
import tempfile
from collections.abc import Buffer, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from ..arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime

type Session = Any

_MAX_COPIED_BYTES = 1 << 20


def open_session(model: Buffer) -> Session:
    """Load a serialized ONNX model for one thread, without holding the GIL for long."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with _create_model_source(model) as source:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


@contextmanager
def _create_model_source(model: Buffer) -> Iterator[bytes | str]:
    """Yield a small model as bytes, and a large one as the path of an anonymous file.

    onnxruntime copies a bytes argument while it holds the GIL, but reads a file without it.
    """
    if memoryview(model).nbytes <= _MAX_COPIED_BYTES:
        yield bytes(model)
        return
    with ExitStack() as stack:
        if hasattr(os, "memfd_create"):
            file = stack.enter_context(os.fdopen(os.memfd_create("model"), "w+b"))
        else:
            file = stack.enter_context(tempfile.TemporaryFile())
        file.write(model)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def bind_buffers(
    session: Session, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
) -> Callable[[], None]:
    """Return a function that runs `session` in place, on these contiguous arrays."""
    binding = session.io_binding()
    for method, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            method(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    # The public method only repeats checks that concern GPUs, which take a third of a small policy's time.
    run_native = session._sess.run_with_iobinding
    native_binding = binding._iobinding
    options = onnxruntime.RunOptions()

    def run(keep_alive: object = (session, binding, dict(inputs), dict(outputs))) -> None:
        run_native(native_binding, options)

    return run
