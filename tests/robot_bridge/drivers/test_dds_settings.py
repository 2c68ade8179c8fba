"""The settings and drafts of the `ros2` and `unitree` drivers, and Unitree's bytes against its own SDK's."""

import hashlib
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import ontick
from ontick import BadInput, Channel
from ontick.core.config.conversion import convert_settings
from ontick.core.policy.channels import match_channels
from ontick.robot_bridge.drivers.ros2 import draft as ros2_draft
from ontick.robot_bridge.drivers.unitree import draft as unitree_draft
from ontick.robot_bridge.drivers.unitree import g1, go2
from ontick.robot_bridge.drivers.unitree.config import MOTOR_NAMES, create_sensor_channels
from ontick.robot_bridge.drivers.unitree.crc import compute_crc
from ontick.robot_bridge.drivers.unitree.motor import MotorTarget
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from tests.support import unitree_peer
from tests.support.onnx_models import write_linear_onnx
from tests.support.unitree_peer import compute_bitwise_crc, pack_state

BOUNDS = {"low": -1, "high": 1}
GO2_JOINT = {"stiffness": 25, "damping": 0.5, **BOUNDS}


def create_ros2_settings(command=None, **settings):
    command = {"mode": "velocity", "actions": {"wheel": BOUNDS}} | (command or {})
    return {
        "ros2": {"joints": {"wheel": {"read": ["velocity"]}}, "commands": {"/commands": command}} | settings
    }


def create_unitree_settings(**settings):
    return {"unitree": {"robot": "go2", "joints": {"FR_hip_joint": GO2_JOINT}} | settings}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (create_ros2_settings({"mode": None}), "needs a mode"),
        (create_ros2_settings({"mode": "position"}), "must read position"),
        (create_ros2_settings({"type": "Twist", "mode": None}), "needs a field of its own"),
        (create_ros2_settings({"actions": {"other": BOUNDS}}), "'other' is not in joints"),
        (create_ros2_settings({"actions": {"wheel": {"low": 1, "high": 2}}}), "must include 0"),
        (create_ros2_settings(joint_states="/commands"), "both read and written"),
        (create_ros2_settings(joint_states="joint_states"), "absolute name"),
        (create_ros2_settings(joints={"wheel": {"read": []}}), "nothing is read"),
        (create_ros2_settings(interface='lo"/>'), "interface"),
        (create_ros2_settings(interface="absent0"), "unknown network interface 'absent0'"),
        (create_ros2_settings() | {"stop": "coast"}, "velocity cannot coast"),
        (create_ros2_settings({"mode": "effort"}) | {"stop": "hold"}, "effort cannot hold"),
        (create_unitree_settings(robot="g1"), "unknown joint of the g1 'FR_hip_joint'"),
        (
            create_unitree_settings(joints={"FR_hip_joint": GO2_JOINT | {"damping": None}}),
            "needs the stiffness",
        ),
        (create_unitree_settings() | {"stop": "hold"}, "stops by damping"),
    ],
)
def test_invalid_config_is_rejected_before_any_network_is_joined(tmp_path, settings, message):
    with (
        pytest.raises(BadInput, match=message),
        open_robot(convert_settings(settings, HardwareConfig), tmp_path),
    ):
        pass


def test_settings_and_drafts_import_without_cyclonedds():
    modules = "factory", "drivers.ros2.draft", "drivers.unitree.draft"
    imports = "; ".join(f"import ontick.robot_bridge.{module}" for module in modules)
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['cyclonedds'] = None; {imports}"], check=True
    )


def test_ros2_draft_reads_what_the_task_observes_and_has_a_topic_for_each_mode():
    observations = [Channel("pole_cos", "1"), Channel("cart_velocity", "m/s"), Channel("pitch", "rad")]
    actions = [Channel("cart", "N", -5, 5), Channel("wrist_roll", "rad", -1, 1)]
    settings = ros2_draft.draft_settings(observations, actions)
    config = convert_settings({"ros2": settings}, HardwareConfig).ros2
    assert {name: (joint.read, joint.prismatic) for name, joint in config.joints.items()} == {
        "cart": (("velocity",), True),
        "wrist_roll": (("position",), False),
        "pole": (("position",), False),
    }
    assert config.imu.read == ("gravity",)
    assert {topic: (command.mode, *command.actions) for topic, command in config.commands.items()} == {
        "/forward_effort_controller/commands": ("effort", "cart"),
        "/forward_position_controller/commands": ("position", "wrist_roll"),
    }


@pytest.mark.parametrize("draft", [ros2_draft, unitree_draft])
@pytest.mark.parametrize(
    "channel",
    [Channel("base_z", "m"), Channel("base_velocity_x", "m/s"), Channel("FR_hip_joint_offset", "rad")],
)
def test_draft_names_a_channel_that_the_driver_cannot_provide(draft, channel):
    with pytest.raises(BadInput, match=channel.name):
        draft.draft_settings([channel], [Channel("FR_hip_joint", "rad", -1, 1)])


@pytest.mark.parametrize("draft", [ros2_draft, unitree_draft])
def test_draft_names_an_action_that_the_driver_cannot_take(draft):
    with pytest.raises(BadInput, match="'FR_hip_joint' in '1'"):
        draft.draft_settings([], [Channel("FR_hip_joint", "1", -1, 1)])


def adopt_quadruped(directory, joint_names):
    """Adopt a policy whose joint i is motor 11 - i. Motor i has the stiffness 20 + i."""
    bodies = "".join(
        f'<body><joint name="{name}" range="-90 90"/><geom size="0.1"/></body>' for name in joint_names
    )
    motors = "".join(f'<motor joint="{name}" ctrlrange="-20 20"/>' for name in joint_names)
    (directory / "robot.xml").write_text(
        f'<mujoco><worldbody><body name="base" pos="0 0 1"><freejoint/><geom size="0.3"/>{bodies}</body>'
        f"</worldbody><actuator>{motors}</actuator></mujoco>"
    )
    deploy = {
        "joint_ids_map": list(range(11, -1, -1)),
        "step_dt": 0.02,
        "stiffness": list(range(20, 32)),
        "damping": [0.5] * 12,
        "default_joint_pos": [index / 10 for index in range(12)],
        "actions": {"JointPositionAction": {"scale": 0.25}},
        "observations": {"joint_pos_rel": {"params": {}}},
    }
    (directory / "deploy.yaml").write_text(yaml.safe_dump(deploy))
    return ontick.adopt(
        write_linear_onnx(directory / "model.onnx", [[0.1] * 12] * 12),
        directory / "deploy.yaml",
        robot_model=directory / "robot.xml",
        robot_out=directory / "robot.yaml",
        task_out=directory / "task.yaml",
        out=directory / "policy.onnx",
    )


def test_adopt_writes_a_robot_config_with_the_policys_gains_and_pose(tmp_path):
    contract = adopt_quadruped(tmp_path, sorted(MOTOR_NAMES["go2"]))
    config = convert_settings(yaml.safe_load((tmp_path / "robot.yaml").read_text()), HardwareConfig)
    joints = config.unitree.joints
    assert (config.unitree.robot, config.unitree.interface, config.start) == ("go2", "lo", "pose")
    for motor_index, name in enumerate(MOTOR_NAMES["go2"]):
        assert (joints[name].stiffness, joints[name].damping) == (20 + motor_index, 0.5)
        assert config.pose[name] == (11 - motor_index) / 10
    actions = [Channel(name, "rad") for name in joints]
    match_channels("go2", (create_sensor_channels("go2"), actions), (contract.observations, contract.actions))


@pytest.mark.parametrize(
    ("joint_names", "message"),
    [
        ([f"joint{index}" for index in range(12)], "joints of a Go2 or a G1"),
        (MOTOR_NAMES["g1"][-12:], "not in the robot's order"),
    ],
)
def test_adopt_writes_nothing_if_the_model_does_not_have_a_robots_motors(tmp_path, joint_names, message):
    with pytest.raises(BadInput, match=message):
        adopt_quadruped(tmp_path, joint_names)
    assert {path.name for path in tmp_path.iterdir()} == {"robot.xml", "deploy.yaml", "model.onnx"}


@pytest.mark.parametrize(
    ("state", "joint", "message"),
    [
        ({"mode_machine": 4}, "left_knee_joint", "23 motors"),
        ({"mode_machine": 6}, "waist_roll_joint", "the waist is locked"),
        ({"mode_machine": 6}, "waist_yaw_joint", ""),
        ({"mode_pr": 1}, "left_knee_joint", "mode_pr is 1"),
        ({"temperatures": [86, 40]}, "left_knee_joint", "overheated"),
        ({"temperatures": [30, 121]}, "left_knee_joint", "overheated"),
        ({"temperatures": [85, 120]}, "left_knee_joint", ""),
    ],
)
def test_g1_state_names_what_prevents_driving(monkeypatch, state, joint, message):
    monkeypatch.setattr(unitree_peer, "settings", unitree_peer.settings | state)
    error = g1.LowState.deserialize(pack_state("g1", tick=1)).find_error([joint])
    assert message in error
    assert bool(error) == bool(message)


def test_tilt_of_one_radian_is_outside_the_safe_range_by_default():
    config = convert_settings(create_unitree_settings(), HardwareConfig).unitree
    bounds = {channel.name: channel.high for channel in create_sensor_channels("go2", config.max_tilt_rad)}
    assert bounds["gravity_z"] == pytest.approx(-0.5403, abs=1e-4)


@pytest.mark.parametrize(
    ("follow", "message"),
    [
        ({"twist": "/cmd_vel", "remote": "g1"}, "exactly one of twist and remote"),
        ({"twist": "cmd_vel"}, "absolute name"),
        ({"remote": "g1", "map": {"vx": "linear.x"}}, "map is for twist"),
    ],
)
def test_invalid_source_of_setpoints_is_rejected(follow, message):
    with pytest.raises(BadInput, match=message):
        ontick.command(follow=follow)


@given(st.binary(max_size=64).map(lambda data: data * 4))
def test_crc_equals_the_bitwise_definition(data):
    assert compute_crc(data) == compute_bitwise_crc(data)


@pytest.mark.parametrize(
    ("robot", "messages", "crc", "digest"),
    [("go2", go2, 0xACE5144C, "ab5d267082663f64"), ("g1", g1, 0xE2521DB6, "6a9cff85f0be41eb")],
)
def test_command_has_the_bytes_that_unitree_sdk2_python_gave(robot, messages, crc, digest):
    targets = [
        MotorTarget(index / 10 - 1, 20 + index, 0.5 + index / 8) for index in range(len(MOTOR_NAMES[robot]))
    ]
    payload = messages.LowState.deserialize(pack_state(robot, tick=1)).encode_command(targets)
    assert int.from_bytes(payload[-4:], "little") == crc
    assert hashlib.sha256(payload).hexdigest().startswith(digest)


@pytest.mark.parametrize(
    ("message_type", "expected_hash"),
    [
        (go2.LowState, "853a99e23d0daa1610b65c526b40"),
        (go2.LowCmd, "832876ceec9737d69f6ed62a3f63"),
        (g1.LowState, "2f38296b52aa0230b92d378b1e39"),
        (g1.LowCmd, "6569fc15f0d47aa8600b9e91fbbc"),
    ],
)
def test_type_has_the_xtypes_hash_in_the_headers_of_unitree_sdk2(message_type, expected_hash):
    type_id = message_type.__idl__.get_type_info().minimal.typeid_with_size.type_id
    assert bytes(type_id.equivalence_hash).hex() == expected_hash
