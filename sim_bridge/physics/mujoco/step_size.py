"""The longest timestep at which a task's drives are stable, from the model's mass matrix."""

import math
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput
from ..actuators import AffineDrive
from ..backend import SimulationConfig
from ..model import ModelInfo
from .spec_builder import Data, Model

MIN_STEP_S = 5e-5
MAX_INVERSE_INERTIA = 5e8
"""A joint above this moves nothing but the placeholder inertia of massless links."""
_POSE_COUNT = 8


def compute_stable_step(
    model: Model, initial_data: Data, info: ModelInfo, config: SimulationConfig, explicit_damping: bool
) -> float:
    """Return `config.max_step_s`, or less where a drive's stiffness or damping would overshoot."""
    joints = config.joints
    if not joints:
        return config.max_step_s
    drives = {drive.joint: drive for drive in config.drives if isinstance(drive, AffineDrive)}
    stiffness = np.array([drives[name].stiffness if name in drives else 0.0 for name in joints])
    damping = np.array([drives[name].damping if name in drives else 0.0 for name in joints])
    if explicit_damping:
        damping += [model.joint(name).damping[0] for name in joints]
    is_independent = np.array([not info.joints[name].is_coupled for name in joints])
    max_rate = 0.0
    limiting_joint = joints[0]
    for inverse_mass in sample_inverse_mass_matrices(model, initial_data, info, joints):
        inverse_inertias = inverse_mass.diagonal()
        if (massless := np.flatnonzero((inverse_inertias > MAX_INVERSE_INERTIA) & is_independent)).size:
            raise BadInput(
                f"joint {joints[massless[0]]!r} moves links that have no inertia; give its rotor_inertia, "
                "or leave it out"
            )
        rate = _compute_spectral_radius(inverse_mass, damping)
        rate += math.sqrt(_compute_spectral_radius(inverse_mass, stiffness))
        if rate > max_rate:
            max_rate = rate
            limiting_joint = joints[np.argmax(inverse_inertias * (damping + stiffness / rate))]
    if max_rate * MIN_STEP_S > 1:
        raise BadInput(
            f"joint {limiting_joint!r} is too light for its damping or stiffness, and would need steps of "
            f"{1e6 / max_rate:.2g} us; give its rotor_inertia, or lower them"
        )
    return min(config.max_step_s, 1 / max_rate) if max_rate else config.max_step_s


def sample_inverse_mass_matrices(
    model: Model, initial_data: Data, info: ModelInfo, joints: Sequence[str]
) -> Iterator[Array]:
    """Yield the [joints, joints] block of the inverse mass matrix, in poses sampled within the limits."""
    qpos_indices = [model.joint(name).qposadr[0] for name in joints]
    dof_indices = [model.joint(name).dofadr[0] for name in joints]
    limits = [info.joints[name].position_limits or (-math.pi, math.pi) for name in joints]
    low, high = np.clip(limits, -2 * math.pi, 2 * math.pi).T
    unit_torques = np.eye(model.nv)[dof_indices]
    data = mujoco.MjData(model)
    data.qpos = initial_data.qpos
    for positions in np.random.default_rng(0).uniform(low, high, (_POSE_COUNT, len(joints))):
        data.qpos[qpos_indices] = positions
        for compute_stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM):
            compute_stage(model, data)
        mujoco.mj_factorM(model, data)
        accelerations = np.zeros_like(unit_torques)
        mujoco.mj_solveM(model, data, accelerations, unit_torques)
        yield accelerations[:, dof_indices]


def _compute_spectral_radius(inverse_mass: Array, gains: Array) -> float:
    """Return the largest eigenvalue of inverse_mass @ diag(gains), through a symmetric similar matrix."""
    roots = np.sqrt(gains)
    return max(float(np.linalg.eigvalsh(inverse_mass * np.outer(roots, roots))[-1]), 0.0)
