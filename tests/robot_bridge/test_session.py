"""The robot's side of the wire, against a socket that the test drives as the controller."""

import json
import struct
import time

import numpy as np
import pytest
import zmq

from ontick import Channel, HardwareFault
from ontick.core.transport import protocol
from ontick.core.transport.protocol import Fault, GuardState, MessageType
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime


class ScriptedController:
    """Sends only the messages that a test asks for. Its rate is low, so that no action expires."""

    def __init__(self, harness, runtime_dir):
        self.endpoint = f"ipc://{runtime_dir}/scripted"
        self._socket = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket.rcvtimeo = 20_000
        harness.callback(self._socket.close, 0)
        self._socket.bind(self.endpoint)
        self._sequence = 0

    def accept_robot(self, **welcome_fields):
        """Answer a HELLO, and return its JSON."""
        hello = self.receive(MessageType.HELLO)
        self._session_id = hello.session
        welcome = {"clock": "controller", "rate_hz": 1, "policy_rate_hz": 1} | welcome_fields
        self.send(MessageType.WELCOME, json.dumps(welcome).encode())
        return json.loads(hello.payload)

    def send(self, kind, payload=b"", **header):
        self._socket.send_multipart(
            [self._address, protocol.encode_message(kind, self._session_id, payload, **header)]
        )

    def receive(self, *kinds):
        while True:
            self._address, frame = self._socket.recv_multipart()
            if (message := protocol.decode_message(frame)).kind in kinds:
                return message

    def request_observation(self):
        self._sequence += 1
        self.send(MessageType.REQUEST, sequence=self._sequence)
        return self.receive(MessageType.OBSERVATION)

    def arm(self):
        """Return the robot's reason for rejecting the arm, if any."""
        self.send(MessageType.ARM, sequence=self.request_observation().sequence)
        return json.loads(self.receive(MessageType.ACK).payload)["refused"]

    def send_action(self, observation, values, flags=0):
        payload = np.array(values, "<f4").tobytes()
        self.send(
            MessageType.ACTION,
            payload,
            flags=flags,
            episode=observation.episode,
            sequence=observation.sequence,
        )


@pytest.fixture
def controller(harness, runtime_dir):
    return ScriptedController(harness, runtime_dir)


def decode_feedback(observation, observation_dim=1):
    """Return the read's duration, the sequence number of the applied action, and its values."""
    offset = 4 * observation_dim
    read_ns, sequence = struct.unpack_from("<qq", observation.payload, offset)
    return read_ns, sequence, np.frombuffer(observation.payload, "<f4", offset=offset + 16).tolist()


def assert_no_applied_action(observation, observation_dim=1):
    _, sequence, action = decode_feedback(observation, observation_dim)
    assert sequence == -1
    assert np.isnan(action).all()


def test_feedback_has_the_action_after_the_robots_limits_until_the_next_episode(harness, controller):
    class TwoMotors(CountingRobot):
        actions = (Channel("right", "N", -4, 4), Channel("left", "N", -4, 4))

        def apply(self, action):
            super().apply(action)
            action *= 100

    robot = harness.connect(TwoMotors(), endpoint=controller.endpoint, limits={"left": {"high": 0.375}})
    hello = controller.accept_robot(feedback=True)
    assert hello["feedback"] is True
    assert hello["limits"]["left"]["high"] == 0.375
    for _ in range(2):
        controller.arm()
        observation = controller.request_observation()
        assert_no_applied_action(observation)
        controller.send_action(observation, [1, 2.5])
        next_observation = controller.request_observation()
        assert decode_feedback(next_observation)[1:] == (observation.sequence, [1, 0.375])
        assert robot.applied[-1][1:] == (1, 0.375)
        controller.send_action(next_observation, [3, 3], flags=protocol.VOID_FLAG)
        assert decode_feedback(controller.request_observation())[1:] == (observation.sequence, [1, 0.375])
        controller.send(MessageType.STOP)


def test_feedback_and_latency_include_the_read(harness, controller):
    robot = harness.connect(endpoint=controller.endpoint)
    controller.accept_robot(feedback=True)
    controller.arm()
    robot.create_observation = lambda _: time.sleep(0.1) or [0]
    observation = controller.request_observation()
    controller.send_action(observation, [0])
    assert controller.request_observation().delay_ns >= decode_feedback(observation)[0] >= 100_000_000


def test_observation_has_only_the_sensor_values_unless_welcome_asks_for_feedback(harness, controller):
    robot = harness.connect(endpoint=controller.endpoint)
    controller.accept_robot()
    robot.create_observation = lambda _: [7]
    assert controller.request_observation().payload == struct.pack("<f", 7)


def test_simulator_in_lockstep_sends_feedback(harness, controller):
    harness.start(*ONTICK_COMMAND, "sim", "pendulum", "--endpoint", controller.endpoint)
    hello = controller.accept_robot(clock="lockstep", rate_hz=20, policy_rate_hz=20, feedback=True)
    observation_dim = len(hello["observations"])
    first_observation = controller.receive(MessageType.OBSERVATION)
    assert protocol.decode_status(first_observation.flags)[0] is GuardState.RUNNING
    assert_no_applied_action(first_observation, observation_dim)
    expected = (first_observation.sequence, [hello["actions"][0]["high"]])
    controller.send_action(first_observation, [1e6])
    observation = controller.receive(MessageType.OBSERVATION)
    assert decode_feedback(observation, observation_dim)[1:] == expected
    controller.send_action(observation, [0], flags=protocol.VOID_FLAG)
    assert decode_feedback(controller.receive(MessageType.OBSERVATION), observation_dim)[1:] == expected


def raise_hardware_fault(*_):
    raise HardwareFault("no power")


@pytest.mark.parametrize("method", ["read", "rehearse", "stop"])
def test_hardware_fault_at_start_up_prevents_arming_until_it_clears(harness, controller, method):
    robot = CountingRobot()
    setattr(robot, method, raise_hardware_fault)
    harness.connect(robot, endpoint=controller.endpoint)
    controller.accept_robot()
    assert controller.arm() == "hardware error (no power)"
    delattr(robot, method)
    assert controller.arm() == ""
    assert len(robot.stops) == 1
    controller.send_action(controller.request_observation(), [1])
    wait_until(lambda: robot.applied)


def test_rate_is_validated_once_a_start_up_fault_clears(harness, controller):
    robot = CountingRobot()
    robot.create_observation = raise_hardware_fault
    harness.connect(robot, endpoint=controller.endpoint)
    controller.accept_robot(rate_hz=200, policy_rate_hz=200)
    controller.request_observation()
    robot.create_observation = lambda _: time.sleep(0.005) or [0]
    controller.send(MessageType.REQUEST, sequence=2)
    assert b"cannot hold 200 Hz" in controller.receive(MessageType.BYE, MessageType.OBSERVATION).payload


def test_failed_stop_is_neither_acknowledged_nor_reported_as_stopped(harness, controller):
    robot = harness.connect(endpoint=controller.endpoint)
    controller.accept_robot()
    controller.arm()
    controller.request_observation()
    robot.stop = raise_hardware_fault
    controller.send(MessageType.STOP)
    reply = controller.receive(MessageType.ACK, MessageType.BYE)
    assert (reply.kind, protocol.decode_status(reply.flags)[0]) == (MessageType.BYE, GuardState.RUNNING)


def test_robot_at_half_the_rate_on_its_own_clock_skips_ticks_and_faults(harness, controller):
    robot = CountingRobot()
    robot.create_observation = lambda count: None if count % 2 else [count]
    harness.connect(robot, endpoint=controller.endpoint, max_missed=0.25)
    controller.accept_robot(clock="robot", rate_hz=20, policy_rate_hz=20)
    controller.send(MessageType.ARM, sequence=controller.receive(MessageType.OBSERVATION).sequence)
    sequences = []
    for _ in range(40):
        observation = controller.receive(MessageType.OBSERVATION)
        sequences.append(observation.sequence)
        if protocol.decode_status(observation.flags)[0] is GuardState.FAULTED:
            break
        controller.send_action(observation, [0])
    assert protocol.decode_status(observation.flags) == (GuardState.FAULTED, Fault.TOO_MANY_MISSED_TICKS)
    assert np.diff(sequences).min() >= 2
