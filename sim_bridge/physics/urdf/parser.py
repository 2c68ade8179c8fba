"""Parses and validates a URDF file."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput, error_context, make_unknown_name_error
from ....core.logger import logger
from ..rotations import IDENTITY, Transform, compute_plane_basis, rpy_to_matrix
from .paths import resolve_path
from .robot import MIN_INERTIA_KG_M2, Dof, Joint, Link, Mimic, Shape, UrdfRobot

MAX_TREE_DEPTH = 500
_NEGLIGIBLE_INERTIA_KG_M2 = 1e-7
_UNLIMITED_RANGE = 1e9
"""Exporters write a huge range, such as 1e16, for a joint that has no limits."""
_JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed", "planar", "floating")
_SHAPE_KINDS = ("box", "sphere", "cylinder", "capsule", "mesh")
_UNSUPPORTED_EXTENSIONS = (
    "gazebo/joint",
    "loop_joint",
    "constraint",
    "mujoco/equality",
    "mujoco/tendon",
    "mujoco/option",
)


def parse_urdf(root: Element, path: Path, packages: Mapping[str, Path]) -> UrdfRobot:
    """Return the robot of the <robot> element `root`, which was read from `path`."""
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise BadInput("it uses xacro; expand it first, with: xacro FILE > robot.urdf")
    if root.find("link") is None:
        raise BadInput("it has no <link>")
    for tag in ("link", "joint"):
        _validate_unique_names(root, tag)
    for extension in _UNSUPPORTED_EXTENSIONS:
        if root.find(extension) is not None:
            logger.warning("%s: <%s> is not part of URDF, and is not simulated", path.name, extension)
    link_parser = _LinkParser(root, path, packages)
    links = {element.get("name", ""): link_parser.parse_link(element) for element in root.findall("link")}
    if link_parser.missing_visuals:
        logger.warning("%s: cannot find, so not drawn: %s", path.name, ", ".join(link_parser.missing_visuals))
    joints = [_parse_joint(element) for element in root.findall("joint")]
    dofs = _resolve_mimics({dof.name: dof for joint in joints for dof in joint.dofs})
    joints = [joint._replace(dofs=tuple(dofs[dof.name] for dof in joint.dofs)) for joint in joints]
    root_link, joints = _sort_tree(links, joints)
    root_origin = IDENTITY
    root_joints = [joint for joint in joints if joint.parent == root_link]
    has_floating_root = [joint.kind for joint in root_joints] == ["floating"] and not links[
        root_link
    ].collisions
    if has_floating_root:
        floating_joint = joints.pop(0)
        root_link = floating_joint.child
        root_origin = floating_joint.origin
    sorted_links = {name: links[name] for name in (root_link, *(joint.child for joint in joints))}
    return UrdfRobot(path, sorted_links, tuple(joints), dofs, root_origin, has_floating_root)


class _LinkParser:
    def __init__(self, root: Element, path: Path, packages: Mapping[str, Path]) -> None:
        self._packages = packages
        self._directory = path.parent
        self._colors = {
            material.get("name"): color
            for material in root.iter("material")
            if (color := material.find("color")) is not None
        }
        self.missing_visuals: list[str] = []

    def parse_link(self, element: Element) -> Link:
        with error_context(f"link {element.get('name')!r}"):
            mass_kg = _get_number(element, "inertial/mass", "value")
            if mass_kg < 0:
                raise BadInput(f"its mass is negative: {mass_kg:g}")
            inertial_frame, moments = _parse_inertia(element)
            visuals = [self._parse_visual(visual) for visual in element.findall("visual")]
            collisions = [collision for collision in element.findall("collision") if len(collision)]
            return Link(
                mass_kg=mass_kg,
                inertial_frame=inertial_frame,
                principal_moments=moments,
                friction=_get_number(element, "contact/lateral_friction", "value", default=1),
                collisions=tuple(map(self._parse_shape, collisions)),
                visuals=tuple(shape for shape in visuals if shape),
            )

    def _parse_visual(self, element: Element) -> Shape | None:
        """A visual does not affect motion, so one whose mesh is missing is left out."""
        if element.find("geometry/*") is None:
            return None
        if (mesh := element.find("geometry/mesh")) is not None:
            reference = mesh.get("filename", "")
            try:
                resolve_path(reference, self._directory, self._packages)
            except BadInput:
                self.missing_visuals.append(reference)
                return None
        shape = self._parse_shape(element)
        material = element.find("material")
        if material is None:
            return shape
        color = material.find("color") if len(material) else self._colors.get(material.get("name"))
        if color is None:
            return shape
        return shape._replace(rgba=tuple(_get_numbers(color, ".", "rgba", "1 1 1 1").tolist()))

    def _parse_shape(self, element: Element) -> Shape:
        geometry = element.find("geometry/*")
        if geometry is None:
            raise BadInput(f"a <{element.tag}> has no <geometry>")
        path = f"geometry/{geometry.tag}"
        mesh_path = None
        match geometry.tag:
            case "box":
                size = _get_numbers(element, path, "size", "0 0 0").tolist()
            case "sphere":
                size = [_get_number(element, path, "radius")]
            case "cylinder" | "capsule":
                size = [_get_number(element, path, "radius"), _get_number(element, path, "length")]
            case "mesh":
                size = _get_numbers(element, path, "scale", "1 1 1").tolist()
                mesh_path = resolve_path(geometry.get("filename", ""), self._directory, self._packages)
            case _:
                raise make_unknown_name_error("geometry", geometry.tag, _SHAPE_KINDS)
        if mesh_path is None and min(size) < 0:
            raise BadInput(f"{path}: expected sizes >= 0, got {size}")
        return Shape(geometry.tag, _parse_origin(element, "origin"), tuple(size), mesh_path, rgba=None)


def _parse_inertia(link: Element) -> tuple[Transform, Array]:
    """Return the frame of the principal axes, and the principal moments."""
    xx, xy, xz, yy, yz, zz = (
        _get_number(link, "inertial/inertia", key) for key in ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
    )
    moments, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    # CAD exports round their tensors, which can leave a moment slightly below zero.
    if moments[0] < -max(1e-3 * moments[2], _NEGLIGIBLE_INERTIA_KG_M2):
        formatted_moments = ", ".join(f"{moment:.3g}" for moment in moments)
        raise BadInput(
            f"its inertia is negative about one axis: the principal moments are {formatted_moments}"
        )
    axes[:, 0] *= np.linalg.det(axes)
    frame = _parse_origin(link, "inertial/origin").compose(Transform(np.zeros(3), axes))
    return frame, np.maximum(moments, MIN_INERTIA_KG_M2)


def _parse_joint(element: Element) -> Joint:
    name = element.get("name", "")
    kind = element.get("type", "")
    with error_context(f"joint {name!r}"):
        if kind not in _JOINT_KINDS:
            raise make_unknown_name_error("type", kind, _JOINT_KINDS)
        return Joint(
            name=name,
            kind=kind,
            parent=_get_attribute(element, "parent", "link", ""),
            child=_get_attribute(element, "child", "link", ""),
            origin=_parse_origin(element, "origin"),
            dofs=() if kind in ("fixed", "floating") else _parse_dofs(element, name, kind),
        )


def _parse_dofs(joint: Element, name: str, kind: str) -> tuple[Dof, ...]:
    axis = _get_numbers(joint, "axis", "xyz", "1 0 0")
    if not axis.any():
        raise BadInput("its axis is zero")
    dof = Dof(
        name=name,
        is_prismatic=kind == "prismatic",
        axis=axis / np.linalg.norm(axis),
        damping=_get_number(joint, "dynamics", "damping"),
        friction=_get_number(joint, "dynamics", "friction"),
        armature=_get_number(joint, "dynamics", "armature"),
    )
    if min(dof.damping, dof.friction, dof.armature) < 0:
        raise BadInput("dynamics: expected damping, friction and armature >= 0")
    if kind == "planar":
        first_axis, second_axis = compute_plane_basis(dof.axis)
        return (
            dof._replace(name=f"{name}_x", is_prismatic=True, axis=first_axis),
            dof._replace(name=f"{name}_y", is_prismatic=True, axis=second_axis),
            dof._replace(name=f"{name}_yaw"),
        )
    low, high, effort, velocity = (
        _get_number(joint, "limit", key, allow_infinite=True)
        for key in ("lower", "upper", "effort", "velocity")
    )
    mimic = None
    if leader := _get_attribute(joint, "mimic", "joint", ""):
        multiplier = _get_number(joint, "mimic", "multiplier", default=1)
        mimic = Mimic(leader, multiplier, _get_number(joint, "mimic", "offset"))
    # Exporters write zeros for the limits that were not given.
    is_limited = kind != "continuous" and low < high and (low > -_UNLIMITED_RANGE or high < _UNLIMITED_RANGE)
    return (
        dof._replace(
            position_limits=(low, high) if is_limited else None,
            max_torque=effort if 0 < effort < math.inf else None,
            max_speed=velocity if 0 < velocity < math.inf else None,
            mimic=mimic,
        ),
    )


def _resolve_mimics(dofs: Mapping[str, Dof]) -> dict[str, Dof]:
    """Make each mimic joint follow the independent joint at the start of its chain."""
    resolved = {}
    for name, dof in dofs.items():
        mimic = dof.mimic
        chain = [name]
        while mimic:
            if mimic.leader not in dofs:
                raise BadInput(f"joint {chain[-1]!r} mimics {mimic.leader!r}, which is not a movable joint")
            if mimic.leader in chain:
                raise BadInput(f"mimic joints form a loop: {', '.join(chain)}")
            chain.append(mimic.leader)
            inner = dofs[mimic.leader].mimic
            if inner is None:
                break
            offset = mimic.offset + mimic.multiplier * inner.offset
            mimic = Mimic(inner.leader, mimic.multiplier * inner.multiplier, offset)
        resolved[name] = dof._replace(mimic=mimic)
    return resolved


def _sort_tree(links: Mapping[str, Link], joints: list[Joint]) -> tuple[str, list[Joint]]:
    """Return the root link, and the joints in depth-first order."""
    parent_joints: dict[str, Joint] = {}
    child_joints = defaultdict(list)
    for joint in joints:
        for link in (joint.parent, joint.child):
            if link not in links:
                raise BadInput(f"joint {joint.name!r} names the link {link!r}, which is not defined")
        if other := parent_joints.get(joint.child):
            raise BadInput(f"link {joint.child!r} is the child of both {other.name!r} and {joint.name!r}")
        parent_joints[joint.child] = joint
        child_joints[joint.parent].append(joint)
    roots = [name for name in links if name not in parent_joints]
    if len(roots) != 1:
        raise BadInput(f"its links must form one tree, but its roots are: {', '.join(roots) or 'none'}")
    sorted_joints = []
    stack = child_joints[roots[0]][::-1]
    while stack:
        sorted_joints.append(stack.pop())
        stack += child_joints[sorted_joints[-1].child][::-1]
    depths = {roots[0]: 1}
    for joint in sorted_joints:
        depths[joint.child] = depths[joint.parent] + 1
    if max(depths.values()) > MAX_TREE_DEPTH:
        raise BadInput(f"its tree is {max(depths.values())} links deep, past the limit of {MAX_TREE_DEPTH}")
    if unreachable := {joint.name for joint in joints} - {joint.name for joint in sorted_joints}:
        raise BadInput(f"its joints form a loop, which includes or carries {min(unreachable)!r}")
    return roots[0], sorted_joints


def _validate_unique_names(root: Element, tag: str) -> None:
    for name, count in Counter(element.get("name") for element in root.findall(tag)).items():
        if not name:
            raise BadInput(f"a <{tag}> has no name")
        if count > 1:
            raise BadInput(f"duplicate {tag} name: {count} {tag}s are named {name!r}")


def _parse_origin(element: Element, path: str) -> Transform:
    rpy = _get_numbers(element, path, "rpy", "0 0 0")
    return Transform(_get_numbers(element, path, "xyz", "0 0 0"), rpy_to_matrix(rpy))


def _get_attribute(element: Element, path: str, key: str, default: str) -> str:
    child = element.find(path)
    return default if child is None else child.get(key, default)


def _get_number(
    element: Element, path: str, key: str, default: float = 0, allow_infinite: bool = False
) -> float:
    return float(_get_numbers(element, path, key, str(default), allow_infinite)[0])


def _get_numbers(element: Element, path: str, key: str, default: str, allow_infinite: bool = False) -> Array:
    """Return an attribute's numbers. There must be as many as in `default`."""
    text = _get_attribute(element, path, key, default)
    try:
        values = [float(token) for token in text.split()]
    except ValueError:
        values = []
    is_valid = all(math.isfinite(value) or (allow_infinite and math.isinf(value)) for value in values)
    if len(values) != len(default.split()) or not is_valid:
        raise BadInput(f"{path} {key}: expected numbers like {default!r}, got {text!r}")
    return np.array(values)
