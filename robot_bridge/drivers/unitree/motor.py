"""What the Go2's and the G1's motor commands have in common."""

from typing import NamedTuple

DISABLED_MODE = 0
ENABLED_MODE = 1


class MotorTarget(NamedTuple):
    """A position in rad, and the PD gains with which the motor follows it."""

    position: float
    stiffness: float
    damping: float

    def list_fields(self) -> tuple[float, float, float, float, float]:
        """Return `q`, `dq`, `tau`, `kp` and `kd`. The velocity target and the feedforward torque are zero."""
        return self.position, 0.0, 0.0, self.stiffness, self.damping


UNPOWERED_TARGET = MotorTarget(0.0, 0.0, 0.0)
DAMPING_TARGET = MotorTarget(0.0, 0.0, 3.0)
"""The passive state of Unitree's own controllers, for both robots."""
