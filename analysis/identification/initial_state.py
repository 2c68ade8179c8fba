"""The state at the start of each segment: a first estimate from the sensors, and its `qpos` and `qvel`."""

from collections.abc import Sequence

import mujoco
import numpy as np

from ...core.arrays import Array
from ...sim_bridge.physics.backend import InitialState
from ...sim_bridge.physics.mujoco.compiler import CompiledModel
from ...sim_bridge.physics.mujoco.ground import find_ground_geoms
from ...sim_bridge.physics.mujoco.spec_builder import get_body_name, quaternion_to_matrix
from ...sim_bridge.physics.mujoco.start_pose import StartPose
from ...sim_bridge.physics.rotations import matrix_to_rpy
from .segments import Segments
from .sensors import Sensor
from .task_model import TaskModel

_VELOCITY_SCALE_PER_S = 10.0
_SUPPORT_DISTANCE_M = 0.005
"""A point of the robot that is this near to the ground stands on it."""
_PENETRATION_M = 3e-5
"""About what MuJoCo's soft contacts need to carry a robot."""
_AXES = "xyz"


class StateSpace:
    """A state has the joints' positions and velocities. A free base adds the IMU's gravity and gyro.

    A free base stands on the ground without slipping, which gives its height and its linear velocity.
    """

    def __init__(self, model: TaskModel, compiled: CompiledModel, sensors: Sequence[Sensor]) -> None:
        self._model = compiled.model
        self._start_pose = StartPose(compiled)
        self._joints = list(model.joints)
        self._has_free_base = model.has_free_base
        self._columns = {(sensor.joint, sensor.reading): index for index, sensor in enumerate(sensors)}
        self._default_state = np.concatenate(
            [list(model.start.default_pose.values()), np.zeros(len(model.joints))]
        )
        is_estimated = [(name, "position") in self._columns for name in self._joints] + [True] * len(
            self._joints
        )
        scales = [1.0] * len(self._joints) + [_VELOCITY_SCALE_PER_S] * len(self._joints)
        if self._has_free_base:
            self._data = mujoco.MjData(self._model)
            self._ground_geom_ids = find_ground_geoms(self._model)
            root = self._model.body(get_body_name(compiled.info.root_link))
            self._base_qpos = int(self._model.jnt_qposadr[root.jntadr[0]])
            self._base_dof = int(root.dofadr[0])
            self._imu_rotation = self._compute_imu_rotation(model, compiled)
            gravity = -self._imu_rotation[2]
            self._default_state = np.concatenate([self._default_state, gravity, np.zeros(3)])
            vertical_axis = np.abs(gravity).argmax()
            is_estimated += [self._measures_tilt(index) and index != vertical_axis for index in range(3)]
            is_estimated += [(None, f"gyro_{axis}") in self._columns for axis in _AXES]
            scales += [1.0] * 3 + [_VELOCITY_SCALE_PER_S] * 3
        self.estimated_indices = np.flatnonzero(is_estimated)
        """The parts of a state that the fit refines. No sensor shows the others, such as a wheel's angle."""
        self.scales = np.array(scales)[self.estimated_indices]

    def read_states(self, segments: Segments, biases: Array) -> Array:
        """Return the [segments, state_dim] states that the first samples show, less `biases`."""
        values = segments.values - biases
        states = np.tile(self._default_state, (segments.segment_count, 1))
        joint_count = len(self._joints)
        for index, name in enumerate(self._joints):
            if (column := self._columns.get((name, "position"))) is not None:
                states[:, index] = values[:, 0, column]
                change = values[:, 1, column] - values[:, 0, column]
                states[:, joint_count + index] = change / segments.sample_times_s[:, 1]
            if (column := self._columns.get((name, "velocity"))) is not None:
                states[:, joint_count + index] = values[:, 0, column]
        if self._has_free_base:
            self._read_imu(values, states[:, -6:-3], states[:, -3:])
        return states

    def convert_states(self, states: Array) -> tuple[Array, Array]:
        """Return `qpos` and `qvel` for each of `states`."""
        qpos, qvel = zip(*map(self._convert_state, states), strict=True)
        return np.array(qpos), np.array(qvel)

    def _measures_tilt(self, axis_index: int) -> bool:
        readings = [f"{vector}_{_AXES[axis_index]}" for vector in ("gravity", "accelerometer")]
        readings += ["pitch"] * (axis_index == 0)
        return any((None, reading) in self._columns for reading in readings)

    def _read_imu(self, values: Array, gravity: Array, gyro: Array) -> None:
        for index, axis in enumerate(_AXES):
            if (column := self._columns.get((None, f"gyro_{axis}"))) is not None:
                gyro[:, index] = values[:, 0, column]
            if (column := self._columns.get((None, f"gravity_{axis}"))) is not None:
                gravity[:, index] = values[:, 0, column]
            elif index == 0 and (column := self._columns.get((None, "pitch"))) is not None:
                gravity[:, index] = np.tan(values[:, 0, column])  # the vertical component stays 1
            elif (column := self._columns.get((None, f"accelerometer_{axis}"))) is not None:
                gravity[:, index] = -np.nanmean(values[..., column], axis=1) / np.linalg.norm(
                    self._model.opt.gravity
                )

    def _compute_imu_rotation(self, model: TaskModel, compiled: CompiledModel) -> Array:
        frame = model.imu_frame
        assert frame
        positions, velocities = np.split(self._default_state, 2)
        self._data.qpos, _ = self._start_pose.compute_state(InitialState(positions, velocities, np.zeros(3)))
        mujoco.mj_kinematics(self._model, self._data)
        element = (
            self._data.body(get_body_name(frame)) if frame in compiled.info.links else self._data.site(frame)
        )
        rotation: Array = element.xmat.reshape(3, 3).copy()
        return rotation

    def _convert_state(self, state: Array) -> tuple[Array, Array]:
        joint_count = len(self._joints)
        positions = state[:joint_count]
        velocities = state[joint_count : 2 * joint_count]
        if not self._has_free_base:
            return self._start_pose.compute_state(InitialState(positions, velocities, np.zeros(3)))
        quaternion = np.zeros(4)
        mujoco.mju_quatZ2Vec(quaternion, -self._imu_rotation @ state[-6:-3])
        tilt = quaternion_to_matrix(quaternion).T
        qpos, qvel = self._start_pose.compute_state(InitialState(positions, velocities, matrix_to_rpy(tilt)))
        base_rotation = quaternion_to_matrix(qpos[self._base_qpos + 3 : self._base_qpos + 7])
        base_velocities = qvel[self._base_dof : self._base_dof + 6]
        base_velocities[:] = 0
        base_velocities[3:] = base_rotation.T @ tilt @ self._imu_rotation @ state[-3:]
        base_velocities[:3] = -self._settle_on_ground(qpos, qvel)
        return qpos, qvel

    def _settle_on_ground(self, qpos: Array, qvel: Array) -> Array:
        """Lower `qpos` into the ground, and return the mean velocity of the points that stand on it."""
        model = self._model
        data = self._data
        data.qpos = qpos
        data.qpos[self._base_qpos + 2] -= _SUPPORT_DISTANCE_M + self._start_pose.clearance_m
        qpos[self._base_qpos + 2] -= _PENETRATION_M + self._start_pose.clearance_m
        for compute_stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision):
            compute_stage(model, data)
        jacobian = np.zeros((3, model.nv))
        velocities = []
        for geom_ids, position, distance_m in zip(
            data.contact.geom, data.contact.pos, data.contact.dist, strict=True
        ):
            robot_geom_ids = [geom_id for geom_id in geom_ids if geom_id not in self._ground_geom_ids]
            if len(robot_geom_ids) == 1:
                lowest_point = position + np.array([0, 0, distance_m / 2])
                mujoco.mj_jac(model, data, jacobian, None, lowest_point, model.geom_bodyid[robot_geom_ids[0]])
                velocities.append(jacobian @ qvel)
        return np.array(velocities).mean(axis=0) if velocities else np.zeros(3)
