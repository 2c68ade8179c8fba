"""The options that fix a task file's dynamics, in both engines."""

import numpy as np
import pytest

from ontick import BadInput
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry
from tests.support.robot_models import format_box, write_slider_task, write_task

RANDOMIZATION = {"mass": [0.5, 2], "motors": [0.5, 2], "joint_friction": [0, 1]}


def compute_speeds(task_path, force_n, duration_s, **options):
    """Return the final speeds of 16 episodes under a constant force."""
    environment = VectorEnv(registry.load_task(str(task_path), TaskOptions(**options)), 50, 16)
    for env_index in range(16):
        environment.reset(env_index, seed=env_index)
    environment.apply(np.full((16, 1), force_n))
    environment.advance(round(duration_s * 1e9))
    speeds = environment.get_observations()[:, 1]
    environment.close()
    return speeds


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_fixed_scales_replace_the_tasks_randomization(tmp_path, engine):
    task_path = write_slider_task(
        tmp_path, '<dynamics friction="1"/>', randomise=RANDOMIZATION, engine=engine
    )
    speeds = compute_speeds(task_path, 10, 1, mass_scale=4, motor_scale=1.5, joint_friction_scale=3)
    assert speeds == pytest.approx((15 - 3) / 4, rel=0.01)


def test_fixed_push_has_its_whole_force_and_zero_disables_pushes(tmp_path):
    task_path = write_slider_task(tmp_path, episode_s=2, pushes={"force_n": 5, "every_s": 1})
    assert not compute_speeds(task_path, 0, 2, push_force_n=0).any()
    # The slider feels only the x component of a push in a random direction.
    speeds = np.abs(compute_speeds(task_path, 0, 1.1, push_force_n=20))  # time for one push at most
    assert 1.9 < speeds.max() < 2.001


@pytest.mark.parametrize(
    ("key", "message"),
    [("joint_friction_scale", "its model has none"), ("ground_friction", "its model has none")],
)
def test_quantity_that_the_model_lacks_is_rejected(tmp_path, key, message):
    with pytest.raises(BadInput, match=f"{key} does not apply .*{message}"):
        registry.load_task(str(write_slider_task(tmp_path)), TaskOptions(**{key: 2}))


def test_task_that_is_not_a_file_has_no_dynamics_to_fix():
    with pytest.raises(BadInput, match="mass_scale does not apply to cartpole"):
        registry.load_task("cartpole", TaskOptions(mass_scale=2))


@pytest.mark.parametrize(
    ("floor_attributes", "sections", "expected"),
    [
        ('friction="0.3"', "", 1),
        ('friction="0.3" priority="1"', "", 0.3),
        ('friction="0.3"', '<default><geom friction="0.4"/></default>', 0.4),
    ],
)
def test_nominal_ground_friction_is_that_of_the_models_contacts(
    tmp_path, floor_attributes, sections, expected
):
    floor = f'<geom type="plane" size="0 0 1" {floor_attributes}/>'
    task = registry.load_task(write_task(tmp_path, format_box(floor, sections=sections)))
    assert task.nominal_dynamics["ground_friction"] == pytest.approx(expected)
