"""An IMU's channels, named as a task file names its signals."""

import math
from collections.abc import Sequence
from typing import Literal

from ....core.errors import HardwareFault
from ....core.policy.channels import Channel

type ImuQuantity = Literal["gyro", "accelerometer", "gravity"]

IMU_CHANNELS: dict[ImuQuantity, tuple[Channel, ...]] = {
    "gyro": tuple(Channel(f"gyro_{axis}", "rad/s") for axis in "xyz"),
    "accelerometer": tuple(Channel(f"accelerometer_{axis}", "m/s^2") for axis in "xyz"),
    "gravity": (*(Channel(f"gravity_{axis}", "1") for axis in "xyz"), Channel("pitch", "rad")),
}
_MAX_NORM_ERROR = 0.1


def compute_gravity_and_pitch(quaternion_wxyz: Sequence[float]) -> list[float]:
    """Return the downward unit vector in the IMU's frame, and its pitch.

    The quaternion rotates the IMU's frame into a world frame whose z axis points up.
    """
    norm = math.hypot(*quaternion_wxyz)
    if not abs(norm - 1) <= _MAX_NORM_ERROR:
        raise HardwareFault(f"the IMU's quaternion has the norm {norm:g}, expected 1")
    w, x, y, z = (component / norm for component in quaternion_wxyz)
    gravity_x = 2 * (w * y - x * z)
    gravity_y = -2 * (w * x + y * z)
    gravity_z = 2 * (x * x + y * y) - 1
    pitch = math.atan2(gravity_x, math.hypot(gravity_y, gravity_z))
    return [gravity_x, gravity_y, gravity_z, pitch]
