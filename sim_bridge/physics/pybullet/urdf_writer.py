"""Rewrites a parsed URDF in the subset that PyBullet reads correctly.

PyBullet splits a line after 8,191 characters, takes an axis unnormalized, gives 1 kg to a link without
<inertial>, ignores <mimic>, and has no planar joint. So the text has short lines, unit axes, an inertial for
every link and one joint for each degree of freedom. Massless frames are left out, as it takes 128 links.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike

from ....core.arrays import Array
from ....core.errors import BadInput
from ....core.logger import logger
from ..actuators import AffineDrive
from ..backend import SimulationConfig
from ..rotations import IDENTITY, Transform, matrix_to_rpy
from ..urdf.meshes import load_convex_hull
from ..urdf.robot import MIN_INERTIA_KG_M2, MIN_MASS_KG, Dof, Joint, Link, Shape, UrdfRobot

MAX_LINK_COUNT = 128
_MASSLESS_LINK = Link(0.0, IDENTITY, np.full(3, MIN_INERTIA_KG_M2), 1.0, (), ())


class Attachment(NamedTuple):
    """Where one of the file's links is: on which written link, and at what offset from that one's origin."""

    written_link: str
    offset: Transform


class PreparedUrdf(NamedTuple):
    """What a PyBullet client needs to load the robot. Written links and joints have generated names."""

    robot: UrdfRobot
    config: SimulationConfig
    is_free: bool
    files: Mapping[str, bytes]
    """`robot.urdf` and its meshes."""
    written_links: Mapping[str, Link]
    attachments: Mapping[str, Attachment]
    dofs: Mapping[str, Dof]
    """The moving degrees of freedom, the listed ones first, by the written link that each carries."""


def prepare_urdf(robot: UrdfRobot, config: SimulationConfig) -> PreparedUrdf:
    """Rewrite `robot` for `config`, and log each feature that PyBullet only approximates."""
    writer = _UrdfWriter(robot, config)
    if len(writer.links) > MAX_LINK_COUNT:
        raise BadInput(
            f"engine: pybullet takes at most {MAX_LINK_COUNT} links, "
            f"and {robot.path.name} needs {len(writer.links)}"
        )
    for approximation in _list_approximations(robot, config, writer):
        logger.warning("%s: PyBullet approximates %s", robot.path.name, approximation)
    listed_order = {name: index for index, name in enumerate(config.joints)}
    dofs = sorted(writer.dofs.items(), key=lambda item: listed_order.get(item[1].name, math.inf))
    ElementTree.indent(writer.root)
    files = writer.mesh_files | {"robot.urdf": ElementTree.tostring(writer.root)}
    return PreparedUrdf(robot, config, writer.is_free, files, writer.links, writer.attachments, dict(dofs))


class _UrdfWriter:
    def __init__(self, robot: UrdfRobot, config: SimulationConfig) -> None:
        self._config = config
        self._moving_dofs = robot.select_moving_dofs(config.joints)
        self.is_free = robot.is_base_free(config)
        self.root = Element("robot", name="robot")
        self.links: dict[str, Link] = {}
        self.dofs: dict[str, Dof] = {}
        self.mesh_files: dict[str, bytes] = {}
        self.attachments = {
            robot.root_link: Attachment(self._write_link(self._get_link(robot, robot.root_link)), IDENTITY)
        }
        for joint in robot.joints:
            self.attachments[joint.child] = self._write_child(joint, self._get_link(robot, joint.child))

    def _get_link(self, robot: UrdfRobot, name: str) -> Link:
        link = robot.links[name]
        if mass_kg := self._config.overrides.masses_kg.get(name):
            moments = link.principal_moments * mass_kg / link.mass_kg
            return link._replace(mass_kg=mass_kg, principal_moments=moments)
        return link

    def _override_friction(self, dof: Dof) -> Dof:
        overrides = self._config.overrides
        return dof._replace(
            friction=overrides.frictions.get(dof.name, dof.friction),
            damping=overrides.viscous_frictions.get(dof.name, dof.damping),
        )

    def _write_child(self, joint: Joint, link: Link) -> Attachment:
        parent, parent_offset = self.attachments[joint.parent]
        origin = parent_offset.compose(joint.origin)
        dofs = [self._override_friction(dof) for dof in joint.dofs if dof.name in self._moving_dofs]
        if joint.kind == "floating":
            dofs = [Dof("", is_prismatic, axis) for is_prismatic in (True, False) for axis in np.eye(3)]
        if not (dofs or link.mass_kg or link.collisions):
            return Attachment(parent, origin)
        for dof in dofs[:-1]:
            parent = self._write_joint(parent, self._write_link(_MASSLESS_LINK), origin, dof)
            origin = IDENTITY
        last_dof = dofs[-1] if dofs else None
        if last_dof:
            link = self._add_rotor_inertia(link, last_dof)
        return Attachment(self._write_joint(parent, self._write_link(link), origin, last_dof), IDENTITY)

    def _add_rotor_inertia(self, link: Link, dof: Dof) -> Link:
        inertia = self._config.overrides.rotor_inertias.get(dof.name, dof.armature)
        if not inertia:
            return link
        if dof.is_prismatic:
            raise BadInput(
                f"engine: pybullet cannot simulate the rotor_inertia of {dof.name!r}, which slides"
            )
        centre, axes = link.inertial_frame
        tensor = axes @ np.diag(link.principal_moments) @ axes.T + inertia * np.outer(dof.axis, dof.axis)
        moments, axes = np.linalg.eigh(tensor)
        axes[:, 0] *= np.linalg.det(axes)
        moments = np.maximum(moments, MIN_INERTIA_KG_M2)
        return link._replace(inertial_frame=Transform(centre, axes), principal_moments=moments)

    def _write_link(self, link: Link) -> str:
        name = f"link_{len(self.links)}"
        self.links[name] = link
        element = SubElement(self.root, "link", name=name)
        inertial = SubElement(element, "inertial")
        _write_origin(inertial, link.inertial_frame)
        SubElement(inertial, "mass", value=_format_numbers(max(link.mass_kg, MIN_MASS_KG)))
        # PyBullet zeroes moments that violate the triangle inequality, so they are set after loading.
        SubElement(inertial, "inertia", ixx="1", iyy="1", izz="1", ixy="0", ixz="0", iyz="0")
        SubElement(SubElement(element, "contact"), "lateral_friction", value=_format_numbers(link.friction))
        if self.is_free or self._config.self_collision:
            for shape in link.collisions:
                if shape.kind == "mesh" or min(shape.size) > 0:
                    self._write_collision(element, shape)
        return name

    def _write_collision(self, link_element: Element, shape: Shape) -> None:
        if shape.kind == "mesh":
            attributes = {"filename": f"mesh_{len(self.mesh_files)}.obj"}
            self.mesh_files[attributes["filename"]] = _format_obj(*load_convex_hull(shape))
        elif shape.kind == "box":
            attributes = {"size": _format_numbers(shape.size)}
        else:
            attributes = dict(zip(("radius", "length"), map(_format_numbers, shape.size), strict=False))
        collision = SubElement(link_element, "collision")
        _write_origin(collision, shape.origin)
        SubElement(SubElement(collision, "geometry"), shape.kind, attributes)

    def _write_joint(self, parent: str, child: str, origin: Transform, dof: Dof | None) -> str:
        element = SubElement(self.root, "joint", name=f"{child}_joint", type="fixed")
        SubElement(element, "parent", link=parent)
        SubElement(element, "child", link=child)
        _write_origin(element, origin)
        if dof is None:
            return child
        self.dofs[child] = dof
        element.set("type", "prismatic" if dof.is_prismatic else "revolute")
        SubElement(element, "axis", xyz=_format_numbers(dof.axis))
        SubElement(element, "dynamics", damping=_format_numbers(dof.damping))
        # To PyBullet, a lower limit above the upper one means that there is none.
        low, high = dof.position_limits if dof.position_limits and not dof.mimic else (1, -1)
        SubElement(
            element,
            "limit",
            lower=_format_numbers(low),
            upper=_format_numbers(high),
            effort="0",
            velocity="0",
        )
        return child


def _list_approximations(robot: UrdfRobot, config: SimulationConfig, writer: _UrdfWriter) -> list[str]:
    dofs = writer.dofs.values()
    affine_drives = [drive for drive in config.drives if isinstance(drive, AffineDrive)]
    names_by_feature = {
        "the rotor inertia of {}: it is added to the link, so it also loads the joints above": [
            dof.name
            for dof in dofs
            if config.overrides.rotor_inertias.get(dof.name, dof.armature)
            and config.overrides.rotor_couplings.get(dof.name) != 1
        ],
        "the mimic joints {}: a gear constraint holds them, and drifts under load": [
            dof.name for dof in dofs if dof.mimic
        ],
        "the velocity limits of {}: they limit the drive, and an external load can exceed them": [
            drive.joint for drive in affine_drives if drive.max_speed < math.inf
        ],
        "the floating joints {}: their three hinges lock at a quarter turn of pitch": [
            joint.name for joint in robot.joints if joint.kind == "floating"
        ],
        "the collision meshes of {}: their convex hulls get a margin of 1 mm": [
            name
            for name, link in robot.links.items()
            if writer.mesh_files and any(shape.mesh_path for shape in link.collisions)
        ],
    }
    return [feature.format(", ".join(names)) for feature, names in names_by_feature.items() if names]


def _write_origin(parent: Element, origin: Transform) -> None:
    SubElement(
        parent,
        "origin",
        xyz=_format_numbers(origin.position),
        rpy=_format_numbers(matrix_to_rpy(origin.rotation)),
    )


def _format_numbers(values: ArrayLike) -> str:
    return " ".join(map(repr, np.asarray(values, float).ravel().tolist()))


def _format_obj(vertices: Array, faces: Array) -> bytes:
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in vertices.tolist()]
    lines += [f"f {first} {second} {third}" for first, second, third in (faces + 1).tolist()]
    return "\n".join(lines).encode()
