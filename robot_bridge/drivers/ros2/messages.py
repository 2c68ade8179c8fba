"""ROS 2's message types, and its names for them on DDS. Peers compare the fields' names and nesting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclonedds.idl import IdlStruct
from cyclonedds.idl.types import array, float64, int32, sequence, uint32

from ..dds.network import TopicSpec

TOPIC_PREFIX = "rt"


@dataclass
class Time(IdlStruct, typename="builtin_interfaces.msg.dds_.Time_"):
    """It is zero if the publisher does not set it."""

    sec: int32
    nanosec: uint32

    def to_ns(self) -> int:
        """Return the time in nanoseconds."""
        return self.sec * 10**9 + self.nanosec


@dataclass
class Header(IdlStruct, typename="std_msgs.msg.dds_.Header_"):
    """When, and in which frame, a message was measured."""

    stamp: Time
    frame_id: str


@dataclass
class Vector3(IdlStruct, typename="geometry_msgs.msg.dds_.Vector3_"):
    """A vector."""

    x: float64
    y: float64
    z: float64


@dataclass
class Quaternion(IdlStruct, typename="geometry_msgs.msg.dds_.Quaternion_"):
    """A rotation."""

    x: float64
    y: float64
    z: float64
    w: float64


@dataclass
class Twist(IdlStruct, typename="geometry_msgs.msg.dds_.Twist_"):
    """A velocity in m/s and rad/s."""

    linear: Vector3
    angular: Vector3


@dataclass
class JointState(IdlStruct, typename="sensor_msgs.msg.dds_.JointState_"):
    """Each of the arrays is empty, or as long as `name`."""

    header: Header
    name: Annotated[Sequence[str], sequence(str)]
    position: Annotated[Sequence[float], sequence(float64)]
    velocity: Annotated[Sequence[float], sequence(float64)]
    effort: Annotated[Sequence[float], sequence(float64)]


@dataclass
class Imu(IdlStruct, typename="sensor_msgs.msg.dds_.Imu_"):
    """A covariance that starts with -1 marks its quantity as absent."""

    header: Header
    orientation: Quaternion
    orientation_covariance: Annotated[Sequence[float], array(float64, 9)]
    angular_velocity: Vector3
    angular_velocity_covariance: Annotated[Sequence[float], array(float64, 9)]
    linear_acceleration: Vector3
    linear_acceleration_covariance: Annotated[Sequence[float], array(float64, 9)]


@dataclass
class MultiArrayDimension(IdlStruct, typename="std_msgs.msg.dds_.MultiArrayDimension_"):
    """One axis of an array."""

    label: str
    size: uint32
    stride: uint32


@dataclass
class MultiArrayLayout(IdlStruct, typename="std_msgs.msg.dds_.MultiArrayLayout_"):
    """The forward controllers ignore it."""

    dim: Annotated[Sequence[MultiArrayDimension], sequence(MultiArrayDimension)]
    data_offset: uint32


@dataclass
class Float64MultiArray(IdlStruct, typename="std_msgs.msg.dds_.Float64MultiArray_"):
    """The command of a forward controller."""

    layout: MultiArrayLayout
    data: Annotated[Sequence[float], sequence(float64)]


_TYPE_HASHES: dict[type[IdlStruct], str] = {
    JointState: "a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e",
    Imu: "7d9a00ff131080897a5ec7e26e315954b8eae3353c3f995c55faf71574000b5b",
    Float64MultiArray: "1025ddc6b9552d191f89ef1a8d2f60f3d373e28b283d8891ddcc974e8c55397f",
    Twist: "9c45bf16fe0983d80e3cfe750d6835843d265a9a6c46bd2e609fcddde6fb8d2a",
}


def create_topic_spec(topic: str, message_type: type[IdlStruct]) -> TopicSpec:
    """Return the DDS topic for the ROS `topic`. From Iron on, nodes warn unless it has the type hash."""
    user_data = f"typehash=RIHS01_{_TYPE_HASHES[message_type]};".encode()
    return TopicSpec(TOPIC_PREFIX + topic, message_type, user_data)
