"""The robot's loop: read on request, apply what the guard accepts, and stop when its state says so."""

from contextlib import suppress
from typing import Protocol

import numpy as np

from ..core.arrays import WIRE_DTYPE, Array
from ..core.errors import BadInput, HardwareFault
from ..core.logger import logger
from ..core.realtime.clock import NEVER_NS, PeriodicTimer, now_ns, to_ns
from ..core.transport import protocol
from ..core.transport.handshake import Welcome
from ..core.transport.poller import REPLY_SPIN_NS
from ..core.transport.protocol import MOVING_STATES, STOPPED_STATES, Fault, GuardState, Message, MessageType
from .client import RobotClient
from .connection import Connection
from .guard import Guard, GuardTimeouts


def run_session(client: RobotClient, connection: Connection, welcome: Welcome) -> None:
    """Run a session in real time, the only kind that a user's robot supports."""
    if welcome.clock == "lockstep":
        raise BadInput(f"robot {client.config.name!r} follows the wall clock, and cannot run in lockstep")
    timeouts = GuardTimeouts.from_session(welcome, client.config)
    if pace := getattr(client.robot, "pace", None):
        pace(timeouts.period_ns / 1e9, (timeouts.delay_ns + timeouts.timeout_ns) / 1e9)
    ClientSession(client, connection, welcome, timeouts, DefaultTickHandler()).run()


class TickHandler(Protocol):
    """The part of a session that differs between a user's robot and a simulator."""

    def read_observation(self, session: ClientSession) -> Array | None:
        """Return the robot's observation, or None if it has no fresh one."""

    def handle_action(self, session: ClientSession, message: Message) -> None:
        """Process an ACTION. Only the result of `session.validate_action` may reach the robot."""

    def handle_transition(
        self, session: ClientSession, previous_state: GuardState, state: GuardState
    ) -> None:
        """Process a change of the guard's state, after any stop of the motors that it caused."""


class DefaultTickHandler:
    """The `TickHandler` of a user's robot."""

    def read_observation(self, session: ClientSession) -> Array | None:
        """Return the result of the robot's `read`."""
        return session.read_robot()

    def handle_action(self, session: ClientSession, message: Message) -> None:
        """Apply the action in `message`, unless it is void or the guard rejects it."""
        if message.flags & protocol.VOID_FLAG:
            return
        action = session.validate_action(message)
        if action is not None:
            session.apply_action(message, action)

    def handle_transition(
        self, session: ClientSession, previous_state: GuardState, state: GuardState
    ) -> None:
        """Do nothing: the session stops the motors itself."""


class ClientSession:
    """The robot's side of one session."""

    def __init__(
        self,
        client: RobotClient,
        connection: Connection,
        welcome: Welcome,
        timeouts: GuardTimeouts,
        tick_handler: TickHandler,
    ) -> None:
        self._client = client
        self._tick_handler = tick_handler
        self._connection = connection
        self._welcome = welcome
        self.guard = Guard(client.limits, timeouts, self._handle_transition)
        self.guard.last_message_ns = now_ns()
        self.guard.fault = client.last_fault
        self.timer = PeriodicTimer(welcome.rate_hz, now_ns()) if welcome.clock == "robot" else None
        self.sequence = -1
        self.latency_ns = 0
        """From the start of a read to its action, without the injected delay."""
        self.is_over = False
        self._session_timeout_ns = timeouts.delay_ns + timeouts.timeout_ns + to_ns(1)
        self._action_dim = len(client.hello.actions)
        self._action_payload_bytes = 4 * (self._action_dim + len(welcome.commands))
        self._arms_itself = client.hello.simulated
        self._last_stop_ns = 0
        self._spin_until_ns = 0
        self._no_action = np.full(self._action_dim, np.nan, WIRE_DTYPE).tobytes()
        self._applied_action = self._no_action
        self._applied_sequence = -1
        self._applied_episode = -1

    def run(self) -> None:
        """Run until the controller is gone or the client is interrupted."""
        logger.info("%s joined a controller at %g Hz", self._client.config.name, self._welcome.rate_hz)
        try:
            while not self.is_over:
                self.run_iteration()
        finally:
            self.guard.stop()
            self._client.last_fault = self.guard.fault

    def run_iteration(self) -> None:
        """Wait for a message or a deadline, and handle it."""
        guard = self.guard
        tick_ns = self.timer.deadline_ns if self.timer else NEVER_NS
        until_ns = min(tick_ns, guard.deadline_ns, guard.last_message_ns + self._session_timeout_ns)
        self._connection.wait(until_ns, precise=until_ns == tick_ns, spin_until_ns=self._spin_until_ns)
        if self._client.is_interrupted:
            guard.stop()
            self.is_over = True
            return
        guard.check_watchdog(now_ns())
        requested_sequence, action = self._receive_messages()
        if action:
            self._spin_until_ns = 0
            self._tick_handler.handle_action(self, action)
        time_ns = now_ns()
        if time_ns - guard.last_message_ns >= self._session_timeout_ns:
            guard.stop(Fault.PEER_LOST)
            self.is_over = True
        elif self.timer and self.timer.advance_if_due(time_ns):
            tick = self.timer.tick if self._welcome.clock == "robot" else 0  # lockstep skips no number
            self.send_observation(max(tick, self.sequence + 1))
        elif requested_sequence > self.sequence:
            self.send_observation(requested_sequence)

    def read_robot(self) -> Array | None:
        """Call the robot's `read`, after initializing the robot if a fault has prevented that so far."""
        client = self._client
        if not client.is_initialized:
            client.initialize_robot()
            client.validate_session(self._welcome)
        values = client.robot.read()
        return None if values is None else client.limits.to_observation_array(values)

    def send_observation(self, sequence: int) -> None:
        """Read the sensors and send them as observation `sequence`."""
        guard = self.guard
        self.sequence = sequence
        if self._arms_itself and guard.state in STOPPED_STATES and guard.last_message_ns > self._last_stop_ns:
            guard.arm(now_ns())
        hardware_error = ""
        read_start_ns = now_ns()
        try:
            observation = self._tick_handler.read_observation(self)
        except HardwareFault as fault:  # the controller needs an observation to show the fault
            observation = np.full(len(self._client.hello.observations), np.nan, "<f4")
            hardware_error = str(fault) or "no reason given"
        if observation is None:
            return
        read_end_ns = now_ns()
        guard.record_observation(read_start_ns, read_end_ns, sequence, observation, hardware_error)
        payload = observation.tobytes()
        if self._welcome.feedback:
            payload += self._encode_feedback(read_end_ns - read_start_ns)
        self._send_message(MessageType.OBSERVATION, payload, sequence, read_start_ns, self.latency_ns)
        if not self._welcome.delay_s:
            self._spin_until_ns = now_ns() + REPLY_SPIN_NS

    def apply_action(self, message: Message, action: Array) -> bool:
        """Apply `action`, the result of `validate_action(message)`. Return False on a hardware fault."""
        try:
            self._client.robot.apply(action.copy())  # the robot may change its argument in place
        except HardwareFault as fault:
            self.guard.stop(Fault.HARDWARE_ERROR, str(fault))
            return False
        self.record_applied_action(message, action)
        self.latency_ns = self.guard.round_trip_ns - message.delay_ns
        return True

    def validate_action(self, message: Message) -> Array | None:
        """Return the guard's version of the action in `message`, or None if it rejects it."""
        values = np.frombuffer(message.payload, WIRE_DTYPE, self._action_dim)
        return self.guard.accept_action(now_ns(), message.episode, message.sequence, values)

    def record_applied_action(self, message: Message, action: Array) -> None:
        """Keep `action`, which was applied for `message`, for the next observations' feedback."""
        self._applied_action = action.astype(WIRE_DTYPE, copy=False).tobytes()
        self._applied_sequence = message.sequence
        self._applied_episode = message.episode

    def _handle_transition(self, previous_state: GuardState, state: GuardState) -> None:
        """Stop the motors when the guard leaves a moving state. Nothing else in a session stops them."""
        name = self._client.config.name
        try:
            if previous_state in MOVING_STATES and state not in MOVING_STATES:
                self._client.stop_robot()
                self._last_stop_ns = now_ns()
            self._tick_handler.handle_transition(self, previous_state, state)
        finally:  # if the stop fails, the user still needs its cause
            if state is GuardState.FAULTED:
                detail = f" ({self.guard.fault_detail})" if self.guard.fault_detail else ""
                logger.warning("%s stopped: %s%s", name, self.guard.fault.label, detail)
        if state is not GuardState.FAULTED and not self._client.hello.simulated:
            logger.info("%s is %s", name, state.name.lower())

    def _encode_feedback(self, read_duration_ns: int) -> bytes:
        if self._applied_episode != self.guard.episode:
            return protocol.FEEDBACK.pack(read_duration_ns, -1) + self._no_action
        return protocol.FEEDBACK.pack(read_duration_ns, self._applied_sequence) + self._applied_action

    def _receive_messages(self) -> tuple[int, Message | None]:
        """Handle the control messages. Of a backlog, return only the newest request and action."""
        requested_sequence = self.sequence
        action = None
        for message in self._connection.receive():
            self.guard.last_message_ns = now_ns()
            if message.kind == MessageType.REQUEST and self._welcome.clock == "controller":
                requested_sequence = max(requested_sequence, message.sequence)
            elif message.kind != MessageType.ACTION:
                self._handle_control_message(message)
            elif len(message.payload) == self._action_payload_bytes and _is_newer_action(message, action):
                action = message
        return requested_sequence, action

    def _handle_control_message(self, message: Message) -> None:
        if message.kind == MessageType.ARM:
            rejection = self.guard.arm(now_ns(), message.sequence)
            self._arms_itself = self._client.hello.simulated
            self._send_message(
                MessageType.ACK, protocol.encode_reason(rejection), message.sequence, time_ns=message.time_ns
            )
        elif message.kind == MessageType.STOP:
            fault = Fault.NONE
            with suppress(protocol.MalformedMessage):  # invalid flags must not prevent the stop
                fault = protocol.decode_status(message.flags)[1]
            self.guard.stop(fault)
            self._arms_itself &= bool(fault)
            if self._client.is_stop_confirmed:
                self._send_message(
                    MessageType.ACK, protocol.encode_reason(), message.sequence, time_ns=message.time_ns
                )
        elif message.kind == MessageType.BYE:
            self.guard.stop(Fault.PEER_LOST)
            self.is_over = True
            with suppress(protocol.MalformedMessage):
                reason = protocol.decode_payload(message, protocol.Reason).refused
                logger.info("the controller ended the session%s", f": {reason}" if reason else "")

    def _send_message(
        self, kind: MessageType, payload: bytes, sequence: int, time_ns: int, delay_ns: int = 0
    ) -> None:
        flags = protocol.encode_status(self.guard.state, self.guard.fault)
        self._connection.send(
            kind,
            payload,
            flags=flags,
            episode=self.guard.episode,
            sequence=sequence,
            time_ns=time_ns,
            delay_ns=delay_ns,
        )


def _is_newer_action(action: Message, previous_action: Message | None) -> bool:
    if previous_action is None:
        return True
    return action.sequence > previous_action.sequence and not action.flags & protocol.VOID_FLAG
