"""A `SessionManager` and an `ActionDispatcher` without sockets, for messages that a test constructs."""

import struct
from collections import defaultdict
from unittest import mock

import msgspec

from ontick.controller.action_dispatcher import ActionDispatcher
from ontick.controller.policy_runner import PolicyRunner
from ontick.controller.recorder.recorder import Recorder
from ontick.controller.session_manager import SessionManager
from ontick.controller.tick_scheduler import TickScheduler
from ontick.core.transport import protocol
from ontick.core.transport.handshake import Hello
from ontick.core.transport.protocol import GuardState, MessageType
from tests.support.fake_robots import COUNT_CHANNELS, ECHO_CHANNELS


def create_message(kind, session_id, payload, **header):
    return protocol.decode_message(protocol.encode_message(kind, session_id, payload, **header))


class OfflineController:
    """Each robot's address is its name. `recorder` is a mock, and the time is `now_ns`."""

    def __init__(self, policy, config):
        self.now_ns = 10**12
        self._outboxes = defaultdict(list)
        self.recorder = mock.create_autospec(Recorder, instance=True)
        self.recorder.is_active = True
        policy_runner = PolicyRunner(policy, config)
        self.scheduler = TickScheduler(config.clock, policy_runner.rate_hz)
        self.sessions = SessionManager(
            self._store_frame, policy_runner, self.recorder, self.scheduler, config
        )
        self.dispatcher = ActionDispatcher(
            self.sessions, policy_runner, self.recorder, self.scheduler, config.clock
        )

    def send_hello(self, name, session_id=1, identity=None, observations=COUNT_CHANNELS):
        """Return the session at the robot's address, or None."""
        payload = msgspec.json.encode(Hello(name, observations, ECHO_CHANNELS))
        message = create_message(MessageType.HELLO, session_id, payload)
        self.sessions.handle_hello(name.encode(), identity, message, self.now_ns)
        return self.sessions.connected.get(name.encode())

    def open_session(self, name):
        """Return a new session, and discard its WELCOME."""
        session = self.send_hello(name)
        self.pop_messages(name)
        return session

    def send_observation(self, session, sequence, values=(0,), state=GuardState.RUNNING):
        payload = struct.pack(f"<{len(values)}f", *values)
        message = create_message(
            MessageType.OBSERVATION, session.session_id, payload, flags=state, sequence=sequence
        )
        self.dispatcher.handle_observation(session, message, self.now_ns)

    def pop_messages(self, name):
        """Return the messages that were sent to a robot since the last call."""
        return self._outboxes.pop(name.encode(), [])

    def _store_frame(self, address, frame):
        self._outboxes[address].append(protocol.decode_message(frame))
