"""Builds a MuJoCo spec from a parsed URDF."""

from typing import Any

import mujoco
import numpy as np

from ....core.errors import error_context
from ..backend import SimulationConfig
from ..urdf.meshes import load_convex_hull
from ..urdf.robot import GRAVITY, MIN_MASS_KG, Dof, Link, Shape, UrdfRobot
from .spec_builder import (
    RIGID_SOLIMP,
    Model,
    Spec,
    add_ground,
    add_joint_equality,
    get_body_name,
    matrix_to_quaternion,
)

_LIMIT_SOLIMP = (0.99, 0.999, 0.001, 0.5, 2)
_MIN_CONTACT_TIME_CONSTANT_S = 0.005
_GEOM_TYPES = {
    "box": mujoco.mjtGeom.mjGEOM_BOX,
    "sphere": mujoco.mjtGeom.mjGEOM_SPHERE,
    "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER,
    "capsule": mujoco.mjtGeom.mjGEOM_CAPSULE,
}


def create_urdf_spec(robot: UrdfRobot, config: SimulationConfig) -> Spec:
    """Return the robot as a spec with one body for each link. Locked joints are left out."""
    is_free = robot.is_base_free(config)
    moving_dofs = robot.select_moving_dofs(config.joints)
    spec = _create_empty_spec()
    root = spec.worldbody.add_body(
        name=get_body_name(robot.root_link),
        pos=robot.root_origin.position,
        quat=matrix_to_quaternion(robot.root_origin.rotation),
    )
    if is_free:
        root.add_freejoint()
        add_ground(spec)
    bodies = {robot.root_link: root}
    for joint in robot.joints:
        body = bodies[joint.child] = bodies[joint.parent].add_body(
            name=get_body_name(joint.child),
            pos=joint.origin.position,
            quat=matrix_to_quaternion(joint.origin.rotation),
        )
        if joint.kind == "floating":
            _add_floating_joint(body)
        for dof in joint.dofs:
            if dof.name in moving_dofs:
                _add_dof(spec, body, dof, moving_dofs)
    for name, link in robot.links.items():
        _set_inertial(bodies[name], link)
        if is_free or config.self_collision:
            with error_context(f"link {name!r}"):
                for shape in link.collisions:
                    _add_collision_geom(spec, bodies[name], shape, link.friction, config.self_collision)
    return spec


def finalize_urdf_model(model: Model, robot: UrdfRobot) -> None:
    """Set the file's principal moments. The compiler refuses those that violate the triangle inequality."""
    for name, link in robot.links.items():
        model.body(get_body_name(name)).inertia = link.principal_moments


def set_urdf_constraint_stiffness(model: Model) -> None:
    """Make limits, friction and contacts as rigid as the timestep allows. URDF has no compliance."""
    time_constant_s = 2 * model.opt.timestep
    model.jnt_solref[:, 0] = model.dof_solref[:, 0] = time_constant_s
    model.geom_solref[:, 0] = max(time_constant_s, _MIN_CONTACT_TIME_CONSTANT_S)


def _create_empty_spec() -> Spec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.option.gravity = (0, 0, -GRAVITY)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Elliptic cones with a high impedance ratio keep a loaded foot or wheel from creeping.
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    return spec


def _set_inertial(body: Any, link: Link) -> None:
    body.explicitinertial = True
    body.mass = max(link.mass_kg, MIN_MASS_KG)
    body.ipos = link.inertial_frame.position
    body.iquat = matrix_to_quaternion(link.inertial_frame.rotation)
    body.inertia = np.ones(3)  # replaced by finalize_urdf_model


def _add_floating_joint(body: Any) -> None:
    """MuJoCo allows a free joint only under the world."""
    for axis in np.eye(3):
        body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_BALL)


def _add_dof(spec: Spec, body: Any, dof: Dof, moving_dofs: set[str]) -> None:
    joint = body.add_joint(
        name=dof.name,
        type=mujoco.mjtJoint.mjJNT_SLIDE if dof.is_prismatic else mujoco.mjtJoint.mjJNT_HINGE,
        axis=dof.axis,
        damping=dof.damping,
        frictionloss=dof.friction,
        armature=dof.armature,
        solimp_friction=RIGID_SOLIMP,
        solimp_limit=_LIMIT_SOLIMP,
    )
    if dof.mimic:
        # Exporters copy the leader's limits without its sign, so a follower's own are not enforced.
        leader = dof.mimic.leader if dof.mimic.leader in moving_dofs else ""
        add_joint_equality(spec, dof.name, dof.mimic.offset, leader, dof.mimic.multiplier)
    elif dof.position_limits:
        joint.range = dof.position_limits


def _add_collision_geom(spec: Spec, body: Any, shape: Shape, friction: float, self_collision: bool) -> None:
    if shape.kind != "mesh" and min(shape.size) == 0:
        return
    geom = body.add_geom(
        pos=shape.origin.position,
        quat=matrix_to_quaternion(shape.origin.rotation),
        contype=1,
        conaffinity=int(self_collision),
        priority=1,  # so that the link's friction applies, and not the larger of it and the ground's
    )
    geom.friction[0] = friction
    if shape.kind == "mesh":
        mesh = spec.add_mesh(name=f"mesh_{len(spec.meshes)}")
        mesh.uservert = load_convex_hull(shape)[0].ravel().tolist()
        geom.type = mujoco.mjtGeom.mjGEOM_MESH
        geom.meshname = mesh.name
        return
    geom.type = _GEOM_TYPES[shape.kind]
    geom.size[: len(shape.size)] = np.divide(shape.size, 2)
    if shape.kind != "box":
        geom.size[0] = shape.size[0]
