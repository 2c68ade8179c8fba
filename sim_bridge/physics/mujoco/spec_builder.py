"""Names and constraint settings for the elements that ontick adds to a MuJoCo spec."""

from typing import Any

import mujoco
import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput

type Spec = Any
type Model = Any
type Data = Any

PREFIX = "ontick/"
"""Starts the name of each added element."""
RIGID_SOLIMP = (0.9999, 0.9999, 0.001, 0.5, 2)
"""MuJoCo's highest impedance. At its default of 0.9 to 0.95, a loaded constraint creeps."""
_EMPTY_SPEC = mujoco.MjSpec()
BUILTIN_DEFAULTS = _EMPTY_SPEC.default
"""An added element takes these, so that the model's own <default> does not apply to it."""
_ALL_COLLISION_BITS = 2**31 - 1


def get_body_name(link: str) -> str:
    """Return the name of a link's body. A URDF may have a link named as MuJoCo's world body."""
    return f"{PREFIX}world" if link == "world" else link


def compile_spec(spec: Spec) -> Model:
    """Compile `spec`, and report MuJoCo's complaint as BadInput."""
    try:
        return spec.compile()
    except ValueError as error:
        raise BadInput(" ".join(str(error).split())) from None


def add_ground(spec: Spec) -> Any:
    """Add a horizontal plane at z = 0 that every colliding geom touches, and return it."""
    return spec.worldbody.add_geom(
        default=BUILTIN_DEFAULTS,
        name=f"{PREFIX}ground",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=(0, 0, 1),
        contype=_ALL_COLLISION_BITS,
        conaffinity=_ALL_COLLISION_BITS,
        condim=3,
    )


def add_joint_equality(
    spec: Spec, joint: str, offset: float, leader: str = "", multiplier: float = 0.0
) -> None:
    """Constrain `joint` to `offset` + `multiplier` * `leader`, as displacements from the reference pose."""
    equality = spec.add_equality(
        default=BUILTIN_DEFAULTS,
        name=f"{PREFIX}{joint}",
        type=mujoco.mjtEq.mjEQ_JOINT,
        name1=joint,
        name2=leader,
        active=True,
    )
    equality.solimp = RIGID_SOLIMP
    equality.data[:5] = offset, multiplier, 0, 0, 0


def matrix_to_quaternion(matrix: Array) -> Array:
    """Return the wxyz quaternion of a [3, 3] rotation matrix."""
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, np.ravel(matrix))
    return quaternion


def quaternion_to_matrix(quaternion: Array) -> Array:
    """Return the [3, 3] rotation matrix of a wxyz quaternion."""
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)
