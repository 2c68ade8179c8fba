"""Observations from `JointState` and `Imu` topics."""

from collections.abc import Mapping
from typing import NamedTuple

from ....core.errors import HardwareFault
from ....core.policy.channels import Channel
from ..dds.freshness import NEVER_ARRIVED_NS
from ..dds.imu import IMU_CHANNELS, ImuQuantity, compute_gravity_and_pitch
from ..dds.network import Network
from ..dds.subscription import LatestMessage, Subscription
from .config import CHANNEL_SUFFIXES, JointQuantity, Ros2Imu, Ros2Joint
from .messages import Imu, JointState, create_topic_spec

JOINT_STATE_DEPTH = 64
"""Several nodes may publish different joints on one topic, at different rates."""


class _JointSample(NamedTuple):
    message: JointState
    joint_index: int
    arrival_ns: int


class JointStateSensor:
    """The newest state of each joint, from whichever message names it."""

    def __init__(self, network: Network, topic: str, joints: Mapping[str, Ros2Joint]) -> None:
        self._topic = topic
        self._joints = {name: joint for name, joint in joints.items() if joint.read}
        self._samples: dict[str, _JointSample] = {}
        self.topic_spec = create_topic_spec(topic, JointState)
        self._subscription: Subscription[JointState] = Subscription(
            network, self.topic_spec, JOINT_STATE_DEPTH
        )
        self.channels = [
            Channel(name + CHANNEL_SUFFIXES[quantity], joint.get_unit(quantity))
            for name, joint in self._joints.items()
            for quantity in joint.read
        ]

    def poll(self) -> tuple[int, str]:
        """Take the new messages. Return the arrival time of the oldest joint's state, and its description."""
        pending_names = set(self._joints)
        for message, arrival_ns in self._subscription.take_messages():
            for joint_index, name in enumerate(message.name):
                if name in pending_names:
                    pending_names.remove(name)
                    self._record_sample(name, _JointSample(message, joint_index, arrival_ns))
            if not pending_names:
                break
        oldest_name = min(self._joints, key=self._get_arrival_ns)
        return self._get_arrival_ns(oldest_name), f"the joint {oldest_name!r} on {self._topic}"

    def get_values(self) -> list[float]:
        """Return the values of `channels`."""
        return [
            self._get_value(name, quantity) for name, joint in self._joints.items() for quantity in joint.read
        ]

    def _record_sample(self, name: str, sample: _JointSample) -> None:
        stamp_ns = sample.message.header.stamp.to_ns()
        previous_sample = self._samples.get(name)
        if not (stamp_ns and previous_sample and stamp_ns == previous_sample.message.header.stamp.to_ns()):
            self._samples[name] = sample

    def _get_arrival_ns(self, name: str) -> int:
        return self._samples[name].arrival_ns if name in self._samples else NEVER_ARRIVED_NS

    def _get_value(self, name: str, quantity: JointQuantity) -> float:
        message, joint_index, _ = self._samples[name]
        values: list[float] = getattr(message, quantity)
        if len(values) != len(message.name):
            raise HardwareFault(
                f"{self._topic} has {len(values)} values of {quantity} for {len(message.name)} names, "
                f"and {name!r} reads {quantity}"
            )
        return values[joint_index]


class ImuSensor:
    """The newest message of an IMU, in the IMU's own frame."""

    def __init__(self, network: Network, config: Ros2Imu) -> None:
        self._config = config
        self.topic_spec = create_topic_spec(config.topic, Imu)
        subscription: Subscription[Imu] = Subscription(network, self.topic_spec)
        self._latest = LatestMessage(subscription, lambda message: message.header.stamp.to_ns())
        self.channels = [channel for quantity in config.read for channel in IMU_CHANNELS[quantity]]

    def poll(self) -> tuple[int, str]:
        """Take the newest message. Return its arrival time, and the topic's name."""
        self._latest.poll()
        return self._latest.arrival_ns, self._config.topic

    def get_values(self) -> list[float]:
        """Return the values of `channels`."""
        return [value for quantity in self._config.read for value in self._get_quantity(quantity)]

    def _get_quantity(self, quantity: ImuQuantity) -> list[float]:
        message = self._latest.message
        assert message
        covariance = {
            "gyro": message.angular_velocity_covariance,
            "accelerometer": message.linear_acceleration_covariance,
            "gravity": message.orientation_covariance,
        }[quantity]
        if covariance[0] == -1:
            raise HardwareFault(f"{self._config.topic} has no {quantity}: its covariance starts with -1")
        if quantity == "gravity":
            rotation = message.orientation
            return compute_gravity_and_pitch((rotation.w, rotation.x, rotation.y, rotation.z))
        vector = message.angular_velocity if quantity == "gyro" else message.linear_acceleration
        return [vector.x, vector.y, vector.z]
