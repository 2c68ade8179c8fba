"""One URDF robot in one PyBullet client."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput
from ..actuators import AffineDrive, Drive, VelocityDrive, apply_deadband
from ..randomization import RandomizationSample
from ..rotations import Transform, matrix_to_rpy, rpy_to_matrix
from ..urdf.robot import GRAVITY, MIN_MASS_KG
from .client import BASE_LINK, JOINT_ERP, disable_default_motors, pybullet, suppress_output
from .urdf_writer import PreparedUrdf

_CONTACT_ERP = 0.2
_UNLIMITED_SPEED = 1e4
_UNLIMITED_FORCE = 1e9
_LOAD_FLAGS = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER


class UrdfWorld:
    """Joint arrays follow `PreparedUrdf.dofs`, so the listed joints come first."""

    def __init__(self, urdf: PreparedUrdf, max_step_s: float) -> None:
        self._urdf = urdf
        self._max_step_s = max_step_s
        self._dofs = list(urdf.dofs.values())
        self._dof_indices = {dof.name: index for index, dof in enumerate(self._dofs)}
        with suppress_output():
            self.client_id = pybullet.connect(pybullet.DIRECT)
            pybullet.setGravity(0, 0, -GRAVITY, self.client_id)
            pybullet.setPhysicsEngineParameter(
                numSolverIterations=50, deterministicOverlappingPairs=1, physicsClientId=self.client_id
            )
            self._ground_id = self._create_ground() if urdf.is_free else None
            self.body_id = self._load_robot()
        joint_count = pybullet.getNumJoints(self.body_id, self.client_id)
        self._link_indices = {next(iter(urdf.written_links)): BASE_LINK} | {
            pybullet.getJointInfo(self.body_id, index, self.client_id)[12].decode(): index
            for index in range(joint_count)
        }
        self._joints = [self._link_indices[link] for link in urdf.dofs]
        self._configure_dynamics()
        self._set_base_pose(urdf.robot.root_origin)
        self._couple_mimic_joints()
        if urdf.config.self_collision:
            self._enable_self_collision()
        self._saved_state_id = pybullet.saveState(self.client_id)
        self._sample: RandomizationSample | None = None
        self._has_stepped = False
        self.drive_torques = [0.0] * len(self._dofs)

    def reset(self, positions: Sequence[float], velocities: Sequence[float], base_rpy: Array) -> None:
        """Set the listed joints, make mimic joints follow, and lower a free base onto the ground."""
        pybullet.restoreState(self._saved_state_id, physicsClientId=self.client_id)
        self._has_stepped = False  # until a step, PyBullet reports the last episode's contacts
        self.drive_torques = [0.0] * len(self._dofs)
        self._set_listed_joints(positions, velocities)
        if self._ground_id is None:
            return
        position, rotation = self._urdf.robot.root_origin
        raised_pose = Transform(np.array([*position[:2], 10.0]), rpy_to_matrix(base_rpy) @ rotation)
        self._set_base_pose(raised_pose)
        closest_points = pybullet.getClosestPoints(
            self.body_id, self._ground_id, 100, physicsClientId=self.client_id
        )
        raised_pose.position[2] -= min(point[8] for point in closest_points)
        self._set_base_pose(raised_pose)

    def apply_randomization(self, sample: RandomizationSample) -> None:
        """Set an episode's dynamics."""
        if sample is self._sample:
            return
        self._sample = sample
        for name, scale in zip(
            self._urdf.config.randomization.mass_scales, sample.mass_scales.tolist(), strict=True
        ):
            if self._urdf.robot.links[name].mass_kg:
                self._set_inertia(self._urdf.attachments[name].written_link, scale)
        if self._ground_id is not None and sample.ground_friction is not None:
            pybullet.changeDynamics(
                self._ground_id,
                BASE_LINK,
                lateralFriction=sample.ground_friction,
                physicsClientId=self.client_id,
            )

    def get_joint_states(self) -> tuple[Sequence[float], Sequence[float]]:
        """Return the positions and the velocities of all moving joints."""
        states = pybullet.getJointStates(self.body_id, self._joints, self.client_id)
        positions, velocities, _, _ = zip(*states, strict=True)
        return positions, velocities

    def set_joint_states(self, positions: Sequence[float], velocities: Sequence[float]) -> None:
        """Set all moving joints."""
        for joint, position, velocity in zip(self._joints, positions, velocities, strict=True):
            pybullet.resetJointState(self.body_id, joint, position, velocity, self.client_id)

    def step(
        self, drives: Sequence[Drive], actions: Sequence[float], dt_s: float, push_force: Sequence[float]
    ) -> None:
        """Apply `actions` and a horizontal `push_force` for `dt_s`."""
        substep_count = max(1, math.ceil(dt_s / self._max_step_s - 1e-6))
        substep_s = dt_s / substep_count
        # Errors are corrected at one speed. In full, a short step's correction would be an impact.
        substep_fraction = substep_s / self._max_step_s
        pybullet.setPhysicsEngineParameter(
            substep_s,
            contactERP=_CONTACT_ERP * substep_fraction,
            erp=JOINT_ERP * substep_fraction,
            physicsClientId=self.client_id,
        )
        for _ in range(substep_count):
            motor_offsets = self._apply_drives(drives, actions)
            if any(push_force):
                self._apply_push(push_force)
            pybullet.stepSimulation(self.client_id)
        self._has_stepped = True
        for index, friction_torque in motor_offsets.items():
            motor_torque = pybullet.getJointState(self.body_id, self._joints[index], self.client_id)[3]
            self.drive_torques[index] = motor_torque + friction_torque

    def get_frame(self, link: str) -> Array:
        """Return a link's row of `RobotState.frames`."""
        written_link, offset = self._urdf.attachments[link]
        # PyBullet reports the centre of mass and the principal axes, not the frame in the file.
        centre, quaternion, centre_velocity, angular_velocity = self._get_centre_state(
            self._link_indices[written_link]
        )
        inertial_frame = self._urdf.written_links[written_link].inertial_frame
        link_rotation = (
            np.reshape(pybullet.getMatrixFromQuaternion(quaternion), (3, 3)) @ inertial_frame.rotation.T
        )
        x, y, z = (link_rotation @ (offset.position - inertial_frame.position)).tolist()
        wx, wy, wz = angular_velocity
        position = np.add(centre, (x, y, z))
        velocity = np.add(centre_velocity, (wy * z - wz * y, wz * x - wx * z, wx * y - wy * x))
        return np.concatenate(
            [position, (link_rotation @ offset.rotation).T.ravel(), velocity, angular_velocity]
        )

    def get_contact_force(self, link: str) -> Array:
        """Return the net force of the ground on a link, in the last substep."""
        force = np.zeros(3)
        if self._ground_id is None or not self._has_stepped or not self._urdf.robot.links[link].collisions:
            return force
        link_index = self._link_indices[self._urdf.attachments[link].written_link]
        for point in pybullet.getContactPoints(
            self.body_id, self._ground_id, link_index, physicsClientId=self.client_id
        ):
            normal, _, normal_force, first_friction, first_direction, second_friction, second_direction = (
                point[7:14]
            )
            force += np.dot(
                [normal_force, first_friction, second_friction], [normal, first_direction, second_direction]
            )
        return force

    def close(self) -> None:
        """Disconnect the client."""
        pybullet.disconnect(self.client_id)

    def _apply_drives(self, drives: Sequence[Drive], actions: Sequence[float]) -> dict[int, float]:
        """Set each joint's torque and its velocity motor, which is friction unless a drive needs it.

        Returns the friction torque of each joint whose motor stands for both its drive and its friction.
        """
        assert self._sample
        positions, velocities = self.get_joint_states()
        frictions = [dof.friction for dof in self._dofs]
        for index, scale in enumerate(self._sample.joint_friction_scales.tolist()):
            frictions[index] *= scale
        torques = [0.0] * len(frictions)
        motor_velocities = [0.0] * len(frictions)
        motor_forces = frictions.copy()
        motor_offsets = {}
        for drive, action, scale in zip(drives, actions, self._sample.motor_scales.tolist(), strict=True):
            assert isinstance(drive, AffineDrive | VelocityDrive)
            index = self._dof_indices[drive.joint]
            velocity = velocities[index]
            if isinstance(drive, VelocityDrive):
                torque = math.copysign(scale * drive.max_torque, action - velocity)
                target_velocity = action
            else:
                torque = scale * _compute_torque(drive, action, positions[index], velocity)
                target_velocity = math.copysign(drive.max_speed, torque)
            accelerates = torque * velocity >= 0 and abs(torque) > frictions[index]
            if isinstance(drive, VelocityDrive) or (
                accelerates and velocity and math.isfinite(target_velocity)
            ):
                motor_offsets[index] = math.copysign(frictions[index], velocity or torque)
                motor_velocities[index] = target_velocity if abs(torque) > frictions[index] else 0.0
                motor_forces[index] = abs(torque - motor_offsets[index])
            else:
                torques[index] = self.drive_torques[index] = torque
        pybullet.setJointMotorControlArray(
            self.body_id,
            self._joints,
            pybullet.VELOCITY_CONTROL,
            targetVelocities=motor_velocities,
            forces=motor_forces,
            physicsClientId=self.client_id,
        )
        pybullet.setJointMotorControlArray(
            self.body_id,
            self._joints,
            pybullet.TORQUE_CONTROL,
            forces=torques,
            physicsClientId=self.client_id,
        )
        return motor_offsets

    def _apply_push(self, force: Sequence[float]) -> None:
        assert self._urdf.config.pushed_link
        link_index = self._link_indices[self._urdf.attachments[self._urdf.config.pushed_link].written_link]
        centre = self._get_centre_state(link_index)[0]
        pybullet.applyExternalForce(
            self.body_id, link_index, (*force, 0), centre, pybullet.WORLD_FRAME, self.client_id
        )

    def _get_centre_state(self, link_index: int) -> tuple[tuple[float, ...], ...]:
        if link_index == BASE_LINK:
            pose = pybullet.getBasePositionAndOrientation(self.body_id, self.client_id)
            return (*pose, *pybullet.getBaseVelocity(self.body_id, self.client_id))
        state = pybullet.getLinkState(self.body_id, link_index, 1, 1, self.client_id)
        return state[0], state[1], state[6], state[7]

    def _set_listed_joints(
        self, listed_positions: Sequence[float], listed_velocities: Sequence[float]
    ) -> None:
        unlisted_dofs = self._dofs[len(listed_positions) :]
        positions = [*listed_positions, *map(self._urdf.robot.get_initial_position, unlisted_dofs)]
        velocities = [*listed_velocities, *[0.0] * len(unlisted_dofs)]
        for index, dof in enumerate(self._dofs):
            if dof.mimic and (leader_index := self._dof_indices.get(dof.mimic.leader)) is not None:
                positions[index] = dof.mimic.multiplier * positions[leader_index] + dof.mimic.offset
                velocities[index] = dof.mimic.multiplier * velocities[leader_index]
        self.set_joint_states(positions, velocities)

    def _set_base_pose(self, pose: Transform) -> None:
        centre = pose.compose(next(iter(self._urdf.written_links.values())).inertial_frame)
        quaternion = pybullet.getQuaternionFromEuler(matrix_to_rpy(centre.rotation))
        pybullet.resetBasePositionAndOrientation(self.body_id, centre.position, quaternion, self.client_id)

    def _set_inertia(self, written_link: str, scale: float) -> None:
        link_index = self._link_indices[written_link]
        if link_index == BASE_LINK and not self._urdf.is_free:
            return  # a mass would free the base
        link = self._urdf.written_links[written_link]
        pybullet.changeDynamics(
            self.body_id,
            link_index,
            mass=scale * max(link.mass_kg, MIN_MASS_KG),
            localInertiaDiagonal=(scale * link.principal_moments).tolist(),
            physicsClientId=self.client_id,
        )

    def _create_ground(self) -> int:
        shape_id = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=self.client_id)
        ground_id = pybullet.createMultiBody(0, shape_id, physicsClientId=self.client_id)
        pybullet.changeDynamics(ground_id, BASE_LINK, lateralFriction=1, physicsClientId=self.client_id)
        return int(ground_id)

    def _load_robot(self) -> int:
        flags = _LOAD_FLAGS | pybullet.URDF_USE_SELF_COLLISION * self._urdf.config.self_collision
        with tempfile.TemporaryDirectory() as directory:
            for name, content in self._urdf.files.items():
                Path(directory, name).write_bytes(content)
            try:
                body_id = pybullet.loadURDF(
                    f"{directory}/robot.urdf",
                    useFixedBase=not self._urdf.is_free,
                    flags=flags,
                    physicsClientId=self.client_id,
                )
            except pybullet.error:
                raise BadInput(f"{self._urdf.robot.path}: PyBullet cannot load it") from None
        return int(body_id)

    def _configure_dynamics(self) -> None:
        # Bullet's default air drag and speed limit are not in the model.
        pybullet.changeDynamics(
            self.body_id,
            BASE_LINK,
            linearDamping=0,
            angularDamping=0,
            maxJointVelocity=_UNLIMITED_SPEED,
            physicsClientId=self.client_id,
        )
        for written_link in self._urdf.written_links:
            self._set_inertia(written_link, 1.0)
        disable_default_motors(self.body_id, self.client_id)

    def _couple_mimic_joints(self) -> None:
        for joint, dof in zip(self._joints, self._dofs, strict=True):
            if not dof.mimic:
                continue
            leader_index = self._dof_indices.get(dof.mimic.leader)
            leader_joint = joint if leader_index is None else self._joints[leader_index]
            multiplier = 0 if leader_index is None else dof.mimic.multiplier
            origin = (0, 0, 0)
            constraint_id = pybullet.createConstraint(
                self.body_id,
                joint,
                self.body_id,
                leader_joint,
                pybullet.JOINT_GEAR,
                (1, 0, 0),
                origin,
                origin,
                physicsClientId=self.client_id,
            )
            pybullet.changeConstraint(
                constraint_id,
                gearRatio=-multiplier,
                relativePositionTarget=dof.mimic.offset,
                erp=JOINT_ERP,
                maxForce=_UNLIMITED_FORCE,
                physicsClientId=self.client_id,
            )

    def _enable_self_collision(self) -> None:
        """PyBullet excludes a link's parent. Also exclude the links that overlap in the reference pose."""
        self._set_listed_joints([], [])
        pybullet.performCollisionDetection(self.client_id)
        for point in pybullet.getContactPoints(self.body_id, self.body_id, physicsClientId=self.client_id):
            if point[8] < 0:
                pybullet.setCollisionFilterPair(
                    self.body_id, self.body_id, point[3], point[4], 0, self.client_id
                )


def _compute_torque(drive: AffineDrive, action: float, position: float, velocity: float) -> float:
    if drive.deadband:
        action = float(apply_deadband(np.array(action), drive.deadband))
    torque = drive.gain * action - drive.stiffness * position - drive.damping * velocity
    return min(max(torque, -drive.max_torque), drive.max_torque)
