"""Adds a task's drives to a MuJoCo spec.

An affine drive is an actuator, so it runs inside every substep. A velocity drive and a speed limit would be
unstable as actuators with a high gain, so they are constraints. MuJoCo's constraints only drive a velocity to
zero, so each acts on a tendon whose velocity is the joint's minus that of an added reference joint. The
tendon's small coefficient on the reference joint gives it an effective inertia of 1e9, so its velocity stays
as it was set.
"""

import math
from typing import Any

import mujoco

from ....core.errors import BadInput
from ..actuators import AffineDrive, VelocityDrive
from ..backend import SimulationConfig
from .spec_builder import BUILTIN_DEFAULTS, PREFIX, RIGID_SOLIMP, Spec

REFERENCE_GEAR = 1e6
"""A reference joint's velocity, over the velocity that it stands for."""
SPEED_LIMIT_REFERENCE = f"{PREFIX}speed limit"
_REFERENCE_ARMATURE = 1e-3
_ALWAYS_VIOLATED_RANGE = (-2e9, -1e9)


def add_drives(spec: Spec, config: SimulationConfig) -> None:
    """Add the elements for `config.drives`, named by `get_drive_name` and `get_speed_limit_name`."""
    for joint, inertia in config.overrides.rotor_inertias.items():
        spec.joint(joint).armature = inertia  # without it, a joint that moves no mass does not compile
    constraint_bits = int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT) | int(
        mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS
    )
    limit_bits = int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT) | int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
    for drive in config.drives:
        if isinstance(drive, VelocityDrive):
            _validate_enabled(spec, constraint_bits, drive.joint, "frictionloss")
            _add_velocity_drive(spec, drive)
        elif isinstance(drive, AffineDrive):
            _validate_enabled(spec, int(mujoco.mjtDisableBit.mjDSBL_ACTUATION), drive.joint, "actuation")
            _add_actuator(spec, drive)
            if drive.max_speed < math.inf:
                _validate_enabled(spec, limit_bits, drive.joint, "limit")
                _add_speed_limit(spec, drive, config.measures_torques)


def get_drive_name(joint: str) -> str:
    """Return the name of a drive's actuator, or of its tendon and its reference joint."""
    return f"{PREFIX}drive/{joint}"


def get_speed_limit_name(joint: str, direction: int) -> str:
    """Return the name of the tendon, and of its force sensor, that limits the speed in `direction`."""
    return f"{PREFIX}speed limit/{direction}/{joint}"


def set_actuator_gains(actuator: Any, drive: AffineDrive) -> None:
    """Write the constants of `drive` into its actuator, in a spec or in a compiled model."""
    actuator.gainprm[0] = drive.gain
    actuator.biasprm[1:3] = -drive.stiffness, -drive.damping
    if drive.max_torque < math.inf:
        actuator.forcerange = -drive.max_torque, drive.max_torque


def _validate_enabled(spec: Spec, disable_bits: int, joint: str, flag: str) -> None:
    if spec.option.disableflags & disable_bits:
        raise BadInput(f"joints: the drive of {joint!r} needs the flag {flag!r}, which the model disables")


def _add_actuator(spec: Spec, drive: AffineDrive) -> None:
    actuator = spec.add_actuator(
        default=BUILTIN_DEFAULTS,
        name=get_drive_name(drive.joint),
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        target=drive.joint,
        biastype=mujoco.mjtBias.mjBIAS_AFFINE,
    )
    if drive.max_torque < math.inf:
        actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
    set_actuator_gains(actuator, drive)


def _add_velocity_drive(spec: Spec, drive: VelocityDrive) -> None:
    """Friction loss is the one constraint with a bounded force."""
    name = get_drive_name(drive.joint)
    _add_reference_joint(spec, name)
    tendon = _add_tendon(spec, name, drive.joint, 1, name, -1 / REFERENCE_GEAR)
    tendon.frictionloss = drive.max_torque
    tendon.solimp_friction = RIGID_SOLIMP


def _add_speed_limit(spec: Spec, drive: AffineDrive, measures_torque: bool) -> None:
    """A limit that is always active, with damping and no stiffness, bounds a velocity from one side."""
    if spec.joint(SPEED_LIMIT_REFERENCE) is None:
        _add_reference_joint(spec, SPEED_LIMIT_REFERENCE)
    for direction in (1, -1):
        name = get_speed_limit_name(drive.joint, direction)
        coefficient = -drive.max_speed / REFERENCE_GEAR
        tendon = _add_tendon(spec, name, drive.joint, direction, SPEED_LIMIT_REFERENCE, coefficient)
        tendon.limited = mujoco.mjtLimited.mjLIMITED_TRUE
        tendon.range = _ALWAYS_VIOLATED_RANGE
        tendon.solimp_limit = RIGID_SOLIMP
        if measures_torque:
            spec.add_sensor(
                name=name,
                type=mujoco.mjtSensor.mjSENS_TENDONLIMITFRC,
                objtype=mujoco.mjtObj.mjOBJ_TENDON,
                objname=name,
            )


def _add_reference_joint(spec: Spec, name: str) -> None:
    body = spec.worldbody.add_body(name=name, explicitinertial=True, mass=1e-9, inertia=[1e-12] * 3)
    body.add_joint(default=BUILTIN_DEFAULTS, name=name, armature=_REFERENCE_ARMATURE)


def _add_tendon(
    spec: Spec, name: str, joint: str, joint_coefficient: float, reference: str, reference_coefficient: float
) -> Any:
    tendon = spec.add_tendon(default=BUILTIN_DEFAULTS, name=name)
    tendon.wrap_joint(joint, joint_coefficient)
    tendon.wrap_joint(reference, reference_coefficient)
    return tendon
