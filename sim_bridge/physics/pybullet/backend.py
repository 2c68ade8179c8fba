"""Implements `PhysicsBackend` on PyBullet, for URDF."""

import numpy as np

from ....core.arrays import Array
from ..actuators import AffineDrive
from ..backend import AXES, FRAME_DIM, POSITION, InitialState, RobotState
from ..randomization import RandomizationSample
from ..rotations import matrix_to_rpy
from .client import pybullet
from .urdf_world import UrdfWorld
from .urdf_writer import PreparedUrdf


class PybulletBackend:
    """A world costs 30 MB. Without contacts a robot's state is its joints, so all share one world."""

    def __init__(self, urdf: PreparedUrdf, max_step_s: float, batch_size: int) -> None:
        self._urdf = urdf
        self._config = config = urdf.config
        self.drives = list(config.drives)
        """An entry may be replaced between steps, as when a servo changes its operating mode."""
        self._shares_world = batch_size > 1 and not (urdf.is_free or config.self_collision)
        if self._shares_world:
            self.worlds = [UrdfWorld(urdf, max_step_s)] * batch_size
        else:
            self.worlds = [UrdfWorld(urdf, max_step_s) for _ in range(batch_size)]
        self._samples: dict[int, RandomizationSample] = {}
        self._positions = np.zeros((batch_size, len(urdf.dofs)))
        self._velocities = np.zeros_like(self._positions)
        self._torques = np.zeros_like(self._positions)
        self._frames = np.zeros((batch_size, len(config.frames), FRAME_DIM))
        self._contact_forces = np.zeros((batch_size, len(config.frames), 3))

    def reset(self, env_index: int, state: InitialState, sample: RandomizationSample) -> Array:
        """Start an episode. Return the actions that hold position drives at the start pose."""
        self._samples[env_index] = sample
        world = self.worlds[env_index]
        world.reset(state.joint_positions.tolist(), state.joint_velocities.tolist(), state.base_rpy)
        world.apply_randomization(sample)
        self._read_state(env_index)
        positions = dict(zip(self._config.joints, state.joint_positions.tolist(), strict=True))
        return np.array(
            [
                positions[drive.joint] if isinstance(drive, AffineDrive) and drive.stiffness else 0.0
                for drive in self.drives
            ]
        )

    def step(self, actions: Array, dt_s: Array, push_forces: Array | None) -> None:
        """Advance each environment by its `dt_s`, under [batch, 2] `push_forces` in N."""
        for env_index in np.flatnonzero(dt_s).tolist():
            push_force = (0.0, 0.0) if push_forces is None else push_forces[env_index].tolist()
            world = self._select_world(env_index)
            world.step(self.drives, actions[env_index].tolist(), float(dt_s[env_index]), push_force)
            self._read_state(env_index)

    def get_state(self) -> RobotState:
        """Return a copy of the current state."""
        listed = slice(len(self._config.joints))
        return RobotState(
            joint_positions=self._positions[:, listed].copy(),
            joint_velocities=self._velocities[:, listed].copy(),
            joint_torques=self._torques[:, listed].copy(),
            frames=self._frames.copy(),
            contact_forces=self._contact_forces.copy(),
            sensor_values=np.zeros((len(self._frames), 0)),
        )

    def add_joint_velocities(self, increments: Array) -> None:
        """Add [batch, joints] `increments` to the listed joints' velocities."""
        self._velocities[:, : increments.shape[1]] += increments
        for env_index in np.flatnonzero(increments.any(axis=1)).tolist():
            self._write_joint_states(env_index)

    def get_link_poses(self, env_index: int) -> Array:
        """Return [links, 7] positions and xyzw quaternions."""
        world = self._select_world(env_index)
        frames = np.array([world.get_frame(link) for link in self._urdf.robot.links])
        rpys = matrix_to_rpy(frames[:, AXES].reshape(-1, 3, 3).swapaxes(1, 2))
        return np.hstack([frames[:, POSITION], [pybullet.getQuaternionFromEuler(rpy) for rpy in rpys]])

    def close(self) -> None:
        """Disconnect every world."""
        for world in set(self.worlds):
            world.close()
        self.worlds = []

    def _select_world(self, env_index: int) -> UrdfWorld:
        if self._shares_world:
            self._write_joint_states(env_index)
            self.worlds[env_index].apply_randomization(self._samples[env_index])
        return self.worlds[env_index]

    def _write_joint_states(self, env_index: int) -> None:
        self.worlds[env_index].set_joint_states(
            self._positions[env_index].tolist(), self._velocities[env_index].tolist()
        )

    def _read_state(self, env_index: int) -> None:
        world = self.worlds[env_index]
        self._positions[env_index], self._velocities[env_index] = world.get_joint_states()
        self._torques[env_index] = world.drive_torques
        for frame_index, link in enumerate(self._config.frames):
            self._frames[env_index, frame_index] = world.get_frame(link)
            if self._config.measures_contacts:
                self._contact_forces[env_index, frame_index] = world.get_contact_force(link)
