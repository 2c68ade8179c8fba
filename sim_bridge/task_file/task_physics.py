"""A task file's `Physics`: a backend, with sampled starts, pushes, signals and the reward around it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..environment.task import StepInput
from ..physics.backend import LINEAR_VELOCITY, InitialState, PhysicsBackend, RobotState, SimulationConfig
from ..physics.randomization import PushConfig, PushSchedule
from . import signal_groups as groups
from .reward import RewardFunction
from .sensor_bias import SensorBias
from .signals import SignalContext, SignalReader, SignalSet, SignalValues


class TaskDefinition(NamedTuple):
    """A task file, resolved against its model."""

    create_backend: Callable[[int], PhysicsBackend]
    config: SimulationConfig
    start_ranges: Array
    """[2, n] lows and highs of the joint positions, the joint velocities, and the base's three angles."""
    pushes: PushConfig | None
    command_count: int
    signals: SignalSet
    observation_reader: SignalReader
    reward_function: RewardFunction
    sensor_bias: SensorBias | None


class TaskPhysics:
    """Implements `Physics` and `SignalSource` for any engine."""

    def __init__(self, definition: TaskDefinition, batch_size: int) -> None:
        self._definition = definition
        self._config = config = definition.config
        self.backend = definition.create_backend(batch_size)
        self.state_dim = len(config.joints)
        self.truncated = np.zeros(batch_size, bool)
        self.reached_goal = np.zeros(batch_size, bool)
        self.reward_terms: dict[str, Array] = {}
        self._push_schedules: dict[int, PushSchedule] = {}
        self._tracks_accelerations = any(
            group is groups.get_joint_accelerations or isinstance(group, groups.ProperAcceleration)
            for group in definition.signals.used_groups
        )
        self._context = SignalContext(
            state=self.backend.get_state(),
            actions=np.zeros((batch_size, len(config.drives))),
            previous_actions=np.zeros((batch_size, len(config.drives))),
            setpoints=np.zeros((batch_size, definition.command_count)),
            time_s=np.zeros(batch_size),
            joint_accelerations=np.zeros((batch_size, len(config.joints))),
            frame_accelerations=np.zeros((batch_size, len(config.frames), 3)),
            air_times_s=np.zeros((batch_size, len(config.frames))),
        )
        self._is_state_stale = False

    def reset(self, env_index: int, rng: np.random.Generator) -> Array:
        """Sample the start and the dynamics of an episode. Return the action that holds its pose."""
        start = rng.uniform(*self._definition.start_ranges)
        state = InitialState(*np.split(start, [self.state_dim, 2 * self.state_dim]))
        sample = self._config.randomization.sample(rng, len(self._config.drives), self.state_dim)
        if self._definition.pushes:
            self._push_schedules[env_index] = PushSchedule(self._definition.pushes, rng)
        actions = self.backend.reset(env_index, state, sample)
        if sensor_bias := self._definition.sensor_bias:
            actions = actions + sensor_bias.action_biases
        context = self._context
        context.actions[env_index] = context.previous_actions[env_index] = actions
        for values in (
            context.time_s,
            context.joint_accelerations,
            context.frame_accelerations,
            context.air_times_s,
        ):
            values[env_index] = 0
        self._is_state_stale = True  # it is read once, after all of a tick's resets
        return actions

    def advance(self, step: StepInput) -> tuple[Array, Array]:
        """Simulate each environment's `step.dt_s`. Return the rewards, and which episodes terminate."""
        context = self._get_context()
        previous_state = context.state
        sensor_bias = self._definition.sensor_bias
        true_actions = step.actions - sensor_bias.action_biases if sensor_bias else step.actions
        self.backend.step(true_actions, step.dt_s, self._compute_push_forces(step.dt_s))
        context.set_state(self.backend.get_state())
        # An environment that did not move keeps its values, so that they do not depend on the batch.
        has_moved = step.dt_s[:, None] > 0
        np.copyto(context.actions, step.actions, where=has_moved)
        np.copyto(context.previous_actions, step.previous_actions, where=has_moved)
        np.copyto(context.setpoints, step.setpoints, where=has_moved)
        context.time_s += step.dt_s
        if self._tracks_accelerations:
            self._update_accelerations(previous_state, step.dt_s)
        if self._config.measures_contacts:
            context.air_times_s += step.dt_s[:, None]
            context.air_times_s[groups.detect_contacts(context.state)] = 0
        reward_function = self._definition.reward_function
        self.reward_terms = reward_function.compute_terms(context)
        rewards = sum(self.reward_terms.values(), np.zeros(len(step.dt_s)))
        return rewards, reward_function.check_terminations(context)

    def get_observations(self) -> Array:
        """Return the [batch, observations] values."""
        reader = self._definition.observation_reader
        if sensor_bias := self._definition.sensor_bias:
            return sensor_bias.read_observations(reader, self._get_context())
        return reader.read(self._get_context())

    def get_signals(self) -> SignalValues:
        """Return every signal's [batch] values, by name."""
        return SignalValues(self._definition.signals, self._get_context())

    def perturb_state(self, noise: Array) -> None:
        """Noise goes to the joints' velocities: a jump in position could put a foot under the ground."""
        self.backend.add_joint_velocities(noise)
        self._is_state_stale = True

    def get_pose(self, env_index: int) -> Array:
        """Return each link's position and xyzw quaternion, flattened."""
        return self.backend.get_link_poses(env_index).ravel()

    def close(self) -> None:
        """Release the simulator."""
        self.backend.close()

    def _get_context(self) -> SignalContext:
        if self._is_state_stale:
            self._context.set_state(self.backend.get_state())
            self._is_state_stale = False
        return self._context

    def _compute_push_forces(self, dt_s: Array) -> Array | None:
        if not self._definition.pushes:
            return None
        forces = [
            self._push_schedules[env_index].advance(duration_s) if duration_s else (0.0, 0.0)
            for env_index, duration_s in enumerate(dt_s.tolist())
        ]
        return np.array(forces)

    def _update_accelerations(self, previous_state: RobotState, dt_s: Array) -> None:
        context = self._context
        joint_change = context.state.joint_velocities - previous_state.joint_velocities
        frame_change = (
            context.state.frames[..., LINEAR_VELOCITY] - previous_state.frames[..., LINEAR_VELOCITY]
        )
        joint_dt_s = dt_s[:, None]
        frame_dt_s = dt_s[:, None, None]
        np.divide(joint_change, joint_dt_s, out=context.joint_accelerations, where=joint_dt_s > 0)
        np.divide(frame_change, frame_dt_s, out=context.frame_accelerations, where=frame_dt_s > 0)
