"""The watchdog process. It publishes a driver's commands, and the stop when they cease.

As the only publisher, it lets no late command of a frozen driver overtake the stop.
"""

import pickle
import select
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec

from ....core.child_process import MessageChannel
from ....core.realtime.clock import now_ns, to_ns
from ....core.realtime.scheduling import low_latency_scheduling
from .config import DdsConfig
from .freshness import NEVER_ARRIVED_NS
from .network import TopicSpec, get_network
from .schedule import Payloads, PublishSchedule, RepeatTiming

MAX_DELIVERY_S = 10.0
"""For how long an undelivered stop is repeated once the driver is gone."""
_POLL_INTERVAL_NS = to_ns(0.02)
_ACTIVITY_WINDOW_NS = to_ns(0.5)


class WatchdogSetup(NamedTuple):
    """The first message, which is pickled. A message on `state_topic` shows that the robot is reachable."""

    network: DdsConfig
    command_topics: list[TopicSpec]
    state_topic: TopicSpec
    timing: RepeatTiming


class CommandRequest(msgspec.Struct, frozen=True, tag=True):
    """Publish `payloads`, and `stop_payloads` from `deadline_ns` on."""

    payloads: Payloads
    stop_payloads: Payloads
    deadline_ns: int


class StopRequest(msgspec.Struct, frozen=True, tag=True):
    """Start the stop, and publish `hold_payloads` once."""

    hold_payloads: Payloads


class StatusRequest(msgspec.Struct, frozen=True, tag=True):
    """Only reply."""


type Request = CommandRequest | StopRequest | StatusRequest


class Watchdog:
    """Runs a `PublishSchedule` on the network."""

    def __init__(self, setup: WatchdogSetup) -> None:
        network = get_network(setup.network)
        self.schedule = PublishSchedule(setup.timing)
        self._state_topic = setup.state_topic.name
        self._writers = {topic.name: network.create_writer(topic) for topic in setup.command_topics}
        self._readers = {
            topic.name: network.create_reader(topic, 1)
            for topic in (setup.state_topic, *setup.command_topics)
        }
        self._last_message_ns = dict.fromkeys(self._readers, NEVER_ARRIVED_NS)

    def handle_request(self, request: Request) -> str:
        """Act on `request`. Return why the robot must not be driven, or an empty string."""
        self._poll_readers()
        if isinstance(request, StopRequest):
            self.schedule.start_stop(now_ns())
            self._publish_payloads(request.hold_payloads)
        elif isinstance(request, CommandRequest) and not self._find_error():
            self.schedule.start_command(
                now_ns(), request.payloads, request.stop_payloads, request.deadline_ns
            )
        self._publish_due_payloads()
        return self._find_error()

    def run_step(self) -> None:
        """Publish what is due."""
        self._poll_readers()
        self._publish_due_payloads()

    def get_sleep_s(self) -> float:
        """Return the time until the next `run_step`."""
        return min(max(self.schedule.wake_ns - now_ns(), 0), _POLL_INTERVAL_NS) / 1e9

    def deliver_stop(self) -> None:
        """Stop the robot, and return once the stop is delivered or `MAX_DELIVERY_S` has passed."""
        self.schedule.start_stop(now_ns())
        deadline_ns = now_ns() + to_ns(MAX_DELIVERY_S)
        while not self.schedule.is_idle and now_ns() < deadline_ns:
            time.sleep(self.get_sleep_s())
            self.run_step()

    def _poll_readers(self) -> None:
        for topic_name, reader in self._readers.items():
            if any(sample.sample_info.valid_data for sample in reader.take()):
                self._last_message_ns[topic_name] = now_ns()

    def _is_active(self, topic_name: str) -> bool:
        """Return whether another participant has published on a topic recently."""
        return now_ns() - self._last_message_ns[topic_name] < _ACTIVITY_WINDOW_NS

    def _find_error(self) -> str:
        if self.schedule.has_expired:
            return "the watchdog got no command in time, and stopped the robot"
        for topic_name, writer in self._writers.items():
            if self._is_active(topic_name):
                return f"another program publishes on {topic_name}"
            if not writer.has_subscriber():
                return f"nothing subscribes to {topic_name}"
        return ""

    def _publish_due_payloads(self) -> None:
        has_subscribers = all(writer.has_subscriber() for writer in self._writers.values())
        payloads = self.schedule.pop_due_payloads(
            now_ns(),
            is_reachable=has_subscribers and self._is_active(self._state_topic),
            has_other_publisher=all(map(self._is_active, self._writers)),
        )
        self._publish_payloads(payloads)

    def _publish_payloads(self, payloads: Payloads) -> None:
        for topic_name, payload in payloads.items():
            self._writers[topic_name].publish(payload)


def serve_driver(connection: Connection) -> None:
    """Answer the driver's requests until its end of `connection` closes. Then stop the robot."""
    channel = MessageChannel(connection)
    watchdog = Watchdog(pickle.loads(channel.receive(bytes)))
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                if select.select([connection], [], [], watchdog.get_sleep_s())[0]:
                    channel.send(watchdog.handle_request(channel.receive(Request)))  # type: ignore[arg-type]
                else:
                    watchdog.run_step()
    finally:
        watchdog.deliver_stop()


if __name__ == "__main__":
    # A service manager signals all of a service's processes, and this one must outlive the driver.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    with low_latency_scheduling():
        serve_driver(Connection(int(sys.argv[1])))
