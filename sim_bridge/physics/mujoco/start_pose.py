"""Turns an episode's sampled start into MuJoCo's `qpos` and `qvel`."""

import mujoco
import numpy as np
from numpy.polynomial import polynomial

from ....core.arrays import Array
from ..backend import InitialState
from ..rotations import rpy_to_matrix
from .compiler import CompiledModel
from .ground import find_ground_geoms
from .spec_builder import get_body_name, matrix_to_quaternion, quaternion_to_matrix

_SEARCH_STEP_M = 0.02
_MAX_SEARCH_STEPS = 500
_MAX_LIFT_STEPS = 20
_PENETRATION_TOLERANCE_M = 1e-7


class StartPose:
    """Applies joint positions, makes coupled joints follow them, and sets a free base's height."""

    def __init__(self, compiled: CompiledModel) -> None:
        model = self._model = compiled.model
        self._data = mujoco.MjData(model)
        self._data.mocap_pos = compiled.initial_data.mocap_pos
        self._data.mocap_quat = compiled.initial_data.mocap_quat
        self._initial_qpos: Array = compiled.initial_data.qpos.copy()
        self._initial_qvel: Array = compiled.initial_data.qvel.copy()
        joint_ids = [model.joint(name).id for name in compiled.config.joints]
        self._qpos_indices = model.jnt_qposadr[joint_ids]
        self._dof_indices = model.jnt_dofadr[joint_ids]
        is_coupling = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
        self._coupling_ids = np.flatnonzero(is_coupling & model.eq_active0).tolist()
        root = model.body(get_body_name(compiled.info.root_link))
        self._is_robot_geom = model.body_rootid[model.geom_bodyid] == root.id
        self._is_ground_geom = np.isin(np.arange(model.ngeom), find_ground_geoms(model))
        self._base_index: int | None = None
        self.clearance_m = 0.0
        """The gap between a free robot and the ground at the start."""
        self._initial_contact_height_m: float | None = None
        if root.jntnum[0] and model.jnt_type[root.jntadr[0]] == int(mujoco.mjtJoint.mjJNT_FREE):
            self._base_index = int(model.jnt_qposadr[root.jntadr[0]])
            self._place_initial_pose(self._base_index + 2, compiled.starts_on_ground)

    def compute_state(self, state: InitialState) -> tuple[Array, Array]:
        """Return `qpos` and `qvel`. A free base keeps the clearance that it has in the initial pose."""
        qpos = self._initial_qpos.copy()
        qvel = self._initial_qvel.copy()
        qpos[self._qpos_indices] = state.joint_positions
        qvel[self._dof_indices] += state.joint_velocities
        for equality_id in self._coupling_ids:
            self._apply_coupling(equality_id, qpos, qvel)
        if self._base_index is None:
            return qpos, qvel
        if state.base_rpy.any():
            quaternion = qpos[self._base_index + 3 : self._base_index + 7]
            quaternion[:] = matrix_to_quaternion(
                rpy_to_matrix(state.base_rpy) @ quaternion_to_matrix(quaternion)
            )
        if self._initial_contact_height_m is not None and not np.array_equal(qpos, self._initial_qpos):
            height_index = self._base_index + 2
            contact_height_m = self._find_contact_height(qpos, height_index, self._initial_contact_height_m)
            if contact_height_m is not None:
                qpos[height_index] = contact_height_m + self.clearance_m
        return qpos, qvel

    def _place_initial_pose(self, height_index: int, starts_on_ground: bool) -> None:
        if not self._is_ground_geom.any():
            return
        height_m = self._find_contact_height(
            self._initial_qpos, height_index, self._initial_qpos[height_index]
        )
        if height_m is None:
            return
        if starts_on_ground:
            self._initial_qpos[height_index] = height_m
        self._initial_contact_height_m = height_m
        self.clearance_m = self._initial_qpos[height_index] - height_m

    def _apply_coupling(self, equality_id: int, qpos: Array, qvel: Array) -> None:
        """Move the follower of a joint equality, if the start has moved its leader."""
        follower = self._model.joint(self._model.eq_obj1id[equality_id])
        leader = self._model.joint(self._model.eq_obj2id[equality_id])
        coefficients = self._model.eq_data[equality_id, :5]
        displacement = qpos[leader.qposadr] - leader.qpos0
        if qpos[leader.qposadr] != self._initial_qpos[leader.qposadr]:
            qpos[follower.qposadr] = follower.qpos0 + polynomial.polyval(displacement, coefficients)
        if qvel[leader.dofadr] != self._initial_qvel[leader.dofadr]:
            slope = polynomial.polyval(displacement, polynomial.polyder(coefficients))
            qvel[follower.dofadr] = slope * qvel[leader.dofadr]

    def _find_contact_height(self, qpos: Array, height_index: int, estimate_m: float) -> float | None:
        """Return the base's height at which the robot just touches the ground, or None if none is below.

        It uses collision detection, so it holds for any terrain and for the model's contact filters.
        """
        self._data.qpos = qpos
        trial_qpos = self._data.qpos
        trial_qpos[height_index] = estimate_m
        for _ in range(_MAX_SEARCH_STEPS):
            if depth_m := self._measure_penetration():
                break
            trial_qpos[height_index] -= _SEARCH_STEP_M
        else:
            return None
        for _ in range(_MAX_LIFT_STEPS):
            trial_qpos[height_index] += depth_m
            if (depth_m := self._measure_penetration()) < _PENETRATION_TOLERANCE_M:
                break
        return float(trial_qpos[height_index])

    def _measure_penetration(self) -> float:
        for compute_stage in (mujoco.mj_kinematics, mujoco.mj_flex, mujoco.mj_collision):
            compute_stage(self._model, self._data)
        geom_pairs = self._data.contact.geom
        is_support = self._is_robot_geom[geom_pairs].any(axis=1) & self._is_ground_geom[geom_pairs].any(
            axis=1
        )
        return -float(self._data.contact.dist[is_support].min(initial=0))
