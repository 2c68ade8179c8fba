"""Intercepts signals from any thread, so that control loops stop before a signal takes effect.

`signal.signal` works only in the main thread, and its handlers run only there. `faulthandler.register` works
in any thread, and its C handler writes to a file descriptor. Each signal has a pipe for that. A relay thread
reads the pipes, stops the control loops, and then delivers the signal to its previous handler.
"""

import atexit
import ctypes
import faulthandler
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def _get_signal_numbers(names: str) -> frozenset[int]:
    return frozenset(getattr(signal, f"SIG{name}") for name in names.split() if hasattr(signal, f"SIG{name}"))


SHUTDOWN_SIGNALS = _get_signal_numbers("INT TERM HUP")
"""The signals on which a control loop in the main thread returns normally."""
_SUSPEND_SIGNALS = _get_signal_numbers("TSTP TTIN TTOU")
_STOP_REQUEST_SIGNALS = SHUTDOWN_SIGNALS | _get_signal_numbers("QUIT TSTP")
"""These stop a loop even if the program has a handler. Others do so only under their default action."""
_HARMLESS_SIGNALS = _get_signal_numbers("CHLD CONT URG WINCH INFO")
_UNCATCHABLE_SIGNALS = _get_signal_numbers("KILL STOP")
_CRASH_SIGNALS = _get_signal_numbers("SEGV BUS FPE ILL ABRT TRAP SYS EMT")
_RELAYED_SIGNALS = (
    frozenset(signal.valid_signals()) - _HARMLESS_SIGNALS - _UNCATCHABLE_SIGNALS - _CRASH_SIGNALS
)

_STOP_TIMEOUT_S = 5.0
"""How long a signal is deferred for a loop that hangs."""
_REINSTALL_INTERVAL_MS = 100
_DELIVERY_DELAY_S = 0.05

_get_c_handler: Callable[[int], int] = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(
    ("PyOS_getsig", ctypes.pythonapi)
)
_set_c_handler: Callable[[int, int], int] = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)(
    ("PyOS_setsig", ctypes.pythonapi)
)


class SignalSubscription:
    """One control loop's side of the relay."""

    def __init__(self, stop: threading.Event, stops_on_suspend: bool) -> None:
        self.stop = stop
        self.stops_on_suspend = stops_on_suspend
        self.in_main_thread = threading.current_thread() is threading.main_thread()
        self.suspend_requested = False
        """While this is true, the loop must stop its motors and call `wait_for_resume`, or return."""
        self._is_paused = False
        self._is_closed = False
        self._condition = threading.Condition()

    def wait_for_resume(self) -> None:
        """Let a requested suspension proceed, and block until the process continues."""
        with self._condition:
            self._is_paused = True
            self._condition.notify_all()
            self._condition.wait_for(lambda: not self.suspend_requested)
            self._is_paused = False

    def wait_until_stopped(self, deadline_s: float) -> None:
        """Block until the loop has paused or returned, or until `deadline_s` on the monotonic clock."""
        with self._condition:
            self._condition.wait_for(
                lambda: self._is_closed or (self._is_paused and self.suspend_requested),
                deadline_s - time.monotonic(),
            )

    def resume_loop(self) -> None:
        """Release the loop from `wait_for_resume`."""
        with self._condition:
            self.suspend_requested = False
            self._condition.notify_all()

    def close(self) -> None:
        """Record that the loop has returned."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()


class _Relay:
    """The pipes and the thread. It exists while there is a subscription. Callers hold `_lock`."""

    def __init__(self) -> None:
        self._pipes: dict[int, tuple[int, int]] = {number: os.pipe() for number in _RELAYED_SIGNALS}
        for read_fd, write_fd in self._pipes.values():
            os.set_blocking(read_fd, False)
            os.set_blocking(write_fd, False)
        self._wakeup_read_fd, self._wakeup_write_fd = os.pipe()
        self._installed_handlers: dict[int, int] = {}
        self.subscriptions: list[SignalSubscription] = []
        self.thread = threading.Thread(target=self._run, name="ontick-signals", daemon=True)
        self.thread.start()

    def update(self) -> None:
        """Apply a change of the subscriptions. Without any, the thread ends."""
        self.install_handlers()
        os.write(self._wakeup_write_fd, b"\0")

    def install_handlers(self) -> None:
        """Intercept the signals that the subscriptions need, above any handler that was installed since."""
        required_signals = _RELAYED_SIGNALS if self.subscriptions else frozenset()
        if not self._has_background_loop():
            required_signals -= SHUTDOWN_SIGNALS
        for number, (_, write_fd) in self._pipes.items():
            if number in required_signals and _get_c_handler(number) == self._installed_handlers.get(number):
                continue
            self._uninstall_handler(number)
            if number in required_signals and _needs_interception(number):
                faulthandler.register(number, write_fd, all_threads=False)
                self._installed_handlers[number] = _get_c_handler(number)

    def uninstall_handlers(self) -> None:
        """Give every signal back to its previous handler."""
        for number in list(self._installed_handlers):
            self._uninstall_handler(number)

    def _uninstall_handler(self, number: int) -> None:
        if number not in self._installed_handlers:
            return
        current_handler = _get_c_handler(number)
        faulthandler.unregister(number)
        if current_handler != self._installed_handlers.pop(number):  # the program has replaced it
            _set_c_handler(number, current_handler)

    def _has_background_loop(self) -> bool:
        return not all(subscription.in_main_thread for subscription in self.subscriptions)

    def _run(self) -> None:
        poller = select.poll()
        poller.register(self._wakeup_read_fd, select.POLLIN)
        for read_fd, _ in self._pipes.values():
            poller.register(read_fd, select.POLLIN)
        is_needed = True
        while is_needed:
            # Beside a loop in the background, the main thread may install handlers at any time.
            poller.poll(_REINSTALL_INTERVAL_MS if self._has_background_loop() else None)
            with _lock:
                ready_fds = {fd for fd, _ in poller.poll(0)}
                if self._wakeup_read_fd in ready_fds:
                    os.read(self._wakeup_read_fd, 4096)
                for number, (read_fd, _) in self._pipes.items():
                    if read_fd in ready_fds:
                        self._relay_signal(number)
                self.install_handlers()
                is_needed = bool(self.subscriptions)
        for pipe in (*self._pipes.values(), (self._wakeup_read_fd, self._wakeup_write_fd)):
            os.close(pipe[0])
            os.close(pipe[1])

    def _relay_signal(self, number: int) -> None:
        if number in _SUSPEND_SIGNALS:
            _pause_loops(
                [subscription for subscription in self.subscriptions if subscription.stops_on_suspend]
            )
        else:
            _stop_loops(self.subscriptions)
        self.uninstall_handlers()
        _deliver_signal(number)
        with suppress(BlockingIOError):
            while os.read(self._pipes[number][0], 65536):
                pass
        self.install_handlers()
        for subscription in self.subscriptions:
            subscription.resume_loop()


_lock = threading.RLock()
_relay: _Relay | None = None


@contextmanager
def subscribe_to_signals(stop: threading.Event, *, stops_on_suspend: bool) -> Iterator[SignalSubscription]:
    """Make a signal that would end the process set `stop`, and take effect once this context has exited.

    With `stops_on_suspend`, a signal that would suspend the process waits for `wait_for_resume`.
    In the main thread, the caller handles `SHUTDOWN_SIGNALS` itself.
    """
    global _relay
    subscription = SignalSubscription(stop, stops_on_suspend)
    with _lock:
        relay = _relay = _relay or _Relay()
        relay.subscriptions.append(subscription)
        relay.update()
    try:
        yield subscription
    finally:
        subscription.close()
        with _lock:
            relay.subscriptions.remove(subscription)
            relay.update()
            is_last = not relay.subscriptions
            if is_last:
                _relay = None
        if is_last:
            relay.thread.join()


def reinstall_relay_handlers() -> None:
    """Put the relay back in front of a handler that `signal.signal` has just installed."""
    with _lock:
        if _relay:
            _relay.install_handlers()


def raise_with_default_action(number: int) -> None:
    """Take the default action of signal `number`, from any thread and whatever its handler is."""
    _set_c_handler(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _needs_interception(number: int) -> bool:
    handler = _get_c_handler(number)
    return handler == signal.SIG_DFL or (number in _STOP_REQUEST_SIGNALS and handler != signal.SIG_IGN)


def _stop_loops(subscriptions: list[SignalSubscription]) -> None:
    for subscription in subscriptions:
        subscription.stop.set()
    _wait_until_stopped(subscriptions)


def _pause_loops(subscriptions: list[SignalSubscription]) -> None:
    for subscription in subscriptions:
        subscription.suspend_requested = True
    _wait_until_stopped(subscriptions)


def _wait_until_stopped(subscriptions: list[SignalSubscription]) -> None:
    deadline_s = time.monotonic() + _STOP_TIMEOUT_S
    for subscription in subscriptions:
        subscription.wait_until_stopped(deadline_s)


def _deliver_signal(number: int) -> None:
    if _get_c_handler(number) == signal.SIG_DFL:
        signal.raise_signal(number)  # a suspension returns from here on SIGCONT
    else:
        # Only a signal sent to the main thread interrupts its sleep. That delivery is asynchronous.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
        time.sleep(_DELIVERY_DELAY_S)


@atexit.register
def _stop_loops_at_exit() -> None:
    """Stop the loops in daemon threads, which the interpreter would abandon with their motors driven."""
    if relay := _relay:
        _stop_loops(list(relay.subscriptions))


def _reset_in_forked_child() -> None:
    """The child has no relay thread, and its signals must not reach the parent's pipes."""
    global _lock, _relay
    if _relay:
        _relay.uninstall_handlers()
    _lock = threading.RLock()
    _relay = None


os.register_at_fork(after_in_child=_reset_in_forked_child)
