"""Targets are continuous and a successful stop is true, over the real controller and robot sessions."""

import itertools
import math
from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from ontick import Channel, Command
from ontick.controller.admin.messages import Arm, SetPoints, Stop, Swap
from ontick.controller.config import ServeConfig
from ontick.core.policy.onnx_policy import Policy
from ontick.core.transport.protocol import STOPPED_STATES
from ontick.robot_bridge.config import RobotConfig
from tests.controller.virtual_network import VirtualNetwork
from tests.support.policies import write_linear_policy

RANGES = {"rad": (0.5, 3.0), "degrees": (100.0, 170.0), "counts": (1000.0, 3000.0), "mm": (-900.0, -400.0)}
GOAL = Command("goal", "1", -1, 1, default=1)
# Of the range. A ramp moves by a tenth, and ten overlapping blends by 1.1 ** 10 tenths at most.
MAX_STEP_FRACTION = 0.36
ROBOT_INDICES = st.integers(0, 1)


class Servo:
    """A joint that reaches each target at once."""

    def __init__(self, unit):
        low, high = RANGES[unit]
        self.observations = (Channel("joint", unit), Channel("one", "1"), Channel("count", "1"))
        self.actions = (Channel("joint", unit, low, high),)
        self.position = low
        self.is_driven = False
        self.has_new_setpoint = False
        self.step_fractions = []
        """The steps of the target, except those that a new set-point asked for."""
        self._read_counter = itertools.count()

    def read(self):
        return [self.position, 1, next(self._read_counter)]

    def apply(self, action):
        if not self.has_new_setpoint:
            self.step_fractions.append((action.item() - self.position) / np.ptp(RANGES[self.actions[0].unit]))
        self.has_new_setpoint = False
        self.position = action.item()
        self.is_driven = True

    def stop(self, how):
        self.is_driven = False


@pytest.fixture(scope="module")
def get_policy_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("policies")

    @cache
    def write_policy(unit, sign):
        """The target is at one bound for a goal of `sign`, and at the other for its negative."""
        low, high = RANGES[unit]
        servo = Servo(unit)
        gains = [[0], [(low + high) / 2], [sign * (high - low) / 2]]
        path = directory / f"{unit}{sign}.onnx"
        return str(write_linear_policy(path, gains, servo.observations[:2], servo.actions, commands=(GOAL,)))

    return write_policy


def arm_robot(network, process):
    network.send_request(Arm(process.connection.session_id, process.session.guard.episode))


class ControllerMachine(RuleBasedStateMachine):
    def __init__(self, get_policy_path, coverage):
        super().__init__()
        self.get_policy_path = get_policy_path
        self.coverage = coverage
        self.network = None
        self.arm_counts = Counter()

    @initialize(
        unit=st.sampled_from(list(RANGES)),
        rate_hz=st.sampled_from([0.5, 3, 20, 100]) | st.floats(0.2, 60),
        clock=st.sampled_from(["controller", "robot"]),
        start=st.sampled_from(["ramp", "pose"]),
        blend_s=st.sampled_from([0.001, 0.5]),
        timeout_ticks=st.floats(1.5, 8),
        names=st.sampled_from([("left", "right"), ("robot", "robot")]),
    )
    def start_robots(self, unit, rate_hz, clock, start, blend_s, timeout_ticks, names):
        self.unit = unit
        self.names = names
        config = ServeConfig(
            rate_hz=rate_hz, clock=clock, blend_s=blend_s, command_timeout_s=timeout_ticks / rate_hz
        )
        self.network = VirtualNetwork(Policy.load(self.get_policy_path(unit, 1)), config)
        pose = {"joint": RANGES[unit][0]} if start == "pose" else {}
        for name in names:
            robot_config = RobotConfig(
                name=name, start=start, pose=pose, start_s=0.01, hold_s=0, rate_hz=rate_hz
            )
            self.network.start_robot(Servo(unit), robot_config)
        self.processes = self.network.processes
        self.network.advance_ticks(2)
        self.arm(0, 12)
        self.arm(1, 12)

    def teardown(self):
        if self.network:
            self.network.close()

    @rule(index=ROBOT_INDICES, tick_count=st.integers(0, 25))
    def arm(self, index, tick_count):
        self.arm_counts[index] += 1
        arm_robot(self.network, self.processes[index])
        self.network.advance_ticks(tick_count)

    @rule(index=st.none() | ROBOT_INDICES)
    def stop(self, index):
        name = None if index is None else self.names[index]
        indices = [index for index in (0, 1) if name in (None, self.names[index])]
        arm_counts = self.arm_counts.copy()

        def check_reply(reply):
            self.coverage["failed stop" if reply.error else "successful stop"] += 1
            for index in indices:
                process = self.processes[index]
                is_armed = process.robot.is_driven or process.session.guard.state not in STOPPED_STATES
                if is_armed and self.arm_counts[index] == arm_counts[index]:
                    assert repr(self.names[index]) in reply.error

        robots = self.network.get_robots()
        is_healthy = len(robots) == 2 and not any(process.is_hung for process in self.processes)
        replies = self.network.send_request(Stop(name), check_reply)
        if is_healthy:
            assert [reply.error for reply in replies] == [""]

    @rule(sign=st.sampled_from([-1, 1]), tick_count=st.integers(0, 12))
    def swap_policy(self, sign, tick_count):
        self.network.send_request(Swap(self.get_policy_path(self.unit, sign)))
        self.network.advance_ticks(tick_count)

    @rule(goal=st.sampled_from([-1.0, -0.5, 0.3]), tick_count=st.integers(0, 20))
    def send_setpoint(self, goal, tick_count):
        for process in self.processes:
            process.robot.has_new_setpoint = True
        self.network.send_request(SetPoints(None, {"goal": goal}))
        self.network.advance_ticks(tick_count)

    @rule(index=ROBOT_INDICES, timeout_fraction=st.sampled_from([0, 0.3, 1.1]))
    def hang_robot(self, index, timeout_fraction):
        self.processes[index].is_hung = True
        self.network.advance_ticks(math.ceil(timeout_fraction * (1e9 / self.network.period_ns + 4)))

    @rule(index=ROBOT_INDICES, restarts=st.booleans())
    def reconnect_robot(self, index, restarts):
        self.processes[index].is_hung = False
        if restarts:
            self.processes[index].restart_process()
        self.network.advance_ticks(2)

    @rule(index=ROBOT_INDICES, fraction=st.floats(0, 1))
    def move_by_hand(self, index, fraction):
        process = self.processes[index]
        if process.session.guard.state in STOPPED_STATES:
            process.robot.position = float(np.interp(fraction, (0, 1), RANGES[self.unit]))

    @invariant()
    def targets_are_continuous(self):
        for process in self.processes:
            steps = process.robot.step_fractions
            self.coverage["moving step"] += np.count_nonzero(steps)
            assert max(map(abs, steps), default=0) <= MAX_STEP_FRACTION
            steps.clear()

    @invariant()
    def driven_robots_are_listed(self):
        states = {robot.session: robot.state for robot in self.network.get_robots()}
        self.coverage["lost robot"] += "lost" in states.values()
        for process in self.processes:
            if process.robot.is_driven:
                assert states.get(process.connection.session_id) in ("starting", "running", "lost")


def test_targets_are_continuous_and_stops_are_true_in_any_sequence(get_policy_path):
    coverage = Counter()
    run_state_machine_as_test(
        lambda: ControllerMachine(get_policy_path, coverage),
        settings=settings(max_examples=60, stateful_step_count=20, suppress_health_check=list(HealthCheck)),
    )
    for outcome in ("failed stop", "successful stop", "lost robot", "moving step"):
        assert coverage[outcome] >= 10, coverage


def start_running_servo(network):
    process = network.start_robot(Servo("rad"), RobotConfig(start_s=0.01, rate_hz=(0.1, 100)))
    network.advance_ticks(2)
    arm_robot(network, process)
    network.advance_ticks(15)
    process.robot.step_fractions.clear()
    return process.robot


@pytest.mark.parametrize(("rate_hz", "step_count"), [(0.5, 10), (50, 25)])
@pytest.mark.parametrize("cause", ["swap", "timeout"])
def test_blend_takes_equal_steps_and_at_least_ten(get_policy_path, cause, rate_hz, step_count):
    config = ServeConfig(rate_hz=rate_hz, command_timeout_s=1.5 / rate_hz)
    with VirtualNetwork(Policy.load(get_policy_path("rad", 1)), config) as network:
        servo = start_running_servo(network)
        if cause == "swap":
            network.send_request(Swap(get_policy_path("rad", -1)))
        else:
            network.send_request(SetPoints(None, {"goal": -1}))
            network.advance_ticks(1)
            assert servo.step_fractions.pop() == pytest.approx(-1)
        network.advance_ticks(step_count + 2)
    assert np.abs(servo.step_fractions) == pytest.approx([1 / step_count] * step_count + [0, 0], abs=1e-6)


def test_swap_during_a_blend_begins_at_once_and_is_continuous(get_policy_path):
    with VirtualNetwork(Policy.load(get_policy_path("rad", 1)), ServeConfig()) as network:
        servo = start_running_servo(network)
        for sign in (-1, 1):
            replies = network.send_request(Swap(get_policy_path("rad", sign)))
            assert [reply.error for reply in replies] == [""]
            network.advance_ticks(10)
        network.advance_ticks(15)
        assert not network.controller.policy_runner.replaced_policies
    assert servo.position == pytest.approx(RANGES["rad"][1])
    assert np.abs(servo.step_fractions).max() == pytest.approx(1 / 25, abs=1e-6)


def test_robot_that_hangs_before_it_acknowledges_an_arm_is_lost(get_policy_path):
    with VirtualNetwork(Policy.load(get_policy_path("rad", 1)), ServeConfig()) as network:
        process = network.start_robot(Servo("rad"), RobotConfig())
        network.advance_ticks(2)
        process.is_hung = True
        arm_robot(network, process)
        network.advance_ticks(60)
        assert [robot.state for robot in network.get_robots()] == ["lost"]


@pytest.mark.parametrize(("second_name", "lost_count"), [("other", 0), ("robot", 1)])
@pytest.mark.parametrize("silent_ticks", [5, 60], ids=["before-timeout", "after-timeout"])
def test_new_session_clears_a_lost_robot_only_if_its_name_is_unique(
    get_policy_path, silent_ticks, second_name, lost_count
):
    with VirtualNetwork(Policy.load(get_policy_path("rad", 1)), ServeConfig()) as network:
        first_process = network.start_robot(Servo("rad"), RobotConfig(name="robot"))
        network.start_robot(Servo("rad"), RobotConfig(name=second_name))
        network.advance_ticks(2)
        arm_robot(network, first_process)
        network.advance_ticks(5)
        first_process.is_hung = True
        network.advance_ticks(silent_ticks)
        network.start_robot(Servo("rad"), RobotConfig(name="robot"))
        network.advance_ticks(60)
        assert [robot.state for robot in network.get_robots()].count("lost") == lost_count
