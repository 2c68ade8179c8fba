"""Implements `PhysicsBackend` on `mujoco.batch`."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from ....core.arrays import Array
from ....core.errors import OntickError
from ..backend import FRAME_DIM, InitialState, RobotState
from ..randomization import RandomizationSample
from .compiler import CompiledModel
from .controls import Controls
from .randomizer import Randomizer
from .spec_builder import Model, get_body_name
from .start_pose import StartPose

_MIN_DOFS_PER_THREAD = 64
"""With less work than this, waking a thread costs more than it saves."""
_STEP_TOLERANCE_S = 1e-9
_INITIAL_FIELDS = ("ctrl", "act", "mocap_pos", "mocap_quat")
_FATAL_WARNINGS = {
    int(mujoco.mjtWarning.mjWARN_BADQPOS): "became unstable; lower physics_step_s",
    int(mujoco.mjtWarning.mjWARN_BADQVEL): "became unstable; lower physics_step_s",
    int(mujoco.mjtWarning.mjWARN_BADQACC): "became unstable; lower physics_step_s",
    int(mujoco.mjtWarning.mjWARN_BADCTRL): "was given an action that is not finite",
    int(mujoco.mjtWarning.mjWARN_CONTACTFULL): "ran out of memory for contacts; raise <size memory>",
    int(mujoco.mjtWarning.mjWARN_CNSTRFULL): "ran out of memory for constraints; raise <size memory>",
}


class MujocoBackend:
    """Results are bit-identical for any batch size and thread count."""

    def __init__(self, compiled: CompiledModel, batch_size: int) -> None:
        model = compiled.model
        config = compiled.config
        self._compiled = compiled
        self._max_step_s = float(model.opt.timestep)
        thread_count = min(
            os.process_cpu_count() or 1, batch_size, batch_size * model.nv // _MIN_DOFS_PER_THREAD
        )
        self._batch = Batch(model, batch_size, max(thread_count, 1), persistent=_needs_persistent_data(model))
        self._qpos = self._batch.bind("qpos")
        self._qvel = self._batch.bind("qvel")
        self._sensor_values = self._batch.bind("sensordata")
        self._timesteps = self._batch.expand("opt.timestep")
        self._scheduled_dt_s = b""
        self._substep_groups: list[tuple[int, Array]] = []
        self._controls = Controls(compiled, self._batch)
        self._randomizer = Randomizer(compiled, self._batch)
        self._start_pose = StartPose(compiled)
        self._scratch_data = mujoco.MjData(model)
        joint_ids = [model.joint(name).id for name in config.joints]
        self._qpos_indices = model.jnt_qposadr[joint_ids]
        self._dof_indices = model.jnt_dofadr[joint_ids]
        self._link_ids = [model.body(get_body_name(name)).id for name in compiled.info.links]
        self._push_forces = np.zeros((batch_size, 2))
        if config.pushed_link:
            body_id = model.body(get_body_name(config.pushed_link)).id
            self._push_forces = self._batch.bind("xfrc_applied")[:, body_id, :2]
        contact_start = model.nsensordata - 6 * len(config.frames) * config.measures_contacts
        self._frame_columns = slice(contact_start - FRAME_DIM * len(config.frames), contact_start)
        self._contact_columns = slice(contact_start, None)
        self._no_contact_forces = np.zeros((batch_size, len(config.frames), 3))

    def reset(self, env_index: int, state: InitialState, sample: RandomizationSample) -> Array:
        """Start an episode. Return the actions that hold position drives at the start pose."""
        self._timesteps[env_index] = self._max_step_s
        self._scheduled_dt_s = b""
        self._randomizer.apply(env_index, sample)
        self._batch.reset([env_index], stage=mujoco.mjtStage.mjSTAGE_NONE)
        for field in _INITIAL_FIELDS:
            self._batch.bind(field)[env_index] = getattr(self._compiled.initial_data, field)
        self._qpos[env_index], self._qvel[env_index] = self._start_pose.compute_state(state)
        actions = self._controls.hold_pose(env_index)
        self._batch.forward([env_index])
        return actions

    def step(self, actions: Array, dt_s: Array, push_forces: Array | None) -> None:
        """Advance each environment by its `dt_s`, under [batch, 2] `push_forces` in N."""
        self._controls.write_actions(actions)
        if push_forces is not None:
            self._push_forces[:] = push_forces
        if dt_s.tobytes() != self._scheduled_dt_s:
            self._schedule_substeps(dt_s)
        try:
            for substep_count, env_ids in self._substep_groups:
                # The velocity stage brings frames up to date, and leaves the last substep's forces.
                self._batch.step(env_ids, substep_count, mujoco.mjtStage.mjSTAGE_VEL)
        except SimulationError as error:
            raise OntickError(" ".join(str(error).split())) from None
        if self._batch.warning.any():
            self._raise_for_warnings()

    def get_state(self) -> RobotState:
        """Return a copy of the current state."""
        sensor_values = self._sensor_values.copy()
        batch_size, frame_count, _ = self._no_contact_forces.shape
        contact_forces = self._no_contact_forces
        if self._compiled.config.measures_contacts:
            # The sensors give the force that the link exerts: on everything, and on the robot itself.
            forces = sensor_values[:, self._contact_columns].reshape(batch_size, frame_count, 2, 3)
            contact_forces = forces[:, :, 1] - forces[:, :, 0]
        return RobotState(
            joint_positions=self._qpos[:, self._qpos_indices],
            joint_velocities=self._qvel[:, self._dof_indices],
            joint_torques=self._controls.get_joint_torques(),
            frames=sensor_values[:, self._frame_columns].reshape(batch_size, frame_count, FRAME_DIM),
            contact_forces=contact_forces,
            sensor_values=sensor_values,
        )

    def add_joint_velocities(self, increments: Array) -> None:
        """Add [batch, joints] `increments` to the listed joints' velocities."""
        self._qvel[:, self._dof_indices] += increments

    def get_link_poses(self, env_index: int) -> Array:
        """Return [links, 7] positions and xyzw quaternions."""
        data = self._scratch_data
        for field in ("qpos", "mocap_pos", "mocap_quat"):
            setattr(data, field, self._batch.bind(field)[env_index])
        mujoco.mj_kinematics(self._compiled.model, data)
        return np.hstack([data.xpos[self._link_ids], np.roll(data.xquat[self._link_ids], -1, axis=1)])

    def close(self) -> None:
        """The batch's threads end when it is garbage collected."""

    def _schedule_substeps(self, dt_s: Array) -> None:
        """Set each simulation's timestep, and group the simulations by their number of substeps."""
        substep_counts = np.maximum(np.ceil((dt_s - _STEP_TOLERANCE_S) / self._max_step_s), 1)
        # Clocks count whole nanoseconds, so a step within one of the model's own is the model's own.
        is_whole = np.abs(dt_s - substep_counts * self._max_step_s) <= _STEP_TOLERANCE_S
        self._timesteps[:] = np.where(is_whole | (dt_s == 0), self._max_step_s, dt_s / substep_counts)
        substep_counts[dt_s == 0] = 0
        self._substep_groups = [
            (int(count), np.flatnonzero(substep_counts == count))
            for count in set(substep_counts.tolist()) - {0}
        ]
        self._scheduled_dt_s = dt_s.tobytes()

    def _raise_for_warnings(self) -> None:
        """MuJoCo resets an unstable simulation and continues, which would be a silently wrong result."""
        for warning, cause in _FATAL_WARNINGS.items():
            if self._batch.warning[:, warning].any():
                raise OntickError(f"the simulation of {self._compiled.info.files[0].name} {cause}")


def _needs_persistent_data(model: Model) -> bool:
    """Sleeping trees, plugins and flexes keep state outside MuJoCo's state vector."""
    can_sleep = model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    return bool(can_sleep or model.nplugin or model.nflex)
