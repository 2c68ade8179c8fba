"""MJCF is simulated as written: each test compares a task with MuJoCo alone, or with mechanics."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from ontick import BadInput, OntickError
from ontick.sim_bridge.tasks import registry
from tests.support.robot_models import (
    FLOOR_GEOM,
    SERVO_ACTUATOR,
    TORQUE_DRIVE,
    format_arm,
    format_box,
    run_task,
)


def run_mujoco(text, duration_s, torque=0.0, ctrl=None, keyframe=None):
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    if keyframe:
        mujoco.mj_resetDataKeyframe(model, data, model.key(keyframe).id)
    data.joint("hinge").qfrc_applied = torque
    if ctrl is not None:
        data.ctrl = ctrl
    mujoco.mj_step(model, data, round(duration_s / model.opt.timestep))
    return model, data


@pytest.mark.parametrize(
    "text",
    [
        format_arm(second_joint='armature="0.5"'),
        format_arm(body='gravcomp="1"'),
        format_arm(joint='ref="20" stiffness="3" springref="40" frictionloss="0.2"'),
        format_arm('<option gravity="1 0 -2" integrator="RK4" timestep="0.01" density="50"/>'),
        format_arm(extra='<geom type="ellipsoid" size="0.1 0.2 0.3" contype="0" conaffinity="0"/>'),
        format_arm('<equality><joint joint1="second" joint2="hinge" polycoef="0 -1 0 0 0"/></equality>'),
        format_arm(
            '<tendon><spatial stiffness="300"><site site="elbow"/><site site="hand"/></spatial></tendon>'
        ),
        format_arm('<contact><pair geom1="hand" geom2="floor" margin="0.1"/></contact>', world=FLOOR_GEOM),
        format_arm(world='<body pos="0.2 0 1.2"><freejoint/><geom size="0.1"/></body>'),
        format_arm('<default><general ctrlrange="-0.1 0.1" gear="7"/></default>'),
        format_arm(extra='<body pos="0.1 0 0"><joint type="ball"/><geom size="0.05" pos="0 0.3 0"/></body>'),
    ],
    ids=[
        "armature",
        "gravcomp",
        "ref",
        "options",
        "visual geom",
        "equality",
        "tendon",
        "pair",
        "object",
        "default",
        "ball",
    ],
)
def test_feature_moves_the_robot_as_in_mujoco(write_mjcf_task, text):
    _, data = run_mujoco(text, 0.5, torque=1)
    _, without_feature = run_mujoco(format_arm(), 0.5)
    signals = run_task(write_mjcf_task(text, joints={"hinge": TORQUE_DRIVE, "second": None}), 1, 0.5)
    expected = [data.joint(name).qpos[0] for name in ("hinge", "second")]
    assert [signals["hinge"], signals["second"]] == pytest.approx(expected, abs=1e-9)
    assert expected != pytest.approx(without_feature.qpos, abs=1e-2)


def test_models_own_actuators_keyframe_and_sensors_are_used(write_mjcf_task):
    text = format_arm(
        SERVO_ACTUATOR
        + '<tendon><fixed name="cable"><joint joint="second" coef="2"/></fixed></tendon>'
        + '<actuator><motor name="winch" tendon="cable" ctrlrange="-3 3"/></actuator>'
        + '<sensor><framepos name="grip" objtype="site" objname="hand"/>'
        + '<actuatorfrc name="load" actuator="servo"/></sensor>'
        + '<keyframe><key name="bent" qpos="0.3 -0.7" qvel="1 2"/></keyframe>'
    )
    keys = {"joints": {"hinge": {"drive": "actuator"}}, "actuators": {"win*": None}, "keyframe": "bent"}
    path = write_mjcf_task(text, **keys, observe=["grip_?", "load"])
    model, data = run_mujoco(text, 0.5, ctrl=[0.5, -1], keyframe="bent")
    expected_load = data.sensor("load").data[0]
    mujoco.mj_forward(model, data)
    assert list_actions(path) == [("hinge", "rad", -2, 2), ("winch", "1", -3, 3)]
    observations = run_task(path, [0.5, -1], 0.5)["observations"]
    assert list(observations) == ["hinge", "hinge_velocity", "grip_x", "grip_y", "grip_z", "load"]
    assert list(observations.values()) == pytest.approx(
        [data.qpos[0], data.qvel[0], *data.sensor("grip").data, expected_load]
    )


def list_actions(path):
    return [
        (action.name, action.unit, action.low, action.high) for action in registry.load_task(path).actions
    ]


def test_tasks_drive_replaces_the_models_actuator_and_takes_its_torque_limit(write_mjcf_task):
    text = format_arm(SERVO_ACTUATOR.replace("kv=", 'forcerange="-7 7" kv=') + '<option gravity="0 0 0"/>')
    path = write_mjcf_task(text, joints={"hinge": {"drive": "torque"}, "second": None})
    _, data = run_mujoco(format_arm('<option gravity="0 0 0"/>'), 0.5, torque=1)
    assert list_actions(path) == [("hinge", "N m", -7, 7)]
    assert run_task(path, 1, 0.5)["hinge"] == pytest.approx(data.qpos[0], abs=1e-9)


def test_velocity_drive_holds_its_speed_under_load_and_the_models_defaults(write_mjcf_task):
    text = format_arm('<default><joint damping="1" range="-170 170"/><tendon stiffness="9"/></default>')
    path = write_mjcf_task(text, joints={"hinge": {"drive": "velocity", "max_speed": 2, "max_torque": 50}})
    assert run_task(path, -1, 0.5)["hinge_velocity"] == pytest.approx(-1, abs=1e-3)


def test_servo_holds_the_start_pose_until_the_first_action_arrives(write_mjcf_task):
    text = format_arm(SERVO_ACTUATOR + '<option gravity="0 0 0"/>')
    path = write_mjcf_task(text, joints={"hinge": {"drive": "actuator"}}, start={"hinge": 1.2})
    assert run_task(path, 0, 0.4, delay_s=0.4)["hinge"] == pytest.approx(1.2)


def test_unlisted_joint_is_locked_at_the_keyframe_unless_it_is_coupled(write_mjcf_task):
    keyframe = '<keyframe><key name="bent" qpos="0 0.7"/></keyframe>'
    locked = run_task(write_mjcf_task(format_arm(keyframe), keyframe="bent", links=["lower"]), 0, 0.2)
    assert locked["lower_pitch"] - locked["hinge"] == pytest.approx(0.7, abs=1e-4)
    equality = '<equality><joint joint1="second" joint2="hinge" polycoef="0 -1 0 0 0"/></equality>'
    coupled = run_task(write_mjcf_task(format_arm(equality), links=["lower"], start={"hinge": 0.5}), 0, 0.02)
    assert coupled["lower_pitch"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("world", "keys", "expected_z"),
    [
        ("", {"base": "free"}, 0.3),
        (FLOOR_GEOM, {"base": "free"}, 1.1),
        ('<geom type="box" size="1 1 0.4"/>', {"base": "free"}, 0.7),
        (FLOOR_GEOM, {}, 2 - 9.81 * 0.1**2 / 2),
        (FLOOR_GEOM, {"base": "fixed"}, 2),
    ],
    ids=["no floor", "its own floor", "a platform", "as written", "fixed"],
)
def test_base_keeps_its_orientation_and_starts_where_the_task_says(write_mjcf_task, world, keys, expected_z):
    signals = run_task(write_mjcf_task(format_box(world, 'euler="90 0 0"'), links=["box"], **keys), 0, 0.1)
    assert (signals["box_z"], signals["box_roll"]) == pytest.approx((expected_z, np.pi / 2), abs=2e-3)


def test_ground_friction_is_the_scenes_unless_the_task_sets_it(write_mjcf_task):
    slope = format_box(FLOOR_GEOM, sections='<option gravity="3 0 -9" cone="elliptic"/>')
    assert run_task(write_mjcf_task(slope, base="free"), 0, 1)["base_forward_speed"] < 0.01
    low_friction_task = write_mjcf_task(slope, base="free", randomise={"ground_friction": 0.2})
    assert run_task(low_friction_task, 0, 1)["base_forward_speed"] == pytest.approx(3 - 0.2 * 9, rel=0.05)


def test_included_files_are_found_and_belong_to_the_task(write_mjcf_task, tmp_path):
    (tmp_path / "arm.xml").write_text(format_arm())
    task = registry.load_task(
        write_mjcf_task('<mujoco><include file="arm.xml"/></mujoco>', model="scene.mjcf")
    )
    assert [path.name for path in task.files] == ["task.yaml", "scene.mjcf", "arm.xml"]


def test_unstable_simulation_is_an_error_and_leaves_no_log_file(write_mjcf_task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_mjcf_task(format_arm('<option timestep="0.02"/>', joint='stiffness="1e6"'))
    with pytest.raises(OntickError, match="became unstable; lower physics_step_s"):
        run_task(path, 1, 2)
    assert not list(Path().glob("*.TXT"))


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (format_arm(), {"engine": "pybullet"}, "pybullet simulates only URDF"),
        (format_arm(), {"base": "free"}, "fixes 'upper' to the world"),
        (format_arm(), {"keyframe": "home"}, "unknown keyframe 'home'"),
        (format_arm(), {"self_collision": True}, "self_collision is for URDF"),
        (format_arm(), {"joints": {"hinge": {"drive": "actuator"}}}, "the model has none"),
        (format_arm(SERVO_ACTUATOR), {"actuators": {"servo": None}}, "'hinge', has a drive already"),
        (format_arm(joint='dampng="1"'), {}, "dampng"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_invalid_model_or_key_is_named_in_the_error(write_mjcf_task, text, keys, message):
    with pytest.raises(BadInput, match=message):
        registry.load_task(write_mjcf_task(text, **keys))
