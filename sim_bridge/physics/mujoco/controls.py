"""Maps actions onto a MuJoCo batch's inputs, and its outputs back onto joint torques."""

import math
from typing import Any

import mujoco
import numpy as np

from ....core.arrays import Array
from ..actuators import AffineDrive, ModelActuator, VelocityDrive, apply_deadband
from .compiler import CompiledModel
from .drives import REFERENCE_GEAR, SPEED_LIMIT_REFERENCE, get_drive_name, get_speed_limit_name
from .mjcf_info import get_affine_parameters, list_controls

_FILTER_DYNAMICS = (int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT))


class Controls:
    """The counterpart, at run time, of the elements that `add_drives` put in the model."""

    def __init__(self, compiled: CompiledModel, batch: Any) -> None:
        model = self._model = compiled.model
        self._batch = batch
        self._config = compiled.config
        self._ctrl = batch.bind("ctrl")
        self._qpos = batch.bind("qpos")
        self._qvel = batch.bind("qvel")
        self._scratch_data = mujoco.MjData(model)
        controls = {name: (actuator_id, control_id) for name, actuator_id, control_id in list_controls(model)}
        actuated = {
            index: controls[drive.name if isinstance(drive, ModelActuator) else get_drive_name(drive.joint)]
            for index, drive in enumerate(self._config.drives)
            if not isinstance(drive, VelocityDrive)
        }
        self._actuated_indices = np.array(list(actuated), np.intp)
        self._control_ids = np.array([control_id for _, control_id in actuated.values()], np.intp)
        self._servos = [
            (index, actuator_id, parameters)
            for index, (actuator_id, _) in actuated.items()
            if (parameters := get_affine_parameters(model, actuator_id))
            and parameters[0]
            and parameters[1][1] < 0
        ]
        deadbands = [
            drive.deadband if isinstance(drive, AffineDrive) else 0.0 for drive in self._config.drives
        ]
        self._deadbands = np.array(deadbands) if any(deadbands) else None
        self._velocity_drives = {
            index: drive
            for index, drive in enumerate(self._config.drives)
            if isinstance(drive, VelocityDrive)
        }
        self._speed_limited_joints = [
            drive.joint
            for drive in self._config.drives
            if isinstance(drive, AffineDrive) and drive.max_speed < math.inf
        ]
        self._velocity_references = [
            model.joint(get_drive_name(drive.joint)) for drive in self._velocity_drives.values()
        ]
        references = self._velocity_references.copy()
        if self._speed_limited_joints:
            references.append(model.joint(SPEED_LIMIT_REFERENCE))
        self._reference_qpos_indices = [int(joint.qposadr[0]) for joint in references]
        self._reference_dof_indices = [int(joint.dofadr[0]) for joint in references]
        self._reference_velocities = np.ones((batch.nsim, len(references)))
        self._dof_indices = [int(model.joint(name).dofadr[0]) for name in self._config.joints]
        if self._config.measures_torques:
            for output in ("qfrc_actuator", "qfrc_constraint"):
                batch.bind(output)

    def write_actions(self, actions: Array) -> None:
        """Set every simulation's inputs from [batch, drives] `actions`."""
        if self._deadbands is not None:
            actions = apply_deadband(actions, self._deadbands)
        self._ctrl[:, self._control_ids] = actions[:, self._actuated_indices]
        if self._reference_dof_indices:
            self._reference_velocities[:, : len(self._velocity_drives)] = actions[
                :, list(self._velocity_drives)
            ]
            self._qvel[:, self._reference_dof_indices] = REFERENCE_GEAR * self._reference_velocities
            self._qpos[:, self._reference_qpos_indices] = 0

    def hold_pose(self, env_index: int) -> Array:
        """Set one simulation's position servos to exert no force in its pose, and return its actions."""
        actions = np.zeros(len(self._config.drives))
        actions[self._actuated_indices] = self._ctrl[env_index, self._control_ids]
        if self._servos:
            self._scratch_data.qpos = self._qpos[env_index]
            for compute_stage in (
                mujoco.mj_kinematics,
                mujoco.mj_comPos,
                mujoco.mj_tendon,
                mujoco.mj_transmission,
            ):
                compute_stage(self._model, self._scratch_data)
        for index, actuator_id, (gain, (constant, per_length), _) in self._servos:
            length = self._scratch_data.actuator_length[self._model.actuator_outadr[actuator_id]]
            target = -(constant + per_length * length) / gain
            dynamics = self._model.actuator_dyntype[actuator_id]
            integrates_input = dynamics == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
            actions[index] = 0 if integrates_input else target
            if integrates_input or dynamics in _FILTER_DYNAMICS:
                self._batch.act[env_index, self._model.actuator_actadr[actuator_id]] = target
        self._ctrl[env_index, self._control_ids] = actions[self._actuated_indices]
        if self._speed_limited_joints:
            self._qvel[env_index, self._reference_dof_indices[-1]] = REFERENCE_GEAR
        return actions

    def get_joint_torques(self) -> Array:
        """Return the [batch, joints] torques of the drives in the last substep."""
        joints = self._config.joints
        if not self._config.measures_torques:
            return np.zeros((self._batch.nsim, len(joints)))
        torques: Array = self._batch.qfrc_actuator[:, self._dof_indices]
        for drive, reference in zip(self._velocity_drives.values(), self._velocity_references, strict=True):
            reaction = self._batch.qfrc_constraint[:, reference.dofadr[0]]
            torques[:, joints.index(drive.joint)] -= REFERENCE_GEAR * reaction
        for joint in self._speed_limited_joints:
            for direction in (1, -1):
                column = self._model.sensor(get_speed_limit_name(joint, direction)).adr[0]
                torques[:, joints.index(joint)] -= direction * self._batch.sensordata[:, column]
        return torques
