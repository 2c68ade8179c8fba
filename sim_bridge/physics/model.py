"""What a model file contains, independent of its format and of the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...core.arrays import Array

type Range = tuple[float, float]

MAX_MODEL_MIB = 16
DEFAULT_GROUND_FRICTION = 1.0


class JointInfo(NamedTuple):
    """A hinge or a slider. A limit that the model does not give is None."""

    root: str
    """The root link of its kinematic tree."""
    is_prismatic: bool
    position_limits: Range | None
    max_torque: float | None
    max_speed: float | None
    friction: float
    """Its dry friction, in N m or N."""
    initial_position: float
    """Its position in the model's reference pose, within its limits."""
    is_coupled: bool
    """Whether it follows other joints or the base, so that it moves even if a task does not list it."""


class LinkInfo(NamedTuple):
    """A rigid body."""

    mass_kg: float
    root: str
    """The root link of its kinematic tree."""
    is_movable: bool


class ActuatorInfo(NamedTuple):
    """One control input of an MJCF actuator."""

    joint: str | None
    """The hinge or slider that it acts on directly, if any."""
    unit: str
    control_limits: Range | None


class SensorInfo(NamedTuple):
    """An MJCF sensor: its columns in `RobotState.sensor_values`, and a suffix for each one's name."""

    first_column: int
    suffixes: tuple[str, ...]
    unit: str


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """The names and limits that a task file refers to. Mappings are in the model's order."""

    files: tuple[Path, ...]
    """The model file, and then the other files that its dynamics depend on."""
    joints: Mapping[str, JointInfo]
    links: Mapping[str, LinkInfo]
    root_link: str
    has_free_base: bool
    """Whether the file itself leaves the root link free."""
    step_s: float
    gravity: tuple[float, float, float]
    ground_friction: float = DEFAULT_GROUND_FRICTION
    """The value of `randomise: ground_friction` that leaves the model as it is."""
    floor_height_m: float | None = None
    """The height of the scene's own horizontal plane, if it has one."""
    sites: tuple[str, ...] = ()
    actuators: Mapping[str, ActuatorInfo] = field(default_factory=dict)
    sensors: Mapping[str, SensorInfo] = field(default_factory=dict)
    keyframes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The joint positions of each keyframe."""


class VisualMesh(NamedTuple):
    """A triangle mesh to draw, in the frame of `link`, or of the world if that is None."""

    link: str | None
    vertices: Array
    faces: Array
    rgba: tuple[float, ...]
