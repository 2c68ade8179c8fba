"""A user's own code as a robot: in Python, and in C."""

import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

import ontick
from ontick import BadInput, Channel, Command, HardwareFault, OntickError
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.core.transport.endpoint import Endpoint
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from tests.support.fake_robots import CountingRobot
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, arm_robot, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime
CART_CHANNELS = (Channel("speed", "m/s"),), (Channel("force", "N", -4, 4),)
DRIVER_SOURCE = """
import ontick

class Slider:
    observations = [ontick.Channel("count", "1")]
    actions = [ontick.Channel("echo", "1", -9, 9)]

    def __init__(self, log, gain: float, pins=3):
        self.log = open(log, "w")
        self.value = gain * pins

    def read(self):
        return [self.value]

    def apply(self, action):
        print("apply", action[0], file=self.log)
        raise RuntimeError("a bug")

    def stop(self, how):
        print("stop", how, file=self.log)

    def close(self):
        self.log.close()
"""


def test_class_from_a_config_gets_typed_options_and_its_exception_stops_it(harness, tmp_path):
    (tmp_path / "slider.py").write_text(DRIVER_SOURCE)
    guard_settings = "start: engage\nwindow: {count: [0, 9]}\nstop: damp\n"
    options = f"options: {{log: {tmp_path}/log, gain: 1.5, pins: 4}}"
    (tmp_path / "robot.yaml").write_text(f"{guard_settings}driver: slider:Slider\n{options}")
    harness.serve()
    process = harness.start(*ONTICK_COMMAND, "robot", tmp_path / "robot.yaml", stderr=subprocess.PIPE)
    wait_for_robot_status()
    ontick.arm()
    assert process.wait(10) == 1
    assert "RuntimeError: a bug" in process.stderr.read()
    assert (tmp_path / "log").read_text().endswith("stop damp\napply 6.0\nstop damp\n")
    for overrides, message in [
        ({"options": {"gian": 1}}, "did you mean 'gain'"),
        ({"driver": "slider:Slidr"}, "'Slider'"),
    ]:
        with pytest.raises(BadInput, match=message):
            ontick.robot(tmp_path / "robot.yaml", **overrides)


def test_rate_that_the_hardware_cannot_hold_is_rejected_before_it_moves(harness):
    def read_slowly(_):
        time.sleep(0.01)
        return [0]

    robot = CountingRobot()
    robot.create_observation = read_slowly
    robot.rehearse = lambda: time.sleep(0.008)
    harness.serve()
    harness.connect(robot)
    assert "cannot hold 50 Hz: a read takes 1" in str(wait_until(lambda: harness.errors)[0])
    assert not robot.applied


def test_hardware_fault_is_latched_shown_and_prevents_arming_while_it_lasts(harness):
    def raise_fault(_):
        raise HardwareFault("too hot")

    harness.serve()
    robot = arm_robot(harness.connect())
    create_healthy_observation = robot.create_observation
    robot.create_observation = raise_fault
    wait_until(lambda: wait_for_robot_status().last_fault == "hardware error")
    with pytest.raises(OntickError, match="too hot"):
        ontick.arm()
    robot.create_observation = create_healthy_observation
    read_count = len(robot.reads)
    wait_until(lambda: len(robot.reads) > read_count + 2)
    assert len(robot.stops) == 2
    assert arm_robot(robot)


@pytest.mark.skipif(
    not (shutil.which("gcc") and Path("/usr/include/zmq.h").exists()), reason="needs libzmq3-dev"
)
def test_client_in_c_holds_a_session(harness, tmp_path):
    source = REPOSITORY_ROOT / "examples/client.c"
    client = tmp_path / "client"
    subprocess.run(["gcc", "-Wall", "-Wextra", "-Werror", source, "-o", client, "-lzmq"], check=True)
    policy = write_linear_policy(
        tmp_path / "p.onnx", [[-4], [4.5]], *CART_CHANNELS, commands=(Command("vx", "m/s", -1, 1),)
    )
    controller = harness.serve(policy, "--record", tmp_path / "c.mcap")
    process = harness.start(client, Endpoint.parse(None))
    assert wait_for_robot_status("c-cart").state == "disarmed"
    ontick.arm()
    ontick.command({"vx": 0.5}, duration_s=1.5)
    assert wait_for_robot_status("c-cart").state == "running"
    assert ontick.stop() == ["c-cart"]
    assert wait_for_robot_status("c-cart").state == "disarmed"
    controller.terminate()
    assert process.wait(5) == controller.wait(5) == 0
    ticks = [record.content for record in Recording(tmp_path / "c.mcap") if isinstance(record.content, Tick)]
    assert max(tick.observation["speed"] for tick in ticks) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
@pytest.mark.parametrize("annotation", ["Unimported", "unimported.Path | None", "list[Unimported] | str"])
def test_options_work_beside_types_that_are_imported_only_for_a_type_checker(tmp_path, header, annotation):
    signature = f"log: {annotation}, gain: float, pins: Unimported = 3, bus: Unimported = None"
    (tmp_path / f"{tmp_path.name}.py").write_text(
        header + DRIVER_SOURCE.replace("log, gain: float, pins=3", signature)
    )
    options = {"log": str(tmp_path / "log"), "gain": "1.5", "pins": "4"}
    with open_robot(HardwareConfig(driver=f"{tmp_path.name}:Slider", options=options), tmp_path) as robot:
        assert robot.read() == [6]


def test_dry_run_calls_only_read_and_close(harness, tmp_path):
    methods = """
    def pace(self, period_s, timeout_s):
        print("pace", file=self.log)

    def rehearse(self):
        print("rehearse", file=self.log)
"""
    (tmp_path / "read_only.py").write_text(DRIVER_SOURCE + methods)
    (tmp_path / "robot.yaml").write_text(
        f"driver: read_only:Slider\noptions: {{log: {tmp_path}/log, gain: 1}}"
    )
    harness.serve()
    stop = threading.Event()
    ontick.dry_run(
        tmp_path / "robot.yaml",
        show=lambda snapshot: snapshot.actions[0].value == 3 and stop.set(),
        until=stop,
    )
    assert (tmp_path / "log").read_text() == ""
