"""Connects a robot to a controller, session after session."""

import threading
from collections.abc import Callable
from contextlib import closing

import msgspec

from ..core.config.conversion import convert_settings
from ..core.errors import BadInput, HardwareFault
from ..core.logger import logger
from ..core.realtime.clock import now_ns, to_ns
from ..core.realtime.process import realtime_context
from ..core.realtime.signal_relay import SignalSubscription
from ..core.transport import protocol
from ..core.transport.endpoint import Endpoint
from ..core.transport.handshake import Hello, Welcome
from ..core.transport.protocol import Fault, GuardState, MessageType
from .config import RobotConfig
from .connection import Connection
from .interface import Robot
from .io_timing import IoLatency
from .safety_limits import SafetyLimits

type SessionRunner = Callable[[RobotClient, Connection, Welcome], None]

_HELLO_INTERVAL_NS = to_ns(0.25)
_SEND_RETRY_INTERVAL_NS = to_ns(0.005)
_RECONNECT_INTERVAL_NS = to_ns(3)


def build_hello(robot: Robot, config: RobotConfig) -> Hello:
    """Validate `robot`'s interface, and return the description that opens its sessions."""
    for member in ("observations", "actions", "read", "apply", "stop"):
        if not hasattr(robot, member):
            raise BadInput(f"{type(robot).__name__} is not a robot: it has no {member}")
    fields = {
        "name": config.name,
        "observations": list(robot.observations),
        "actions": list(robot.actions),
        "simulated": getattr(robot, "simulated", False) is True,
        "feedback": True,
        "limits": config.limits,
        "allow_learning": config.allow_learning,
    }
    if fields["simulated"] and hasattr(robot, "command_schedule"):
        fields["command_schedule"] = robot.command_schedule
    return convert_settings(fields, Hello)


class RobotClient:
    """Either side may start first, or restart. However `run` ends, the robot is stopped."""

    def __init__(
        self,
        robot: Robot,
        config: RobotConfig,
        stop: threading.Event,
        on_idle: Callable[[], object] = lambda: None,
    ) -> None:
        """`on_idle` is called periodically while there is no controller."""
        self.robot = robot
        self.config = config
        self.hello = build_hello(robot, config)
        self.limits = SafetyLimits(self.hello, config)
        self.last_fault = Fault.NONE
        self.is_stop_confirmed = False
        """Whether the last call of the robot's `stop` has returned."""
        self.is_initialized = False
        """Whether `initialize_robot` has succeeded."""
        self._stop = stop
        self._on_idle = on_idle
        self._hello_payload = msgspec.json.encode(self.hello)
        hello_bytes = protocol.HEADER.size + len(self._hello_payload)
        if hello_bytes > protocol.MAX_MESSAGE_BYTES:
            raise BadInput(
                f"the names and units of the channels take {hello_bytes} bytes, "
                "past the limit of 64 KiB for a message"
            )
        self._endpoint = Endpoint.parse(config.endpoint)
        self._io_latency: IoLatency | None = None
        self._signals = SignalSubscription(stop, stops_on_suspend=False)

    @property
    def is_interrupted(self) -> bool:
        """Whether the session must end, for good or because the process is about to be suspended."""
        return self._stop.is_set() or self._signals.suspend_requested

    def run(self, run_session: SessionRunner) -> None:
        """Call `run_session` for one controller after another, until `stop` is set."""
        with realtime_context(self._stop, stops_on_suspend=not self.hello.simulated) as self._signals:
            try:
                self.initialize_robot()
            except HardwareFault as fault:  # each read of a session tries again
                logger.warning(
                    "%s cannot be armed yet: %s (%s)", self.config.name, Fault.HARDWARE_ERROR.label, fault
                )
            was_connected = True
            while not self._stop.is_set():
                with closing(Connection(self.config, self._endpoint)) as connection:
                    is_connected = self._run_connection(connection, run_session)
                if self._signals.suspend_requested:
                    self._signals.wait_for_resume()
                elif was_connected and not is_connected and not self._stop.is_set():
                    logger.info("waiting for a controller at %s", self._endpoint)
                was_connected = is_connected

    def initialize_robot(self) -> None:
        """Stop the robot and time its I/O. After a `HardwareFault`, this may be called again."""
        if not self.is_stop_confirmed:
            self.stop_robot()
        if not self.hello.simulated:
            self._io_latency = IoLatency.measure_robot(self.robot, self.config.stop)
            logger.info("%s", self._io_latency)
        self.is_initialized = True

    def stop_robot(self) -> None:
        """Call the robot's `stop` with the configured mode."""
        self.is_stop_confirmed = False
        self.robot.stop(self.config.stop)
        self.is_stop_confirmed = True

    def validate_session(self, welcome: Welcome) -> None:
        """Raise BadInput if the robot's config or its I/O latency rules out the session."""
        self.limits.validate_session(welcome)
        if self._io_latency:
            self._io_latency.validate_rate(self.config.name, welcome.rate_hz)

    def _run_connection(self, connection: Connection, run_session: SessionRunner) -> bool:
        """Return whether a controller answered."""
        rejection = ""
        try:
            welcome = self._perform_handshake(connection)
            if welcome:
                self.validate_session(welcome)
                run_session(self, connection, welcome)
        except BadInput as error:
            rejection = str(error)
            raise
        finally:
            # After a failed stop, the controller must not conclude that the motors are stopped.
            state = GuardState.DISARMED if self.is_stop_confirmed else GuardState.RUNNING
            connection.send(
                MessageType.BYE,
                protocol.encode_reason(rejection),
                flags=protocol.encode_status(state, Fault.NONE),
            )
        return welcome is not None

    def _perform_handshake(self, connection: Connection) -> Welcome | None:
        deadline_ns = now_ns() + _RECONNECT_INTERVAL_NS
        next_hello_ns = 0
        while now_ns() < deadline_ns and not self.is_interrupted:
            if now_ns() >= next_hello_ns:
                was_sent = connection.send(MessageType.HELLO, self._hello_payload)
                next_hello_ns = now_ns() + (_HELLO_INTERVAL_NS if was_sent else _SEND_RETRY_INTERVAL_NS)
            self._on_idle()
            connection.wait(next_hello_ns)
            for message in connection.receive():
                if message.kind == MessageType.WELCOME:
                    return protocol.decode_payload(message, Welcome)
                if message.kind == MessageType.BYE and (
                    rejection := protocol.decode_payload(message, protocol.Reason).refused
                ):
                    raise BadInput(rejection)
        return None
