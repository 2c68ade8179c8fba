"""Rotation conversions. Roll, pitch and yaw are about the fixed x, y and z axes, as in URDF."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array


class Transform(NamedTuple):
    """A child frame's origin [3] and rotation matrix [3, 3], in its parent frame."""

    position: Array
    rotation: Array

    def compose(self, child: Transform) -> Transform:
        """Return `child`, which is given in this frame, in this frame's parent."""
        return Transform(self.position + self.rotation @ child.position, self.rotation @ child.rotation)

    def transform_points(self, points: Array) -> Array:
        """Return [n, 3] `points`, which are given in this frame, in its parent."""
        transformed: Array = points @ self.rotation.T + self.position
        return transformed


IDENTITY = Transform(np.zeros(3), np.eye(3))


def rpy_to_matrix(rpy: Array) -> Array:
    """Return the [3, 3] matrix of a roll, a pitch and a yaw in radians."""
    cos_roll, cos_pitch, cos_yaw = np.cos(rpy).tolist()
    sin_roll, sin_pitch, sin_yaw = np.sin(rpy).tolist()
    about_x = np.array([[1, 0, 0], [0, cos_roll, -sin_roll], [0, sin_roll, cos_roll]])
    about_y = np.array([[cos_pitch, 0, sin_pitch], [0, 1, 0], [-sin_pitch, 0, cos_pitch]])
    about_z = np.array([[cos_yaw, -sin_yaw, 0], [sin_yaw, cos_yaw, 0], [0, 0, 1]])
    matrix: Array = about_z @ about_y @ about_x
    return matrix


def matrix_to_rpy(matrix: Array) -> Array:
    """Return the [..., 3] angles of [..., 3, 3] matrices. Roll is derived from yaw, for gimbal lock."""
    yaw = np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0])
    cos_yaw = np.cos(yaw)
    sin_yaw = np.sin(yaw)
    cos_pitch = cos_yaw * matrix[..., 0, 0] + sin_yaw * matrix[..., 1, 0]
    sin_roll = sin_yaw * matrix[..., 0, 2] - cos_yaw * matrix[..., 1, 2]
    cos_roll = cos_yaw * matrix[..., 1, 1] - sin_yaw * matrix[..., 0, 1]
    pitch = np.arctan2(-matrix[..., 2, 0], cos_pitch)
    roll = np.arctan2(sin_roll, cos_roll)
    return np.stack([roll, pitch, yaw], axis=-1)


def compute_plane_basis(normal: Array) -> tuple[Array, Array]:
    """Return unit vectors u and v with u x v = `normal`. They are x and y for the normal z."""
    reference = np.eye(3)[0 if abs(normal[0]) < math.sqrt(0.5) else 1]
    first = reference - normal * (reference @ normal)
    first /= np.linalg.norm(first)
    return first, np.cross(normal, first)
