"""Drives: how an action becomes a joint torque. For a sliding joint, read force for torque."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array


class AffineDrive(NamedTuple):
    """torque = gain * action - stiffness * position - damping * velocity, clipped to `max_torque`.

    This is a torque source, a PD position servo or a DC motor.
    """

    joint: str
    gain: float = 1.0
    stiffness: float = 0.0
    damping: float = 0.0
    max_torque: float = math.inf
    max_speed: float = math.inf
    deadband: float = 0.0
    """The fraction of an action's range of -1 to 1 that gives no torque."""


class VelocityDrive(NamedTuple):
    """Applies the torque that holds the commanded velocity, up to `max_torque`."""

    joint: str
    max_torque: float


class ModelActuator(NamedTuple):
    """The action is a control input of one of the model's own actuators."""

    name: str


type Drive = AffineDrive | VelocityDrive | ModelActuator


def apply_deadband(actions: Array, deadbands: Array | float) -> Array:
    """Return zero within the deadband, and rescale the rest so that -1 and 1 are unchanged."""
    magnitudes = np.maximum(np.abs(actions) - deadbands, 0) / (1 - deadbands)
    rescaled: Array = np.copysign(magnitudes, actions)
    return rescaled
