"""PyBullet, imported quietly, with the few calls that every user of it needs."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pybullet_data


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard what PyBullet's C code prints: a banner, and messages about every model."""
    sys.stdout.flush()
    saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with Path(os.devnull).open("wb") as null_device:
        for descriptor in saved_descriptors:
            os.dup2(null_device.fileno(), descriptor)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for descriptor, original in saved_descriptors.items():
            os.dup2(original, descriptor)
            os.close(original)


with suppress_output():
    import pybullet as pybullet

DATA_DIRECTORY = Path(pybullet_data.getDataPath())
BASE_LINK = -1
JOINT_ERP = 0.2
"""The fraction of a joint constraint's error that a whole substep corrects."""


def disable_default_motors(body_id: int, client_id: int) -> None:
    """Turn off the velocity motor that PyBullet gives every joint, which holds it still."""
    joints = list(range(pybullet.getNumJoints(body_id, client_id)))
    pybullet.setJointMotorControlArray(
        body_id, joints, pybullet.VELOCITY_CONTROL, forces=[0] * len(joints), physicsClientId=client_id
    )


def load_checkered_floor(client_id: int, height_m: float = 0.0) -> None:
    """Add a floor to draw, whose pattern shows motion."""
    pybullet.loadURDF(str(DATA_DIRECTORY / "plane100.urdf"), (0, 0, height_m), physicsClientId=client_id)
