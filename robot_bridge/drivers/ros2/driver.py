"""A robot behind ROS 2 topics."""

import math

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput, HardwareFault
from ....core.policy.channels import get_names
from ....core.realtime.clock import NEVER_NS, now_ns, to_ns
from ...interface import StopMode
from ..angle_features import AngleFeatures
from ..dds.freshness import NEVER_ARRIVED_NS, FreshnessLimits
from ..dds.network import get_network
from ..dds.publisher import CommandPublisher
from ..dds.schedule import Payloads, RepeatTiming
from ..dds.subscription import wait_for_discovery
from ..dds.watchdog import WatchdogSetup
from .command_topic import CommandTopic
from .config import Ros2Config
from .sensors import ImuSensor, JointStateSensor

_TIMING = RepeatTiming(command_interval_ns=NEVER_NS, stop_interval_ns=to_ns(0.02), stop_duration_ns=to_ns(1))


class Ros2Driver:
    """Publishes nothing until the first `apply`. A stop is zero velocity, zero effort or a held position."""

    def __init__(self, config: Ros2Config, stop: StopMode) -> None:
        self._topics = [
            CommandTopic(name, command, config.joints) for name, command in config.commands.items()
        ]
        for topic in self._topics:
            if stop == ("hold" if topic.mode == "effort" else "coast"):
                raise BadInput(f"a command of {topic.mode} cannot {stop}; choose another stop")
        network = get_network(config)
        self._sensors: list[JointStateSensor | ImuSensor] = []
        if any(joint.read for joint in config.joints.values()):
            self._sensors.append(JointStateSensor(network, config.joint_states, config.joints))
        if config.imu:
            self._sensors.append(ImuSensor(network, config.imu))
        self._features = AngleFeatures([channel for sensor in self._sensors for channel in sensor.channels])
        self.observations = self._features.channels
        self.actions = [channel for topic in self._topics for channel in topic.channels]
        self._freshness = FreshnessLimits()
        self._publisher = CommandPublisher(
            WatchdogSetup(
                network=config,
                command_topics=[topic.spec for topic in self._topics],
                state_topic=self._sensors[0].topic_spec,
                timing=_TIMING,
            )
        )
        self._is_driving = False
        wait_for_discovery(lambda: self._poll_sensors()[0] != NEVER_ARRIVED_NS)

    def pace(self, period_s: float, timeout_s: float) -> None:
        """Set the largest age of a message, and the watchdog's timeout."""
        self._freshness.set_timing(period_s, timeout_s)
        self._publisher.set_timing(period_s, timeout_s)

    def read(self) -> Array | None:
        """Return the newest values, or None if any of them is stale."""
        arrival_ns, subject = self._poll_sensors()
        self._freshness.check_silence(subject, arrival_ns, now_ns())
        if not self._is_driving:  # otherwise each `apply` checks it
            self._publisher.check_status()
        if not self._freshness.is_fresh(arrival_ns, now_ns()):
            return None
        values = [value for sensor in self._sensors for value in sensor.get_values()]
        return self._features.append_features(np.array(values))

    def apply(self, action: Array) -> None:
        """Publish `action` on the command topics."""
        values = dict(zip(get_names(self.actions), action.tolist(), strict=True))
        zeros = dict.fromkeys(values, 0.0)
        payloads = {topic.spec.name: topic.encode_values(values) for topic in self._topics}
        # A repeated position would pull the robot back to it after a lost connection or a restart.
        stop_payloads = {
            topic.spec.name: topic.encode_values(zeros) for topic in self._topics if topic.mode != "position"
        }
        self._publisher.publish_command(payloads, stop_payloads)
        self._is_driving = True

    def stop(self, how: StopMode) -> None:
        """Stop the robot if it is driven. All of the accepted modes have the same effect."""
        hold_payloads = self._encode_holds() if self._is_driving else {}
        self._is_driving = False
        self._publisher.stop(hold_payloads)

    def close(self) -> None:
        """End the watchdog process."""
        self._publisher.close()

    def _poll_sensors(self) -> tuple[int, str]:
        return min(sensor.poll() for sensor in self._sensors)

    def _encode_holds(self) -> Payloads:
        """Return the measured positions as targets. Without a fresh measurement, the last target stays."""
        topics = [topic for topic in self._topics if topic.mode == "position"]
        sensor = self._sensors[0]
        if not topics or not self._freshness.is_fresh(sensor.poll()[0], now_ns()):
            return {}
        try:
            values = dict(zip(get_names(sensor.channels), sensor.get_values(), strict=True))
        except HardwareFault:
            return {}
        return {
            topic.spec.name: topic.encode_values(values)
            for topic in topics
            if all(math.isfinite(values[channel.name]) for channel in topic.channels)
        }
