"""The controller's one event loop, for all three clocks."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from ..core.errors import OntickError
from ..core.files import validate_new_path
from ..core.logger import logger
from ..core.policy.onnx_policy import Policy
from ..core.realtime import clock
from ..core.realtime.clock import NEVER_NS, to_ns, to_period_ns
from ..core.realtime.process import realtime_context
from ..core.transport import protocol
from ..core.transport.endpoint import Endpoint
from ..core.transport.interface import Envelope, ServerTransport
from ..core.transport.poller import REPLY_SPIN_NS, Poller
from ..core.transport.protocol import Message, MessageType
from .admin.messages import Reply
from .config import ServeConfig
from .controller import Controller
from .network.listener import Listener
from .network.rate_limiter import INVALID_MESSAGE_COST_NS, RateLimiter
from .policy_loader import PolicyLoader
from .policy_runner import PolicyRunner
from .realtime import realtime_priority
from .recorder.recorder import Recorder
from .tick_scheduler import TickScheduler

_HOUSEKEEPING_INTERVAL_NS = to_ns(0.05)
_POLL_INTERVAL_NS = to_ns(0.005)
_MAX_SLOW_TICKS = 16


class ServeReport(msgspec.Struct, frozen=True):
    """The controller's timing over a whole run."""

    ticks: int
    missed_ticks: int
    period_error_p99_s: float | None
    dropped_records: int


def serve(
    policy: Policy, config: ServeConfig, stop: threading.Event, ready: Callable[[], None] = lambda: None
) -> ServeReport:
    """Serve until `stop` is set, then stop the robots.

    Raises OntickError if a robot may still be moving, or if the recording could not be written.
    """
    endpoint = Endpoint.parse(config.endpoint)
    policy_runner = PolicyRunner(policy, config)
    scheduler = TickScheduler(config.clock, policy_runner.rate_hz)
    if config.record:
        validate_new_path(config.record)
    with ExitStack() as stack:
        stack.enter_context(realtime_context(stop))
        listener = stack.enter_context(closing(Listener(endpoint, config.keys)))
        with realtime_priority(config):
            pass  # a refusal must come before the recording is created, and helpers must not inherit these
        loader = stack.enter_context(closing(PolicyLoader(policy_runner, scheduler, config.clock)))
        recorder = stack.enter_context(closing(Recorder(config, policy, policy_runner.rate_hz)))
        stack.enter_context(realtime_priority(config))
        controller = Controller(
            listener.robot_socket.send, policy_runner, scheduler, loader, recorder, config
        )
        logger.info("serving %s at %g Hz on %s", policy.source, policy_runner.rate_hz, endpoint)
        ready()
        stop_error = EventLoop(listener, controller).run(stop)
    if stop_error or recorder.error:
        raise OntickError("; ".join(filter(None, (stop_error, recorder.error))))
    return ServeReport(
        ticks=scheduler.tick_count,
        missed_ticks=scheduler.missed_tick_count,
        period_error_p99_s=scheduler.period_errors.compute_percentile_s(99),
        dropped_records=recorder.dropped_count,
    )


class EventLoop:
    """Waits on the sockets and the clock, and passes each event to a `Controller`."""

    def __init__(self, listener: Listener, controller: Controller) -> None:
        self._robot_socket = listener.robot_socket
        self._admin_socket = listener.admin_socket
        self._poller = Poller(self._admin_socket, self._robot_socket)
        self._rate_limiters = {self._robot_socket: RateLimiter(), self._admin_socket: RateLimiter()}
        self._controller = controller
        self._dispatcher = controller.dispatcher
        self._is_lockstep = controller.config.clock == "lockstep"
        # A robot may send at twice the rate before it counts as flooding. In lockstep there is no rate.
        cost_ns = min(to_period_ns(controller.policy_runner.rate_hz), INVALID_MESSAGE_COST_NS) // 2
        self._observation_cost_ns = 0 if self._is_lockstep else cost_ns
        self._housekeeping_due_ns = 0
        self._spin_until_ns = 0
        self._quick_reply_deadline_ns = 0
        self._slow_tick_count = 0
        """The ticks since every robot last answered within `REPLY_SPIN_NS`."""
        self._sleeps_between_ticks = to_period_ns(controller.policy_runner.rate_hz) > REPLY_SPIN_NS
        self._is_closing = False

    def run(self, stop: threading.Event) -> str:
        """Run until `stop` is set, then stop the robots. Return the error of that stop, or ""."""
        try:
            while not stop.is_set():
                self._run_iteration()
        finally:
            stop_error = self._stop_robots()
        return stop_error

    def _run_iteration(self) -> None:
        controller = self._controller
        dispatcher = self._dispatcher
        due_ns = min(controller.scheduler.deadline_ns, dispatcher.next_action_due_ns)
        housekeeping_ns = self._housekeeping_due_ns
        if due_ns - housekeeping_ns < REPLY_SPIN_NS:  # it would delay the deadline, so it runs afterwards
            housekeeping_ns = NEVER_NS
        spin_until_ns = self._spin_until_ns if dispatcher.pending_reply_count > 0 or self._is_lockstep else 0
        readable_socket = self._poller.wait(
            min(due_ns, housekeeping_ns), precise=due_ns < housekeeping_ns, spin_until_ns=spin_until_ns
        )
        now_ns = clock.now_ns()
        if now_ns >= controller.scheduler.deadline_ns:
            self._start_tick(now_ns)
        if now_ns >= dispatcher.next_action_due_ns:
            dispatcher.send_due_actions(now_ns)
        if readable_socket is not None:
            # Reading is bounded, so that no peer can keep the loop from its deadline.
            self._read_messages(self._robot_socket, 64 + 4 * len(controller.sessions.connected))
            dispatcher.process_observations(clock.now_ns())
            if dispatcher.pending_reply_count == 0 and now_ns < self._quick_reply_deadline_ns:
                self._slow_tick_count = 0
        if readable_socket is self._admin_socket:
            self._read_messages(self._admin_socket, 4)
        if self._is_lockstep:
            self._spin_until_ns = clock.now_ns() + REPLY_SPIN_NS
        if now_ns >= self._housekeeping_due_ns:
            self._run_housekeeping(now_ns)

    def _start_tick(self, now_ns: int) -> None:
        if not self._controller.start_tick_if_due(now_ns):
            return
        self._quick_reply_deadline_ns = clock.now_ns() + REPLY_SPIN_NS
        # A robot that reads for milliseconds gains nothing from polling, or from caches that are warmed now.
        # Sleeping delays the reply too, so an occasional tick polls, to find a robot that has become quick.
        if self._slow_tick_count < _MAX_SLOW_TICKS or self._slow_tick_count % _MAX_SLOW_TICKS == 0:
            self._spin_until_ns = self._quick_reply_deadline_ns
            if self._sleeps_between_ticks:
                self._controller.policy_runner.warm_up()
        self._slow_tick_count += 1

    def _run_housekeeping(self, now_ns: int) -> None:
        self._controller.run_housekeeping(now_ns)
        for rate_limiter in self._rate_limiters.values():
            rate_limiter.prune_expired(now_ns)
        interval_ns = _POLL_INTERVAL_NS if self._controller.admin.is_busy else _HOUSEKEEPING_INTERVAL_NS
        self._housekeeping_due_ns = now_ns + interval_ns

    def _read_messages(self, transport: ServerTransport, max_count: int) -> None:
        while max_count > 0 and (envelope := transport.receive()):
            now_ns = clock.now_ns()
            was_awaiting_replies = self._dispatcher.pending_reply_count > 0
            try:
                cost_ns = self._dispatch_message(
                    transport, envelope, protocol.decode_message(envelope.frame), now_ns
                )
            except protocol.MalformedMessage:
                cost_ns = INVALID_MESSAGE_COST_NS
                if (rejection := protocol.encode_version_rejection(envelope.frame)) is not None:
                    transport.send(envelope.sender, rejection)
            max_count -= 1 if cost_ns < INVALID_MESSAGE_COST_NS else 32  # a flood must not delay the actions
            if cost_ns and self._rate_limiters[transport].consume_budget(envelope.sender, cost_ns, now_ns):
                transport.disconnect(envelope)
                self._handle_flood(transport, envelope, now_ns)
            if was_awaiting_replies and self._dispatcher.pending_reply_count == 0:
                return  # the last robot has answered, and reading more would only delay its action

    def _dispatch_message(
        self, transport: ServerTransport, envelope: Envelope, message: Message, now_ns: int
    ) -> int:
        """Process a message, and return its cost against its connection's budget."""
        if self._is_closing and message.kind in (MessageType.ADMIN, MessageType.HELLO):
            return INVALID_MESSAGE_COST_NS
        if message.kind == MessageType.ADMIN:
            send_reply = partial(_send_reply, transport, envelope.sender, message.sequence)
            if transport is self._admin_socket or (envelope.identity and envelope.identity.role == "admins"):
                self._controller.admin.handle_request(message, send_reply, now_ns)
                return 0
            send_reply(Reply("admin commands need the owner's socket or an admin key"))
            return INVALID_MESSAGE_COST_NS
        if transport is self._admin_socket:
            return INVALID_MESSAGE_COST_NS
        if self._controller.handle_robot_message(envelope.sender, envelope.identity, message, now_ns):
            return self._observation_cost_ns
        return 5 * INVALID_MESSAGE_COST_NS if message.kind == MessageType.HELLO else INVALID_MESSAGE_COST_NS

    def _handle_flood(self, transport: ServerTransport, envelope: Envelope, now_ns: int) -> None:
        sessions = self._controller.sessions
        session = sessions.connected.get(envelope.sender) if transport is self._robot_socket else None
        if session and session.identity == envelope.identity:
            sessions.close_session(session, "it flooded the controller", now_ns)
        else:
            detail = "a peer that flooded the controller"
            self._controller.recorder.record_event(now_ns, None, "disconnected", detail)

    def _stop_robots(self) -> str:
        self._is_closing = True
        admin = self._controller.admin
        sessions = self._controller.sessions
        replies: list[Reply] = []
        admin.stop_robots(None, replies.append, clock.now_ns())
        poller = Poller(self._robot_socket)
        while not replies:
            poller.wait(clock.now_ns() + _POLL_INTERVAL_NS)
            self._read_messages(self._robot_socket, 64)
            admin.poll_pending(clock.now_ns())
        for session in list(sessions.connected.values()):
            sessions.close_session(session, "", clock.now_ns())
        return f"{replies[0].error}; only the robot's own watchdog can stop it" if replies[0].error else ""


def _send_reply(transport: ServerTransport, address: bytes, sequence: int, reply: Reply) -> None:
    payload = msgspec.msgpack.encode(reply)
    transport.send(
        address,
        protocol.encode_message(MessageType.ADMIN, 0, payload, sequence=sequence, time_ns=clock.now_ns()),
    )
