"""The computation of each group of signals, for all joints or all frames at once."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..physics.backend import ANGULAR_VELOCITY, AXES, LINEAR_VELOCITY, RobotState
from ..physics.rotations import matrix_to_rpy
from .signals import SignalContext

_MIN_CONTACT_FORCE_N = 1e-6


def get_setpoints(context: SignalContext) -> Array:
    """Return the [batch, commands] values."""
    return context.setpoints


def get_actions(context: SignalContext) -> Array:
    """Return the [batch, actions] values in force."""
    return context.actions


def get_previous_actions(context: SignalContext) -> Array:
    """Return the [batch, actions] values that were in force before the current ones."""
    return context.previous_actions


def get_time(context: SignalContext) -> Array:
    """Return the [batch] seconds since each episode started."""
    return context.time_s


def get_sensor_values(context: SignalContext) -> Array:
    """Return the [batch, columns] values of the model's own sensors."""
    return context.state.sensor_values


def get_joint_positions(context: SignalContext) -> Array:
    """Return [batch, joints], in rad or m."""
    return context.state.joint_positions


def get_joint_velocities(context: SignalContext) -> Array:
    """Return [batch, joints], in rad/s or m/s."""
    return context.state.joint_velocities


def get_joint_torques(context: SignalContext) -> Array:
    """Return the drives' [batch, joints] efforts in the last substep, in N m or N."""
    return context.state.joint_torques


def get_joint_accelerations(context: SignalContext) -> Array:
    """Return the [batch, joints] means over the last step, in rad/s^2 or m/s^2."""
    return context.joint_accelerations


def compute_joint_cosines(context: SignalContext) -> Array:
    """Return the [batch, joints] cosines of the positions."""
    cosines: Array = np.cos(context.state.joint_positions)
    return cosines


def compute_joint_sines(context: SignalContext) -> Array:
    """Return the [batch, joints] sines of the positions."""
    sines: Array = np.sin(context.state.joint_positions)
    return sines


@dataclass(frozen=True, eq=False)
class JointOffsets:
    """Each joint's position minus its default."""

    default_positions: tuple[float, ...]

    def __call__(self, context: SignalContext) -> Array:
        """Return [batch, joints], in rad or m."""
        offsets: Array = context.state.joint_positions - self.default_positions
        return offsets


@dataclass(frozen=True, eq=False)
class Clock:
    """A gait clock's phase from 0 up to 1, its sine, its cosine, and the positive part of its sine."""

    period_s: float
    offset: float

    def __call__(self, context: SignalContext) -> Array:
        """Return one column for each of those values."""
        # The small addend keeps a whole number of periods from rounding to a phase just below 1.
        phase = (context.time_s / self.period_s + self.offset + 1e-9) % 1
        angle = 2 * np.pi * phase
        sine = np.sin(angle)
        return np.column_stack([phase, sine, np.cos(angle), np.maximum(sine, 0)])


def get_frames(context: SignalContext) -> Array:
    """Return `RobotState.frames`."""
    return context.state.frames


def compute_rpy(context: SignalContext) -> Array:
    """Return [batch, frames, 3] roll, pitch and yaw, in rad."""
    return matrix_to_rpy(_get_axes(context).swapaxes(2, 3))


def compute_heading_velocities(context: SignalContext) -> Array:
    """The linear velocity in a level frame that turns with the link's x axis."""
    frames = context.state.frames
    yaw = np.arctan2(frames[..., AXES.start + 1], frames[..., AXES.start])
    cos_yaw = np.cos(yaw)
    sin_yaw = np.sin(yaw)
    world_velocities = frames[..., LINEAR_VELOCITY]
    velocities = world_velocities.copy()
    velocities[..., 0] = cos_yaw * world_velocities[..., 0] + sin_yaw * world_velocities[..., 1]
    velocities[..., 1] = cos_yaw * world_velocities[..., 1] - sin_yaw * world_velocities[..., 0]
    return velocities


def compute_local_velocities(context: SignalContext) -> Array:
    """Return [batch, frames, 3] velocities along each frame's own axes, in m/s."""
    return _to_local_frames(context, context.state.frames[..., LINEAR_VELOCITY])


def compute_local_angular_velocities(context: SignalContext) -> Array:
    """Return [batch, frames, 3] angular velocities about each frame's own axes, in rad/s."""
    return _to_local_frames(context, context.state.frames[..., ANGULAR_VELOCITY])


@dataclass(frozen=True, eq=False)
class LocalDirection:
    """A constant direction of the world, along each frame's axes."""

    direction: tuple[float, ...]

    def __call__(self, context: SignalContext) -> Array:
        """Return [batch, frames, 3]."""
        return _to_local_frames(context, np.array(self.direction))


@dataclass(frozen=True, eq=False)
class ProperAcceleration:
    """What an accelerometer reads: the acceleration minus gravity, along each frame's axes."""

    gravity: tuple[float, float, float]

    def __call__(self, context: SignalContext) -> Array:
        """Return [batch, frames, 3], in m/s^2."""
        return _to_local_frames(context, context.frame_accelerations - self.gravity)


def get_contact_forces(context: SignalContext) -> Array:
    """Return [batch, frames, 3] external forces in world coordinates, in N."""
    return context.state.contact_forces


def compute_contact_force_norms(context: SignalContext) -> Array:
    """Return the [batch, frames] magnitudes of the external forces, in N."""
    norms: Array = np.linalg.norm(context.state.contact_forces, axis=2)
    return norms


def compute_contacts(context: SignalContext) -> Array:
    """Return [batch, frames]: 1 for a link in contact, and otherwise 0."""
    return detect_contacts(context.state).astype(float)


def get_air_times(context: SignalContext) -> Array:
    """Return the [batch, frames] seconds since each link was last in contact."""
    return context.air_times_s


def detect_contacts(state: RobotState) -> Array:
    """Return [batch, frames]: whether anything but the robot pressed on the link in the last substep."""
    contacts: Array = (np.abs(state.contact_forces) > _MIN_CONTACT_FORCE_N).any(axis=2)
    return contacts


CONTACT_GROUPS = frozenset({get_contact_forces, compute_contact_force_norms, compute_contacts, get_air_times})


def _get_axes(context: SignalContext) -> Array:
    """Return [batch, frames, 3, 3], whose rows are the axes."""
    frames = context.state.frames
    return frames[..., AXES].reshape(*frames.shape[:2], 3, 3)


def _to_local_frames(context: SignalContext, vectors: Array) -> Array:
    products = _get_axes(context) * vectors[..., None, :]
    local_vectors: Array = products[..., 0] + products[..., 1] + products[..., 2]
    return local_vectors
