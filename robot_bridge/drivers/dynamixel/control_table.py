"""The control table and the models of the Dynamixel X series, from ROBOTIS's e-Manual."""

import math
from enum import IntEnum
from typing import NamedTuple

from ..servo_bus import Register


class OperatingMode(IntEnum):
    """The values of Operating Mode that the driver supports."""

    CURRENT = 0
    VELOCITY = 1
    POSITION = 3
    EXTENDED_POSITION = 4
    CURRENT_BASED_POSITION = 5


class ServoSettings(NamedTuple):
    """The fields of `SETTINGS`, in the EEPROM area."""

    model: int
    firmware: int
    return_delay: int
    mode: int
    homing_offset: int
    current_limit: int
    velocity_limit: int
    max_position: int
    min_position: int


class ServoState(NamedTuple):
    """The fields of `STATE`, in the RAM area."""

    watchdog: int
    goal_position: int
    velocity: int
    position: int


MODEL_NUMBER = Register(0, "<H")
SETTINGS = Register(0, "<H4xB2xBxB8xi14xH4xIII")
OPERATING_MODE = Register(11, "<B")
TORQUE_ENABLE = Register(64, "<B")
HARDWARE_ERROR = Register(70, "<B")
BUS_WATCHDOG = Register(98, "<b")
STATE = Register(98, "<b17xi8xii")
PRESENT_POSITION = Register(132, "<i")
GOALS = {"current": Register(102, "<h"), "velocity": Register(104, "<i"), "position": Register(116, "<i")}
TUNING = (Register(76, "<5H"), Register(88, "<2H"), Register(108, "<2I"), Register(100, "<h"))
"""What a change of Operating Mode resets: feedback gains, feedforward gains, the profile and Goal PWM."""

MULTI_TURN_MODES = (OperatingMode.EXTENDED_POSITION, OperatingMode.CURRENT_BASED_POSITION)
MAX_MULTI_TURN_POSITION = 1_048_575
MAX_SINGLE_TURN_HOMING_OFFSET = 1024
"""`OperatingMode.POSITION` ignores a Homing Offset of a larger magnitude."""
COUNTS_PER_TURN = 4096
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN
RAD_PER_S_PER_COUNT = 0.229 * math.tau / 60
WATCHDOG_UNIT_S = 0.02
MAX_WATCHDOG = 127
MIN_FIRMWARE_WITH_WATCHDOG = 38
ERROR_BITS = {0: "input voltage", 2: "overheating", 3: "encoder", 4: "electrical shock", 5: "overload"}

SUPPLY_CURRENT_MODELS = (1190, 1200, 1210, 1220, 1230, 1240, 1710)
"""XL330, XC330 and XM335. They measure current at the supply, where it is not proportional to torque."""
AMPS_PER_COUNT = {
    **dict.fromkeys((1060, 1070, 1080, 1090, 1160), 0.0),  # XL430, XC430, 2XL430, 2XC430: no current sensor
    **dict.fromkeys(SUPPLY_CURRENT_MODELS, 0.001),
    **dict.fromkeys((1040, 1050), 0.00134),  # XH430-V
    **dict.fromkeys((1000, 1001, 1010, 1011, 1020, 1030, 1270, 1280), 0.00269),  # the other 430s
    **dict.fromkeys((1100, 1101, 1110, 1111, 1120, 1130, 1140, 1150, 1170, 1180, 1310), 0.00269),  # the 540s
}
"""The unit of current, by model number."""
