"""A built-in model as a task's `Physics` and `Visualization`."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ...environment.task import StepInput
from .builtin_models import BuiltinModel, BuiltinState
from .client import load_checkered_floor
from .world import World


class BulletPhysics:
    """Each environment has its own world, so that each can take a different step.

    A world costs 30 MB. A model without contacts has no state but its joints, so its environments
    share a single world.
    """

    def __init__(self, model: BuiltinModel, batch_size: int) -> None:
        self._model = model
        self._shares_world = not model.has_ground and batch_size > 1
        if self._shares_world:
            self._worlds = [World(model)] * batch_size
        else:
            self._worlds = [World(model) for _ in range(batch_size)]
        self.state_dim = len(model.joints)
        self.truncated = np.zeros(batch_size, bool)
        self.reached_goal = np.zeros(batch_size, bool)
        self._column_ends = np.cumsum([self.state_dim, self.state_dim, 9, 2, len(model.feet)]).tolist()
        self._table = np.zeros((batch_size, self._column_ends[-1]))
        self._state = self._split_table()

    def reset(self, env_index: int, rng: np.random.Generator) -> None:
        """Start an episode from a sampled state."""
        world = self._worlds[env_index]
        world.restore_initial_state()
        positions = {name: rng.uniform(*limits) for name, limits in self._model.start_ranges.items()}
        world.set_joint_states(
            [positions.get(name, 0.0) for name in self._model.joints], [0.0] * self.state_dim
        )
        self._table[env_index] = world.get_state(world.get_foot_contacts())

    def advance(self, step: StepInput) -> tuple[Array, Array]:
        """Simulate each environment's `step.dt_s`. Return the rewards, and which episodes terminate."""
        previous_state = self._state
        joint_count = self.state_dim
        rows = self._table.tolist()
        inputs = zip(self._worlds, step.actions.tolist(), step.dt_s.tolist(), strict=True)
        for env_index, (world, action, dt_s) in enumerate(inputs):
            if not dt_s:
                continue
            if self._shares_world:
                row = rows[env_index]
                world.set_joint_states(row[:joint_count], row[joint_count : 2 * joint_count])
            foot_contacts = world.get_foot_contacts()
            world.step(action, dt_s)
            rows[env_index] = world.get_state(foot_contacts)
        self._table = np.fromiter(chain(*rows), float, self._table.size).reshape(len(rows), -1)
        self._state = self._split_table()
        return self._model.compute_rewards(previous_state, self._state, step)

    def get_observations(self) -> Array:
        """Return the [batch, observations] values."""
        return self._model.compute_observations(self._state)

    def perturb_state(self, noise: Array) -> None:
        """Noise goes to the joints' velocities: a jump in position could put a foot under the ground."""
        state = self._state
        state.velocities[:] += noise
        for env_index in np.flatnonzero(noise.any(axis=1)):
            positions = state.positions[env_index].tolist()
            self._worlds[env_index].set_joint_states(positions, state.velocities[env_index].tolist())

    def get_pose(self, env_index: int) -> Array:
        """Return the base's pose, followed by the joint positions."""
        return np.array([*self._worlds[env_index].get_pose(), *self._state.positions[env_index]])

    def close(self) -> None:
        """Release the simulator."""
        for world in set(self._worlds):
            world.close()
        self._worlds = []

    def _split_table(self) -> BuiltinState:
        table = self._table
        positions_end, velocities_end, torso_end, sum_end, _ = self._column_ends
        return BuiltinState(
            table[:, :positions_end],
            table[:, positions_end:velocities_end],
            self._worlds[0].position_limits,
            table[:, velocities_end:torso_end],
            table[:, torso_end:sum_end],
            table[:, sum_end:],
        )


class BulletVisualization(NamedTuple):
    """Draws a built-in model. The camera follows the torso of one that is on the ground."""

    model: BuiltinModel
    extent_m: float
    target_height_m: float

    def create_scene(self, client_id: int) -> Callable[[Array], Array]:
        """Load the model into a PyBullet client. The result sets a pose, and returns the camera's target."""
        if self.model.has_ground:
            load_checkered_floor(client_id)
        world = World(self.model, client_id)

        def set_pose(pose: Array) -> Array:
            world.set_pose(pose)
            x, y, _ = world.get_torso_state()[0] if self.model.has_ground else (0, 0, 0)
            return np.array([x, y, self.target_height_m])

        return set_pose
