"""Draws a task's poses with PyBullet, whose software rasterizer needs no display and no OpenGL."""

import math

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ..environment.task import Task, Visualization

FRAME_WIDTH = 480
FRAME_HEIGHT = 320
_CAMERA_YAW_DEG = 0
_CAMERA_PITCH_DEG = -12
_FIELD_OF_VIEW_DEG = 30
_WINDOW_FIELD_OF_VIEW_RATIO = 3
_NEAR_PLANE_M = 0.1
_FAR_PLANE_M = 200
_Z_UP = 2


def get_visualization(task: Task) -> Visualization:
    """Return the task's visualization, or raise BadInput if it has none."""
    if task.figure is None:
        raise BadInput("this task cannot be drawn: its figure is None")
    return task.figure


class Renderer:
    """A PyBullet client that only draws: off screen, or in a window."""

    def __init__(self, visualization: Visualization, *, window: bool = False) -> None:
        from ..physics.pybullet.client import pybullet, suppress_output

        self._pybullet = pybullet
        self._distance_m = visualization.extent_m / 2 / math.tan(math.radians(_FIELD_OF_VIEW_DEG / 2))
        with suppress_output():
            self._client_id = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
            pybullet.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0, physicsClientId=self._client_id)
            self._set_pose = visualization.create_scene(self._client_id)

    def show_pose(self, pose: Array) -> None:
        """Update the window."""
        target = self._set_pose(pose)
        distance_m = self._distance_m / _WINDOW_FIELD_OF_VIEW_RATIO
        self._pybullet.resetDebugVisualizerCamera(
            distance_m, _CAMERA_YAW_DEG, _CAMERA_PITCH_DEG, target, self._client_id
        )

    def render_frame(self, pose: Array) -> Array:
        """Return a [height, width, 3] uint8 image."""
        pybullet = self._pybullet
        target = self._set_pose(pose)
        view = pybullet.computeViewMatrixFromYawPitchRoll(
            target, self._distance_m, _CAMERA_YAW_DEG, _CAMERA_PITCH_DEG, 0, _Z_UP
        )
        projection = pybullet.computeProjectionMatrixFOV(
            _FIELD_OF_VIEW_DEG, FRAME_WIDTH / FRAME_HEIGHT, _NEAR_PLANE_M, _FAR_PLANE_M
        )
        _, _, pixels, *_ = pybullet.getCameraImage(
            FRAME_WIDTH,
            FRAME_HEIGHT,
            view,
            projection,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            physicsClientId=self._client_id,
        )
        # The pixels may be a tuple, which `bytes` converts several times faster than NumPy does.
        return np.frombuffer(bytes(pixels), np.uint8).reshape(FRAME_HEIGHT, FRAME_WIDTH, 4)[..., :3]

    def close(self) -> None:
        """Disconnect the client."""
        self._pybullet.disconnect(self._client_id)
