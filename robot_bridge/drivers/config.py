"""The drivers' settings, and how a device's own numbers become a joint's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from ...core.config.types import Positive, Settings, describe_field
from ...core.errors import BadInput
from ...core.policy.channels import Channel, Name

MAX_SERVO_ID = 252

type ServoId = Annotated[int, Meta(ge=0, le=MAX_SERVO_ID)]


class Calibration(Settings, frozen=True, kw_only=True):
    """A device's calibration: `SI value = sign * scale * raw value + offset`."""

    sign: Annotated[int, describe_field("1, or -1 to reverse the direction")] = 1
    scale: Annotated[Positive, describe_field("factor on the raw value")] = 1.0
    offset: Annotated[float, describe_field("SI value at a raw value of zero")] = 0.0
    low: Annotated[float | None, describe_field("lower bound, after calibration")] = None
    high: Annotated[float | None, describe_field("upper bound, after calibration")] = None

    def __post_init__(self) -> None:
        if self.sign not in (1, -1):
            raise BadInput(f"sign must be 1 or -1, got {self.sign}")

    @property
    def gain(self) -> float:
        """The SI value of one device unit."""
        return self.sign * self.scale

    def get_bounds(self, low: float, high: float) -> tuple[float, float]:
        """Return the configured bounds, with `low` and `high` as their defaults."""
        return low if self.low is None else self.low, high if self.high is None else self.high


class Signal(Calibration, frozen=True, kw_only=True):
    """A board's reading or action. A reading's bounds are its safe range. An action needs bounds."""

    unit: Annotated[Name, describe_field("the unit after calibration, such as rad")]


class Servo(Calibration, frozen=True, kw_only=True):
    """A Dynamixel servo. The calibration is that of its position, and `scale` is a gear after the servo.

    The bounds are those of the action, and default to the servo's own limits.
    """

    id: Annotated[ServoId, describe_field("the servo's ID on the bus")]
    mode: Annotated[
        Literal["position", "velocity", "current"],
        describe_field("the action: rad, rad/s, or A (N m with torque_per_a)"),
    ] = "position"
    torque_per_a: Annotated[
        Positive | None, describe_field("torque constant in N m/A, for mode: current")
    ] = None


class FeetechServo(Calibration, frozen=True, kw_only=True):
    """A Feetech STS servo in position mode. `scale` is a gear after the servo.

    The bounds are those of the action, and default to the servo's own limits.
    """

    id: Annotated[
        ServoId | None, describe_field("the servo's ID on the bus; default: that in the calibration file")
    ] = None


class PortConfig(Settings, frozen=True, kw_only=True):
    """A serial device and its baud rate."""

    port: Annotated[str, describe_field("the serial device, such as /dev/ttyUSB0")]
    baud: Annotated[
        int, Meta(ge=300, le=20_000_000), describe_field("baud rate; a new Dynamixel uses 57600")
    ] = 1_000_000


class DynamixelConfig(PortConfig, frozen=True, kw_only=True):
    """A bus of Dynamixel X servos."""

    joints: Annotated[dict[Name, Servo], Meta(min_length=1), describe_field("the servos, by joint name")]

    def __post_init__(self) -> None:
        validate_unique_ids(servo.id for servo in self.joints.values())


class FeetechConfig(PortConfig, frozen=True, kw_only=True):
    """A bus of Feetech STS servos."""

    # One Sync Write of the vendor's SDK holds the goals of at most 80 servos.
    joints: Annotated[
        dict[Name, FeetechServo],
        Meta(min_length=1, max_length=80),
        describe_field("the servos, by joint name"),
    ]
    calibration: Annotated[
        str | None, describe_field("LeRobot's calibration file for this robot, relative to the config")
    ] = None


class BoardConfig(PortConfig, frozen=True, kw_only=True):
    """A microcontroller that implements ontick's serial protocol."""

    readings: Annotated[
        dict[Name, Signal], Meta(min_length=1), describe_field("its sensors by name, in the firmware's order")
    ]
    actions: Annotated[
        dict[Name, Signal], Meta(min_length=1), describe_field("its motors by name, in the firmware's order")
    ]


def validate_unique_ids(servo_ids: Iterable[int]) -> None:
    """Raise BadInput if any of `servo_ids` is repeated."""
    servo_id, count = Counter(servo_ids).most_common(1)[0]
    if count > 1:
        raise BadInput(f"{count} joints have the id {servo_id}")


def validate_action_bounds(action: Channel, servo_limits: Sequence[float], tolerance: float) -> None:
    """Raise BadInput if the bounds of `action` exceed `servo_limits` by more than `tolerance`."""
    low, high = servo_limits
    if action.low < low - tolerance or action.high > high + tolerance:
        raise BadInput(
            f"the servo's own limits allow only {low:.4g} to {high:.4g} {action.unit}, "
            f"got low={action.low:.4g} and high={action.high:.4g}"
        )
