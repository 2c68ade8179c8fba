from functools import partial

import pytest

from tests.support.robot_models import write_task


@pytest.fixture(params=["mujoco", "pybullet"])
def write_urdf_task(request, tmp_path):
    """`write_task`, once for each engine."""
    return partial(write_task, tmp_path, engine=request.param)


@pytest.fixture
def write_mjcf_task(tmp_path):
    return partial(write_task, tmp_path, model="robot.xml")
