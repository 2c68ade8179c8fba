"""The control table and the models of the Feetech STS series, from the vendor's memory table."""

import math
from enum import IntFlag
from typing import NamedTuple, Self

from ..servo_bus import Register, Values


class Phase(IntFlag):
    """The bits of the Phase register that change the meaning of other registers."""

    FINE_VELOCITY_UNIT = 0x04
    ZERO_VELOCITY_IS_MAXIMUM = 0x08
    MULTI_TURN_FEEDBACK = 0x10


class ServoSettings(NamedTuple):
    """The fields of `SETTINGS`, in the EEPROM area."""

    model: int
    return_delay: int
    min_position: int
    max_position: int
    phase: int
    position_gain: int
    angular_resolution: int
    homing_offset: int
    mode: int

    @classmethod
    def decode_values(cls, values: Values) -> Self:
        """Return the settings that were read as `values`."""
        settings = cls(*values)
        return settings._replace(homing_offset=decode_sign_magnitude(settings.homing_offset, sign_bit=11))


class ServoState(NamedTuple):
    """The fields of `STATE`, in the RAM area."""

    torque_enable: int
    goal_position: int
    goal_velocity: int
    position: int
    velocity: int

    @classmethod
    def decode_values(cls, values: Values) -> Self:
        """Return the state that was read as `values`."""
        torque_enable, *words = values
        return cls(torque_enable, *(decode_sign_magnitude(word, sign_bit=15) for word in words))

    @property
    def is_powered(self) -> bool:
        """Whether the servo follows its goal. Some firmware has a value of 2, which only damps."""
        return self.torque_enable == 1


def decode_sign_magnitude(word: int, sign_bit: int) -> int:
    """Return the value of `word`, which is negative if `sign_bit` is set."""
    magnitude = word & ~(1 << sign_bit)
    return magnitude if magnitude == word else -magnitude


MODEL_NUMBER = Register(3, "<H")
SETTINGS = Register(3, "<H2xBxHH5xB2xB8xBHB")
STATE = Register(40, "<BxH2xH8xHH")
TORQUE_ENABLE = Register(40, "<B")
GOAL_POSITION = Register(42, "<H")
GOAL_VELOCITY = Register(46, "<H")

POSITION_MODE = 0
MIN_RETURN_DELAY = 50
COUNTS_PER_TURN = 4096
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN
COARSE_VELOCITY_UNIT = 50
"""In counts per second. The fine unit is 1."""
MAX_COUNTS_PER_S = 3400
SATURATION_GAIN_PRODUCT = 4000
"""The duty cycle in 0.1% is a quarter of `position_gain` times the error, so it saturates at this product."""
ERROR_BITS = {0: "input voltage", 1: "encoder", 2: "overheating", 3: "overcurrent", 5: "overload"}

MODEL_NAMES = {
    0x0109: "STS3015",
    0x0209: "STS3032",
    0x0309: "STS3215",
    0x0409: "STS3040",
    0x0509: "STS3020",
    0x0609: "STS3046",
    0x0709: "STS3045",
    0x0809: "STS3235",
    0x0909: "STS3095",
    0x0A09: "STS3095",
    0x0B09: "STS3250",
    0x0C09: "STS3036",
    0x0D09: "STS3120",
}
"""Some SCS servos also have the low byte 9, but are big-endian and have another table."""
