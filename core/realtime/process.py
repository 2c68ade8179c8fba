"""Configures this process for a control loop, for as long as the loop runs."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..logger import logger
from .log_queue import is_writable, queued_logging
from .scheduling import low_latency_scheduling
from .signal_relay import (
    SHUTDOWN_SIGNALS,
    SignalSubscription,
    raise_with_default_action,
    reinstall_relay_handlers,
    subscribe_to_signals,
)

_SWITCH_INTERVAL_S = 20e-6
"""By default, another thread may keep the GIL for 5 ms."""
_BLOCKED_OUTPUT_TIMEOUT_S = 3.0
_OUTPUT_FDS = (1, 2)


@contextmanager
def realtime_context(
    stop: threading.Event, *, stops_on_suspend: bool = False
) -> Iterator[SignalSubscription]:
    """Signals set `stop`, logging never blocks, and the interpreter's own pauses are kept short.

    Any number of threads may be inside at once. See `subscribe_to_signals` for `stops_on_suspend`.
    """
    with (
        stop_on_signals(stop),
        subscribe_to_signals(stop, stops_on_suspend=stops_on_suspend) as subscription,
        _interpreter_settings.apply_settings(),
        low_latency_scheduling(),
    ):
        yield subscription


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """In the main thread, make SIGINT, SIGTERM and SIGHUP set `stop` in place of ending the process."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handlers = {number: signal.getsignal(number) for number in SHUTDOWN_SIGNALS}
    if previous_handlers[signal.SIGHUP] == signal.SIG_IGN:  # nohup
        del previous_handlers[signal.SIGHUP]

    def handle_signal(number: int, _frame: object) -> None:
        stop.set()
        if previous_handlers[number] == signal.SIG_DFL:
            threading.Thread(target=_terminate_if_output_is_blocked, args=(number,), daemon=True).start()

    with ExitStack() as stack:
        stack.callback(reinstall_relay_handlers)
        for number in previous_handlers:
            stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        reinstall_relay_handlers()
        yield


def _terminate_if_output_is_blocked(number: int) -> None:
    """A process that has received signal `number` must not wait for ever to print its last lines."""
    time.sleep(_BLOCKED_OUTPUT_TIMEOUT_S)
    if not all(is_writable(fd, timeout_s=0.5) for fd in _OUTPUT_FDS):
        raise_with_default_action(number)


class _InterpreterSettings:
    """The process-wide settings, reference-counted: the first loop applies them and the last reverts them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop_count = 0
        self._undo_stack = ExitStack()

    @contextmanager
    def apply_settings(self) -> Iterator[None]:
        with self._lock:
            if self._loop_count == 0:
                self._configure_interpreter()
            self._loop_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._loop_count -= 1
                if self._loop_count == 0:
                    self._undo_stack.close()

    def _configure_interpreter(self) -> None:
        self._undo_stack.enter_context(queued_logging(logger))
        self._undo_stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # `gc.unfreeze` releases every frozen object, so a caller that has frozen any keeps control of that.
        if gc.get_freeze_count() == 0:
            gc.freeze()  # a collection then visits only the objects that the loop has created
            self._undo_stack.callback(gc.unfreeze)


_interpreter_settings = _InterpreterSettings()
