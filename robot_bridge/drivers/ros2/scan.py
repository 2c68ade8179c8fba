"""Lists the ROS 2 topics on a network."""

import re
import time

from ..dds.config import DdsConfig
from ..dds.network import DiscoveredTopic, Network, escape_name, get_network, get_type_name
from ..dds.subscription import Subscription
from .messages import TOPIC_PREFIX, JointState, create_topic_spec
from .sensors import JOINT_STATE_DEPTH

_TOPIC_PATTERN = re.compile(rf"{TOPIC_PREFIX}(/\w+)+", re.ASCII)
_LISTEN_DURATION_S = 0.5


def scan_topics(config: DdsConfig) -> list[str]:
    """Return a line for each topic, with its type and any joint names. No writer is created."""
    network = get_network(config)
    topics = [topic for topic in network.discover_topics() if _TOPIC_PATTERN.fullmatch(topic.name)]
    return [_describe_topic(network, topic) for topic in topics]


def _describe_topic(network: Network, topic: DiscoveredTopic) -> str:
    name = topic.name.removeprefix(TOPIC_PREFIX)
    type_name = topic.type_name.replace("::dds_::", "/").replace("::", "/").removesuffix("_")
    line = f"{name}  {escape_name(type_name)}  {topic.format_counts()}"
    if topic.type_name != get_type_name(JointState) or not topic.writer_count:
        return line
    subscription: Subscription[JointState] = Subscription(
        network, create_topic_spec(name, JointState), JOINT_STATE_DEPTH
    )
    time.sleep(_LISTEN_DURATION_S)
    joint_names = {joint for message, _ in subscription.take_messages() for joint in message.name}
    return f"{line}, joints: {', '.join(map(escape_name, sorted(joint_names))) or 'none received'}"
