"""Priority, pinning and locked memory. What the system refuses is an error, not a slower controller."""

import ctypes
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..core.errors import BadInput, OntickError
from .config import ServeConfig

_LOCK_PAGES_ONCE_USED = 1 | 2 | 4  # MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT


@contextmanager
def realtime_priority(config: ServeConfig) -> Iterator[None]:
    """Apply `config`'s priority and CPUs to this thread and ZeroMQ's I/O threads, and lock the memory."""
    if (config.priority or config.cpus or config.lock_memory) and sys.platform != "linux":
        raise BadInput(f"priority, cpus and lock_memory need Linux, got {sys.platform}")
    with ExitStack() as undo_stack:
        for thread_id in _list_tick_thread_ids() if config.priority or config.cpus else ():
            if config.cpus:
                _set_cpu_affinity(thread_id, set(config.cpus), undo_stack)
            if config.priority:
                _raise_priority(thread_id, config.priority, undo_stack)
        if config.lock_memory:
            _lock_memory(undo_stack)
        yield


def _list_tick_thread_ids() -> list[int]:
    tasks = Path("/proc/self/task").iterdir()
    return [0, *(int(task.name) for task in tasks if (task / "comm").read_text().startswith("ZMQbg/IO"))]


def _set_cpu_affinity(thread_id: int, cpus: set[int], undo_stack: ExitStack) -> None:
    previous_cpus = os.sched_getaffinity(thread_id)
    undo_stack.callback(os.sched_setaffinity, thread_id, previous_cpus)
    try:
        os.sched_setaffinity(thread_id, cpus)
        unavailable_cpus = cpus - os.sched_getaffinity(thread_id)
    except OSError:
        unavailable_cpus = cpus
    if unavailable_cpus:
        raise BadInput(
            f"cpus: this process may not use CPU {min(unavailable_cpus)}; it runs on {sorted(previous_cpus)}"
        )


def _raise_priority(thread_id: int, priority: int, undo_stack: ExitStack) -> None:
    previous_settings = os.sched_getscheduler(thread_id), os.sched_getparam(thread_id)
    try:
        os.sched_setscheduler(thread_id, os.SCHED_FIFO, os.sched_param(priority))
    except PermissionError:
        limit = resource.getrlimit(resource.RLIMIT_RTPRIO)[0]
        raise OntickError(
            f"priority {priority} was refused: it needs CAP_SYS_NICE or an rtprio limit that high "
            f"(now {limit}; LimitRTPRIO= in a systemd unit), and a cgroup with real-time budget"
        ) from None
    undo_stack.callback(os.sched_setscheduler, thread_id, *previous_settings)


def _lock_memory(undo_stack: ExitStack) -> None:
    libc = ctypes.CDLL(None)
    if libc.mlockall(_LOCK_PAGES_ONCE_USED):
        limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
        raise OntickError(
            f"lock_memory was refused: it needs CAP_IPC_LOCK or an unlimited memlock limit "
            f"(now {limit} bytes; LimitMEMLOCK=infinity in a systemd unit)"
        )
    undo_stack.callback(libc.munlockall)
