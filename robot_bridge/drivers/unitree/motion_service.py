"""Asks the robot's motion switcher whether one of Unitree's own controllers holds the motors."""

import msgspec

from ....core.errors import HardwareFault
from ....core.realtime.clock import to_ns
from ..dds.freshness import NEVER_ARRIVED_NS
from ..dds.network import Network, TopicSpec, escape_name
from ..dds.subscription import Subscription
from .rpc import Request, Response, encode_request

_CHECK_MODE_API_ID = 1001
_QUERY_INTERVAL_NS = to_ns(0.25)
_MAX_ANSWER_AGE_NS = to_ns(1)
_MAX_UNANSWERED_QUERY_COUNT = 2
_RESPONSE_DEPTH = 16
"""The responses to all clients share one topic."""


class _Mode(msgspec.Struct):
    name: str


REQUEST_TOPIC = TopicSpec("rt/api/motion_switcher/request", Request)
RESPONSE_TOPIC = TopicSpec("rt/api/motion_switcher/response", Response)


class MotionServiceMonitor:
    """Only queries. Releasing the service drops a standing robot, so that is left to its operator."""

    def __init__(self, network: Network) -> None:
        self._writer = network.create_writer(REQUEST_TOPIC)
        self._responses: Subscription[Response] = Subscription(network, RESPONSE_TOPIC, _RESPONSE_DEPTH)
        self._has_switcher = False
        self._last_query_ns = NEVER_ARRIVED_NS
        self._last_answer_ns = NEVER_ARRIVED_NS
        self._unanswered_query_count = 0
        self._active_service = ""

    def poll(self, now_ns: int) -> bool:
        """Query, and return whether there is a recent answer or, as in a simulator, no switcher."""
        self._has_switcher |= self._writer.has_subscriber()
        self._take_answer()
        if self._has_switcher and now_ns - self._last_query_ns >= _QUERY_INTERVAL_NS:
            self._last_query_ns = now_ns
            self._unanswered_query_count += 1
            self._writer.publish(encode_request(now_ns, _CHECK_MODE_API_ID))
        return not self._has_switcher or now_ns - self._last_answer_ns <= _MAX_ANSWER_AGE_NS

    def check_released(self, now_ns: int, *, is_driving: bool) -> bool:
        """Return False while an answer is awaited. Raise HardwareFault if the service may be active.

        A silent switcher prevents arming, but does not drop a robot that is walking.
        """
        is_known = self.poll(now_ns)
        if is_known and self._active_service:
            raise HardwareFault(
                f"Unitree's motion service '{self._active_service}' holds the motors; release it first"
            )
        if is_known or is_driving:
            return True
        if self._unanswered_query_count > _MAX_UNANSWERED_QUERY_COUNT:
            raise HardwareFault("the motion switcher does not say whether Unitree's motion service is active")
        return False

    def _take_answer(self) -> None:
        for response, arrival_ns in self._responses.take_messages():
            header = response.header
            if header.identity.api_id == _CHECK_MODE_API_ID and header.status.code == 0:
                try:
                    mode = msgspec.json.decode(response.data, type=_Mode)
                except msgspec.DecodeError:
                    continue
                self._active_service = escape_name(mode.name)
                self._last_answer_ns = arrival_ns
                self._unanswered_query_count = 0
                return
