"""The simulated robot that an emulated device drives, advanced by the wall clock."""

import time
from collections import deque
from pathlib import Path

import numpy as np

from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import load_yaml, merge_mappings
from ontick.sim_bridge.environment.task import StepInput
from ontick.sim_bridge.physics.actuators import AffineDrive
from ontick.sim_bridge.physics.pybullet.client import pybullet
from ontick.sim_bridge.task_file.builder import TaskBuilder
from ontick.sim_bridge.task_file.patterns import expand_keys
from ontick.sim_bridge.task_file.schema import TaskFile
from ontick.sim_bridge.task_file.task_physics import TaskPhysics


class EmulatedRobot:
    """The task's robot, with masses and motors drawn from its ranges. It is held until it is first driven.

    It runs in PyBullet, so a policy that was trained in MuJoCo meets dynamics that it has not seen.
    `hidden` overrides the task file, `noise_std` and `quanta` are by signal, and each command takes effect
    `delay_s` after it was given.
    """

    def __init__(self, task_file, start, pushes, *, hidden=None, noise_std=None, quanta=None, delay_s=0.0):
        data = merge_mappings(load_yaml(task_file), hidden or {})
        data = merge_mappings(data, {"start": start, "pushes": None, "engine": "pybullet"})
        biases = data.pop("sensor_bias", {})  # a device also reads signals that the policy does not observe
        definition = TaskBuilder(
            convert_settings(data, TaskFile), Path(task_file).resolve()
        ).build_definition()
        self._biases, self._noise_std, self._quanta = (
            {
                name: float(value)
                for name, value in expand_keys(values or {}, definition.signals.signals, "signal").items()
            }
            for values in (biases, noise_std, quanta)
        )
        self._task_drives = definition.config.drives
        self._drive_indices = {drive.joint: index for index, drive in enumerate(self._task_drives)}
        self.joint_names = list(self._drive_indices)
        self._rng = np.random.default_rng(0)
        self._physics = TaskPhysics(definition, 1)
        self._physics.reset(0, self._rng)
        self._physics.backend.drives[:] = map(AffineDrive, self.joint_names)
        self._actions = np.zeros((1, len(self.joint_names)))
        self._setpoints = np.zeros((1, definition.command_count))
        self._delay_s = delay_s
        self._pending_commands = deque()
        self._last_commands = {}
        self._pushes = sorted(pushes)
        self._clock_origin_s = time.monotonic()
        self._time_s = 0.0
        self._moving_s = 0.0

    def __getitem__(self, signal):
        """Return what a sensor reads: the signal with its bias, noise and quantization."""
        value = float(self._physics.get_signals()[signal][0]) + self._biases.get(signal, 0.0)
        if noise_std := self._noise_std.get(signal):
            value += self._rng.normal(0, noise_std)
        quantum = self._quanta.get(signal)
        return round(value / quantum) * quantum if quantum else value

    def drive_joint(self, joint, action, drive=None):
        """Apply `action` through `drive`, by default the task's."""
        index = self._drive_indices[joint]
        drive = drive or self._task_drives[index]
        if isinstance(drive, AffineDrive) and drive.stiffness:  # a servo regulates what its encoder reads
            action -= self._biases.get(joint, 0.0)
        if self._last_commands.get(joint) != (action, drive):  # a repetition would only split a physics step
            self._last_commands[joint] = action, drive
            self._pending_commands.append((self._time_s + self._delay_s, index, action, drive))

    def release_joint(self, joint):
        """Apply no torque to `joint`."""
        self.drive_joint(joint, 0.0, AffineDrive(joint))

    def advance_to_wall_clock(self):
        """Simulate the time since the last call, once a joint has been driven."""
        self.advance_to(time.monotonic() - self._clock_origin_s)

    def advance_to(self, time_s):
        """Simulate until `time_s` after the body's creation, and apply each command when it is due."""
        while self._pending_commands and self._pending_commands[0][0] <= time_s:
            due_s, index, action, drive = self._pending_commands.popleft()
            self._simulate_until(due_s)
            self._physics.backend.drives[index] = drive
            self._actions[0, index] = action
        self._simulate_until(time_s)

    def _simulate_until(self, time_s):
        elapsed_s = time_s - self._time_s
        self._time_s = time_s
        if elapsed_s and (self._moving_s or self._actions.any()):
            self._moving_s += elapsed_s
            if self._pushes and self._pushes[0][0] <= self._moving_s:
                self._add_base_velocity(self._pushes.pop(0)[1])
            self._physics.advance(
                StepInput(self._actions, self._actions, self._setpoints, np.array([elapsed_s]))
            )

    def _add_base_velocity(self, velocity_x):
        world = self._physics.backend.worlds[0]
        velocity, angular_velocity = pybullet.getBaseVelocity(world.body_id, world.client_id)
        velocity = (velocity[0] + velocity_x, *velocity[1:])
        pybullet.resetBaseVelocity(world.body_id, velocity, angular_velocity, world.client_id)
