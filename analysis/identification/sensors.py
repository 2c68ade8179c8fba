"""The signals that a fit compares with the simulation: those of encoders and of an IMU."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ...sim_bridge.task_file.signal_names import IMU_VECTORS
from .task_model import TaskModel

_IMU_READINGS = ("pitch", *(f"{vector}_{axis}" for vector in IMU_VECTORS for axis in "xyz"))


class Sensor(NamedTuple):
    """One signal. `reading` is `position` or `velocity` for a joint, and such as `gyro_x` for the IMU."""

    name: str
    unit: str
    joint: str | None
    reading: str


def list_sensors(model: TaskModel) -> list[Sensor]:
    """Return every signal of the task that a fit can use."""

    def create_sensor(name: str, kind: Literal["joint", "imu"], joint: str | None, reading: str) -> Sensor:
        name = f"{kind}.{name}" if f"{kind}.{name}" in model.signals.signals else name
        return Sensor(name, model.signals.signals[name].unit, joint, reading)

    sensors = []
    for joint in model.joints:
        sensors.append(create_sensor(joint, "joint", joint, "position"))
        sensors.append(create_sensor(f"{joint}_velocity", "joint", joint, "velocity"))
    if model.task_file.imu:
        sensors += [create_sensor(reading, "imu", None, reading) for reading in _IMU_READINGS]
    return sensors


def extract_values(model: TaskModel, sensor: Sensor, channels: Mapping[str, Array]) -> Array | None:
    """Return a sensor's values from `channels`. A position may be an offset, or a sine and a cosine."""
    name = sensor.name
    if sensor.reading != "position":
        return channels.get(name)
    if name in channels:
        positions = channels[name].copy()
    elif f"{name}_offset" in channels:
        positions = channels[f"{name}_offset"] + model.start.default_pose[name]
    elif f"{name}_sin" in channels and f"{name}_cos" in channels:
        positions = np.arctan2(channels[f"{name}_sin"], channels[f"{name}_cos"])
    else:
        return None
    joint = model.source.info.joints[name]
    if not (joint.is_prismatic or joint.position_limits):
        is_finite = np.isfinite(positions)
        positions[is_finite] = np.unwrap(positions[is_finite])
    return positions


def validate_sensors(model: TaskModel, sensors: list[Sensor]) -> None:
    """Raise BadInput unless `sensors` determine the state of the robot."""
    readings = {(sensor.joint, sensor.reading) for sensor in sensors}
    for name, joint in model.joints.items():
        is_wheel = joint.observe == ("velocity",) and not model.source.info.joints[name].position_limits
        if (name, "position") not in readings and not (is_wheel and (name, "velocity") in readings):
            channel = f"{name}_velocity" if is_wheel else name
            raise BadInput(f"it has no values of the channel {channel!r}, which the joint {name!r} needs")
    if not model.has_free_base:
        return
    if not model.task_file.imu:
        raise BadInput("a free base is identified from an IMU, but the task file has no imu")
    imu_vectors = {sensor.reading.partition("_")[0] for sensor in sensors if sensor.joint is None}
    if "gyro" not in imu_vectors:
        raise BadInput("it has no gyro channel, such as 'gyro_y', which a free base needs")
    if imu_vectors == {"gyro"}:
        raise BadInput(
            "it has none of the channels pitch, gravity_x and accelerometer_x; a free base needs one"
        )
