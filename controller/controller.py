"""The controller's logic, without sockets: it takes messages and the time, and sends through a callback."""

from pathlib import Path

from ..core.transport.keys import KeyIdentity
from ..core.transport.protocol import Message, MessageType
from .action_dispatcher import ActionDispatcher
from .admin.handler import AdminHandler
from .admin.messages import LOST_STATE, RobotSnapshot, Snapshot
from .config import ServeConfig
from .policy_loader import PolicyLoader
from .policy_runner import PolicyRunner
from .recorder.recorder import Recorder
from .robot_session import TIMING_WINDOW_TICKS, RobotSession
from .session_manager import SendFrame, SessionManager
from .tick_scheduler import TickScheduler


class Controller:
    """Connects the sessions, the dispatcher and the admin commands."""

    def __init__(
        self,
        send_frame: SendFrame,
        policy_runner: PolicyRunner,
        scheduler: TickScheduler,
        loader: PolicyLoader,
        recorder: Recorder,
        config: ServeConfig,
    ) -> None:
        self.config = config
        self._working_directory = str(Path.cwd())
        self.policy_runner = policy_runner
        self.scheduler = scheduler
        self.recorder = recorder
        self.sessions = SessionManager(send_frame, policy_runner, recorder, scheduler, config)
        self.dispatcher = ActionDispatcher(self.sessions, policy_runner, recorder, scheduler, config.clock)
        self.admin = AdminHandler(self.sessions, policy_runner, recorder, loader, self.create_snapshot)

    def start_tick_if_due(self, now_ns: int) -> bool:
        """Request observations and return True if a tick of the controller's clock is due."""
        if not self.scheduler.advance_if_due(now_ns):
            return False
        if now_ns >= self.dispatcher.next_action_due_ns:
            self.dispatcher.send_due_actions(now_ns)
        self.dispatcher.request_observations(now_ns)
        return True

    def handle_robot_message(
        self, address: bytes, identity: KeyIdentity | None, message: Message, now_ns: int
    ) -> bool:
        """Process a robot's message. Return True if it is an OBSERVATION or an ACK of an open session."""
        if message.kind == MessageType.HELLO:
            self.sessions.handle_hello(address, identity, message, now_ns)
            return False
        if message.kind == MessageType.BYE:
            self.sessions.handle_bye(address, identity, message, now_ns)
            return False
        session = self.sessions.connected.get(address)
        if session is None or session.session_id != message.session or session.identity != identity:
            return False
        if message.kind == MessageType.OBSERVATION:
            self.dispatcher.handle_observation(session, message, now_ns)
            return True
        if message.kind == MessageType.ACK:
            self.sessions.update_robot_state(session, message, now_ns)
            self.admin.handle_ack(session, message)
            return True
        return False

    def run_housekeeping(self, now_ns: int) -> None:
        """Do the periodic work that no tick waits for."""
        self.admin.poll_pending(now_ns)
        self.sessions.close_timed_out_sessions(now_ns)
        self.recorder.flush(now_ns)

    def create_snapshot(self, now_ns: int) -> Snapshot:
        """Return the raw data of `status`."""
        robots = [
            _create_robot_snapshot(session, session.state.name.lower(), now_ns)
            for session in self.sessions.connected.values()
        ]
        robots += [_create_robot_snapshot(session, LOST_STATE, now_ns) for session in self.sessions.lost]
        return Snapshot(
            policy=self.policy_runner.actor.policy.source,
            rate_hz=self.policy_runner.rate_hz,
            clock=self.config.clock,
            ticks=self.scheduler.tick_count,
            missed_ticks=self.scheduler.missed_tick_count,
            dropped_records=self.recorder.dropped_count,
            robots=robots,
            working_directory=self._working_directory,
        )


def _create_robot_snapshot(session: RobotSession, state: str, now_ns: int) -> RobotSnapshot:
    sample_count = min(session.tick_count, TIMING_WINDOW_TICKS)
    return RobotSnapshot(
        name=session.name,
        session=session.session_id,
        episode=session.episode,
        simulated=session.hello.simulated,
        state=state,
        last_fault=session.fault.label if session.fault else None,
        ticks=session.tick_count,
        missed_ticks=session.missed_tick_count,
        silent_s=(now_ns - session.last_message_ns) / 1e9,
        intervals_ns=session.intervals_ns[:sample_count].tobytes(),
        latencies_ns=session.latencies_ns[:sample_count].tobytes(),
        read_durations_ns=session.read_durations_ns[:sample_count].tobytes() if session.feedback else b"",
        limits=session.encoded_limits,
        applied_action=session.applied_action,
        limited_actions=session.limited_action_count if session.feedback else None,
    )
