"""Failures of the processes and the bus while an emulated Feetech arm swings, for a test and a benchmark."""

import signal
import time
from typing import NamedTuple

import ontick
from examples.emulators.sts_servo import RAD_PER_COUNT
from ontick import Channel
from tests.robot_bridge.emulation import EmulatorProcess
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

FAILURES = "controller killed", "controller frozen", "robot killed", "robot frozen", "cable cut"
RATE_HZ = 30
TIMEOUT_S = 0.5
MAX_GOAL_DISTANCE_RAD = (256 + round(3400 / RATE_HZ)) * RAD_PER_COUNT
"""The manual's bound on the distance from the last measured position to the last goal."""
_MAX_SAG_RAD = 0.1
_MAX_SCHEDULING_DELAY_S = 0.5
_ARM_DIRECTORY = REPOSITORY_ROOT / "examples/arm"


class TrialResult(NamedTuple):
    """The shoulder's state after a failure. The distances are from its last measured position."""

    last_write_delay_s: float
    goal_distance_rad: float
    travel_rad: float
    violations: list[str]
    """Each difference from the documented safe state."""


def run_failure_trial(harness, failure, delay_s=0.0):
    """Start all three processes, and cause `failure` `delay_s` after the shoulder reaches full speed."""
    config = _ARM_DIRECTORY / "feetech.yaml"
    overrides = f"feetech.port={harness.directory / 'port'}", f"timeout_s={TIMEOUT_S}", "start_s=0.1"
    robot_arguments = config, *overrides, "max_missed=1"
    emulator = EmulatorProcess(
        harness, _ARM_DIRECTORY / "task.yaml", *robot_arguments, "--start", "shoulder=0.5"
    )
    robot = harness.start(*ONTICK_COMMAND, "robot", *robot_arguments)
    controller = harness.serve(_write_swinging_policy(harness.directory / "swing.onnx"))

    def get_state():
        return emulator.call_console("get_state", "shoulder", "shoulder_velocity")

    wait_for_robot_status("arm")
    ontick.arm()
    wait_until(lambda: wait_for_robot_status("arm").state == "running")
    wait_until(lambda: abs(get_state()["shoulder_velocity"]) > 2)
    time.sleep(delay_s)
    subject, action = failure.split()
    if subject == "cable":
        emulator.call_console("set_cable_cut", True)
    else:
        process = robot if subject == "robot" else controller
        process.send_signal(signal.SIGKILL if action == "killed" else signal.SIGSTOP)
    failure_time_s = time.monotonic()
    time.sleep(2 * TIMEOUT_S + _MAX_SCHEDULING_DELAY_S)
    state = get_state()
    registers = state["servos"]["shoulder"]
    measured_angle = (registers["Present_Position"] - 2048) * RAD_PER_COUNT
    goal_angle = (registers["Goal_Position"] - 2048) * RAD_PER_COUNT
    last_write_delay_s = state["last_write_s"] - failure_time_s
    goal_distance = abs(goal_angle - measured_angle)
    checks = {
        "the torque is on": all(servo["Torque_Enable"] for servo in state["servos"].values()),
        "the joint is at rest": abs(state["shoulder_velocity"]) < 0.05,
        "the joint is at its goal": abs(state["shoulder"] - goal_angle) < _MAX_SAG_RAD,
        "the writes end within the timeout": last_write_delay_s < TIMEOUT_S + _MAX_SCHEDULING_DELAY_S,
        "the goal is within the bound": goal_distance <= MAX_GOAL_DISTANCE_RAD + 1e-9,
    }
    if subject == "controller":
        checks["the robot sends a stop"] = last_write_delay_s > TIMEOUT_S / 2
    elif subject == "cable":
        checks["the robot exits with 1"] = robot.wait(10) == 1
    elif action == "frozen":
        robot.send_signal(signal.SIGCONT)
        time.sleep(TIMEOUT_S)
        checks["it stays at rest on resuming"] = (
            abs(get_state()["shoulder"] - state["shoulder"]) < _MAX_SAG_RAD
        )
    violations = [name for name, is_met in checks.items() if not is_met]
    return TrialResult(last_write_delay_s, goal_distance, abs(state["shoulder"] - measured_angle), violations)


def _write_swinging_policy(path):
    """Its shoulder target jumps between the two bounds, which is the worst case for the last goal."""
    observations = Channel("shoulder", "rad"), Channel("shoulder_velocity", "rad/s")
    actions = Channel("shoulder", "rad", -1.2, 1.2), Channel("elbow", "rad", 0, 2.2)
    return write_linear_policy(path, [[-10, 0], [10, 0]], observations, actions, RATE_HZ)
