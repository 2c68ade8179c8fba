"""Signals, observations and rewards of task files."""

import math

import numpy as np
import pytest

from ontick.sim_bridge.tasks import registry
from tests.support.robot_models import (
    GRAVITY,
    LEVER_INERTIA,
    TORQUE_DRIVE,
    format_lever,
    format_puck,
    run_task,
    write_task,
)

SPIN_DRIVE = {"hinge": {"drive": "velocity", "max_speed": 3, "max_torque": 99}}


def test_imu_reads_along_its_own_links_axes(write_urdf_task):
    imu = {"link": "tip", "observe": ["gyro", "accelerometer", "gravity", "pitch"]}
    # The tip's x is the rod's y, so its y points at the hinge.
    spinning = run_task(
        write_urdf_task(format_lever(tip_yaw=math.pi / 2), joints=SPIN_DRIVE, imu=imu), 2, 1, 500
    )
    assert list(spinning["observations"].values())[2:] == pytest.approx(
        [0, 0, 2, 0, 4, GRAVITY, 0, 0, -1, 0], abs=0.02
    )
    tilted = run_task(
        write_urdf_task(format_lever("0 1 0"), joints=SPIN_DRIVE, imu=imu, start={"hinge": 0.5}), 0, 0.1
    )
    down = np.array([math.sin(0.5), 0, -math.cos(0.5)])
    assert list(tilted["observations"].values())[2:] == pytest.approx(
        [0, 0, 0, *(-GRAVITY * down), *down, 0.5], abs=1e-3
    )


def test_link_velocity_is_given_in_its_own_frame_and_in_a_level_one(write_urdf_task):
    path = write_urdf_task(
        format_lever("0 1 0"), joints=SPIN_DRIVE, links=["tip"], observe=["tip_*velocity_?"]
    )
    signals = run_task(path, 2, 0.3)
    assert list(signals["observations"].values())[2:] == pytest.approx([0, 0, -2, 0, 2, 0], abs=1e-3)
    level_speeds = signals["tip_forward_speed"], signals["tip_up_speed"]
    assert level_speeds == pytest.approx(
        (-2 * math.sin(signals["hinge"]), -2 * math.cos(signals["hinge"])), abs=1e-3
    )


def test_contact_force_carries_the_weight_and_air_time_counts_without_contact(write_urdf_task):
    signals = run_task(write_urdf_task(format_puck(), base="free", links=["body", "flywheel"]), 0, 0.5)
    assert signals["body_contact_force_z"] == pytest.approx(2.001 * GRAVITY, rel=1e-3)
    assert signals["body_contact_force"] == pytest.approx(2.001 * GRAVITY, rel=1e-3)
    assert (signals["body_contact"], signals["body_air_time"]) == (1, 0)
    assert (signals["flywheel_contact"], signals["flywheel_air_time"]) == pytest.approx((0, 0.5))


def test_time_clock_acceleration_and_offset_can_be_observed(tmp_path):
    keys = {
        "joints": {"hinge": TORQUE_DRIVE | {"observe": ["acceleration"]}},
        "default_pose": {"h*": 0.5},
        "clocks": {"gait": {"period_s": 0.8, "offset": 0.5}},
        "observe": ["time", "gait_*", "hinge_offset"],
    }
    observations = run_task(write_task(tmp_path, format_lever(), **keys), 3, 0.2)["observations"]
    clock = {"time": 0.2, "gait_phase": 0.75, "gait_sin": -1, "gait_cos": 0, "gait_swing": 0}
    joint = {"hinge_acceleration": 5, "hinge_offset": 3 / LEVER_INERTIA * 0.2**2 / 2}
    assert observations == pytest.approx(clock | joint, abs=3e-3)


@pytest.mark.parametrize(("duration_s", "expected_reward"), [(0.02, 1 - 9), (0.04, 1)])
def test_previous_action_precedes_the_one_that_is_scored_or_chosen(tmp_path, duration_s, expected_reward):
    term = {"of": "*e_action", "target": "*_previous_action", "shape": "squared", "weight": -1}
    signals = run_task(
        write_task(tmp_path, format_lever(), reward=[term], observe=["hinge_previous_action"]), 3, duration_s
    )
    assert signals["reward"] == pytest.approx(expected_reward)
    assert signals["observations"]["hinge_previous_action"] == 3


def test_joint_keeps_a_name_that_a_links_signal_would_have(tmp_path):
    text = format_lever().replace("hinge", "tip_yaw")
    path = write_task(tmp_path, text, joints={"tip_yaw": TORQUE_DRIVE}, links=["tip"], start={"tip_yaw": 4})
    signals = run_task(path, 0, 0.02)
    assert (signals["tip_yaw"], signals["link.tip_yaw"], signals["tip_x"]) == pytest.approx(
        (4, 4 - math.tau, math.cos(4))
    )


def test_terms_read_what_the_policy_does_not(tmp_path):
    terms = [
        {"of": ["tip_x", "tip_y"], "target": [4, "tip_z"], "shape": "absolute", "weight": -2},
        {"of": "hinge_action", "target": 1, "shape": "squared"},
        {"of": "hinge_cos", "shape": "bell", "width": 2},
    ]
    path = write_task(tmp_path, format_lever(), links=["tip"], reward=terms)
    assert run_task(path, 0, 0.02)["reward"] == pytest.approx(1 - 6 + 1 + math.exp(-0.25))


def test_users_functions_give_the_reward_and_the_termination(tmp_path):
    (tmp_path / "goal.py").write_text(
        "def get_y(s): return s['tip_y']\ndef is_far(s): return s['tip_y'] > 0.99"
    )
    keys = {"links": ["tip"], "reward": "goal:get_y", "terminate": "goal:is_far", "start": {"hinge": 0.5}}
    path = write_task(tmp_path, format_lever(), **keys)
    assert run_task(path, 0, 0.02)["reward"] == pytest.approx(1 + math.sin(0.5))
    assert run_task(path, 5, 1)["terminated"]


def test_episode_ends_when_a_signal_leaves_its_range(tmp_path):
    path = write_task(tmp_path, format_lever(), stay_within={"hing?": [-9, 1]})
    assert not run_task(path, 5, 0.4)["terminated"]
    assert run_task(path, 5, 1)["terminated"]


def test_exact_name_overrides_a_pattern_and_the_models_order_is_kept(tmp_path):
    text = format_lever().replace('type="fixed"', 'type="continuous"')
    joints = {"mount": TORQUE_DRIVE | {"max_torque": 1, "rotor_inertia": 1}, "*": TORQUE_DRIVE}
    task = registry.load_task(write_task(tmp_path, text, joints=joints))
    assert [(action.name, action.high) for action in task.actions] == [("mount", 1), ("hinge", 5)]
