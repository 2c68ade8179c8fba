"""Executes admin commands between ticks. A command that takes time is started here and polled later."""

import itertools
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field

from ...core.errors import BadInput, OntickError, make_unknown_name_error
from ...core.policy.onnx_policy import Actor
from ...core.realtime.clock import to_ns, to_period_ns
from ...core.transport import protocol
from ...core.transport.protocol import STOPPED_STATES, Message, MessageType
from ..policy_loader import PolicyLoader
from ..policy_runner import PolicyRunner
from ..recorder.recorder import Recorder
from ..robot_session import RobotSession
from ..session_manager import SessionManager
from .learner_lease import LearnerLease
from .messages import (
    SWAP_TIMEOUT_S,
    Arm,
    Learn,
    Reply,
    Request,
    SetPoints,
    Snapshot,
    StatusRequest,
    Stop,
    Swap,
    decode_request,
)

type ReplyCallback = Callable[[Reply], None]

ACK_TIMEOUT_S = 1.0
_MAX_OUTGOING_POLICIES = 2
"""Each policy in a blend runs on every tick, so a further swap waits until one of them has faded out."""


@dataclass
class _PendingCommand:
    """An arm or a stop that robots have yet to acknowledge."""

    kind: MessageType
    unacknowledged: list[RobotSession]
    send_reply: ReplyCallback
    deadline_ns: int
    lost: list[RobotSession]
    acknowledged_names: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass
class _PendingSwap:
    actor: Future[Actor]
    send_reply: ReplyCallback
    deadline_ns: int


class AdminHandler:
    """Replies to an arm or a stop only when the robots have acknowledged it, or its timeout has passed."""

    def __init__(
        self,
        sessions: SessionManager,
        policy_runner: PolicyRunner,
        recorder: Recorder,
        loader: PolicyLoader,
        create_snapshot: Callable[[int], Snapshot],
    ) -> None:
        self._sessions = sessions
        self._policy_runner = policy_runner
        self._recorder = recorder
        self._loader = loader
        self._create_snapshot = create_snapshot
        self._ack_timeout_ns = to_ns(ACK_TIMEOUT_S) + min(to_period_ns(policy_runner.rate_hz), to_ns(1))
        self._tokens = itertools.count(1)
        self._pending_commands: dict[int, _PendingCommand] = {}
        self._pending_swap: _PendingSwap | None = None
        self._learner_lease = LearnerLease(sessions, policy_runner, recorder)
        sessions.close_callbacks.append(self._handle_closed_session)

    @property
    def is_busy(self) -> bool:
        """Whether `poll_pending` has a command to complete."""
        return bool(self._pending_commands or self._pending_swap)

    def handle_request(self, message: Message, send_reply: ReplyCallback, now_ns: int) -> None:
        """Execute an ADMIN message. `send_reply` is called exactly once, now or later."""
        request = decode_request(message)
        try:
            # A controller that was frozen must not execute old commands. A stop is always safe.
            if not isinstance(request, StatusRequest | Stop) and now_ns > message.time_ns:
                raise OntickError("the command expired before the controller could act on it")
            self._execute_request(request, send_reply, now_ns)
        except OntickError as error:
            send_reply(_create_error_reply(error))

    def stop_robots(self, name: str | None, send_reply: ReplyCallback, now_ns: int) -> None:
        """Stop the robots that `name` matches. The reply is an error if one of them may still be moving."""
        sessions = [session for session in self._sessions.connected.values() if session.matches_name(name)]
        lost = [session for session in self._sessions.lost if session.matches_name(name)]
        for session in sessions:
            session.halted = True
        self._send_command(MessageType.STOP, sessions, lost, send_reply, now_ns)

    def handle_ack(self, session: RobotSession, message: Message) -> None:
        """Process a robot's ACK, whose state `session` already holds."""
        token = message.time_ns
        refusal = protocol.decode_payload(message, protocol.Reason).refused
        # A robot answers in order, so this state is at least as new as that ARM.
        if session.pending_arm_token is not None and token >= session.pending_arm_token:
            session.pending_arm_token = None
        command = self._pending_commands.get(token)
        if command is None or session not in command.unacknowledged:
            return
        if command.kind is MessageType.STOP and session.state not in STOPPED_STATES:
            refusal = refusal or f"it is still {session.state.name.lower()}"
        self._record_acknowledgement(token, session, refusal)

    def poll_pending(self, now_ns: int) -> None:
        """Fail the commands that have timed out, and complete a swap whose policy has loaded."""
        for token, command in list(self._pending_commands.items()):
            if now_ns >= command.deadline_ns:
                self._complete_command(token)
        self._learner_lease.expire_if_due(now_ns)
        self._loader.release_policies(self._policy_runner.pop_unused_policies())
        swap = self._pending_swap
        if swap is None:
            return
        if swap.actor.done() and (error := swap.actor.exception()):
            reply = _create_error_reply(error)
        elif now_ns >= swap.deadline_ns:
            reply = Reply(f"the swap was cancelled: it could not begin within {SWAP_TIMEOUT_S:g} s")
        elif swap.actor.done() and len(self._policy_runner.replaced_policies) < _MAX_OUTGOING_POLICIES:
            self._policy_runner.swap_policy(swap.actor.result())
            self._recorder.record_swap(now_ns, self._policy_runner.actor.policy)
            reply = Reply()
        else:
            return
        self._pending_swap = None
        swap.send_reply(reply)

    def _execute_request(self, request: Request, send_reply: ReplyCallback, now_ns: int) -> None:
        connected = self._sessions.connected.values()
        match request:
            case StatusRequest():
                send_reply(Reply(snapshot=self._create_snapshot(now_ns)))
            case Stop(name, dismissed_ids):
                _find_sessions([*connected, *self._sessions.lost], name)
                for session in list(self._sessions.lost):
                    if session.matches_name(name) and session.session_id in dismissed_ids:
                        self._sessions.remove_lost_robot(session, "dismissed", now_ns)
                self.stop_robots(name, send_reply, now_ns)
            case Arm(session_id, episode):
                self._arm_robot(session_id, episode, send_reply, now_ns)
            case SetPoints(name, values):
                sessions = _find_sessions(connected, name)
                self._policy_runner.set_commands([session.row for session in sessions], values, now_ns)
                send_reply(Reply(robots=tuple(session.name for session in sessions)))
            case Learn():
                send_reply(Reply(entries=self._learner_lease.renew_lease(request, now_ns)))
            case Swap(path, learner_id):
                self._learner_lease.validate_swap(learner_id)
                if self._pending_swap:
                    raise OntickError("another swap is in progress")
                actor = self._loader.load_policy(path, len(connected))
                self._pending_swap = _PendingSwap(actor, send_reply, now_ns + to_ns(SWAP_TIMEOUT_S))

    def _arm_robot(self, session_id: int, episode: int, send_reply: ReplyCallback, now_ns: int) -> None:
        for session in self._sessions.connected.values():
            if (session.session_id, session.episode) == (session_id, episode):
                break
        else:
            raise OntickError(
                "the robot has restarted or moved since the arm was sent; check it, and arm again"
            )
        if session.sequence < 0:
            raise OntickError(f"robot {session.name!r} has sent no observation yet")
        if session.state in STOPPED_STATES:
            session.halted = False
            self._send_command(MessageType.ARM, [session], [], send_reply, now_ns)
        elif session.halted:
            raise OntickError(f"robot {session.name!r} has yet to stop")
        else:
            send_reply(Reply(robots=(session.name,)))

    def _send_command(
        self,
        kind: MessageType,
        sessions: list[RobotSession],
        lost: list[RobotSession],
        send_reply: ReplyCallback,
        now_ns: int,
    ) -> None:
        token = next(self._tokens)
        deadline_ns = now_ns + self._ack_timeout_ns
        self._pending_commands[token] = _PendingCommand(kind, sessions, send_reply, deadline_ns, lost)
        for session in sessions:
            self._sessions.send_message(session, kind, sequence=max(session.sequence, 0), time_ns=token)
        for session in sessions:
            self._recorder.record_event(now_ns, session, kind.name.lower())
            if kind is MessageType.ARM:
                session.pending_arm_token = token
        if not sessions:
            self._complete_command(token)

    def _handle_closed_session(self, session: RobotSession, now_ns: int) -> None:
        """A BYE with a stopped state acknowledges the stops that crossed it on the wire."""
        if session.may_be_moving or not session.has_sent_bye:
            return
        for token, command in list(self._pending_commands.items()):
            if command.kind is MessageType.STOP and session in command.unacknowledged:
                self._record_acknowledgement(token, session, "")

    def _record_acknowledgement(self, token: int, session: RobotSession, refusal: str) -> None:
        command = self._pending_commands[token]
        command.unacknowledged.remove(session)
        if refusal:
            command.errors.append(f"robot {session.name!r} refused to {command.kind.name.lower()}: {refusal}")
        else:
            command.acknowledged_names.append(session.name)
        if not command.unacknowledged:
            self._complete_command(token)

    def _complete_command(self, token: int) -> None:
        command = self._pending_commands.pop(token)
        errors = command.errors
        if command.unacknowledged or command.lost:
            names = _format_names(command.unacknowledged + command.lost)
            errors.insert(0, f"the {command.kind.name.lower()} was NOT acknowledged by {names}")
        if command.lost:
            errors.append(
                f"the connection to {_format_names(command.lost)} was lost while armed "
                "(once a robot is at rest, run 'ontick stop ROBOT --dismiss')"
            )
        command.send_reply(Reply("; ".join(errors), robots=tuple(command.acknowledged_names)))


def _find_sessions(sessions: Collection[RobotSession], name: str | None) -> list[RobotSession]:
    if not sessions:
        raise OntickError("no robot is connected")
    if matches := [session for session in sessions if session.matches_name(name)]:
        return matches
    raise make_unknown_name_error("robot", name, (session.name for session in sessions))


def _format_names(sessions: list[RobotSession]) -> str:
    return ", ".join(repr(session.name) for session in sessions)


def _create_error_reply(error: BaseException) -> Reply:
    return Reply(protocol.sanitize_text(str(error) or repr(error)), bad_input=isinstance(error, BadInput))
