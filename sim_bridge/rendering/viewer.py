"""A window in another process, so that drawing never delays the control loop."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

import numpy as np

from ...core.arrays import Array
from ...core.errors import OntickError
from ..environment.task import Visualization
from .renderer import Renderer


@contextmanager
def open_viewer(visualization: Visualization) -> Iterator[Callable[[Array], None]]:
    """Yield a function that shows a pose without blocking. A pose is dropped if the window is busy."""
    # Not a `ChildProcess`: a visualization holds closures and users' functions, which only a fork can copy.
    parent_end, child_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_run_viewer, args=(visualization, child_end, parent_end), daemon=True
    )
    process.start()
    child_end.close()
    try:
        parent_end.recv_bytes()
    except EOFError:
        raise OntickError("no window could be opened; without a display, use --video") from None
    os.set_blocking(parent_end.fileno(), False)

    def show_pose(pose: Array) -> None:
        with suppress(OSError):  # the window is busy, or has been closed
            parent_end.send_bytes(pose.tobytes())

    try:
        yield show_pose
    finally:
        process.kill()
        process.join()


def _run_viewer(visualization: Visualization, child_end: Connection, parent_end: Connection) -> None:
    parent_end.close()
    os.nice(10)
    # PyBullet raises when the window is closed, with a type that cannot be named before it is imported.
    with suppress(Exception, KeyboardInterrupt):
        renderer = Renderer(visualization, window=True)
        child_end.send_bytes(b"open")
        while True:
            pose = child_end.recv_bytes()
            if not child_end.poll():
                renderer.show_pose(np.frombuffer(pose))
