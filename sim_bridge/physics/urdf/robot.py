"""The contents of a URDF file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ....core.arrays import Array
from ....core.errors import BadInput
from ..backend import SimulationConfig
from ..model import JointInfo, LinkInfo, ModelInfo, Range
from ..rotations import Transform

GRAVITY = 9.81
DEFAULT_STEP_S = 0.005
MIN_MASS_KG = 1e-10
MIN_INERTIA_KG_M2 = 1e-12
"""With `MIN_MASS_KG`, what a link without <inertial> gets: engines need both to be positive."""


class Shape(NamedTuple):
    """A <visual> or a <collision>."""

    kind: str
    """box, sphere, cylinder, capsule or mesh."""
    origin: Transform
    size: tuple[float, ...]
    """A box's edges, a radius, a radius and a length, or a mesh's scale."""
    mesh_path: Path | None
    rgba: tuple[float, ...] | None


class Link(NamedTuple):
    """A <link>."""

    mass_kg: float
    inertial_frame: Transform
    """The centre of mass and the principal axes."""
    principal_moments: Array
    friction: float
    """Multiplies the ground's coefficient."""
    collisions: tuple[Shape, ...]
    visuals: tuple[Shape, ...]


class Mimic(NamedTuple):
    """position = multiplier * the leader's position + offset."""

    leader: str
    multiplier: float
    offset: float


class Dof(NamedTuple):
    """One degree of freedom of a joint. A planar joint has three."""

    name: str
    is_prismatic: bool
    axis: Array
    position_limits: Range | None = None
    max_torque: float | None = None
    max_speed: float | None = None
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    mimic: Mimic | None = None


class Joint(NamedTuple):
    """A <joint>."""

    name: str
    kind: str
    parent: str
    child: str
    origin: Transform
    dofs: tuple[Dof, ...]
    """Empty for a fixed or a floating joint."""


@dataclass(frozen=True)
class UrdfRobot:
    """A tree of links. Parents come before their children in `links` and in `joints`."""

    path: Path
    links: Mapping[str, Link]
    joints: tuple[Joint, ...]
    dofs: Mapping[str, Dof]
    """In the file's order."""
    root_origin: Transform
    has_floating_root: bool
    """Whether a floating joint carried the root. That joint and its massless parent are not in the tree."""

    @property
    def root_link(self) -> str:
        """The name of the link that has no parent."""
        return next(iter(self.links))

    @cached_property
    def info(self) -> ModelInfo:
        """The names and limits that a task file refers to."""
        planar_dofs = {dof.name for joint in self.joints if joint.kind == "planar" for dof in joint.dofs}
        joints = {
            name: JointInfo(
                root=self.root_link,
                is_prismatic=dof.is_prismatic,
                position_limits=dof.position_limits,
                max_torque=dof.max_torque,
                max_speed=dof.max_speed,
                friction=dof.friction,
                initial_position=self.get_initial_position(dof),
                is_coupled=dof.mimic is not None or name in planar_dofs,
            )
            for name, dof in self.dofs.items()
        }
        links = {
            name: LinkInfo(link.mass_kg, self.root_link, is_movable=name != self.root_link)
            for name, link in self.links.items()
        }
        shapes = [shape for link in self.links.values() for shape in link.collisions]
        return ModelInfo(
            files=(self.path, *dict.fromkeys(shape.mesh_path for shape in shapes if shape.mesh_path)),
            joints=joints,
            links=links,
            root_link=self.root_link,
            has_free_base=self.has_floating_root,
            step_s=DEFAULT_STEP_S,
            gravity=(0, 0, -GRAVITY),
        )

    def get_initial_position(self, dof: Dof) -> float:
        """Return the position nearest to zero within the limits, or the one that a mimic joint follows."""
        if dof.mimic:
            return (
                dof.mimic.multiplier * self.get_initial_position(self.dofs[dof.mimic.leader])
                + dof.mimic.offset
            )
        low, high = dof.position_limits or (0.0, 0.0)
        return min(max(0.0, low), high)

    def select_moving_dofs(self, listed_joints: Collection[str]) -> set[str]:
        """Return the listed joints, the planar joints, and the mimic joints that are not locked at zero."""
        moving = set(listed_joints)
        moving.update(dof.name for joint in self.joints if joint.kind == "planar" for dof in joint.dofs)
        followers = {name: dof.mimic for name, dof in self.dofs.items() if dof.mimic}
        moving.update(mimic.leader for name, mimic in followers.items() if name in listed_joints)
        moving.update([name for name, mimic in followers.items() if mimic.leader in moving or mimic.offset])
        return moving

    def is_base_free(self, config: SimulationConfig) -> bool:
        """Return whether the root link is free. Raise BadInput if it cannot stand on the ground."""
        is_free = config.base == "free" if config.base else self.has_floating_root
        if is_free and self.root_link == "world":
            raise BadInput(f"base is free, but {self.path.name} fixes it to the world")
        if is_free and not any(link.collisions for link in self.links.values()):
            raise BadInput(f"base is free, but {self.path.name} has no collision shape to stand on")
        return is_free
