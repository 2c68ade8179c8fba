"""The keys of a task file that replace the model's values, in both engines."""

import math

import pytest

from ontick import BadInput
from tests.support.robot_models import format_joint, format_lever, format_link, format_urdf, run_task

ROD_INERTIA = 0.1 + 2 * 0.5**2
TORQUE_DRIVE = {"drive": "torque", "max_torque": 10}


def test_masses_friction_and_strength_replace_the_models(write_urdf_task):
    joint = TORQUE_DRIVE | {"friction": 1, "strength": 1.5, "rotor_inertia": 0.3}
    model = format_lever(joint_content='<dynamics friction="5"/>')
    signals = run_task(write_urdf_task(model, joints={"hinge": joint}, masses={"rod": 4}), 2, 1)
    assert signals["hinge_velocity"] == pytest.approx((1.5 * 2 - 1) / (2 * ROD_INERTIA + 0.3), rel=0.01)


def test_viscous_friction_limits_the_speed(write_urdf_task):
    task = write_urdf_task(format_lever(), joints={"hinge": TORQUE_DRIVE | {"viscous_friction": 8}})
    assert run_task(task, 2, 1)["hinge_velocity"] == pytest.approx(2 / 8, rel=0.01)


def test_coupled_rotor_turns_with_its_link(write_urdf_task):
    model = format_urdf(
        format_link("post", mass=0),
        format_joint("hinge", "post", "table"),
        format_link("table"),
        format_joint("spindle", "table", "disc"),
        format_link("disc"),
    )
    spindle = TORQUE_DRIVE | {"rotor_inertia": 0.4, "rotor_coupling": 1}
    signals = run_task(write_urdf_task(model, joints={"hinge": None, "spindle": spindle}), 0.1, 1)
    assert signals["hinge_velocity"] == pytest.approx(-0.1 / 0.1, rel=0.01)
    assert signals["hinge_velocity"] + signals["spindle_velocity"] == pytest.approx(0.1 / 0.5, rel=0.01)


def test_encoder_bias_shifts_the_observations_and_the_servo(write_urdf_task):
    servo = {"drive": "position", "stiffness": 100, "damping": 15, "max_torque": 100, "targets": [-2, 2]}
    joints = {"hinge": servo | {"observe": ["position", "sin", "velocity"]}}
    task = write_urdf_task(format_lever(), joints=joints, sensor_bias={"hinge": 0.1, "hinge_velocity": 0.3})
    signals = run_task(task, 0.5, 2)
    assert signals["hinge"] == pytest.approx(0.4, abs=1e-3)
    expected = {"hinge": 0.5, "hinge_sin": math.sin(0.5), "hinge_velocity": 0.3}
    assert signals["observations"] == pytest.approx(expected, abs=1e-3)


def test_randomization_applies_to_the_named_joint(write_urdf_task):
    entries = {"joints": {"hinge": TORQUE_DRIVE | {"friction": 1}}}
    task = write_urdf_task(
        format_lever(), randomise={"motors": {"hinge": 2}, "joint_friction": {"h*": 0.5}}, **entries
    )
    assert run_task(task, 1, 1)["hinge_velocity"] == pytest.approx((2 - 0.5) / ROD_INERTIA, rel=0.01)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"masses": {"tip": 1}}, "masses: unknown link with a mass 'tip'"),
        ({"sensor_bias": {"hinge_cos": 1}}, "neither a listed joint nor an observation"),
        ({"joints": {"hinge": TORQUE_DRIVE | {"rotor_coupling": 1}}}, "rotor_coupling needs rotor_inertia"),
        ({"randomise": {"motors": {"elbow": 1}}}, "motors: unknown action 'elbow'"),
    ],
)
def test_invalid_overrides_are_refused(write_urdf_task, entries, message):
    with pytest.raises(BadInput, match=message):
        run_task(write_urdf_task(format_lever(), **entries), 0, 0.02)
