"""Requests the robots' observations, and answers them with actions."""

import heapq
import itertools
from functools import partial

import numpy as np

from ..core.arrays import WIRE_DTYPE, Array, Rows, is_finite_float32
from ..core.pipeline.injection import LOST_DELAY_NS
from ..core.realtime import clock
from ..core.realtime.clock import NEVER_NS, ClockName
from ..core.transport import protocol
from ..core.transport.protocol import MOVING_STATES, Fault, GuardState, Message, MessageType
from .policy_runner import PolicyRunner
from .recorder.recorder import Recorder
from .robot_session import RobotSession
from .session_manager import SessionManager
from .tick_scheduler import TickScheduler


class ActionDispatcher:
    """Keeps each robot's newest observation, and computes the actions of all robots in one batch."""

    def __init__(
        self,
        sessions: SessionManager,
        policy_runner: PolicyRunner,
        recorder: Recorder,
        scheduler: TickScheduler,
        clock_name: ClockName,
    ) -> None:
        self._sessions = sessions
        self._send_frame = sessions.send_frame
        self._policy_runner = policy_runner
        self._observation_dim = len(policy_runner.contract.observations)
        self._has_commands = bool(policy_runner.contract.commands)
        self._recorder = recorder
        self._scheduler = scheduler
        self._sends_requests = clock_name == "controller"
        self._is_lockstep = clock_name == "lockstep"
        self._pending_payloads: dict[RobotSession, bytes] = {}
        self._delayed_actions: list[tuple[int, int, RobotSession, bytes]] = []
        self._heap_counter = itertools.count()
        self.pending_reply_count = 0
        """The number of robots that have not answered this tick's request."""
        self.next_action_due_ns = NEVER_NS
        """The time at which `send_due_actions` next has an action to send."""
        sessions.close_callbacks.append(self._release_session)

    def request_observations(self, now_ns: int) -> None:
        """Send this tick's REQUEST to every robot."""
        tick = self._scheduler.tick
        for address, session in self._sessions.connected.items():
            self._send_frame(
                address,
                protocol.encode_message(
                    MessageType.REQUEST, session.session_id, sequence=tick, time_ns=now_ns
                ),
            )
        self.pending_reply_count = len(self._sessions.connected)

    def handle_observation(self, session: RobotSession, message: Message, now_ns: int) -> None:
        """Keep an observation for `process_observations`, replacing any earlier one."""
        if len(message.payload) != session.payload_bytes:
            raise protocol.MalformedMessage(
                f"payload has {len(message.payload)} bytes, expected {session.payload_bytes}"
            )
        if message.sequence <= session.sequence:
            raise protocol.MalformedMessage(
                f"sequence must exceed {session.sequence}, got {message.sequence}"
            )
        if self._sends_requests and message.sequence > self._scheduler.tick:
            raise protocol.MalformedMessage(
                f"sequence {message.sequence} was not requested: the last tick is {self._scheduler.tick}"
            )
        self._sessions.update_robot_state(session, message, now_ns)
        if session in self._pending_payloads:
            self._discard_pending_observation(session, now_ns)
        is_first = session.sequence < 0
        interval_ns = message.time_ns - session.timestamp_ns
        period_count = session.record_observation(message, now_ns)
        if not (self._sends_requests or is_first):
            self._scheduler.record_tick(period_count, interval_ns)
        self._pending_payloads[session] = message.payload
        self.pending_reply_count -= 1

    def process_observations(self, now_ns: int) -> None:
        """Answer the observations that have arrived."""
        if not self._pending_payloads:
            return
        pending_payloads = self._pending_payloads
        self._pending_payloads = {}
        driven_payloads = {}
        driven_values = []
        for session, payload in pending_payloads.items():
            if session.state in MOVING_STATES and not session.halted:
                values = session.select_policy_channels(payload)
                if is_finite_float32(values):
                    driven_payloads[session] = payload
                    driven_values.append(values)
                    continue
                self._send_fault(session, Fault.OBSERVATION_NOT_FINITE)
            self._skip_observation(session, payload, now_ns)
        if driven_payloads:
            shape = len(driven_values), self._observation_dim
            observations = np.ndarray(shape, WIRE_DTYPE, b"".join(driven_values))
            self._compute_and_send_actions(driven_payloads, observations, now_ns)

    def send_due_actions(self, now_ns: int) -> None:
        """Send the actions whose injected delay has passed."""
        while self._delayed_actions and self._delayed_actions[0][0] <= now_ns:
            _, _, session, frame = heapq.heappop(self._delayed_actions)
            if not session.halted:
                self._send_frame(session.address, frame)
        self.next_action_due_ns = self._delayed_actions[0][0] if self._delayed_actions else NEVER_NS

    def _compute_and_send_actions(
        self, payloads: dict[RobotSession, bytes], observations: Array, now_ns: int
    ) -> None:
        policy_runner = self._policy_runner
        pipeline = policy_runner.pipeline
        sessions = list(payloads)
        tick_numbers = []
        for index, session in enumerate(sessions):
            if session.episode != session.driven_episode:
                self._begin_episode(session, observations[index])
            tick_numbers.append(session.sequence - session.first_sequence)
        ticks = np.array(tick_numbers)
        first_row = sessions[0].row
        rows: Rows = slice(first_row, first_row + 1)
        if len(sessions) > 1:
            rows = np.array([session.row for session in sessions])
        decision = policy_runner.compute_actions(rows, ticks, observations, now_ns)
        setpoint_bytes = pipeline.setpoints[rows].tobytes() if self._has_commands else b""
        action_bytes = decision.actions.tobytes()
        send = partial(self._send_actions, sessions, action_bytes, setpoint_bytes)
        sent_actions, delays_ns = pipeline.finish_tick(rows, ticks, decision.actions, send)
        if self._recorder.is_active:
            noisy_bytes = decision.inputs[:, : self._observation_dim].tobytes()
            signals = [noisy_bytes, setpoint_bytes, action_bytes, sent_actions.tobytes()]
            is_blended = decision.is_blended or [False] * len(sessions)
            self._recorder.record_ticks(now_ns, payloads, signals, delays_ns.tolist(), is_blended)

    def _send_actions(
        self,
        sessions: list[RobotSession],
        policy_actions: bytes,
        setpoints: bytes,
        limited_actions: Array,
        delays_ns: Array,
    ) -> None:
        """`policy_actions` and `setpoints` are float32 matrices. The limits would hide an infinity."""
        action_size = len(policy_actions) // len(sessions)
        setpoint_size = len(setpoints) // len(sessions)
        actions = limited_actions.tobytes()
        for index, delay_ns in enumerate(delays_ns.tolist()):
            session = sessions[index]
            action_range = slice(index * action_size, (index + 1) * action_size)
            if not is_finite_float32(policy_actions[action_range]):
                self._send_fault(session, Fault.ACTION_NOT_FINITE)
                continue
            if session.action_indices is None:
                action = actions[action_range]
            else:
                action = limited_actions[index].take(session.action_indices).tobytes()
            payload = action + setpoints[index * setpoint_size : (index + 1) * setpoint_size]
            self._send_action(session, payload, delay_ns)
            if session.feedback:
                tick = session.sequence - session.first_sequence
                session.feedback.add_sent_action(session.sequence, tick, action)

    def _begin_episode(self, session: RobotSession, observation: Array) -> None:
        session.driven_episode = session.episode
        session.first_sequence = session.sequence
        self._policy_runner.begin_episode(session.row, session.episode, observation)
        if session.feedback:
            session.feedback.reset()

    def _end_episode(self, session: RobotSession) -> None:
        if session.driven_episode >= 0:
            session.driven_episode = -1
            self._policy_runner.end_episode(session.row)

    def _send_action(self, session: RobotSession, payload: bytes, delay_ns: int) -> None:
        frame = protocol.encode_message(
            MessageType.ACTION,
            session.session_id,
            payload,
            flags=protocol.VOID_FLAG if delay_ns == LOST_DELAY_NS else 0,
            episode=session.episode,
            sequence=session.sequence,
            delay_ns=max(delay_ns, 0),
        )
        if delay_ns <= 0 or self._is_lockstep:
            self._send_frame(session.address, frame)
            return
        # The delay adds to the inference time, and no action overtakes an earlier one.
        due_ns = max(clock.now_ns() + delay_ns, session.last_action_due_ns)
        session.last_action_due_ns = due_ns
        heapq.heappush(self._delayed_actions, (due_ns, next(self._heap_counter), session, frame))
        self.next_action_due_ns = self._delayed_actions[0][0]

    def _skip_observation(self, session: RobotSession, payload: bytes, now_ns: int) -> None:
        self._end_episode(session)
        if not self._sends_requests:  # without requests, this is the robot's only heartbeat
            self._sessions.send_message(
                session,
                MessageType.ACTION,
                flags=protocol.VOID_FLAG,
                episode=session.episode,
                sequence=session.sequence,
            )
        self._recorder.record_idle_tick(now_ns, session, payload)

    def _discard_pending_observation(self, session: RobotSession, now_ns: int) -> None:
        """Record an observation that gets no answer, since it may show a fault."""
        payload = self._pending_payloads.pop(session, None)
        if payload is not None:
            self._recorder.record_idle_tick(now_ns, session, payload)

    def _release_session(self, session: RobotSession, now_ns: int) -> None:
        self._discard_pending_observation(session, now_ns)
        self._end_episode(session)

    def _send_fault(self, session: RobotSession, fault: Fault) -> None:
        self._sessions.send_message(
            session, MessageType.STOP, flags=protocol.encode_status(GuardState.FAULTED, fault)
        )
