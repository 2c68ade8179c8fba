"""Lists the DDS topics of a Unitree robot."""

from ..dds.config import DdsConfig
from ..dds.network import escape_name, get_network, get_type_name
from .config import MOTOR_NAMES
from .topics import STATE_TOPICS


def scan_topics(config: DdsConfig) -> list[str]:
    """Return a line for each topic, with its type and, for the state, the joints. No writer is created."""
    lines = []
    for topic in get_network(config).discover_topics():
        line = f"{escape_name(topic.name)}  {escape_name(topic.type_name)}  {topic.format_counts()}"
        for robot, state_topic in STATE_TOPICS.items():
            if (topic.name, topic.type_name) == (state_topic.name, get_type_name(state_topic.message_type)):
                line += f", joints of a {robot}: {', '.join(MOTOR_NAMES[robot])}"
        lines.append(line)
    return lines
