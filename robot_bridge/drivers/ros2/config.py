"""The settings of the `ros2` driver."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ....core.config.types import Settings, describe_field
from ....core.errors import BadInput, error_context
from ....core.policy.channels import Name
from ..dds.config import ActionBounds, DdsConfig, TwistField, validate_topic_name
from ..dds.imu import ImuQuantity

type JointQuantity = Literal["position", "velocity", "effort"]

CHANNEL_SUFFIXES: dict[JointQuantity, str] = {"position": "", "velocity": "_velocity", "effort": "_torque"}
REVOLUTE_UNITS: dict[JointQuantity, str] = {"position": "rad", "velocity": "rad/s", "effort": "N m"}
PRISMATIC_UNITS: dict[JointQuantity, str] = {"position": "m", "velocity": "m/s", "effort": "N"}


class Ros2Joint(Settings, frozen=True, kw_only=True):
    """A joint in `sensor_msgs/JointState`."""

    read: Annotated[
        tuple[JointQuantity, ...], describe_field("which to observe, as NAME, NAME_velocity and NAME_torque")
    ] = ("position", "velocity")
    prismatic: Annotated[bool, describe_field("its units are m and N, in place of rad and N m")] = False

    def get_unit(self, quantity: JointQuantity) -> str:
        """Return the unit of this joint's `quantity`."""
        return (PRISMATIC_UNITS if self.prismatic else REVOLUTE_UNITS)[quantity]


class Ros2Imu(Settings, frozen=True, kw_only=True):
    """A `sensor_msgs/Imu` topic."""

    topic: Annotated[str, describe_field("the topic's absolute name")] = "/imu"
    read: Annotated[
        tuple[ImuQuantity, ...],
        Meta(min_length=1),
        describe_field("which to observe; gravity comes from the orientation, and includes pitch"),
    ] = ("gyro", "gravity")


class Ros2Action(ActionBounds, frozen=True, kw_only=True):
    """One value of a command message."""

    field: Annotated[TwistField | None, describe_field("for a Twist, the field that it sets")] = None


class Ros2Command(Settings, frozen=True, kw_only=True):
    """A topic to which actions are published."""

    type: Annotated[
        Literal["float64multiarray", "jointstate", "twist"],
        describe_field("the message type; upper case is accepted"),
    ] = "float64multiarray"
    mode: Annotated[JointQuantity | None, describe_field("what the values are; a Twist has none")] = None
    actions: Annotated[
        dict[Name, Ros2Action],
        Meta(min_length=1),
        describe_field("the actions by name; for an array, in the order of the controller's joints"),
    ]

    def __post_init__(self) -> None:
        for name, action in self.actions.items():
            if self.mode != "position" and not action.low <= 0 <= action.high:
                raise BadInput(f"the bounds of {name!r} must include 0, which is its stop")
        fields = [action.field for action in self.actions.values()]
        if self.type != "twist" and (self.mode is None or any(fields)):
            raise BadInput(f"type {self.type} needs a mode, and its actions have no field")
        if self.type == "twist" and (self.mode or None in fields or len(set(fields)) < len(fields)):
            raise BadInput("type twist has no mode, and each of its actions needs a field of its own")


class Ros2Config(DdsConfig, frozen=True, kw_only=True):
    """A robot behind ROS 2 topics."""

    joint_states: Annotated[str, describe_field("the JointState topic")] = "/joint_states"
    joints: Annotated[dict[Name, Ros2Joint], describe_field("the joints, by their names in ROS")] = field(
        default_factory=dict
    )
    imu: Annotated[Ros2Imu | None, describe_field("an IMU: {topic, read}")] = None
    commands: Annotated[
        dict[str, Ros2Command],
        Meta(min_length=1),
        describe_field("{topic: {type, mode, actions}}: where the actions go"),
    ]

    def __post_init__(self) -> None:
        for topic in (self.joint_states, *self.commands, *([self.imu.topic] if self.imu else [])):
            validate_topic_name(topic)
        if not self.imu and not any(joint.read for joint in self.joints.values()):
            raise BadInput("nothing is read; give joints or an imu")
        for topic, command in self.commands.items():
            with error_context(f"commands: {topic}"):
                self._validate_command(topic, command)

    def _validate_command(self, topic: str, command: Ros2Command) -> None:
        if topic in (self.joint_states, self.imu and self.imu.topic):
            raise BadInput("a topic cannot be both read and written")
        for name in command.actions if command.mode else ():
            if name not in self.joints:
                raise BadInput(f"the action {name!r} is not in joints")
            if command.mode == "position" and "position" not in self.joints[name].read:
                raise BadInput(f"{name!r} has a position target, so its joint must read position")
