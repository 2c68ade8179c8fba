"""LeRobot's calibration file, and the goals of a Feetech joint. No bus is involved."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontick import BadInput
from ontick.core.config.conversion import convert_settings
from ontick.robot_bridge.drivers.config import FeetechConfig, FeetechServo
from ontick.robot_bridge.drivers.feetech.calibration import JointSpec, resolve_joints
from ontick.robot_bridge.drivers.feetech.control_table import RAD_PER_COUNT, ServoSettings
from ontick.robot_bridge.drivers.feetech.joint import FeetechJoint
from tests.support.harness import REPOSITORY_ROOT

CALIBRATION_TEXT = (REPOSITORY_ROOT / "examples/so101/calibration.json").read_text()


def resolve_ids(directory, joints, content=None):
    (directory / "arm.json").write_bytes(CALIBRATION_TEXT.encode() if content is None else content)
    config = convert_settings({"port": "unused", "calibration": "arm.json", "joints": joints}, FeetechConfig)
    return [joint.id for joint in resolve_joints(config, directory)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_joints_are_matched_by_name_or_else_by_id(tmp_path, encoding):
    content = CALIBRATION_TEXT.replace("    ", "\t").replace("\n", "\r\n").encode(encoding)
    joints = {"gripper": {}, "base": {"id": 1}, "elbow_flex": {"id": 3}}
    assert resolve_ids(tmp_path, joints, content) == [6, 1, 3]


@pytest.mark.parametrize(
    ("joints", "message"),
    [
        ({"griper": {}}, "did you mean 'gripper'"),
        ({"gripper": {"id": 1}}, "id is 1, but 6 in the calibration file"),
        ({"base": {"id": 9}}, "no motor with the id 9"),
        ({"gripper": {}, "jaw": {"id": 6}}, "2 joints have the id 6"),
        ({"gripper": {"mode": "velocity"}}, "unknown key 'mode'"),
    ],
)
def test_joint_that_does_not_match_the_calibration_is_rejected(tmp_path, joints, message):
    with pytest.raises(BadInput, match=message):
        resolve_ids(tmp_path, joints)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CALIBRATION_TEXT[:100], "not valid JSON"),
        ("{}", "lists no motors"),
        ("[]", "expected object"),
        (json.dumps({"motor_names": ["gripper"], "homing_offset": [0]}), "former format"),
        (CALIBRATION_TEXT.replace("wrist_roll", "gripper"), "duplicate key 'gripper'"),
        (CALIBRATION_TEXT.replace("3476", "3476.5"), "gripper: range_max: expected a whole number"),
    ],
    ids=["truncated", "empty", "list", "former", "duplicate", "fraction"],
)
def test_invalid_calibration_file_is_rejected_with_its_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=f"arm.json: .*{message}"):
        resolve_ids(tmp_path, {"gripper": {}}, text.encode())


@given(
    target=st.integers(-10_000, 10_000),
    position=st.integers(-5000, 9000),
    previous_goal=st.integers(500, 3500),
    sign=st.sampled_from([1, -1]),
)
def test_goal_moves_only_towards_the_target_and_stays_near_the_position(
    target, position, previous_goal, sign
):
    settings = ServoSettings(777, 0, 500, 3500, 12, 32, 1, 0, 0)
    joint = FeetechJoint(JointSpec("joint", 1, FeetechServo(sign=sign, offset=0.3), None), settings)
    goal = joint.compute_goal(sign * (target - 2048) * RAD_PER_COUNT + 0.3, position, previous_goal, 0.02)
    assert 500 <= goal <= 3500
    assert min(previous_goal, target) <= goal <= max(previous_goal, target)
    assert abs(goal - position) <= max(256 + 68, abs(previous_goal - position))
    if 500 <= target <= 3500 and abs(target - position) <= 256 + 68:
        assert goal == target
