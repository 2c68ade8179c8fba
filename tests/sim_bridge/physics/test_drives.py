"""Drives, randomization and pushes in both engines, against mechanics worked out by hand."""

from contextlib import closing

import numpy as np
import pytest

from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry
from tests.support.robot_models import (
    GRAVITY,
    LEVER_INERTIA,
    TORQUE_DRIVE,
    format_lever,
    format_puck,
    run_task,
)

DUTY_DRIVE = {"drive": "duty", "stall_torque": 6, "no_load_speed": 2, "deadband": 0.2}
SERVO = {"drive": "position", "stiffness": 50, "damping": 10, "max_torque": 20, "targets": [-3, 3]}


@pytest.mark.parametrize(
    ("joint", "joint_content", "action", "expected_velocity"),
    [
        (TORQUE_DRIVE, "", 3, 3 * 2 / LEVER_INERTIA),
        (TORQUE_DRIVE | {"rotor_inertia": 0.4}, "", 3, 3 * 2 / (LEVER_INERTIA + 0.4)),
        (TORQUE_DRIVE, '<dynamics friction="1"/>', 3, 2 * 2 / LEVER_INERTIA),
        (TORQUE_DRIVE, '<dynamics friction="1"/>', 0.9, 0),
        (TORQUE_DRIVE, '<dynamics damping="6"/>', 3, 0.5),
        (TORQUE_DRIVE, '<limit velocity="1.5"/>', 3, 1.5),
        (TORQUE_DRIVE, '<limit velocity="1.5"/>', -3, -1.5),
        (TORQUE_DRIVE | {"max_speed": 99}, '<limit velocity="1.5"/>', 3, 3 * 2 / LEVER_INERTIA),
        (SERVO, '<limit velocity="0.5"/>', 3, 0.5),
        ({"drive": "velocity"}, '<limit effort="9" velocity="3"/>', -2, -2),
        ({"drive": "velocity", "max_speed": 3, "max_torque": 0.3}, "", -2, -0.3 * 2 / LEVER_INERTIA),
        (DUTY_DRIVE, "", 0.6, 1),
        (DUTY_DRIVE, "", -0.19, 0),
        (DUTY_DRIVE, '<dynamics friction="3"/>', -1, -1),
    ],
)
def test_drive_reaches_the_velocity_that_mechanics_gives(
    write_urdf_task, joint, joint_content, action, expected_velocity
):
    path = write_urdf_task(format_lever(joint_content=joint_content), joints={"hinge": joint})
    assert run_task(path, action, 2)["hinge_velocity"] == pytest.approx(expected_velocity, abs=2e-3, rel=1e-3)


@pytest.mark.parametrize("damping", [20, 2000], ids=["soft", "too stiff for the default step"])
def test_position_drive_deflects_by_weight_over_stiffness_and_yields_past_its_limit(write_urdf_task, damping):
    servo = SERVO | {"stiffness": 25 * damping, "damping": damping}
    held = run_task(write_urdf_task(format_lever("0 1 0"), joints={"hinge": servo}), 0, 1)
    assert held["hinge"] == pytest.approx(GRAVITY / (25 * damping), rel=0.01)
    overloaded = run_task(
        write_urdf_task(format_lever("0 1 0"), joints={"hinge": servo | {"max_torque": 5}}), 0, 0.5
    )
    assert overloaded["hinge"] > 0.5


@pytest.mark.parametrize(
    ("joint", "joint_content", "action", "expected_torque"),
    [
        ({"drive": "velocity", "max_speed": 3, "max_torque": 20}, "", 0, -GRAVITY),
        (SERVO | {"stiffness": 2000, "damping": 80}, "", 0, -GRAVITY),
        ({"drive": "torque", "max_torque": 20}, '<limit velocity="0.01"/>', -20, -GRAVITY),
        ({"drive": "torque", "max_torque": 20}, '<dynamics friction="5"/>', -7, -7),
    ],
)
def test_torque_signal_is_what_the_drive_exerts(
    write_urdf_task, joint, joint_content, action, expected_torque
):
    signals = run_task(
        write_urdf_task(format_lever("0 1 0", joint_content), joints={"hinge": joint}), action, 1
    )
    assert signals["hinge_torque"] == pytest.approx(expected_torque, rel=5e-3)
    assert abs(signals["hinge"]) < 0.02


def test_static_friction_holds_a_torque_above_it_that_gravity_opposes(write_urdf_task):
    lever = format_lever("0 -1 0", '<dynamics friction="10"/>')
    path = write_urdf_task(lever, joints={"hinge": {"drive": "torque", "max_torque": 20}})
    assert run_task(path, 12, 1)["hinge"] == pytest.approx(0, abs=1e-5)


def test_position_drive_holds_its_start_pose_until_the_first_action_arrives(write_urdf_task):
    path = write_urdf_task(format_lever(), joints={"hinge": SERVO}, start={"hinge": 1.2})
    assert run_task(path, 0, 0.4, delay_s=0.4)["hinge"] == pytest.approx(1.2, abs=1e-6)
    assert run_task(path, 0, 0.8, delay_s=0.4)["hinge"] < 1


@pytest.mark.parametrize("rate_hz", [2, 50, 334])
def test_delay_of_a_fraction_of_a_step_is_exact_at_any_rate(write_urdf_task, rate_hz):
    signals = run_task(write_urdf_task(format_lever()), 3, 0.5, rate_hz, delay_s=0.0123)
    assert signals["hinge_velocity"] == pytest.approx(3 * (0.5 - 0.0123) / LEVER_INERTIA, rel=1e-5)


@pytest.mark.parametrize("joint", [TORQUE_DRIVE, {"drive": "velocity", "max_torque": 5, "max_speed": 9}])
def test_ranges_are_drawn_for_each_episode_and_environments_are_independent(write_urdf_task, joint):
    randomization = {"mass": {"r*": [1, 2]}, "motors": [0.5, 1]}
    task = registry.load_task(
        write_urdf_task(format_lever(), joints={"hinge": joint}, randomise=randomization)
    )

    def measure_velocities(seeds):
        with closing(VectorEnv(task, 50, len(seeds))) as environment:
            for env_index, seed in enumerate(seeds):
                environment.reset(env_index, seed)
            for _ in range(6):
                environment.step(np.full((len(seeds), 1), 5), np.zeros(len(seeds), int))
            return environment.get_observations()[:, 1]

    velocities = measure_velocities(range(200))
    assert 0.25 < velocities.min() < 0.33
    assert 0.85 < velocities.max() < 1
    assert measure_velocities([7])[0] == velocities[7]


def test_joint_friction_is_scaled(write_urdf_task):
    path = write_urdf_task(
        format_lever(joint_content='<dynamics friction="1"/>'), randomise={"joint_friction": 2}
    )
    assert run_task(path, 3, 1)["hinge_velocity"] == pytest.approx(1 / LEVER_INERTIA, rel=1e-3)


def test_push_has_one_impulse_at_any_rate_and_ground_friction_stops_it(write_urdf_task):
    keys = {"base": "free", "links": ["body"], "pushes": {"force_n": 10, "every_s": 0.5}}

    def measure_speed(path, rate_hz):
        signals = run_task(path, 0, 0.8, rate_hz, seed=1)
        return np.hypot(signals["body_forward_speed"], signals["body_left_speed"])

    frictionless_task = write_urdf_task(format_puck(), **keys, randomise={"ground_friction": 0})
    assert 0.01 < measure_speed(frictionless_task, 50) < 1
    assert measure_speed(frictionless_task, 330) == pytest.approx(
        measure_speed(frictionless_task, 50), rel=1e-3
    )
    assert measure_speed(write_urdf_task(format_puck(), **keys), 50) < 1e-3
