"""Reads LeRobot's calibration file, and matches its entries with a config's joints."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from ....core.config.conversion import convert_settings
from ....core.config.types import Settings
from ....core.config.yaml_loader import MAX_CONFIG_MIB
from ....core.errors import BadInput, error_context, make_unknown_name_error
from ....core.files import read_limited
from ..config import FeetechConfig, FeetechServo, ServoId, validate_unique_ids


class MotorCalibration(Settings, frozen=True, kw_only=True):
    """One entry of the file. LeRobot also stores the last three fields in the servo."""

    id: ServoId
    drive_mode: Annotated[int, Meta(ge=0, le=1)]
    homing_offset: int
    range_min: int
    range_max: int


class JointSpec(NamedTuple):
    """A joint of the config, with its servo's ID and its entry in the calibration file, if there is one."""

    name: str
    id: int
    config: FeetechServo
    calibration: MotorCalibration | None


def resolve_joints(config: FeetechConfig, config_directory: Path) -> list[JointSpec]:
    """Return the joints of `config`, whose `calibration` is relative to `config_directory`."""
    motors = None
    if config.calibration is not None:
        motors = load_calibration(config_directory / Path(config.calibration).expanduser())
    joints = []
    for name, servo in config.joints.items():
        with error_context(f"joint {name!r}"):
            joints.append(_resolve_joint(name, servo, motors))
    validate_unique_ids(joint.id for joint in joints)
    return joints


def load_calibration(path: Path) -> dict[str, MotorCalibration]:
    """Return the entries of a calibration file, by motor name."""
    with error_context(path):
        content = read_limited(path, MAX_CONFIG_MIB)
        try:
            data = json.loads(content, object_pairs_hook=_build_unique_mapping)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"not valid JSON: {error}") from None
        if isinstance(data, dict) and "motor_names" in data:
            raise BadInput("this is LeRobot's former format, with lists; run lerobot-calibrate again")
        motors = convert_settings(data, dict[str, MotorCalibration])
        if not motors:
            raise BadInput("the file lists no motors")
        validate_unique_ids(motor.id for motor in motors.values())
        return motors


def _resolve_joint(name: str, servo: FeetechServo, motors: dict[str, MotorCalibration] | None) -> JointSpec:
    if motors is None:
        if servo.id is None:
            raise BadInput("needs an id, or a calibration file that has one")
        return JointSpec(name, servo.id, servo, None)
    if name in motors:
        if servo.id not in (None, motors[name].id):
            raise BadInput(f"id is {servo.id}, but {motors[name].id} in the calibration file")
        return JointSpec(name, motors[name].id, servo, motors[name])
    if servo.id is None:
        raise make_unknown_name_error("motor in the calibration file", name, motors)
    for motor in motors.values():
        if motor.id == servo.id:
            return JointSpec(name, motor.id, servo, motor)
    raise BadInput(f"the calibration file has no motor with the id {servo.id}")


def _build_unique_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise BadInput(f"duplicate key {key!r}")
    return dict(pairs)
