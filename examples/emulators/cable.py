"""A pseudo-terminal with the timing, the DTR line and the transmission errors of a serial cable."""

import errno
import math
import os
import select
import termios
import time
import tty
from collections import deque
from contextlib import suppress
from pathlib import Path

BITS_PER_BYTE = 10
LATE_REPLY_DELAY_S = 0.03
CONTROL_FLAGS = 2
"""The index of `c_cflag` in the result of `termios.tcgetattr`."""


class Cable:
    """The device's end of a pseudo-terminal, whose other end is linked at the path `port`.

    `faults` holds the outcome of each of the next replies: "intact", "corrupt", "missing" or "late".
    With `hang_up_on_close`, the port starts with HUPCL set, as a USB serial device does on Linux.
    """

    def __init__(self, port, baud, half_duplex=False, hang_up_on_close=False):
        self.descriptor, host_descriptor = os.openpty()
        tty.setraw(host_descriptor)
        if hang_up_on_close:
            attributes = termios.tcgetattr(host_descriptor)
            attributes[CONTROL_FLAGS] |= termios.HUPCL
            termios.tcsetattr(host_descriptor, termios.TCSANOW, attributes)
        self._link = Path(port)
        self._link.symlink_to(os.ttyname(host_descriptor))
        os.close(host_descriptor)
        os.set_blocking(self.descriptor, False)
        self.faults = deque()
        self.is_open = False
        self.is_cut = False
        """Whether the wire to the device is broken. The host's port remains."""
        self.last_receive_s = 0.0
        self.collision_count = 0
        self.dtr_edge_count = 0
        self._dtr_asserted = not hang_up_on_close
        self._byte_time_s = BITS_PER_BYTE / baud
        self._half_duplex = half_duplex
        self._busy_until_s = 0.0
        self._pending_replies = []

    def update_dtr(self):
        """Opening the port asserts DTR. Closing it clears DTR only if HUPCL is set."""
        poller = select.poll()
        poller.register(self.descriptor, select.POLLHUP)
        self.is_open = not poller.poll(0)
        if self.is_open and not self._dtr_asserted:
            self._dtr_asserted = True
            self.dtr_edge_count += 1
        if not self.is_open and termios.tcgetattr(self.descriptor)[CONTROL_FLAGS] & termios.HUPCL:
            self._dtr_asserted = False

    def receive(self):
        """Return the bytes from the host. On a half-duplex bus, they collide with a reply in progress."""
        try:
            data = os.read(self.descriptor, 4096)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EIO):  # EIO: the host has closed the port
                raise
            return b""
        if self.is_cut:
            return b""
        now_s = time.monotonic()
        self.last_receive_s = now_s
        if self._half_duplex and self._pending_replies and now_s < self._busy_until_s:
            self.collision_count += 1
            self._pending_replies.clear()
            self._busy_until_s = now_s
            return b""
        self._busy_until_s = max(now_s, self._busy_until_s) + len(data) * self._byte_time_s
        return data

    def send(self, data, delay_s=0.0):
        """Queue a reply that starts `delay_s` after the previous packet ends."""
        self._busy_until_s += delay_s + len(data) * self._byte_time_s
        fault = self.faults.popleft() if self.faults else "intact"
        if fault == "corrupt":
            data = data[:-4] + bytes([data[-4] ^ 0x10]) + data[-3:]
        if fault != "missing":
            latency_s = LATE_REPLY_DELAY_S if fault == "late" else 0.0
            self._pending_replies.append((self._busy_until_s + latency_s, data))
            self._pending_replies.sort()

    def get_next_delivery_s(self):
        """Return the time at which the next queued reply reaches the host."""
        return self._pending_replies[0][0] if self._pending_replies else math.inf

    def deliver_due_replies(self):
        """Write each reply whose last byte has been transmitted."""
        while self.get_next_delivery_s() <= time.monotonic():
            _, data = self._pending_replies.pop(0)
            with suppress(BlockingIOError):
                os.write(self.descriptor, data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._link.unlink()
        os.close(self.descriptor)
