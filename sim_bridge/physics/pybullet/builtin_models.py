"""PyBullet's own MJCF models, set up as `pybullet-envs-gymnasium` sets them up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ....core.arrays import Array
from ...environment.task import StepInput
from ..model import Range

PERIOD_S = 0.0165


class BuiltinState(NamedTuple):
    """What a built-in task's functions read. The first axis is the batch, except in `position_limits`."""

    positions: Array
    velocities: Array
    position_limits: Array
    """[2, joints]: each joint's lowest and highest position."""
    torso: Array
    """x, y, z, roll, pitch, yaw and the linear velocity of the torso's centre of mass, in the world."""
    link_position_sum_xy: Array
    """The sum of the x, and of the y, of all links' centres of mass. Only for a model on the ground."""
    foot_contacts: Array
    """1 where a foot touched the ground on the previous step."""


@dataclass(frozen=True, kw_only=True)
class BuiltinModel:
    """A model file in `pybullet_data`, with a task's observation, reward and termination."""

    file_name: str
    joints: tuple[str, ...]
    peak_torques: Mapping[str, float]
    """The torque of each driven joint at an action of 1."""
    start_ranges: Mapping[str, Range]
    """The range that a joint's first position is drawn from. The others start at zero."""
    compute_observations: Callable[[BuiltinState], Array]
    compute_rewards: Callable[[BuiltinState, BuiltinState, StepInput], tuple[Array, Array]]
    """From the states before and after a step: the rewards, and which episodes terminated."""
    torso: str | None = None
    has_ground: bool = False
    feet: tuple[str, ...] = ()
    max_substep_s: float
