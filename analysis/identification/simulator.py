"""Replays the applied actions of many segments through the model at once."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from ...core.arrays import Array
from ...core.errors import BadInput
from ...sim_bridge.physics.actuators import AffineDrive, ModelActuator, VelocityDrive, apply_deadband
from ...sim_bridge.physics.backend import FRAME_DIM, LINEAR_VELOCITY, ModelOverrides, RobotState
from ...sim_bridge.physics.mujoco.compiler import compile_model
from ...sim_bridge.physics.mujoco.controls import Controls
from ...sim_bridge.physics.mujoco.drives import get_drive_name, set_actuator_gains
from ...sim_bridge.physics.mujoco.mjcf_info import get_actuated_joint
from ...sim_bridge.physics.mujoco.model_overrides import apply_overrides
from ...sim_bridge.task_file.sensor_bias import is_joint_target
from ...sim_bridge.task_file.signals import SignalContext
from .initial_state import StateSpace
from .parameters import ParameterSet
from .segments import Segments
from .sensors import Sensor
from .task_model import TaskModel

_SOLVER_TOLERANCE = 1e-12
"""Far below MuJoCo's default, so that finite differences do not see the solver's error."""
_SCALED_ACTUATOR_FIELDS = ("gainprm", "biasprm", "forcerange")


class SegmentSimulator:
    """Predicts `sensors` for any values of `parameters`, with physics steps of at most `max_step_s`."""

    def __init__(
        self,
        model: TaskModel,
        sensors: Sequence[Sensor],
        parameters: ParameterSet,
        latency_s: float,
        max_step_s: float,
    ) -> None:
        self.parameters = parameters
        self._task_model = model
        self._sensors = sensors
        self._latency_s = latency_s
        self._reader = model.signals.create_reader([sensor.name for sensor in sensors])
        config = model.compiled.config
        # The deadband is applied before actions are averaged over a step, and so not by the backend.
        drives = [
            drive._replace(deadband=0.0) if isinstance(drive, AffineDrive) else drive
            for drive in config.drives
        ]
        config = dataclasses.replace(
            config,
            drives=tuple(drives),
            overrides=self._create_overrides(parameters.nominal_values),
            max_step_s=min(max_step_s, config.max_step_s),
            frames=config.frames if any(sensor.joint is None for sensor in sensors) else (),
            measures_contacts=False,
            measures_torques=False,
            measures_sensors=False,
        )
        self._compiled = compile_model(model.source, config)
        self._model = self._compiled.model
        if self._model.na:
            raise BadInput("identify cannot estimate the internal state of an MJCF actuator with a dyntype")
        self._model.opt.tolerance = _SOLVER_TOLERANCE
        # Implicit damping switches off when a drive saturates, and finite differences would see that jump.
        # The step is stable without it, unless the model's own actuators rely on it.
        self._is_damping_explicit = not any(isinstance(drive, ModelActuator) for drive in drives)
        if self._is_damping_explicit:
            self._model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        self._nominal_model = self._model.__copy__()
        self._scratch_data = mujoco.MjData(self._model)
        self._batches: dict[int, tuple[Any, Controls]] = {}
        joint_ids = [self._model.joint(name).id for name in config.joints]
        self._qpos_indices = self._model.jnt_qposadr[joint_ids]
        self._dof_indices = self._model.jnt_dofadr[joint_ids]
        self.step_s = float(self._model.opt.timestep)
        self.dof_count = int(self._model.nv)
        self.state_space = StateSpace(model, self._compiled, sensors)

    def get_biases(self, values: Array) -> Array:
        """Return each sensor's bias among the parameters' `values`."""
        biases = self._task_model.sensor_biases | self.parameters.select_values(values, "sensor_bias")
        return np.array([biases.get(sensor.name, 0.0) for sensor in self._sensors])

    def predict(self, values: Array, segments: Segments, starts: tuple[Array, Array]) -> Array:
        """Return [segments, samples, sensors]. `starts` is the result of `StateSpace.convert_states`."""
        self._apply_values(values)
        step_count = math.ceil(segments.sample_times_s.max() / self.step_s) + 2
        trajectories = self._run_steps(self._compute_actions(values, segments, step_count), starts)
        return self._read_sensors(trajectories, segments.sample_times_s) + self.get_biases(values)

    def _create_overrides(self, values: Array) -> ModelOverrides:
        fixed = self._task_model.compiled.config.overrides

        def merge_values(fixed_values: Any, key: str) -> dict[str, float]:
            return {**fixed_values, **self.parameters.select_values(values, key)}

        return ModelOverrides(
            masses_kg=merge_values(fixed.masses_kg, "masses"),
            frictions=merge_values(fixed.frictions, "friction"),
            viscous_frictions=merge_values(fixed.viscous_frictions, "viscous_friction"),
            rotor_inertias=merge_values(fixed.rotor_inertias, "rotor_inertia"),
            rotor_couplings=merge_values(fixed.rotor_couplings, "rotor_coupling"),
        )

    def _apply_values(self, values: Array) -> None:
        model = self._model
        model.dof_armature = self._nominal_model.dof_armature
        apply_overrides(model, self._create_overrides(values))
        constants = {
            (parameter.target, parameter.key): value
            for parameter, value in zip(self.parameters.parameters, values.tolist(), strict=True)
        }
        for action, drive in zip(self._task_model.task.actions, self._compiled.config.drives, strict=True):
            joint = action.name
            if (strength := constants.get((joint, "strength"))) is not None:
                self._scale_actuator(
                    drive.name if isinstance(drive, ModelActuator) else get_drive_name(joint), strength
                )
            elif isinstance(drive, VelocityDrive):
                tendon_id = model.tendon(get_drive_name(joint)).id
                model.tendon_frictionloss[tendon_id] = constants[joint, "max_torque"]
            elif isinstance(drive, AffineDrive):
                if stiffness := constants.get((joint, "stiffness")):
                    damping = constants[joint, "damping"]
                    fitted_drive = AffineDrive(
                        joint, stiffness, stiffness, damping, constants[joint, "max_torque"]
                    )
                else:
                    gain = constants[joint, "stall_torque"]
                    fitted_drive = AffineDrive(joint, gain, damping=gain / constants[joint, "no_load_speed"])
                set_actuator_gains(model.actuator(get_drive_name(joint)), fitted_drive)
                if self._is_damping_explicit:  # half a step of it as inertia gives the trapezoidal rule
                    model.joint(joint).armature += fitted_drive.damping * self.step_s / 2
        mujoco.mj_setConst(model, self._scratch_data)

    def _scale_actuator(self, name: str, strength: float) -> None:
        actuator = self._model.actuator(name)
        for field in _SCALED_ACTUATOR_FIELDS:
            setattr(actuator, field, strength * getattr(self._nominal_model.actuator(name), field))
        if (joint_id := get_actuated_joint(self._model, actuator.id)) is not None:
            self._model.jnt_actfrcrange[joint_id] = strength * self._nominal_model.jnt_actfrcrange[joint_id]

    def _compute_actions(self, values: Array, segments: Segments, step_count: int) -> Array:
        """Return [steps, segments, actions]: the mean over each step, which is continuous in the delay."""
        timeline = segments.timeline
        deadbands = self.parameters.select_values(values, "deadband")
        biases = self.parameters.select_values(values, "sensor_bias")
        delay_s = self.parameters.select_values(values, "delay_s")[""] - self._latency_s
        edges_s = segments.start_times_s + self.step_s * np.arange(step_count + 1)[:, None] - delay_s
        times_s = np.append(timeline.action_times_s, max(timeline.action_times_s[-1], edges_s.max()) + 1)
        columns = []
        for action, applied in zip(self._task_model.task.actions, timeline.actions.T, strict=True):
            effective = apply_deadband(applied, deadbands.get(action.name, 0.0))
            if is_joint_target(action, self._compiled.config.joints):
                effective -= biases.get(action.name, 0.0)
            integrals = np.concatenate([[0], np.cumsum(effective * np.diff(times_s))])
            columns.append(np.diff(np.interp(edges_s, times_s, integrals), axis=0) / self.step_s)
        return np.stack(columns, axis=-1)

    def _run_steps(self, actions: Array, starts: tuple[Array, Array]) -> Array:
        """Return [steps, segments, columns]: positions, velocities and frames at the start of each step."""
        step_count, segment_count, _ = actions.shape
        if segment_count not in self._batches:
            batch = Batch(self._model, segment_count, 1)
            self._batches[segment_count] = batch, Controls(self._compiled, batch)
        batch, controls = self._batches[segment_count]
        batch.set_models(self._model)
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        for field in ("ctrl", "mocap_pos", "mocap_quat"):
            batch.bind(field)[:] = getattr(self._compiled.initial_data, field)
        qpos = batch.bind("qpos")
        qvel = batch.bind("qvel")
        frames = batch.bind("sensordata")
        qpos[:], qvel[:] = starts
        joint_count = len(self._qpos_indices)
        trajectories = np.empty((step_count, segment_count, 2 * joint_count + frames.shape[1]))
        for row, step_actions in zip(trajectories, actions, strict=True):
            row[:, :joint_count] = qpos[:, self._qpos_indices]
            row[:, joint_count : 2 * joint_count] = qvel[:, self._dof_indices]
            controls.write_actions(step_actions)
            batch.step()
            row[:, 2 * joint_count :] = frames  # after a step, sensors describe the state before it
        return trajectories

    def _read_sensors(self, trajectories: Array, sample_times_s: Array) -> Array:
        segment_count, sample_count = sample_times_s.shape
        row_count = segment_count * sample_count
        fractions, steps = np.modf(sample_times_s.ravel() / self.step_s)
        segment_indices = np.repeat(np.arange(segment_count), sample_count)
        before = trajectories[steps.astype(int), segment_indices]
        changes = trajectories[steps.astype(int) + 1, segment_indices] - before
        joint_count = len(self._qpos_indices)
        # In semi-implicit Euler, positions are half a step ahead of velocities.
        is_frame_pose = np.arange(changes.shape[1] - 2 * joint_count) % FRAME_DIM < LINEAR_VELOCITY.start
        leads = np.concatenate([np.ones(joint_count), np.zeros(joint_count), is_frame_pose]) / 2
        positions, velocities, frames = np.split(
            before + (fractions[:, None] - leads) * changes, [joint_count, 2 * joint_count], 1
        )
        frame_shape = (row_count, len(self._compiled.config.frames), FRAME_DIM)
        frame_changes = changes[:, 2 * joint_count :].reshape(frame_shape)
        unused = np.zeros((row_count, 0))
        context = SignalContext(
            state=RobotState(positions, velocities, unused, frames.reshape(frame_shape), unused, unused),
            actions=unused,
            previous_actions=unused,
            setpoints=unused,
            time_s=sample_times_s.ravel(),
            joint_accelerations=unused,
            frame_accelerations=frame_changes[..., LINEAR_VELOCITY] / self.step_s,
            air_times_s=unused,
        )
        return self._reader.read(context).reshape(segment_count, sample_count, -1)
