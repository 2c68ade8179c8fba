"""The quantities that a fit estimates, with the task file's values as their priors."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...sim_bridge.physics.actuators import AffineDrive, Drive, ModelActuator, VelocityDrive
from ...sim_bridge.physics.mujoco.mjcf_info import get_affine_parameters
from ...sim_bridge.physics.mujoco.spec_builder import get_body_name
from .segments import MAX_DELAY_S
from .sensors import Sensor
from .task_model import TaskModel

NEGLIGIBLE_FRACTION = 1e-3
_LOG_PRIOR_STD = 0.5
_MAX_FACTOR = 20
_MIN_MASS_FRACTION = 1e-4
"""A lighter link than this part of the robot is a frame, with a placeholder for its mass."""
_FRICTION_ACCELERATION = 2.0
"""In rad/s^2. If a model has no friction, its prior is the torque that gives the joint this acceleration."""
_VISCOUS_RATE_PER_S = 2.0
_BIAS_STDS = {"position": 0.05, "pitch": 0.05, "gyro": 0.05, "gravity": 0.05, "accelerometer": 0.5}
_BIAS_STD_M = 0.005


class Parameter(NamedTuple):
    """`key` is one of a joint's keys in a task file, or `masses`, `sensor_bias` or `delay_s`."""

    key: str
    target: str
    """The joint, link or signal."""
    unit: str
    nominal: float
    scale: float
    """The nominal value if `is_factor`, and otherwise the standard deviation of the prior."""
    low: float
    high: float
    is_factor: bool = False
    """Whether the prior is log-normal."""
    scales_with_mass: bool = False
    """Whether its unit contains kg. A robot moves alike if all of those are multiplied by one number."""

    @property
    def path(self) -> tuple[str, ...]:
        """Its keys in a task file."""
        if self.key == "delay_s":
            return (self.key,)
        return (
            (self.key, self.target)
            if self.key in ("masses", "sensor_bias")
            else ("joints", self.target, self.key)
        )

    @property
    def is_offset(self) -> bool:
        """Whether its size is judged against `scale`, and not against its own value."""
        return self.key in ("sensor_bias", "delay_s", "rotor_coupling")

    @property
    def name(self) -> str:
        """Such as `joints.arm.friction`."""
        return ".".join(self.path)


class ParameterSet:
    """The parameters, with their fields as arrays. Values are always in the parameters' own units."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = list(parameters)
        self.nominal_values = np.array([parameter.nominal for parameter in parameters])
        self.scales = np.array([parameter.scale for parameter in parameters])
        self.bounds = np.array([(parameter.low, parameter.high) for parameter in parameters]).T
        self.scales_with_mass = np.array([parameter.scales_with_mass for parameter in parameters])
        self._is_factor = np.array([parameter.is_factor for parameter in parameters])

    def find_indices(self, key: str) -> list[int]:
        """Return the indices of the parameters with `key`."""
        return [index for index, parameter in enumerate(self.parameters) if parameter.key == key]

    def select_values(self, values: Array, key: str) -> dict[str, float]:
        """Return the `values` of the parameters with `key`, by their targets."""
        pairs = zip(self.parameters, values.tolist(), strict=True)
        return {parameter.target: value for parameter, value in pairs if parameter.key == key}

    def zero_negligible(self, values: Array) -> Array:
        """Return `values`, with zero for those that an optimizer left just inside that bound."""
        return np.where(np.abs(values) > NEGLIGIBLE_FRACTION * self.scales, values, 0.0)

    def compute_prior(self, values: Array) -> tuple[Array, Array]:
        """Return each value's deviation in prior standard deviations, and its slope by `values / scales`."""
        factors = np.where(self._is_factor, values / self.scales, 1)
        deviations = np.where(
            self._is_factor, np.log(factors) / _LOG_PRIOR_STD, (values - self.nominal_values) / self.scales
        )
        return deviations, np.where(self._is_factor, 1 / (factors * _LOG_PRIOR_STD), 1)


def list_parameters(model: TaskModel, sensors: Sequence[Sensor], latency_s: float) -> ParameterSet:
    """Return the task's parameters. `delay_s` is the total, which includes the recording's `latency_s`."""
    parameters = list(_list_masses(model))
    drives = {
        action.name: drive
        for action, drive in zip(model.task.actions, model.compiled.config.drives, strict=True)
    }
    for name, inertia in model.compute_joint_inertias().items():
        parameters += _list_joint_parameters(model, name, drives.get(name), inertia)
    parameters += _list_biases(model, sensors)
    max_delay_s = latency_s + MAX_DELAY_S
    delay_s = min(max(model.get_nominal_delay_s(), latency_s), max_delay_s)
    parameters.append(Parameter("delay_s", "", "s", delay_s, MAX_DELAY_S / 3, 0, max_delay_s))
    return ParameterSet(parameters)


def _create_factor(
    key: str, target: str, unit: str, nominal: float, *, scales_with_mass: bool = True
) -> Parameter:
    low = nominal / _MAX_FACTOR
    high = nominal * _MAX_FACTOR
    return Parameter(key, target, unit, nominal, nominal, low, high, True, scales_with_mass)


def _create_nonnegative(key: str, target: str, unit: str, nominal: float, typical: float) -> Parameter:
    """Return a parameter that may be zero, and whose nominal value may be a placeholder."""
    return Parameter(key, target, unit, nominal, max(nominal, typical), 0, math.inf, scales_with_mass=True)


def _list_masses(model: TaskModel) -> Iterator[Parameter]:
    mujoco_model = model.compiled.model
    info = model.source.info
    roots = {info.joints[name].root for name in model.joints}
    for name, link in info.links.items():
        body = mujoco_model.body(get_body_name(name))
        mass_kg = float(body.mass[0])
        if link.root in roots and body.weldid[0] and mass_kg > _MIN_MASS_FRACTION * model.task.moving_mass_kg:
            yield _create_factor("masses", name, "kg", mass_kg)


def _list_joint_parameters(
    model: TaskModel, name: str, drive: Drive | None, inertia: float
) -> Iterator[Parameter]:
    config = model.joints[name]
    mujoco_model = model.compiled.model
    joint = mujoco_model.joint(name)
    is_prismatic = model.source.info.joints[name].is_prismatic
    position, torque, inertia_unit = ("m", "N", "kg") if is_prismatic else ("rad", "N m", "kg m^2")
    damping_unit = f"{torque} s/{position}"
    if config.drive == "duty":
        assert config.stall_torque
        assert config.no_load_speed
        yield _create_factor("stall_torque", name, torque, config.stall_torque)
        yield _create_factor(
            "no_load_speed", name, f"{position}/s", config.no_load_speed, scales_with_mass=False
        )
        yield Parameter("deadband", name, "1", config.deadband or 0.0, 0.05, 0, 0.95)
    elif config.drive == "position":
        assert isinstance(drive, AffineDrive)
        yield _create_factor("stiffness", name, f"{torque}/{position}", drive.stiffness)
        yield _create_nonnegative("damping", name, damping_unit, drive.damping, _VISCOUS_RATE_PER_S * inertia)
        yield _create_factor("max_torque", name, torque, drive.max_torque)
    elif isinstance(drive, VelocityDrive):
        yield _create_factor("max_torque", name, torque, drive.max_torque)
    elif config.drive == "torque" or (config.drive and _is_affine_actuator(model, drive)):
        yield _create_factor("strength", name, "1", config.strength or 1.0)
    if config.drive:
        rotor_inertia = float(joint.armature[0]) if config.rotor_inertia is None else config.rotor_inertia
        if rotor_inertia:
            yield _create_factor("rotor_inertia", name, inertia_unit, rotor_inertia)
        elif not is_prismatic:  # PyBullet could not simulate the fitted task
            yield _create_nonnegative("rotor_inertia", name, inertia_unit, 0.0, inertia)
        parent = mujoco_model.body(mujoco_model.body(joint.bodyid[0]).parentid[0])
        if rotor_inertia and parent.weldid[0] and not is_prismatic:
            yield Parameter("rotor_coupling", name, "1", config.rotor_coupling or 0.0, 0.5, 0, 1)
    friction = float(joint.frictionloss[0])
    yield _create_nonnegative("friction", name, torque, friction, _FRICTION_ACCELERATION * inertia)
    if config.drive not in ("duty", "position"):  # the damping of those drives has the same effect
        damping = float(joint.damping[0])
        yield _create_nonnegative(
            "viscous_friction", name, damping_unit, damping, _VISCOUS_RATE_PER_S * inertia
        )


def _is_affine_actuator(model: TaskModel, drive: Drive | None) -> bool:
    if not isinstance(drive, ModelActuator):
        return False
    mujoco_model = model.compiled.model
    return get_affine_parameters(mujoco_model, mujoco_model.actuator(drive.name).id) is not None


def _list_biases(model: TaskModel, sensors: Sequence[Sensor]) -> Iterator[Parameter]:
    """An encoder's velocity is a difference of positions, so it has no bias."""
    for sensor in sensors:
        if std := _BIAS_STDS.get(sensor.reading.partition("_")[0]):
            nominal = model.sensor_biases.get(sensor.name, 0.0)
            scale = _BIAS_STD_M if sensor.unit == "m" else std
            yield Parameter("sensor_bias", sensor.name, sensor.unit, nominal, scale, -math.inf, math.inf)
