"""Continuity and a true stop, over random sequences of events, on a simulated clock."""

import threading
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ontick import Channel
from ontick.core.transport import protocol
from ontick.core.transport.handshake import Welcome
from ontick.core.transport.protocol import MOVING_STATES, Message, MessageType
from ontick.robot_bridge import session
from ontick.robot_bridge.client import RobotClient
from ontick.robot_bridge.config import RobotConfig
from ontick.robot_bridge.guard import GuardTimeouts

BOUND = 100.0
POSITIONS = st.sampled_from([-BOUND, -30.0, 45.0, BOUND])
TICK_COUNTS = st.sampled_from([0, 1, 5, 13, 30])
TOLERANCE = 1e-3


class Servo:
    """Reaches each target at once. While it is not driven, the test may move it."""

    def __init__(self, unit):
        self.observations = (Channel("joint", unit),)
        self.actions = (Channel("joint", unit, -BOUND, BOUND),)
        self.position = 70.0
        self.is_driven = False
        self.apply_count = 0

    def read(self):
        return [self.position]

    def apply(self, action):
        self.position = float(action[0])
        self.is_driven = True
        self.apply_count += 1

    def stop(self, how):
        self.is_driven = False


class MemoryConnection:
    """Two lists in place of a socket, with a clock that `wait` advances."""

    def __init__(self, robot):
        self._robot = robot
        self.now_ns = 10**12
        self.inbox = []
        self.last_message = None
        self.next_event_ns = self.now_ns

    def get_time_ns(self):
        return self.now_ns

    def wait(self, until_ns, **_):
        if not self.inbox:
            self.now_ns = max(self.now_ns, min(until_ns, self.next_event_ns))

    def receive(self):
        while self.inbox:
            yield self.inbox.pop(0)

    def send(self, kind, payload, **header):
        self.last_message = protocol.decode_message(protocol.encode_message(kind, 0, payload, **header))
        is_moving = protocol.decode_status(self.last_message.flags)[0] in MOVING_STATES
        assert is_moving or not self._robot.is_driven, "the robot reported a stop before its motors stopped"


class SessionMachine(RuleBasedStateMachine):
    """The test is the controller. It knows when it has armed the robot, and what the policy asks for."""

    @initialize(
        unit=st.sampled_from(["rad", "degrees", "radians", "counts", "mm", "%", "furlongs"]),
        rate_hz=st.sampled_from([0.1, 0.5, 3, 20, 100, 1000]),
        start=st.sampled_from([{}, {"start": "pose", "pose": {"joint": -50.0}, "hold_s": 0.01}]),
        start_s=st.sampled_from([0.001, 0.2, 1.0]),
        tick_count=TICK_COUNTS,
    )
    def create_robot(self, unit, rate_hz, start, start_s, tick_count):
        self.robot = Servo(unit)
        self.connection = MemoryConnection(self.robot)
        self.clock_patch = mock.patch.object(session, "now_ns", self.connection.get_time_ns)
        self.clock_patch.start()
        config = RobotConfig(start_s=start_s, **start)
        self.client = RobotClient(self.robot, config, threading.Event())
        self.client.initialize_robot()
        self.welcome = Welcome(clock="controller", rate_hz=rate_hz, policy_rate_hz=rate_hz)
        self.timeouts = GuardTimeouts.from_session(self.welcome, config)
        self.timeout_ns = max(3e9 / rate_hz, 1e8)
        self.max_blend_step = 2 * BOUND * min(0.1, 2 / (rate_hz * start_s))
        self.sequence = 0
        self.policy_target = BOUND
        self.last_apply_ns = 0
        self.start_session()
        self.arm()
        self.run_ticks(tick_count)

    def teardown(self):
        if hasattr(self, "clock_patch"):
            self.clock_patch.stop()

    def start_session(self):
        self.session = session.ClientSession(
            self.client, self.connection, self.welcome, self.timeouts, session.DefaultTickHandler()
        )
        self.is_armed = False
        self.last_action = None

    def run_iteration(self):
        self.session.run_iteration()
        self.motors_are_driven_only_while_armed_and_within_the_timeout()
        if self.session.is_over:
            assert not self.robot.is_driven
            self.start_session()

    def send(self, kind, payload=b"", episode=0):
        self.connection.inbox.append(Message(kind, 0, episode, 0, self.sequence, 0, 0, payload))
        self.run_iteration()
        return self.connection.last_message

    def request_observation(self):
        self.sequence += 1
        return self.send(MessageType.REQUEST)

    def advance_clock(self, duration_ns):
        self.connection.next_event_ns = self.connection.now_ns + duration_ns
        while self.connection.now_ns < self.connection.next_event_ns:
            self.run_iteration()

    def run_tick(self):
        self.advance_clock(self.timeouts.period_ns)
        observation = self.request_observation()
        state = protocol.decode_status(observation.flags)[0]
        if state not in MOVING_STATES:
            self.is_armed = False
            return
        position = self.robot.position
        was_driven = self.robot.is_driven
        apply_count = self.robot.apply_count
        self.last_apply_ns = self.connection.now_ns
        self.send(MessageType.ACTION, np.float32(self.policy_target).tobytes(), observation.episode)
        if self.robot.apply_count == apply_count:
            return
        # Within one episode the policy may jump, and the target with it. No other change may add a jump.
        max_step = self.max_blend_step if was_driven else 0
        if was_driven and self.last_action[0] == observation.episode:
            max_step += abs(self.policy_target - self.last_action[1])
        assert abs(self.robot.position - position) <= max_step + TOLERANCE
        self.last_action = (observation.episode, self.policy_target)

    @rule()
    def arm(self):
        self.request_observation()
        self.is_armed = True
        assert self.send(MessageType.ARM).payload == protocol.encode_reason()

    @rule()
    def stop(self):
        assert self.send(MessageType.STOP).kind == MessageType.ACK
        self.is_armed = False

    @rule()
    def stop_and_arm_in_one_batch(self):
        self.connection.inbox.append(Message(MessageType.STOP, 0, 0, 0, 0, 0, 0, b""))
        self.send(MessageType.ARM)
        self.is_armed = False

    @rule(tick_count=TICK_COUNTS)
    def run_ticks(self, tick_count):
        for _ in range(tick_count):
            self.run_tick()

    @rule(position=POSITIONS)
    def swap_policy(self, position):
        self.policy_target = position

    @rule(position=POSITIONS)
    def lose_action_and_push_robot(self, position):
        self.request_observation()
        if not self.robot.is_driven:
            self.robot.position = position

    @rule(timeout_fraction=st.sampled_from([0.3, 0.6, 1.1, 20]))
    def stay_silent(self, timeout_fraction):
        self.advance_clock(round(timeout_fraction * self.timeout_ns))

    @rule()
    def end_session(self):
        self.send(MessageType.BYE, protocol.encode_reason())

    @invariant()
    def motors_are_driven_only_while_armed_and_within_the_timeout(self):
        if self.robot.is_driven:
            assert self.is_armed
            assert self.connection.now_ns - self.last_apply_ns <= self.timeout_ns + 10


TestSessionMachine = SessionMachine.TestCase
TestSessionMachine.settings = settings(max_examples=200, stateful_step_count=25)
