"""Robots whose behavior is known."""

import json
import time

from ontick import Channel
from ontick.core.realtime.clock import now_ns, to_ns
from ontick.core.transport import protocol
from ontick.core.transport.endpoint import Endpoint
from ontick.core.transport.keys import ConnectionConfig
from ontick.core.transport.poller import Poller
from ontick.core.transport.protocol import MessageType
from ontick.core.transport.sockets import connect_to_controller
from tests.support.waiting import wait_until

COUNT_CHANNELS = (Channel("count", "1"),)
ECHO_CHANNELS = (Channel("echo", "1", -1e7, 1e7),)
_SEND_TIMEOUT_S = 2


class CountingRobot:
    """A physical robot that reads 0, 1, 2, ... Under the echo policy, each action names its observation."""

    observations = COUNT_CHANNELS
    actions = ECHO_CHANNELS

    def __init__(self):
        self.reads = []
        """The time of each read."""
        self.applied = []
        """The time and the values of each action."""
        self.stops = []
        """The time and the mode of each stop."""
        self.create_observation = lambda count: [count]

    def read(self):
        self.reads.append(time.monotonic())
        return self.create_observation(len(self.reads) - 1)

    def apply(self, action):
        self.applied.append((time.monotonic(), *action.tolist()))

    def rehearse(self):
        pass

    def stop(self, mode):
        self.stops.append((time.monotonic(), mode))

    def wait_for_actions(self, count=3):
        """Wait until `count` more actions have been applied, and return True."""
        expected_count = len(self.applied) + count
        return wait_until(lambda: len(self.applied) >= expected_count)

    def find_invalid_actions(self, max_age_s):
        """Return the echoes that were expired, repeated, or from before the robot last stopped."""
        invalid_counts = []
        previous_count = -1
        for apply_time_s, count in self.applied:
            read_time_s = self.reads[int(count)]
            spans_stop = any(read_time_s < stop_time_s < apply_time_s for stop_time_s, _ in self.stops)
            if apply_time_s - read_time_s > max_age_s or count <= previous_count or spans_stop:
                invalid_counts.append(count)
            previous_count = count
        return invalid_counts


def encode_hello(name):
    """Return the HELLO payload of a robot for the echo policy, with only the fields that are required."""
    hello = {
        "name": name,
        "observations": [{"name": "count", "unit": "1"}],
        "actions": [{"name": "echo", "unit": "1", "low": -1, "high": 1}],
    }
    return json.dumps(hello).encode()


class RawClient:
    """A bare socket to a controller, for messages that a correct robot never sends."""

    def __init__(self, session=7, **connection_options):
        config = ConnectionConfig(**connection_options)
        self.transport = connect_to_controller(config, Endpoint.parse(config.endpoint))
        self.session = session

    def send(self, kind, payload=b"", **header):
        if not self.send_frames([protocol.encode_message(kind, self.session, payload, **header)]):
            raise TimeoutError

    def receive(self, *kinds):
        """Return the next message of one of `kinds`, and discard the others."""
        deadline_ns = now_ns() + to_ns(5)
        while now_ns() < deadline_ns:
            Poller(self.transport).wait(deadline_ns)
            frame = self.transport.receive()
            if frame and (message := protocol.decode_message(frame)).kind in kinds:
                return message
        raise TimeoutError

    def send_hello(self, name):
        self.send(MessageType.HELLO, encode_hello(name))

    def open_session(self, name="peer"):
        """Send a HELLO, and return the WELCOME or the BYE that answers it."""
        self.send_hello(name)
        return self.receive(MessageType.WELCOME, MessageType.BYE)

    def send_frames(self, frames, timeout_s=_SEND_TIMEOUT_S):
        """Send `frames` until one times out. Return how many were sent."""
        sent_count = 0
        for frame in frames:
            deadline_s = time.monotonic() + timeout_s
            while not (self.transport.send(frame) or self.transport.send(frame, 0.01)):
                if time.monotonic() > deadline_s:
                    return sent_count
                while self.transport.receive():  # a closed Unix connection is replaced once it is read out
                    pass
            sent_count += 1
        return sent_count

    def close(self):
        self.transport.close()
