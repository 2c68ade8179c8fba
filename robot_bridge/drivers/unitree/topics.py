"""Each robot's low-level topics."""

from ..dds.config import UnitreeRobot
from ..dds.network import Network, TopicSpec
from ..dds.subscription import LatestMessage, Subscription
from . import g1, go2

type LowState = go2.LowState | g1.LowState

STATE_TOPICS: dict[UnitreeRobot, TopicSpec] = {
    "go2": TopicSpec("rt/lowstate", go2.LowState),
    "g1": TopicSpec("rt/lowstate", g1.LowState),
}
COMMAND_TOPICS: dict[UnitreeRobot, TopicSpec] = {
    "go2": TopicSpec("rt/lowcmd", go2.LowCmd),
    "g1": TopicSpec("rt/lowcmd", g1.LowCmd),
}


def subscribe_to_state(network: Network, robot: UnitreeRobot) -> LatestMessage[LowState]:
    """Return the robot's newest state. One whose `tick` has not advanced is not new."""
    subscription: Subscription[LowState] = Subscription(network, STATE_TOPICS[robot])
    return LatestMessage(subscription, lambda state: state.tick)
