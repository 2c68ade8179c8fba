"""A serial port with reply timeouts that follow from the baud rate, and retries within the tick."""

import os
import select
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import serial

from ...core.errors import BadInput, HardwareFault, OntickError
from ...core.realtime.clock import now_ns, to_ns
from .config import PortConfig

type Attempt[T] = Callable[[], T | None]
"""Sends a request, and returns the reply, or None if no valid one arrives before its deadline."""

_BITS_PER_BYTE = 10
_DEFAULT_TIMEOUT_S = 0.3
"""The period and the timeout until `set_timing` is called."""
_MAX_LATENCY_ALLOWANCE_NS = to_ns(0.05)
_MIN_ATTEMPT_COUNT = 3
_FAULT_TIMEOUT_FRACTION = 0.75
"""The driver's fault precedes the guard's timeout, because it can name the device."""
_CONTROL_FLAGS = 2
"""The index of `c_cflag` in the result of `termios.tcgetattr`."""


class SerialPort:
    """An exclusively locked port. No method blocks past its deadline."""

    def __init__(self, config: PortConfig) -> None:
        self.name = config.port
        try:
            self._serial = serial.Serial(config.port, config.baud, timeout=0, exclusive=True)
        except (OSError, ValueError, termios.error) as error:
            raise BadInput(f"cannot open {config.port}: {_describe_open_error(error)}") from None
        self.may_have_reset_device = self._disable_hang_up()
        """Whether DTR was clear before this open. Asserting it resets many boards."""
        with suppress(ValueError, NotImplementedError):  # only USB adapters have the 16 ms latency timer
            self._serial.set_low_latency_mode(True)
        self._baud = config.baud
        self._transmit_end_ns = 0
        self._reply_end_ns = 0
        self._latency_ns = 0
        self._tick_end_ns = 0
        self._first_failure_ns = 0
        self.set_timing(_DEFAULT_TIMEOUT_S, _DEFAULT_TIMEOUT_S)

    def set_timing(self, period_s: float, timeout_s: float) -> None:
        """Set the session's period, and the longest interval between two actions."""
        self._period_ns = to_ns(period_s)
        self._timeout_ns = to_ns(timeout_s)

    def begin_tick(self) -> None:
        """Start the period within which `request_within_tick` retries."""
        self._tick_end_ns = now_ns() + self._period_ns

    def request_within_tick[T](self, attempt: Attempt[T], describe_device: Callable[[], str]) -> T | None:
        """Retry until the tick ends, and then return None. Consecutive failures end in `HardwareFault`."""
        start_ns = now_ns()
        reply = self._retry_until(attempt, self._tick_end_ns, 1)
        if reply is not None:
            self._first_failure_ns = 0
            return reply
        self._first_failure_ns = self._first_failure_ns or start_ns
        if now_ns() - self._first_failure_ns >= _FAULT_TIMEOUT_FRACTION * self._timeout_ns:
            raise HardwareFault(f"no valid reply from {describe_device()}")
        return None

    def request_with_retry[T](self, attempt: Attempt[T], describe_device: Callable[[], str]) -> T:
        """Retry a request that must not be skipped, such as a stop, or raise `HardwareFault`."""
        reply = self._retry_until(attempt, now_ns() + self._timeout_ns // 2, _MIN_ATTEMPT_COUNT)
        if reply is None:
            raise HardwareFault(f"no valid reply from {describe_device()}")
        return reply

    def compute_transmission_ns(self, byte_count: int) -> int:
        """Return the time that `byte_count` bytes take at the port's baud rate."""
        return to_ns(byte_count * _BITS_PER_BYTE / self._baud)

    def write(self, data: bytes) -> None:
        """Queue `data`. What does not fit the kernel's buffer is dropped, which corrupts the packet."""
        with self._use_descriptor() as descriptor, suppress(BlockingIOError):
            os.write(descriptor, data)
        start_ns = max(now_ns(), self._transmit_end_ns)
        self._transmit_end_ns = start_ns + self.compute_transmission_ns(len(data))

    def expect_reply(self, duration_ns: int) -> int:
        """Return the deadline for a reply that takes `duration_ns` once all queued output is sent."""
        self._reply_end_ns = self._transmit_end_ns + duration_ns
        allowance_ns = min(self._period_ns // 3, _MAX_LATENCY_ALLOWANCE_NS)
        return self._reply_end_ns + max(allowance_ns, 2 * self._latency_ns)

    def read(self, max_count: int, deadline_ns: int) -> bytes:
        """Return up to `max_count` bytes as soon as there are any, or none at `deadline_ns`."""
        with self._use_descriptor() as descriptor:
            if select.select([descriptor], [], [], max(0, deadline_ns - now_ns()) / 1e9)[0]:
                return self._serial.read(max_count)
        return b""

    def discard_input(self) -> None:
        """Drop the bytes that have been received and not read."""
        with self._use_descriptor():
            self._serial.reset_input_buffer()

    @contextmanager
    def close_on_error(self) -> Iterator[None]:
        """Release the port if a driver's constructor raises, since nothing else could."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    @contextmanager
    def close_on_failed_stop(self, outcome: str = "the motors are left to their watchdog") -> Iterator[None]:
        """If a stop fails, nothing more is sent: any packet might reset the device's own watchdog."""
        try:
            yield
        except OntickError as error:
            self.close()
            raise OntickError(f"{outcome}: {error}") from None

    def close(self) -> None:
        """Release the port. DTR stays asserted."""
        self._serial.close()

    def _disable_hang_up(self) -> bool:
        """Clear HUPCL, so that DTR stays asserted until the next open. Return whether it was set.

        Clearing DTR itself is no alternative: Linux asserts it in `open`, and a board with native USB
        transmits only while it is asserted.
        """
        with self._use_descriptor() as descriptor:
            attributes = termios.tcgetattr(descriptor)
            was_set = bool(attributes[_CONTROL_FLAGS] & termios.HUPCL)
            if was_set:
                attributes[_CONTROL_FLAGS] &= ~termios.HUPCL
                termios.tcsetattr(descriptor, termios.TCSANOW, attributes)
        return was_set

    def _retry_until[T](self, attempt: Attempt[T], deadline_ns: int, min_attempt_count: int) -> T | None:
        attempt_count = 0
        while attempt_count < min_attempt_count or now_ns() < deadline_ns:
            attempt_count += 1
            reply = attempt()
            if reply is not None:
                self._record_reply()
                return reply
        return None

    def _record_reply(self) -> None:
        """The latency estimate falls at once and rises slowly, so one stall does not prevent retries."""
        reply_ns = now_ns()
        latency_ns = max(0, reply_ns - self._reply_end_ns)
        self._latency_ns = min(latency_ns, self._latency_ns * 9 // 8 or latency_ns)
        self._transmit_end_ns = reply_ns  # native USB ignores the baud rate, and finishes earlier

    @contextmanager
    def _use_descriptor(self) -> Iterator[int]:
        try:
            yield self._serial.fileno()
        except OSError, termios.error:
            self.close()
            raise OntickError(f"{self.name} is disconnected") from None


def _describe_open_error(error: Exception) -> str:
    cause = error.__context__
    if isinstance(cause, BlockingIOError):
        return "another program is using it"
    if isinstance(cause, PermissionError):
        return "permission denied; add this user to the port's group, usually dialout"
    if isinstance(cause, termios.error):
        return "it is not a serial port"
    return getattr(cause, "strerror", None) or str(error)
