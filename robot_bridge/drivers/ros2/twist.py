"""Set-points from a `Twist` topic."""

from collections.abc import Mapping
from operator import attrgetter

from ..dds.config import DdsConfig, TwistField
from ..dds.network import get_network
from ..dds.subscription import Subscription
from .messages import Twist, create_topic_spec


class TwistSource:
    """Gives each message once, so the set-points time out when the publisher falls silent."""

    def __init__(self, config: DdsConfig, topic: str, fields: Mapping[str, TwistField]) -> None:
        """`fields` maps each command's name to a field of the message."""
        self._getters = {name: attrgetter(field) for name, field in fields.items()}
        self._subscription: Subscription[Twist] = Subscription(
            get_network(config), create_topic_spec(topic, Twist)
        )

    def take_setpoints(self) -> tuple[dict[str, float], int] | None:
        """Return the newest message's set-points and its arrival time, or None if there is no new one."""
        for message, arrival_ns in self._subscription.take_messages():
            return {name: get_field(message) for name, get_field in self._getters.items()}, arrival_ns
        return None
