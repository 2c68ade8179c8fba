"""`ontick robot --scan` on emulated servo buses, and on DDS."""

import os

import pytest

import ontick
from examples.emulators.cable import Cable
from examples.emulators.servos import EmulatedServoBus
from examples.emulators.sts_bus import EmulatedStsBus
from ontick import BadInput
from ontick.api.config_file import load_config
from ontick.robot_bridge.drivers import servo_scan
from ontick.robot_bridge.drivers.scan_result import FoundServo
from ontick.robot_bridge.factory import HardwareConfig
from tests.robot_bridge.emulation import StaticBody, run_in_thread
from tests.support.dds_peers import Peer
from tests.support.harness import REPOSITORY_ROOT, run_cli, run_cli_json
from tests.support.network_namespace import enter_new_namespace

pytestmark = pytest.mark.realtime
EXAMPLES = REPOSITORY_ROOT / "examples"


def test_scan_lists_feetech_servos_and_missing_joints_and_writes_nothing(tmp_path):
    config_path = EXAMPLES / "so101/robot.yaml"
    port = tmp_path / "port"
    config = load_config(config_path, {}, HardwareConfig).feetech
    body = StaticBody()
    with Cable(port, config.baud, half_duplex=True) as cable:
        bus = EmulatedStsBus(config, config_path.parent, body, cable)
        del bus.servos[3]
        bus.servos[2].registers["Operating_Mode"] = 1  # the driver would reject this servo
        with run_in_thread(bus, body, cable):
            process = run_cli("robot", config_path, f"feetech.port={port}", "--scan")
    assert process.stdout.splitlines() == [
        "id  model  joint",
        "1   777    shoulder_pan",
        "2   777    shoulder_lift",
        "4   777    wrist_flex",
        "no reply from elbow_flex; check the power, the ids and the baud rate",
    ]
    assert bus.get_state()["write_count"] == 0


def test_scan_finds_a_dynamixel_servo_that_the_config_does_not_list(tmp_path, monkeypatch):
    monkeypatch.setattr(servo_scan, "MAX_SERVO_ID", 4)
    monkeypatch.setattr(servo_scan, "_PERIOD_S", 1.0)
    config_path = EXAMPLES / "arm/robot.yaml"
    port = tmp_path / "port"
    config = load_config(config_path, {}, HardwareConfig).dynamixel
    body = StaticBody()
    with Cable(port, config.baud, half_duplex=True) as cable:
        bus = EmulatedServoBus(config, body, cable)
        bus.servos[4] = bus.servos.pop(2)
        cable.faults.append("corrupt")
        with run_in_thread(bus, body, cable):
            result = ontick.scan_robot(config_path, dynamixel={"port": port})
    assert result.servos == [FoundServo(1, 1020, "shoulder"), FoundServo(4, 1020, None)]
    assert result.missing_joints == ["elbow"]
    assert bus.get_state()["write_count"] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to create a network namespace")
def test_scan_lists_a_unitree_robots_topics_and_publishes_nothing(harness):
    config_path = harness.directory / "robot.yaml"
    joint = "{stiffness: null, damping: null, low: -1, high: 1}"
    config_path.write_text(f"unitree: {{robot: go2, joints: {{FR_hip_joint: {joint}}}}}")
    with enter_new_namespace():
        peer = Peer(harness, "go2")
        topics = run_cli_json("robot", config_path, "--scan")["topics"]
    assert any(line.startswith("rt/lowstate") and "FR_hip_joint" in line for line in topics)
    assert peer.get_values("rt/lowcmd") is None


def test_scan_of_a_board_is_rejected_before_its_port_is_opened():
    with pytest.raises(BadInput, match="a scan needs dynamixel, feetech, ros2 or unitree"):
        ontick.scan_robot(EXAMPLES / "furuta/robot.yaml")
