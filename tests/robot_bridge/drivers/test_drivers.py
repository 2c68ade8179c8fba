"""The board and Dynamixel drivers, on pseudo-terminals with an emulated device and robot behind them."""

import math
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import ontick
from examples.emulators import servo
from ontick import BadInput, Channel, HardwareFault, OntickError
from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import load_yaml, merge_mappings, parse_overrides
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from tests.robot_bridge.emulation import EmulatorProcess, dismiss_lost_robot
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, run_cli, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")]
EXAMPLES = {"serial": ("furuta", "arm=0.2", "pole=3.14"), "dynamixel": ("arm", "shoulder=-0.5", "elbow=0.3")}
TIMEOUT_S = 0.2
PERIOD_S = 0.02


class EmulatedDevice:
    def __init__(self, harness, kind):
        name, *start = EXAMPLES[kind]
        self.harness = harness
        self.kind = kind
        self.port = harness.directory / "port"
        directory = REPOSITORY_ROOT / "examples" / name
        self.joint = start[0].partition("=")[0]
        self.config = directory / "robot.yaml"
        self.overrides = [f"{kind}.port={self.port}", "name=robot", "rate_hz=50", f"timeout_s={TIMEOUT_S}"]
        emulator = EmulatorProcess(
            harness, directory / "task.yaml", self.config, *self.overrides, "--start", *start
        )
        self.process = emulator.process
        self.call_console = emulator.call_console

    def get_state(self):
        return self.call_console("get_state", self.joint)

    def get_settings(self, *overrides):
        return merge_mappings(parse_overrides(self.overrides), parse_overrides(overrides))

    def open_driver(self, *overrides):
        config = convert_settings(
            merge_mappings(load_yaml(self.config), self.get_settings(*overrides)), HardwareConfig
        )
        driver = self.harness.enter_context(open_robot(config, REPOSITORY_ROOT))
        driver.pace(PERIOD_S, TIMEOUT_S)
        return driver

    def start_controller(self):
        """A controller whose policy gives each motor a fifth of the first joint's cosine."""
        driver = self.open_driver()
        driver.close()
        sensor = next(channel for channel in driver.observations if channel.name == f"{self.joint}_cos")
        gains = [[0.2] * len(driver.actions)]
        policy = write_linear_policy(
            self.harness.directory / "p.onnx", gains, (sensor,), tuple(driver.actions)
        )
        return self.harness.serve(policy)

    def start_robot(self, *command):
        """The robot's process, armed and moving."""
        command = command or (*ONTICK_COMMAND, "robot", self.config, *self.overrides)
        process = self.harness.start(*command, stderr=subprocess.PIPE)
        wait_for_robot_status()
        ontick.arm()
        tick_count = wait_for_robot_status().ticks
        wait_until(lambda: wait_for_robot_status().ticks > tick_count + 5 and self.get_state()["driving"])
        return process


@pytest.fixture(params=EXAMPLES)
def device(request, harness):
    return EmulatedDevice(harness, request.param)


def drive_joints(driver, action, duration_s):
    for _ in range(round(duration_s / PERIOD_S)):
        observation = driver.read()
        driver.apply(np.array(action, np.float32)[: len(driver.actions)])
        time.sleep(PERIOD_S)
    return observation


def test_observations_are_in_si_units_and_corrupt_packets_are_retried_within_the_tick(device):
    driver = device.open_driver()
    expected = [0.2, 0, 3.14, 0] if device.kind == "serial" else [-0.5, 0, 0.3, 0]
    angles = np.array(expected[::2])
    driver.pace(0.06, TIMEOUT_S)  # so that the reply timeout is shorter than the delay of a late reply
    for faults in ([], ["corrupt"], ["missing"], ["late"], ["intact", "corrupt"]):
        device.call_console("inject_faults", faults, 1)
        observations = [driver.read(), driver.read()]
        np.testing.assert_allclose(
            observations, [[*expected, *np.cos(angles), *np.sin(angles)]] * 2, atol=2e-3
        )
        assert device.get_state()["pending_faults"] == 0
    assert not device.get_state()["write_count"]


def test_errors_and_restarts_are_faults_and_a_stop_still_works(device):
    driver = device.open_driver()
    drive_joints(driver, [0.1, 0.3], 0.1)
    device.call_console("cycle_power")
    with pytest.raises(HardwareFault, match="has restarted"):
        drive_joints(driver, [0.1, 0.3], 0.1)
    driver.stop("brake")
    drive_joints(driver, [0.1, 0.3], 0.1)
    time.sleep(2 * TIMEOUT_S)
    with pytest.raises(HardwareFault, match="watchdog"):
        drive_joints(driver, [0.1, 0.3], 0.1)
    driver.stop("brake")
    device.call_console("set_error", 0b100100)
    with pytest.raises(HardwareFault, match=r"error 36|shoulder reports: overheating, overload"):
        driver.read()
    driver.stop("coast")
    assert not device.get_state()["driving"]


def test_failed_stop_ends_all_traffic_so_that_the_watchdog_fires(device):
    driver = device.open_driver()
    drive_joints(driver, [0.1, 0.3], 0.1)
    device.call_console("inject_faults", ["missing"], 10_000)
    with pytest.raises(OntickError, match="left to their watchdog"):
        driver.stop("brake")
    time.sleep(0.05)
    last_receive_s = device.get_state()["last_receive_s"]
    for call in (
        driver.read,
        lambda: driver.apply(np.zeros(len(driver.actions))),
        lambda: driver.stop("coast"),
    ):
        with pytest.raises(OntickError):
            call()
    wait_until(lambda: not device.get_state()["driving"])
    assert device.get_state()["last_receive_s"] == last_receive_s


HANGING_ROBOT_SCRIPT = """
import signal, sys, time
from ontick.cli import main
from ontick.robot_bridge.drivers.board.driver import BoardDriver
from ontick.robot_bridge.drivers.dynamixel.driver import DynamixelDriver

def install_hang(*_):
    for driver in (BoardDriver, DynamixelDriver):
        setattr(driver, sys.argv[1], lambda *_: time.sleep(60))

signal.signal(signal.SIGUSR1, install_hang)
main(sys.argv[2:])
"""


def test_devices_own_watchdog_stops_the_motors_when_the_process_dies_freezes_or_hangs(device):
    device.start_controller()
    for method, signal_number in [
        ("read", signal.SIGKILL),
        ("read", signal.SIGSTOP),
        ("read", signal.SIGUSR1),
        ("apply", signal.SIGUSR1),
    ]:
        process = device.start_robot(
            sys.executable, "-c", HANGING_ROBOT_SCRIPT, method, "robot", device.config, *device.overrides
        )
        process.send_signal(signal_number)
        failure_time_s = time.monotonic()
        wait_until(lambda: not device.get_state()["driving"])
        assert 0.5 * TIMEOUT_S < device.get_state()["stop_time_s"] - failure_time_s < TIMEOUT_S + 0.25
        process.kill()
        process.wait()
        dismiss_lost_robot()


def test_robot_stops_when_replies_are_missing_and_when_the_port_is_disconnected(device):
    device.start_controller()
    process = device.start_robot()
    device.call_console("inject_faults", ["corrupt", "missing"], 10_000)
    assert process.wait(5) == 1
    assert "hardware error (no valid reply from" in process.stderr.read()
    wait_until(lambda: not device.get_state()["driving"])
    device.call_console("inject_faults", [], 0)
    dismiss_lost_robot()
    process = device.start_robot()
    device.process.terminate()
    assert process.wait(5) == 1
    assert process.stderr.read().endswith(f"{device.port} is disconnected\n")


def test_dry_run_shows_what_the_policy_would_do_and_check_finds_a_wrong_sign(device):
    snapshots = []
    stop_event = threading.Event()

    def record_snapshot(snapshot):
        snapshots.append(snapshot)
        if len(snapshots) == 1:
            device.harness.serve(policy)
        if snapshot.actions[0].value is not None:
            stop_event.set()

    device.start_controller().kill()
    policy = device.harness.directory / "p.onnx"
    ontick.dry_run(device.config, show=record_snapshot, until=stop_event, **device.get_settings())
    angle = device.get_state()[device.joint]
    assert snapshots[0].readings[0].value == pytest.approx(angle, abs=2e-3)
    assert snapshots[0].actions[0].value is None
    assert snapshots[-1].actions[0].value == pytest.approx(0.2 * math.cos(angle), abs=2e-3)
    assert run_cli("robot", device.config, *device.overrides, "--check", input="").returncode == 1
    assert not device.get_state()["write_count"]

    def answer_question(question):
        nonlocal angle
        previous_angle = angle
        angle = device.get_state()[device.joint]
        return device.joint in question and (
            question.startswith("Is") or (angle > previous_angle) == ("positive" in question)
        )

    wrong_signs = {
        "serial": {
            "serial.actions.arm.sign=-1": "motor reversed",
            "serial.readings.arm.sign=-1": "sensor reversed",
        },
        "dynamixel": {"dynamixel.joints.shoulder.sign=-1": "both reversed"},
    }
    for override, verdict in {"stop=brake": "right", **wrong_signs[device.kind]}.items():
        time.sleep(0.4)
        assert (
            ontick.check_signs(device.config, ask=answer_question, **device.get_settings(override))[0].verdict
            == verdict
        )


def test_servos_follow_position_velocity_and_current_and_hold_when_stopped(harness):
    device = EmulatedDevice(harness, "dynamixel")
    driver = device.open_driver()
    assert drive_joints(driver, [0.2, 1.5], 0.8)[[0, 2]] == pytest.approx([0.2, 1.5], abs=0.05)
    drive_joints(driver, [-1, 1.5], 0.06)
    driver.stop("hold")
    time.sleep(0.3)
    assert -0.6 < device.get_state()["shoulder"] < 0.15
    assert device.get_state()["servos"]["shoulder"]["torque"]
    driver.close()
    mode_overrides = [
        f"dynamixel.joints.{setting}"
        for setting in ("shoulder.mode=velocity", "elbow.mode=current", "elbow.torque_per_a=1.78")
    ]
    with pytest.raises(BadInput, match="torque is on in another mode"):
        device.open_driver("stop=brake", *mode_overrides)
    driver = device.open_driver()
    driver.stop("coast")
    driver.close()
    driver = device.open_driver("stop=brake", *mode_overrides)
    assert driver.actions == [Channel("shoulder", "rad/s", -1.2, 1.2), Channel("elbow", "N m", 0, 2.2)]
    # The velocity is -3 counts beside a current of -1, which the servo must stuff on the wire.
    assert drive_joints(driver, [-3 * servo.RAD_PER_S_PER_COUNT, 0.1], 0.2)[1] == pytest.approx(
        -3 * servo.RAD_PER_S_PER_COUNT
    )
    assert device.get_state()["servos"]["elbow"]["goal_current"] == -21
    driver.stop("brake")
    registers = device.get_state()["servos"]
    assert registers["shoulder"]["goal_velocity"] == registers["elbow"]["goal_current"] == 0


def test_config_that_does_not_fit_the_device_is_rejected(device):
    errors_by_override = {
        "serial": {"serial.readings.spare.unit=m": "has 4 readings and 1 actions, but the config lists 5"},
        "dynamixel": {
            "dynamixel.joints.elbow.id=9": "no valid reply from servo 9",
            "dynamixel.joints.elbow.id=1": "2 joints have the id 1",
            "dynamixel.joints.elbow.high=5": "joint 'elbow': the servo's own limits allow only",
            "dynamixel.joints.elbow.mode=current": "cannot hold",
        },
    }[device.kind] | {f"{device.kind}.port=/dev/null": "not a serial port"}
    for override, message in errors_by_override.items():
        with pytest.raises(BadInput, match=message):
            device.open_driver(override)
    device.open_driver()
    with pytest.raises(BadInput, match="another program is using it"):
        device.open_driver()
