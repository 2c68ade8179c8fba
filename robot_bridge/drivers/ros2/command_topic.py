"""Encodes actions as the messages of one command topic."""

import time
from collections.abc import Mapping, Sequence

from cyclonedds.idl import IdlStruct

from ....core.policy.channels import Channel
from .config import Ros2Command, Ros2Joint
from .messages import (
    Float64MultiArray,
    Header,
    JointState,
    MultiArrayLayout,
    Time,
    Twist,
    Vector3,
    create_topic_spec,
)

_MESSAGE_TYPES: dict[str, type[IdlStruct]] = {
    "float64multiarray": Float64MultiArray,
    "jointstate": JointState,
    "twist": Twist,
}


class CommandTopic:
    """`channels` are the actions that the topic carries."""

    def __init__(self, topic: str, config: Ros2Command, joints: Mapping[str, Ros2Joint]) -> None:
        self._config = config
        self.mode = config.mode or "velocity"
        self.spec = create_topic_spec(topic, _MESSAGE_TYPES[config.type])
        self.channels = []
        for name, action in config.actions.items():
            if action.field:
                unit = "m/s" if action.field.startswith("linear") else "rad/s"
            else:
                unit = joints[name].get_unit(self.mode)
            self.channels.append(Channel(name, unit, action.low, action.high))

    def encode_values(self, values_by_name: Mapping[str, float]) -> bytes:
        """Return the serialized message that carries this topic's entries of `values_by_name`."""
        return self._create_message([values_by_name[name] for name in self._config.actions]).serialize()

    def _create_message(self, values: Sequence[float]) -> IdlStruct:
        actions = self._config.actions
        if self._config.type == "float64multiarray":
            return Float64MultiArray(MultiArrayLayout([], 0), values)
        if self._config.type == "twist":
            fields = {
                str(action.field): value for action, value in zip(actions.values(), values, strict=True)
            }
            linear = Vector3(*(fields.get(f"linear.{axis}", 0.0) for axis in "xyz"))
            angular = Vector3(*(fields.get(f"angular.{axis}", 0.0) for axis in "xyz"))
            return Twist(linear, angular)
        message = JointState(Header(Time(*divmod(time.time_ns(), 10**9)), ""), list(actions), [], [], [])
        setattr(message, self.mode, values)
        return message
