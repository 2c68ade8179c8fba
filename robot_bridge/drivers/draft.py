"""Drafts the settings of the drivers on a serial port from a task's channels."""

from collections.abc import Sequence
from typing import Any

from ...core.errors import BadInput
from ...core.policy.channels import POSITION_UNITS, Channel
from .angle_features import AngleFeatures

_BAUD = 1_000_000
_DYNAMIXEL_MODES = {"rad": "position", "rad/s": "velocity", "A": "current", "N m": "current"}


def draft_dynamixel_settings(observations: Sequence[Channel], actions: Sequence[Channel]) -> dict[str, Any]:
    """Return the `dynamixel` section, or raise BadInput for a channel that the servos lack."""
    joints = _draft_servos("dynamixel", list(_DYNAMIXEL_MODES), observations, actions)
    for action in actions:
        joints[action.name]["mode"] = _DYNAMIXEL_MODES[action.unit]
        if action.unit == "N m":
            joints[action.name]["torque_per_a"] = None
    return {"port": "/dev/ttyUSB0", "baud": _BAUD, "joints": joints}


def draft_feetech_settings(observations: Sequence[Channel], actions: Sequence[Channel]) -> dict[str, Any]:
    """Return the `feetech` section, or raise BadInput for a channel that the servos lack."""
    joints = _draft_servos("feetech", ["rad"], observations, actions)
    return {"port": "/dev/ttyACM0", "baud": _BAUD, "calibration": None, "joints": joints}


def draft_board_settings(observations: Sequence[Channel], actions: Sequence[Channel]) -> dict[str, Any]:
    """Return the `serial` section. The board sends an angle where the task has its cosine or sine."""
    units = {channel.name: channel.unit for channel in observations}
    readings = {}
    for name, unit in units.items():
        angle_name, _, suffix = name.rpartition("_")
        if angle_name and suffix in ("cos", "sin") and unit == "1" and units.get(angle_name, "rad") == "rad":
            readings[angle_name] = "rad"
        else:
            readings[name] = unit
    for action in actions:
        if action.unit in POSITION_UNITS:  # a ramp begins at the measured position
            readings.setdefault(action.name, action.unit)
    return {
        "port": "/dev/ttyACM0",
        "baud": _BAUD,
        "readings": {name: {"unit": unit, "sign": 1, "scale": 1} for name, unit in readings.items()},
        "actions": {
            action.name: {"unit": action.unit, "sign": 1, "scale": 1, "low": action.low, "high": action.high}
            for action in actions
        },
    }


def _draft_servos(
    driver: str, action_units: Sequence[str], observations: Sequence[Channel], actions: Sequence[Channel]
) -> dict[str, dict[str, Any]]:
    measured_channels = []
    for action in actions:
        if action.unit not in action_units:
            raise BadInput(
                f"the {driver} driver cannot take the action {action.name!r} in {action.unit!r}: "
                f"it takes {', '.join(action_units)}"
            )
        measured_channels += [Channel(action.name, "rad"), Channel(f"{action.name}_velocity", "rad/s")]
    units = {channel.name: channel.unit for channel in AngleFeatures(measured_channels).channels}
    for channel in observations:
        if units.get(channel.name) != channel.unit:
            raise BadInput(
                f"the {driver} driver cannot provide {channel.name!r}: "
                "it reads only the positions and velocities of the driven joints"
            )
    return {
        action.name: {"id": servo_id, "sign": 1, "offset": 0, "low": action.low, "high": action.high}
        for servo_id, action in enumerate(actions, start=1)
    }
