"""The `ros2` driver against rclpy nodes, and the `unitree` driver against an emulator, over real DDS."""

import math
import os
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from ontick import Channel, HardwareFault
from ontick.core.config.conversion import convert_settings
from ontick.core.policy.channels import Command, get_names
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.robot_bridge.drivers.dds import network
from ontick.robot_bridge.drivers.dds.config import DdsConfig
from ontick.robot_bridge.drivers.ros2 import scan as ros2_scan
from ontick.robot_bridge.drivers.unitree import scan as unitree_scan
from ontick.robot_bridge.drivers.unitree.remote import RemoteSource
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from tests.support.dds_peers import ROS_ENVIRONMENT, ROS_PYTHON, FaultTrials, Peer, try_arm
from tests.support.harness import (
    ONTICK_COMMAND,
    REPOSITORY_ROOT,
    ProcessHarness,
    run_cli_json,
    wait_for_robot_status,
)
from tests.support.network_namespace import HOST_INTERFACE, ROBOT_INTERFACE, RobotLink, enter_new_namespace
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.realtime,
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to create network namespaces"),
    pytest.mark.skipif(not ROS_PYTHON.exists(), reason="needs the ROS environment that `make test` creates"),
]
BOUNDS = {"low": -2, "high": 2}
ROS2_SETTINGS = {
    "joints": {"elbow": {}, "wheel": {"read": ["velocity", "effort"]}, "slider": {"prismatic": True}},
    "imu": {"read": ["gyro", "accelerometer", "gravity"]},
    "commands": {
        "/velocities": {"mode": "velocity", "actions": {"wheel": BOUNDS}},
        "/positions": {"mode": "position", "actions": {"elbow": BOUNDS}},
        "/efforts": {"type": "JointState", "mode": "effort", "actions": {"slider": BOUNDS}},
        "/cmd_vel": {
            "type": "Twist",
            "actions": {"turn": {"field": "angular.z", **BOUNDS}, "speed": {"field": "linear.x", **BOUNDS}},
        },
    },
}
UNITREE_JOINTS = {"go2": ("RL_calf_joint", 11, 12), "g1": ("left_shoulder_pitch_joint", 15, 29)}
"""For each robot: a joint, its motor's index in Unitree's SDK, and the number of motors."""
WHEEL_RADIUS_M = 0.05
DAMPING = [1, 0, 0, 0, 0, 3]
PITCHED_QUATERNION_WXYZ = [math.cos(0.1), 0, math.sin(0.1), 0]


@pytest.fixture(scope="module", autouse=True)
def namespace():
    """One for all tests, since this process's DDS participant stays in the namespace of its creation."""
    with enter_new_namespace():
        yield


class Rig:
    """A driver in this process, and its peer."""

    def __init__(self, stack, directory, kind):
        self.kind = kind
        self.peer = Peer(stack.enter_context(ProcessHarness(directory)), kind)
        if kind == "ros2":
            settings = {"ros2": ROS2_SETTINGS}
        else:
            joints = {UNITREE_JOINTS[kind][0]: {"stiffness": 40, "damping": 2, **BOUNDS}}
            settings = {"unitree": {"robot": kind, "joints": joints}}
        self.driver = stack.enter_context(open_robot(convert_settings(settings, HardwareConfig), directory))
        self.driver.pace(0.05, 5)
        self.driver.stop("brake")

    def read_values(self):
        """Return the observations by name, once the driver has fresh ones and no fault."""

        def try_read():
            with suppress(HardwareFault):
                if (values := self.driver.read()) is not None:
                    return dict(zip(get_names(self.driver.observations), values, strict=True))
            return None

        return wait_until(try_read)

    def wait_for_fault(self, message):
        def has_fault():
            try:
                self.driver.read()
            except HardwareFault as fault:
                return message in str(fault)
            return False

        wait_until(has_fault)

    def apply_action(self, *values):
        wait_until(lambda: self.read_values() and not self.driver.apply(np.array(values)))


@pytest.fixture(scope="class")
def rig(request, tmp_path_factory):
    with ExitStack() as stack:
        yield Rig(stack, tmp_path_factory.mktemp("rig"), getattr(request, "param", "ros2"))


def assert_imu_values(values):
    assert [values[f"{name}_{axis}"] for name in ("gyro", "accelerometer") for axis in "xyz"] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    expected = [math.sin(0.2), 0, -math.cos(0.2), 0.2]
    assert [values[name] for name in ("gravity_x", "gravity_y", "gravity_z", "pitch")] == pytest.approx(
        expected
    )


class TestRos2:
    def test_joints_are_read_by_name_from_several_messages_and_nothing_is_published(self, rig):
        rig.peer.update_settings(orientation_xyzw=[*PITCHED_QUATERNION_WXYZ[1:], PITCHED_QUATERNION_WXYZ[0]])
        wait_until(lambda: rig.read_values()["pitch"])
        values = rig.read_values()
        names = "elbow", "elbow_velocity", "wheel_velocity", "wheel_torque", "slider", "slider_velocity"
        assert [values[name] for name in names] == [0.4, 0.5, 0.2, 0.3, 0.7, 0.8]
        assert_imu_values(values)
        assert rig.peer.update_settings() == {}

    def test_each_message_type_carries_its_actions_and_its_stop(self, rig):
        def get_commands():
            return {topic: command["values"] for topic, command in rig.peer.update_settings().items()}

        assert [action.unit for action in rig.driver.actions] == ["rad/s", "rad", "N", "rad/s", "m/s"]
        rig.apply_action(0.25, 0.5, 0.75, 1, 1.25)
        expected = {
            "/velocities": [0.25],
            "/positions": [0.5],
            "/efforts": {"slider": 0.75},
            "/cmd_vel": [1.25, 0, 1],
        }
        wait_until(lambda: get_commands() == expected)
        rig.read_values()
        rig.driver.pace(1, 5)
        rig.driver.stop("brake")
        rig.driver.pace(0.05, 5)
        expected = {"/velocities": [0], "/positions": [0.4], "/efforts": {"slider": 0}, "/cmd_vel": [0, 0, 0]}
        wait_until(lambda: get_commands() == expected)

    @pytest.mark.parametrize(
        ("key", "invalid", "valid", "message"),
        [
            ("has_effort", False, True, "0 values of effort"),
            ("has_orientation", False, True, "/imu has no gravity"),
            ("competing_command", [1.0], None, "another program publishes on rt/velocities"),
        ],
    )
    def test_missing_value_or_another_publisher_is_a_fault(self, rig, key, invalid, valid, message):
        rig.peer.update_settings(**{key: invalid})
        rig.wait_for_fault(message)
        rig.peer.update_settings(**{key: valid})
        rig.read_values()

    def test_stale_position_is_no_observation_and_is_not_held(self, rig):
        rig.apply_action(0, 1.5, 0, 0, 0)
        rig.peer.update_settings(is_stamp_frozen=True)
        rig.driver.pace(0.05, 0.6)
        wait_until(lambda: rig.driver.read() is None)
        rig.wait_for_fault("no new message for the joint 'elbow' on /joint_states")
        rig.driver.stop("brake")
        rig.driver.pace(0.05, 5)
        rig.peer.update_settings(is_stamp_frozen=False)
        rig.read_values()
        assert rig.peer.get_values("/positions") == [1.5]

    def test_scan_lists_topics_types_and_joints(self, rig, monkeypatch):
        monkeypatch.setattr(network, "DISCOVERY_TIMEOUT_S", 0)
        lines = ros2_scan.scan_topics(DdsConfig())
        (line,) = (line for line in lines if line.startswith("/joint_states  sensor_msgs/msg/JointState"))
        assert line.endswith("joints: elbow, slider, unused, wheel")


@pytest.mark.parametrize("rig", UNITREE_JOINTS, indirect=True)
class TestUnitree:
    def test_state_is_read_in_the_sdks_motor_order(self, rig):
        name, index, _ = UNITREE_JOINTS[rig.kind]
        rig.peer.update_settings(quaternion_wxyz=PITCHED_QUATERNION_WXYZ)
        wait_until(lambda: rig.read_values()["pitch"])
        values = rig.read_values()
        measured = [values[name + suffix] for suffix in ("", "_velocity", "_torque")]
        assert measured == pytest.approx([index / 100, index / 10, index])
        assert_imu_values(values)

    def test_no_motor_command_is_sent_while_the_motion_service_is_active(self, rig):
        rig.peer.update_settings(motion_service="normal")
        rig.wait_for_fault("motion service 'normal' holds the motors")
        rig.driver.stop("damp")
        rig.peer.update_settings(motion_service="")
        rig.read_values()
        assert rig.peer.get_values("rt/lowcmd") is None

    def test_remote_gives_setpoints_and_l2_with_b_is_a_fault(self, rig):
        source = RemoteSource(DdsConfig(), rig.kind)
        rig.peer.update_settings(
            sticks={"lx": 0.25, "rx": -0.5, "ry": 1, "ly": 0.75}, buttons=0xFFFF ^ 0x0020
        )
        expected = {"vx": 0.75, "vy": -0.25, "wz": 0.5}
        wait_until(lambda: (sample := source.take_setpoints()) and sample[0] == expected)
        rig.read_values()
        rig.peer.update_settings(buttons=0x0220)
        rig.wait_for_fault("L2+B")
        rig.peer.update_settings(buttons=0)

    def test_scan_lists_the_robots_joints(self, rig, monkeypatch):
        monkeypatch.setattr(network, "DISCOVERY_TIMEOUT_S", 0)
        assert any(UNITREE_JOINTS[rig.kind][0] in line for line in unitree_scan.scan_topics(DdsConfig()))

    def test_target_has_its_gains_the_other_motors_are_damped_and_stop_damps_all(self, rig):
        _, index, motor_count = UNITREE_JOINTS[rig.kind]
        rig.apply_action(0.5)
        command = wait_until(lambda: rig.peer.get_values("rt/lowcmd"))
        expected = [DAMPING] * index + [[1, 0.5, 0, 0, 40, 2]] + [DAMPING] * (motor_count - index - 1)
        assert command["motors"][:motor_count] == expected
        assert command["head"] == ([0xFE, 0xEF, 0xFF, *[0] * 6] if rig.kind == "go2" else [0, 5])
        rig.driver.stop("damp")
        wait_until(
            lambda: rig.peer.get_values("rt/lowcmd")["motors"][:motor_count] == [DAMPING] * motor_count
        )

    def test_another_publisher_a_frozen_tick_and_a_silent_switcher_are_faults(self, rig):
        rig.driver.pace(0.05, 0.5)
        rig.peer.update_settings(is_competing=True)
        rig.wait_for_fault("another program publishes on rt/lowcmd")
        rig.peer.update_settings(is_competing=False, motion_service=None)
        rig.wait_for_fault("the motion switcher does not say")
        rig.peer.update_settings(is_tick_frozen=True, motion_service="")
        rig.wait_for_fault("no new message")
        rig.peer.update_settings(is_tick_frozen=False)


@pytest.mark.parametrize(("kind", "faults"), [("ros2", ["unplug", "kill robot"]), ("g1", ["freeze robot"])])
def test_fault_ends_in_the_safe_state(harness, kind, faults):
    with RobotLink() as link:
        trials = FaultTrials(harness, link, kind, timeout_s=0.5, max_missed=1)
        for fault in faults:
            assert trials.run_trial(fault) < 10


def test_robot_on_another_interface_is_found_only_if_the_config_names_it(harness):
    with RobotLink() as link:
        Peer(harness, "go2", link.robot_prefix, ROBOT_INTERFACE)
        command = *ONTICK_COMMAND, "robot", REPOSITORY_ROOT / "examples/ros2/robot.yaml", "--scan"
        scans = [
            harness.start(*command, *overrides) for overrides in ([], [f"ros2.interface={HOST_INTERFACE}"])
        ]
    assert ["/lowstate" in scan.stdout.read() for scan in scans] == [False, True]


def write_balancing_policy(path):
    """Write a linear state feedback that holds a forward speed `vx` of at most 0.3 m/s."""
    wheel_gain = 0.003
    gains = {
        Channel("pitch", "rad"): [0.52, 0.52],
        Channel("gyro_y", "rad/s"): [0.07, 0.07],
        Channel("gyro_z", "rad/s"): [0.003, -0.003],
        Channel("left_velocity", "rad/s"): [wheel_gain, wheel_gain],
        Channel("right_velocity", "rad/s"): [wheel_gain, wheel_gain],
    }
    setpoint_gains = [-2 * wheel_gain / WHEEL_RADIUS_M] * 2
    actions = [Channel(name, "N m", -0.3, 0.3) for name in ("left", "right")]
    commands = [Command("vx", "m/s", -0.3, 0.3)]
    return write_linear_policy(
        path, [*gains.values(), setpoint_gains], list(gains), actions, commands=commands
    )


def test_rclpy_balancer_stays_up_and_follows_a_twist_within_the_commands_bounds(harness):
    examples = REPOSITORY_ROOT / "examples/ros2"
    recording_path = harness.directory / "run.mcap"
    environment = ROS_ENVIRONMENT | {"ROS_LOG_DIR": str(harness.directory)}
    with enter_new_namespace():
        harness.start(ROS_PYTHON, examples / "balancer_node.py", env=environment)
        harness.start(ROS_PYTHON, examples / "publish_twist.py", 0.5, env=environment)
        robot = harness.start(*ONTICK_COMMAND, "robot", examples / "robot.yaml", "timeout_s=0.5")
        policy_path = write_balancing_policy(harness.directory / "balance.onnx")
        controller = harness.serve(policy_path, "--record", recording_path)
        wait_until(lambda: try_arm("balancer"))
        run_cli_json("command", "--twist", "/cmd_vel", "--duration-s", 3)
    assert wait_for_robot_status("balancer").state == "running"
    robot.terminate()
    controller.terminate()
    assert controller.wait(20) == robot.wait(20) == 0
    ticks = [record.content for record in Recording(recording_path) if isinstance(record.content, Tick)]
    following = [tick for tick in ticks if tick.command and tick.command["vx"] == pytest.approx(0.3)]
    speeds = [WHEEL_RADIUS_M * tick.observation["left_velocity"] for tick in following[-40:]]
    assert np.mean(speeds) == pytest.approx(0.3, abs=0.1)
