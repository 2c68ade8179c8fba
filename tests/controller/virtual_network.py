"""The real controller and real robot sessions, connected by queues and driven by a virtual clock."""

import itertools
import threading
from collections import deque
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from unittest import mock

import msgspec

from ontick.controller.admin.messages import StatusRequest
from ontick.controller.controller import Controller
from ontick.controller.policy_loader import PolicyLoader
from ontick.controller.policy_runner import PolicyRunner
from ontick.controller.recorder.recorder import Recorder
from ontick.controller.tick_scheduler import TickScheduler
from ontick.core.realtime.clock import NEVER_NS, to_period_ns
from ontick.core.transport import protocol
from ontick.core.transport.handshake import Welcome
from ontick.core.transport.protocol import MessageType
from ontick.robot_bridge.client import RobotClient
from ontick.robot_bridge.guard import GuardTimeouts
from ontick.robot_bridge.session import ClientSession, DefaultTickHandler


class BlockingLoader(PolicyLoader):
    """Waits for each load, so that a swap takes no virtual time."""

    def load_policy(self, path, batch_size):
        future = super().load_policy(path, batch_size)
        futures.wait([future])
        return future


class VirtualNetwork(ExitStack):
    """Time passes only in `advance_ticks`, and by a nanosecond for each message."""

    def __init__(self, policy, config):
        super().__init__()
        self.now_ns = 10**12
        self.processes = []
        self.connections = {}
        self.session_ids = itertools.count(1)
        self.enter_context(mock.patch("ontick.robot_bridge.session.now_ns", self.get_time_ns))
        policy_runner = PolicyRunner(policy, config)
        self.period_ns = to_period_ns(policy_runner.rate_hz)
        scheduler = TickScheduler(config.clock, policy_runner.rate_hz)
        loader = self.enter_context(closing(BlockingLoader(policy_runner, scheduler, "lockstep")))
        recorder = Recorder(config, policy, policy_runner.rate_hz)
        self.controller = Controller(self._send_to_robot, policy_runner, scheduler, loader, recorder, config)

    def get_time_ns(self):
        return self.now_ns

    def start_robot(self, robot, config):
        process = RobotProcess(self, robot, config)
        self.processes.append(process)
        return process

    def advance_ticks(self, tick_count):
        for _ in range(tick_count):
            self.now_ns += self.period_ns
            self.controller.start_tick_if_due(self.now_ns)
            self.deliver_messages()

    def deliver_messages(self):
        """Run every process that is not hung, until it has no message left."""
        running = [process for process in self.processes if not process.is_hung]
        while True:
            for process in running:
                process.run_iteration()
            self.controller.dispatcher.process_observations(self.now_ns)
            self.controller.run_housekeeping(self.now_ns)
            if not any(process.connection.inbox for process in running):
                return

    def send_request(self, request, on_reply=lambda reply: None):
        """Return a list that holds the reply, once there is one."""
        replies = []

        def store_reply(reply):
            replies.append(reply)
            on_reply(reply)

        frame = protocol.encode_message(
            MessageType.ADMIN, 0, msgspec.msgpack.encode(request), time_ns=NEVER_NS
        )
        self.controller.admin.handle_request(protocol.decode_message(frame), store_reply, self.now_ns)
        self.deliver_messages()
        return replies

    def get_robots(self):
        return self.send_request(StatusRequest())[0].snapshot.robots

    def _send_to_robot(self, address, frame):
        self.connections[address].inbox.append(protocol.decode_message(frame))


class VirtualConnection:
    """The interface of `robot_bridge.connection.Connection`."""

    def __init__(self, network):
        self._network = network
        self.session_id = next(network.session_ids)
        self._address = self.session_id.to_bytes(8)
        self.inbox = deque()
        network.connections[self._address] = self

    def wait(self, *_, **__):
        """Return at once: the network decides when a process runs."""

    def receive(self):
        while self.inbox:
            yield self.inbox.popleft()

    def send(self, kind, payload=b"", **header):
        network = self._network
        network.now_ns += 1
        message = protocol.decode_message(protocol.encode_message(kind, self.session_id, payload, **header))
        with suppress(protocol.MalformedMessage):  # as the event loop does
            network.controller.handle_robot_message(self._address, None, message, network.now_ns)


class RobotProcess:
    """Does what `RobotClient.run` does, one iteration at a time."""

    def __init__(self, network, robot, config):
        self._network = network
        self.robot = robot
        self.config = config
        self.restart_process()

    def restart_process(self):
        """Replace the process without a BYE, as after SIGKILL."""
        self.is_hung = False
        self._client = RobotClient(self.robot, self.config, threading.Event())
        self._client.stop_robot()
        self._client.is_initialized = True
        self._connect()

    def run_iteration(self):
        self.session.run_iteration()
        if self.session.is_over:
            self.connection.send(MessageType.BYE, protocol.encode_reason())
            self._connect()

    def _connect(self):
        self.connection = VirtualConnection(self._network)
        self.connection.send(MessageType.HELLO, msgspec.json.encode(self._client.hello))
        welcome = protocol.decode_payload(self.connection.inbox.popleft(), Welcome)
        timeouts = GuardTimeouts.from_session(welcome, self.config)
        self.session = ClientSession(self._client, self.connection, welcome, timeouts, DefaultTickHandler())
