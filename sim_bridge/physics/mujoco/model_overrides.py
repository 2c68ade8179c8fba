"""Writes a task's masses, friction and rotor inertias over the values of a compiled model."""

import numpy as np

from ..backend import ModelOverrides
from ..rotations import compute_plane_basis
from ..urdf.robot import MIN_INERTIA_KG_M2, MIN_MASS_KG
from .spec_builder import PREFIX, Model, Spec, get_body_name, matrix_to_quaternion


def add_rotor_bodies(spec: Spec, overrides: ModelOverrides) -> None:
    """Add a body for the part of each rotor's inertia that turns with its link. Its z is the joint's axis."""
    for name in overrides.rotor_couplings:
        joint = spec.joint(name)
        axis = joint.axis / np.linalg.norm(joint.axis)
        body = joint.parent.add_body(
            name=_get_rotor_name(name),
            pos=joint.pos,
            quat=matrix_to_quaternion(np.column_stack([*compute_plane_basis(axis), axis])),
        )
        body.explicitinertial = True
        body.ipos = np.zeros(3)
        body.mass = MIN_MASS_KG
        body.inertia = np.full(3, MIN_INERTIA_KG_M2)


def apply_overrides(model: Model, overrides: ModelOverrides) -> None:
    """Set the values in `model`. The caller must then run `mj_setConst`."""
    for name, mass_kg in overrides.masses_kg.items():
        body_id = model.body(get_body_name(name)).id
        model.body_inertia[body_id] *= mass_kg / model.body_mass[body_id]
        model.body_mass[body_id] = mass_kg
    for name, friction in overrides.frictions.items():
        model.joint(name).frictionloss = friction
    for name, damping in overrides.viscous_frictions.items():
        model.joint(name).damping = damping
    for name, inertia in overrides.rotor_inertias.items():
        coupling = overrides.rotor_couplings.get(name, 0.0)
        model.joint(name).armature = (1 - coupling) * inertia
        if name in overrides.rotor_couplings:
            rotor = model.body(_get_rotor_name(name))
            rotor.mass = MIN_MASS_KG
            rotor.inertia = np.array([0, 0, coupling * inertia]) + MIN_INERTIA_KG_M2


def _get_rotor_name(joint: str) -> str:
    return f"{PREFIX}rotor/{joint}"
