"""Unprivileged settings of Linux's scheduler. Elsewhere, and on older kernels, they have no effect."""

import ctypes
import os
import platform
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SET_TIMER_SLACK = 29
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())
_SHORTEST_SLICE_NS = 100_000


@contextmanager
def low_latency_scheduling() -> Iterator[None]:
    """Wake this thread, and those that it starts, on time and ahead of whatever else is running.

    A sleep may otherwise last 50 us longer, to save power. And since Linux 6.12, a thread that asks for
    a short time slice need not wait for the end of another's, which lasts milliseconds.
    """
    _set_scheduler_attributes(slack_ns=1, slice_ns=_SHORTEST_SLICE_NS)
    try:
        yield
    finally:
        reset_scheduling()


def reset_scheduling() -> None:
    """Restore this thread's default scheduling. A thread or process inherits that of its control loop."""
    _set_scheduler_attributes(slack_ns=0, slice_ns=0)


def _set_scheduler_attributes(slack_ns: int, slice_ns: int) -> None:
    if sys.platform == "linux" and _SCHED_SETATTR and os.sched_getscheduler(0) == os.SCHED_OTHER:
        libc = ctypes.CDLL(None)
        libc.prctl(_SET_TIMER_SLACK, ctypes.c_ulong(slack_ns), 0, 0, 0)
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, slice_ns, 0, 0)
        libc.syscall(_SCHED_SETATTR, 0, attributes, 0)
