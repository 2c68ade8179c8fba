"""Waits for a frame or a deadline, with a resolution of microseconds."""

import os
import select

from ..realtime.clock import now_ns
from .interface import Pollable

SLEEP_OVERSHOOT_NS = 150_000
"""A sleep may last about this much longer, so a precise wait polls for this long before its deadline."""
REPLY_SPIN_NS = 400_000
"""How long to poll for an expected reply before sleeping, which saves the wake-up latency."""
_BUSY_WAIT_NS = 30_000
"""This close to a deadline, neither a system call nor another thread may intervene."""
_MAX_SLEEP_NS = 50_000_000


class Poller:
    """Waits on several transports. Earlier ones take priority."""

    def __init__(self, *transports: Pollable) -> None:
        self._transports = transports

    def wait(self, deadline_ns: int, *, precise: bool = False, spin_until_ns: int = 0) -> Pollable | None:
        """Return the first transport that has a frame, or None at `deadline_ns` or after 50 ms.

        A `precise` wait ends within microseconds of `deadline_ns`. Before `spin_until_ns` it never sleeps.
        """
        busy_wait_start_ns = deadline_ns - _BUSY_WAIT_NS if precise else deadline_ns
        wake_ns = deadline_ns - SLEEP_OVERSHOOT_NS if precise else deadline_ns
        # A descriptor may signal only edges, so the transports are always asked before a sleep.
        while True:
            for transport in self._transports:
                if transport.has_frame():
                    return transport
            time_ns = now_ns()
            if time_ns >= busy_wait_start_ns:
                while now_ns() < deadline_ns:
                    pass
                return None
            sleep_ns = wake_ns - time_ns
            if time_ns < spin_until_ns or sleep_ns <= 0:
                os.sched_yield()  # ZeroMQ's I/O thread may need this core to deliver the frame
                continue
            descriptors = [
                descriptor for transport in self._transports if (descriptor := transport.fileno()) >= 0
            ]
            ready_descriptors, _, _ = select.select(descriptors, [], [], min(sleep_ns, _MAX_SLEEP_NS) / 1e9)
            if not ready_descriptors and sleep_ns > _MAX_SLEEP_NS:
                return None
