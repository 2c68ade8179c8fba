"""Opens and closes the robots' sessions, and lists the robots that were lost while they may be moving."""

import heapq
from collections.abc import Callable

import msgspec

from ..core.errors import BadInput
from ..core.pipeline.feedback import ActionFeedback
from ..core.policy.channels import get_names
from ..core.realtime.clock import to_ns, to_period_ns
from ..core.realtime.rate_monitor import RateMonitor
from ..core.transport import protocol
from ..core.transport.handshake import Hello, Welcome
from ..core.transport.keys import KeyIdentity
from ..core.transport.protocol import STOPPED_STATES, Fault, GuardState, Message, MessageType
from .config import MAX_ROBOTS, ServeConfig
from .policy_runner import PolicyRunner
from .recorder.recorder import Recorder
from .robot_session import RobotSession
from .tick_scheduler import TickScheduler

type SendFrame = Callable[[bytes, bytes], None]
"""Takes a peer's address and a frame, and never blocks."""


class SessionManager:
    """Takes the time as an argument and sends through `send_frame`, so it needs no clock and no socket."""

    def __init__(
        self,
        send_frame: SendFrame,
        policy_runner: PolicyRunner,
        recorder: Recorder,
        scheduler: TickScheduler,
        config: ServeConfig,
    ) -> None:
        self.send_frame = send_frame
        self._policy_runner = policy_runner
        self._recorder = recorder
        self._scheduler = scheduler
        self._config = config
        base_timeout_s = 10 if config.clock == "lockstep" else 1
        self._timeout_ns = to_ns(base_timeout_s) + 3 * to_period_ns(policy_runner.rate_hz)
        self._free_rows = list(range(MAX_ROBOTS))
        # Names that two robots have had at once. A new session with such a name may be either robot's.
        self._shared_names: set[str] = set()
        self.connected: dict[bytes, RobotSession] = {}
        """The open sessions, by the address of their connection."""
        self.lost: list[RobotSession] = []
        """The sessions that ended with no evidence that the robot had stopped."""
        self.close_callbacks: list[Callable[[RobotSession, int], None]] = []
        """Each is called with a session that is being closed, and the time."""
        self._welcome = Welcome(
            clock=config.clock,
            rate_hz=policy_runner.rate_hz,
            policy_rate_hz=policy_runner.contract.rate_hz,
            delay_s=config.max_action_delay_s,
            delay_jitter_s=config.delay_jitter_s,
            observation_delay_s=config.observation_delay_s,
            packet_loss=config.packet_loss,
            commands=tuple(get_names(policy_runner.contract.commands)),
        )

    def send_message(
        self, session: RobotSession, kind: MessageType, payload: bytes = b"", **header: int
    ) -> None:
        """Send a message to the robot of `session`."""
        self.send_frame(session.address, protocol.encode_message(kind, session.session_id, payload, **header))

    def handle_hello(
        self, address: bytes, identity: KeyIdentity | None, message: Message, now_ns: int
    ) -> None:
        """Answer with WELCOME, or with a BYE that gives the reason."""
        session = self.connected.get(address)
        if session is None or session.session_id != message.session:
            try:
                session = self._open_session(address, identity, message, now_ns)
            except BadInput as error:
                self.send_frame(
                    address,
                    protocol.encode_message(
                        MessageType.BYE, message.session, protocol.encode_reason(str(error))
                    ),
                )
                self._recorder.record_event(now_ns, None, "refused", str(error))
                return
        welcome = msgspec.structs.replace(self._welcome, feedback=session.hello.feedback)
        self.send_message(session, MessageType.WELCOME, msgspec.json.encode(welcome))

    def handle_bye(self, address: bytes, identity: KeyIdentity | None, message: Message, now_ns: int) -> None:
        """End a session at the robot's request. A stopped state in the flags also clears a lost robot."""
        reason = protocol.decode_payload(message, protocol.Reason).refused
        has_stopped = message.flags & 0xFF in STOPPED_STATES
        sender = address, identity, message.session
        for session in (self.connected.get(address), *self.lost):
            if session is None or (session.address, session.identity, session.session_id) != sender:
                continue
            session.has_sent_bye = True
            session.pending_arm_token = None
            session.state = GuardState.DISARMED if has_stopped else GuardState.RUNNING
            if session not in self.lost:
                self.close_session(session, reason, now_ns)
            elif has_stopped:
                self.remove_lost_robot(session, "recovered", now_ns)

    def update_robot_state(self, session: RobotSession, message: Message, now_ns: int) -> None:
        """Store the state and the fault that a robot reports in `message`."""
        state, fault = protocol.decode_status(message.flags)
        session.last_message_ns = now_ns
        if state is not session.state or fault is not session.fault:
            session.state = state
            session.fault = fault
            detail = fault.label if state is GuardState.FAULTED else ""
            self._recorder.record_event(now_ns, session, state.name.lower(), detail)

    def close_session(self, session: RobotSession, reason: str, now_ns: int) -> None:
        """End `session`. If its robot may be moving and has not rejoined, add it to `lost`."""
        self.send_message(session, MessageType.BYE, protocol.encode_reason(reason))
        session.halted = True
        del self.connected[session.address]
        heapq.heappush(self._free_rows, session.row)
        for callback in self.close_callbacks:
            callback(session, now_ns)
        self._recorder.record_event(now_ns, session, "left", reason)
        same_name = [other for other in self.connected.values() if other.name == session.name]
        for other in same_name:
            if other.joined_ns <= session.last_message_ns and session.joined_ns <= other.last_message_ns:
                self._shared_names.add(session.name)
        # A robot that restarts quickly rejoins before its previous session times out.
        successors = [other for other in same_name if other.joined_ns > session.last_message_ns]
        if session.may_be_moving and (session.name in self._shared_names or not successors):
            self.lost.append(session)
            self._recorder.record_event(now_ns, session, "lost", "it may still be moving")
        if not self.connected:
            self._scheduler.pause_ticks()

    def close_timed_out_sessions(self, now_ns: int) -> None:
        """End each session whose robot has sent nothing within the session timeout."""
        for session in list(self.connected.values()):
            if now_ns - session.last_message_ns > self._timeout_ns:
                self.close_session(session, Fault.PEER_LOST.label, now_ns)

    def remove_lost_robot(self, session: RobotSession, event_name: str, now_ns: int) -> None:
        """Remove `session` from `lost`, and record why as `event_name`."""
        self.lost.remove(session)
        self._recorder.record_event(now_ns, session, event_name)

    def _open_session(
        self, address: bytes, identity: KeyIdentity | None, message: Message, now_ns: int
    ) -> RobotSession:
        policy_runner = self._policy_runner
        hello = protocol.decode_payload(message, Hello)
        session = RobotSession(message.session, address, identity, hello, policy_runner.contract, now_ns)
        self._validate_robot(session)
        for other in list(self.connected.values()):
            if other.address == address and other.identity != identity:
                raise BadInput("this address belongs to another robot")
            if other.address == address or (identity and other.identity == identity):
                self.close_session(other, "it began a new session", now_ns)
        is_name_unique = session.name not in self._shared_names
        for other in list(self.lost):
            if other.name == session.name and (other.address == address or is_name_unique):
                self.remove_lost_robot(other, "recovered", now_ns)
        if len(self.connected) + len(self.lost) >= MAX_ROBOTS:
            raise BadInput(f"the controller is at its limit of {MAX_ROBOTS} robots, lost ones included")
        session.row = heapq.heappop(self._free_rows)
        self.connected[address] = session
        policy_runner.assign_row(session.row, session.command_schedule)
        policy_runner.pipeline.set_robot_limits(session.row, session.limits)
        if hello.feedback:
            session.feedback = ActionFeedback(
                policy_runner.pipeline.history, session.row, session.action_indices
            )
        if self._config.clock == "robot":
            session.rate_monitor = RateMonitor(policy_runner.rate_hz)
        self._recorder.record_join(now_ns, session)
        self._scheduler.start(now_ns)
        return session

    def _validate_robot(self, session: RobotSession) -> None:
        robot = f"robot {session.name!r}"
        identity = session.identity
        contract = self._policy_runner.contract
        if identity and identity != ("robots", session.name):
            raise BadInput(f"{robot} connected with the key of {identity.role}/{identity.name}")
        if session.hello.simulated:
            return
        if self._config.clock == "lockstep" or self._config.draw_commands:
            raise BadInput(f"{robot} is physical; lockstep and drawn commands are for simulators")
        if contract.counts_ticks and self._policy_runner.rate_hz != contract.rate_hz:
            raise BadInput(
                f"the policy counts in ticks, so {robot} can run it only at {contract.rate_hz:g} Hz"
            )
