"""The interface between a task file and a physics engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from ...core.arrays import Array
from .actuators import Drive
from .randomization import RandomizationRanges, RandomizationSample

type Base = Literal["fixed", "free"]

# The columns of a frame in `RobotState.frames`. All are in world coordinates.
POSITION = slice(0, 3)
AXES = slice(3, 12)
LINEAR_VELOCITY = slice(12, 15)
ANGULAR_VELOCITY = slice(15, 18)
FRAME_DIM = 18


@dataclass(frozen=True, kw_only=True)
class ModelOverrides:
    """Values that replace the model's, by link or by joint. A link's inertia scales with its mass."""

    masses_kg: Mapping[str, float] = field(default_factory=dict)
    frictions: Mapping[str, float] = field(default_factory=dict)
    viscous_frictions: Mapping[str, float] = field(default_factory=dict)
    rotor_inertias: Mapping[str, float] = field(default_factory=dict)
    rotor_couplings: Mapping[str, float] = field(default_factory=dict)
    """The fraction of each of `rotor_inertias` that turns with the link, and so loads the joints above."""


@dataclass(frozen=True, kw_only=True)
class SimulationConfig:
    """What a task asks of an engine. Names have been checked against the model."""

    joints: tuple[str, ...]
    """The listed joints. The robot's other joints are locked, unless they are coupled."""
    drives: tuple[Drive, ...]
    """One for each action."""
    overrides: ModelOverrides
    base: Base | None
    """None leaves the base as the model has it."""
    keyframe: str | None
    self_collision: bool
    max_step_s: float
    frames: tuple[str, ...]
    """The links and sites whose motion is reported."""
    measures_contacts: bool
    measures_torques: bool
    measures_sensors: bool
    randomization: RandomizationRanges
    pushed_link: str | None


class InitialState(NamedTuple):
    """The start of an episode."""

    joint_positions: Array
    joint_velocities: Array
    """Added to the keyframe's, if there is one."""
    base_rpy: Array
    """A rotation of a free base about the world's axes, from its orientation in the model."""


class RobotState(NamedTuple):
    """The first axis is the environment. Joints and frames are in the order of `SimulationConfig`."""

    joint_positions: Array
    joint_velocities: Array
    joint_torques: Array
    """The drives' torques in the last substep. Valid only with `measures_torques`."""
    frames: Array
    """[batch, frames, FRAME_DIM]: the origin, the x, y and z axes, and the two velocities."""
    contact_forces: Array
    """[batch, frames, 3]: the net force from all but the robot. Valid only with `measures_contacts`."""
    sensor_values: Array
    """The model's own sensors. Valid only with `measures_sensors`."""


class PhysicsBackend(Protocol):
    """A batch of simulations of one model."""

    def reset(self, env_index: int, state: InitialState, sample: RandomizationSample) -> Array:
        """Start an episode. Return the actions that hold position drives at the start pose."""

    def step(self, actions: Array, dt_s: Array, push_forces: Array | None) -> None:
        """Advance each environment by its `dt_s`, which may be zero. `push_forces` is [batch, 2], in N."""

    def get_state(self) -> RobotState:
        """Return a copy of the current state."""

    def add_joint_velocities(self, increments: Array) -> None:
        """Add [batch, joints] `increments` to the listed joints' velocities."""

    def get_link_poses(self, env_index: int) -> Array:
        """Return [links, 7] positions and xyzw quaternions, in the order of `ModelInfo.links`."""

    def close(self) -> None:
        """Release the engine's resources."""
