"""One built-in model in one PyBullet client, driven through PyBullet's batched calls."""

import math
from collections.abc import Sequence

import numpy as np

from ....core.arrays import Array
from .builtin_models import BuiltinModel
from .client import BASE_LINK, DATA_DIRECTORY, JOINT_ERP, disable_default_motors, pybullet, suppress_output

_GRAVITY = 9.8
_SOLVER_ITERATIONS = 5
_CONTACT_ERP = 0.9
_LOAD_FLAGS = (
    pybullet.URDF_USE_SELF_COLLISION
    | pybullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
    | pybullet.URDF_GOOGLEY_UNDEFINED_COLORS
)


class World:
    """With `render_client_id`, the model is loaded into that client, only to be drawn."""

    def __init__(self, model: BuiltinModel, render_client_id: int | None = None) -> None:
        self._model = model
        with suppress_output():
            client_id = pybullet.connect(pybullet.DIRECT) if render_client_id is None else render_client_id
            self._client_id = client_id
            pybullet.setGravity(0, 0, -_GRAVITY, client_id)
            pybullet.setPhysicsEngineParameter(
                numSolverIterations=_SOLVER_ITERATIONS,
                deterministicOverlappingPairs=1,
                physicsClientId=client_id,
            )
            self._ground_id = self._create_ground() if model.has_ground and render_client_id is None else None
            path = str(DATA_DIRECTORY / "mjcf" / model.file_name)
            body_ids = pybullet.loadMJCF(path, flags=_LOAD_FLAGS, physicsClientId=client_id)
        self._body_id = max(body_ids, key=lambda body_id: pybullet.getNumJoints(body_id, client_id))
        self._all_links = list(range(pybullet.getNumJoints(self._body_id, client_id)))
        infos = [pybullet.getJointInfo(self._body_id, link, client_id) for link in self._all_links]
        joint_indices = {info[1].decode(): info[0] for info in infos}
        link_indices = {pybullet.getBodyInfo(self._body_id, client_id)[0].decode(): BASE_LINK}
        link_indices |= {info[12].decode(): info[0] for info in infos}
        self._joints = [joint_indices[name] for name in model.joints]
        self._driven_joints = [joint_indices[name] for name in model.peak_torques]
        self._peak_torques = list(model.peak_torques.values())
        self._feet = [link_indices[name] for name in model.feet]
        self._torso = link_indices[model.torso] if model.torso else None
        self.position_limits = np.array([infos[joint][8:10] for joint in self._joints]).T
        disable_default_motors(self._body_id, client_id)
        self._saved_state_id = pybullet.saveState(client_id) if model.has_ground else None
        self._dt_s = 0.0
        self._has_stepped = False

    def restore_initial_state(self) -> None:
        """Return to the state after loading."""
        self._has_stepped = False  # until a step, PyBullet reports the last episode's contacts
        if self._saved_state_id is not None:
            pybullet.restoreState(self._saved_state_id, physicsClientId=self._client_id)

    def set_joint_states(self, positions: Sequence[float], velocities: Sequence[float]) -> None:
        """Set the joints of `BuiltinModel.joints`."""
        for joint, position, velocity in zip(self._joints, positions, velocities, strict=True):
            pybullet.resetJointState(self._body_id, joint, position, velocity, self._client_id)

    def step(self, actions: Sequence[float], dt_s: float) -> None:
        """Apply `actions`, from -1 to 1, for `dt_s`."""
        if dt_s != self._dt_s:
            self._set_step_duration(dt_s)
        torques = [action * peak for action, peak in zip(actions, self._peak_torques, strict=True)]
        pybullet.setJointMotorControlArray(
            self._body_id,
            self._driven_joints,
            pybullet.TORQUE_CONTROL,
            forces=torques,
            physicsClientId=self._client_id,
        )
        pybullet.stepSimulation(self._client_id)
        self._has_stepped = True

    def get_foot_contacts(self) -> list[bool]:
        """Return whether each foot touches the ground."""
        if not (self._feet and self._has_stepped):
            return [False] * len(self._feet)
        points = pybullet.getContactPoints(self._body_id, self._ground_id, physicsClientId=self._client_id)
        touching_links = {point[3] for point in points}
        return [foot in touching_links for foot in self._feet]

    def get_state(self, foot_contacts: Sequence[bool]) -> list[float]:
        """Return one row of `BuiltinState`, flat and without the limits."""
        joint_states = pybullet.getJointStates(self._body_id, self._joints, self._client_id)
        positions, velocities, _, _ = zip(*joint_states, strict=True)
        torso: tuple[float, ...] = (0.0,) * 9
        sum_x = sum_y = 0.0
        if self._torso is not None:
            position, quaternion, velocity = self.get_torso_state()
            torso = (*position, *pybullet.getEulerFromQuaternion(quaternion), *velocity)
            if self._ground_id is not None:
                link_states = pybullet.getLinkStates(self._body_id, self._all_links, 0, 0, self._client_id)
                centres = [link_state[0] for link_state in link_states]
                if self._torso == BASE_LINK:
                    centres.append(position)
                sum_x, sum_y, _ = map(sum, zip(*centres, strict=True))
        return [*positions, *velocities, *torso, sum_x, sum_y, *foot_contacts]

    def get_torso_state(self) -> tuple[tuple[float, ...], ...]:
        """Return the position, the quaternion and the linear velocity of the torso's centre of mass."""
        if self._torso == BASE_LINK:
            position, quaternion = pybullet.getBasePositionAndOrientation(self._body_id, self._client_id)
            return position, quaternion, pybullet.getBaseVelocity(self._body_id, self._client_id)[0]
        link_state = pybullet.getLinkState(self._body_id, self._torso, 1, 0, self._client_id)
        return link_state[0], link_state[1], link_state[6]

    def get_pose(self) -> list[float]:
        """Return the base's position and quaternion, and the position of every link's joint."""
        position, quaternion = pybullet.getBasePositionAndOrientation(self._body_id, self._client_id)
        joint_states = pybullet.getJointStates(self._body_id, self._all_links, self._client_id)
        return [*position, *quaternion, *(joint_state[0] for joint_state in joint_states)]

    def set_pose(self, pose: Array) -> None:
        """Take a result of `get_pose`, followed by the positions of `BuiltinModel.joints`."""
        pybullet.resetBasePositionAndOrientation(self._body_id, pose[:3], pose[3:7], self._client_id)
        for joint, position in zip(self._all_links + self._joints, pose[7:], strict=True):
            pybullet.resetJointState(self._body_id, joint, position, 0, self._client_id)

    def close(self) -> None:
        """Disconnect the client."""
        pybullet.disconnect(self._client_id)

    def _set_step_duration(self, dt_s: float) -> None:
        self._dt_s = dt_s
        substep_count = max(1, math.ceil(dt_s / self._model.max_substep_s - 1e-6))
        # Errors are corrected at one speed. In full, a short step's correction would be an impact.
        substep_fraction = dt_s / substep_count / self._model.max_substep_s
        pybullet.setPhysicsEngineParameter(
            dt_s,
            numSubSteps=substep_count,
            contactERP=_CONTACT_ERP * substep_fraction,
            erp=JOINT_ERP * substep_fraction,
            physicsClientId=self._client_id,
        )

    def _create_ground(self) -> int:
        (ground_id,) = pybullet.loadSDF(
            str(DATA_DIRECTORY / "plane_stadium.sdf"), physicsClientId=self._client_id
        )
        pybullet.changeDynamics(
            ground_id, BASE_LINK, lateralFriction=0.8, restitution=0.5, physicsClientId=self._client_id
        )
        return int(ground_id)
