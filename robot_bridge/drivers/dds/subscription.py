"""Polls a topic for decoded messages and their arrival times."""

import struct
import time
from collections.abc import Callable, Iterator
from typing import cast

from cyclonedds.idl import IdlStruct

from ....core.realtime.clock import now_ns, to_ns
from .freshness import NEVER_ARRIVED_NS, ArrivalEstimator
from .network import DISCOVERY_TIMEOUT_S, Network, TopicSpec

_DISCOVERY_POLL_INTERVAL_S = 0.01


class Subscription[MessageT: IdlStruct]:
    """Keeps the newest `depth` messages between two polls."""

    def __init__(self, network: Network, topic: TopicSpec, depth: int = 1) -> None:
        self._message_type = cast(type[MessageT], topic.message_type)
        self._depth = depth
        self._estimator = ArrivalEstimator()
        self._last_poll_ns = now_ns()
        self._reader = network.create_reader(topic, depth)

    def take_messages(self) -> Iterator[tuple[MessageT, int]]:
        """Return the new messages and their arrival times, newest first. Each is decoded on demand."""
        poll_ns = now_ns()
        payloads = []
        for sample in self._reader.take(self._depth):
            info = sample.sample_info
            if info.valid_data:
                arrival_ns = self._estimator.estimate_arrival_ns(
                    info.publication_handle, info.source_timestamp, self._last_poll_ns, poll_ns
                )
                payloads.append((sample.payload, arrival_ns))
        self._last_poll_ns = poll_ns
        return self._decode_payloads(payloads[::-1])

    def _decode_payloads(self, payloads: list[tuple[bytes, int]]) -> Iterator[tuple[MessageT, int]]:
        for payload, arrival_ns in payloads:
            try:
                message = self._message_type.deserialize(payload)
            except struct.error, UnicodeDecodeError:  # a malformed message counts as a lost one
                continue
            yield message, arrival_ns


class LatestMessage[MessageT: IdlStruct]:
    """The newest message of a topic. One that repeats its predecessor's nonzero stamp is not new."""

    def __init__(self, subscription: Subscription[MessageT], get_stamp: Callable[[MessageT], int]) -> None:
        self._subscription = subscription
        self._get_stamp = get_stamp
        self._stamp = 0
        self.message: MessageT | None = None
        self.arrival_ns = NEVER_ARRIVED_NS

    def poll(self) -> bool:
        """Update `message` and `arrival_ns`, and return whether any message has arrived so far."""
        for message, arrival_ns in self._subscription.take_messages():
            stamp = self._get_stamp(message)
            if not stamp or stamp != self._stamp:
                self._stamp = stamp
                self.message = message
                self.arrival_ns = arrival_ns
        return self.message is not None


def wait_for_discovery(is_discovered: Callable[[], bool]) -> None:
    """Call `is_discovered` until it is true, or until `DISCOVERY_TIMEOUT_S` has passed."""
    deadline_ns = now_ns() + to_ns(DISCOVERY_TIMEOUT_S)
    while not is_discovered() and now_ns() < deadline_ns:
        time.sleep(_DISCOVERY_POLL_INTERVAL_S)
