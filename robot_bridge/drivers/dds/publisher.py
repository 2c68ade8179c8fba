"""A driver's side of its watchdog process."""

import pickle
import select
import subprocess
from contextlib import suppress

from ....core.child_process import ChildProcess
from ....core.errors import HardwareFault, OntickError
from ....core.logger import logger
from ....core.realtime.clock import NEVER_NS, now_ns, to_ns
from . import watchdog
from .schedule import Payloads
from .subscription import wait_for_discovery
from .watchdog import CommandRequest, Request, StatusRequest, StopRequest, Watchdog, WatchdogSetup

_START_TIMEOUT_S = 30.0
_MIN_REPLY_TIMEOUT_S = 0.25
_IDLE_REPLY_TIMEOUT_S = 2.0
_DEFAULT_TIMEOUT_S = 0.1
_EXIT_MARGIN_S = 1.0


class _WatchdogProcess(ChildProcess):
    def send_request(self, request: Request, timeout_s: float) -> str:
        """Return the reply. Raise EOFError or OSError if the process has died, or is silent."""
        self.send(request)
        if not select.select([self._connection], [], [], timeout_s)[0]:
            raise TimeoutError
        return self.receive(str)

    def disconnect(self) -> None:
        """Make the process deliver the stop and exit."""
        self.request_exit()
        self._connection.close()


class CommandPublisher:
    """Publishes through the watchdog process. If that fails, it stops the robot, and raises OntickError."""

    def __init__(self, setup: WatchdogSetup) -> None:
        self._setup = setup
        self._process: _WatchdogProcess | None = None
        self._timeout_s = _DEFAULT_TIMEOUT_S
        self._stop_payloads: Payloads = {}
        self._has_failed = False

    def set_timing(self, period_s: float, timeout_s: float) -> None:
        """Expire each command one period after the guard would have stopped the robot."""
        self._timeout_s = timeout_s + period_s

    def check_status(self) -> None:
        """Raise HardwareFault if the stopped robot must not be driven. A dry run checks nothing."""
        if self._process is None:
            return
        if error := self._send_request(StatusRequest(), _IDLE_REPLY_TIMEOUT_S):
            raise HardwareFault(error)
        self._stop_payloads = {}  # the stop is published, and another program may now take the robot

    def publish_command(self, payloads: Payloads, stop_payloads: Payloads) -> None:
        """Publish `payloads`, or raise HardwareFault. `stop_payloads` follow when the commands cease."""
        self._stop_payloads = stop_payloads
        deadline_ns = now_ns() + to_ns(self._timeout_s)
        if error := self._send_request(CommandRequest(payloads, stop_payloads, deadline_ns)):
            raise HardwareFault(error)

    def stop(self, hold_payloads: Payloads) -> None:
        """Stop a robot that is driven. The first call starts the process, so a dry run has no writer."""
        if self._has_failed:
            return
        if self._process is None:
            self._start_process()
        self._send_request(StopRequest(hold_payloads))

    def close(self) -> None:
        """Wait until the process has delivered the stop, unless the robot is unreachable."""
        if self._process is None:
            return
        self._process.disconnect()
        try:
            self._process.process.wait(self._setup.timing.stop_duration_ns / 1e9 + _EXIT_MARGIN_S)
        except subprocess.TimeoutExpired:
            logger.warning("the robot is unreachable, and may NOT have stopped; use its hardware stop")

    def _start_process(self) -> None:
        self._process = _WatchdogProcess(watchdog.__name__, single_core=True)
        self._process.send(pickle.dumps(self._setup))
        wait_for_discovery(lambda: not self._send_request(StatusRequest(), _START_TIMEOUT_S))

    def _send_request(self, request: Request, min_timeout_s: float = _MIN_REPLY_TIMEOUT_S) -> str:
        assert self._process
        with suppress(EOFError, OSError):
            return self._process.send_request(request, max(self._timeout_s, min_timeout_s))
        self._has_failed = True
        self._process.process.kill()
        self._process.close()
        self._publish_stop_directly()
        raise OntickError("the watchdog process died or did not answer")

    def _publish_stop_directly(self) -> None:
        replacement = Watchdog(self._setup)
        replacement.schedule.start_command(now_ns(), {}, self._stop_payloads, NEVER_NS)
        replacement.deliver_stop()
