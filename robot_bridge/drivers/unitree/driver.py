"""A Unitree Go2 or G1, through `rt/lowstate` and `rt/lowcmd`."""

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput, HardwareFault
from ....core.policy.channels import Channel
from ....core.realtime.clock import now_ns, to_ns
from ...interface import StopMode
from ..angle_features import AngleFeatures
from ..dds.freshness import FreshnessLimits
from ..dds.imu import compute_gravity_and_pitch
from ..dds.network import get_network
from ..dds.publisher import CommandPublisher
from ..dds.schedule import RepeatTiming
from ..dds.subscription import wait_for_discovery
from ..dds.watchdog import WatchdogSetup
from .config import MOTOR_NAMES, UnitreeConfig, create_sensor_channels
from .motion_service import MotionServiceMonitor
from .motor import DAMPING_TARGET, MotorTarget
from .remote import RemoteState
from .topics import COMMAND_TOPICS, STATE_TOPICS, LowState, subscribe_to_state

# Unitree's examples publish at 500 Hz, whatever the rate of the policy.
_TIMING = RepeatTiming(
    command_interval_ns=to_ns(0.002), stop_interval_ns=to_ns(0.002), stop_duration_ns=to_ns(3)
)


class UnitreeDriver:
    """Publishes no motor command until the first `apply`. A stop is damping."""

    def __init__(self, config: UnitreeConfig, stop: StopMode) -> None:
        if stop not in ("brake", "damp"):
            raise BadInput(f"a Unitree robot stops by damping, so stop must be damp or brake, got {stop}")
        self._gains: dict[str, tuple[float, float]] = {}
        for name, joint in config.joints.items():
            if joint.stiffness is None or joint.damping is None:
                raise BadInput(f"joint {name!r} needs the stiffness and the damping of the policy's training")
            self._gains[name] = joint.stiffness, joint.damping
        self._motor_names = MOTOR_NAMES[config.robot]
        self._features = AngleFeatures(create_sensor_channels(config.robot, config.max_tilt_rad))
        self.observations = self._features.channels
        self.actions = [Channel(name, "rad", joint.low, joint.high) for name, joint in config.joints.items()]
        self._state_subject = f"a {config.robot} on {STATE_TOPICS[config.robot].name}"
        self._command_topic = COMMAND_TOPICS[config.robot]
        self._network = get_network(config)
        self._latest = subscribe_to_state(self._network, config.robot)
        self._freshness = FreshnessLimits()
        self._publisher = CommandPublisher(
            WatchdogSetup(
                network=config,
                command_topics=[self._command_topic],
                state_topic=STATE_TOPICS[config.robot],
                timing=_TIMING,
            )
        )
        self._motion_service: MotionServiceMonitor | None = None
        self._damping_payload = b""
        self._is_driving = False
        wait_for_discovery(self._latest.poll)

    def pace(self, period_s: float, timeout_s: float) -> None:
        """Set the largest age of a state, and the watchdog's timeout."""
        self._freshness.set_timing(period_s, timeout_s)
        self._publisher.set_timing(period_s, timeout_s)

    def read(self) -> Array | None:
        """Return the newest state, or None if it is stale. The remote's L2+B is a `HardwareFault`."""
        self._latest.poll()
        self._freshness.check_silence(self._state_subject, self._latest.arrival_ns, now_ns())
        state = self._get_state()
        if RemoteState.from_state(state).is_stop_pressed:
            raise HardwareFault("L2+B is pressed on the remote control")
        if error := state.find_error(list(self._gains)):
            raise HardwareFault(error)
        service = self._motion_service
        if service and not service.check_released(now_ns(), is_driving=self._is_driving):
            return None
        if not self._is_driving:  # otherwise each `apply` checks it
            self._publisher.check_status()
        if not self._freshness.is_fresh(self._latest.arrival_ns, now_ns()):
            return None
        motors = state.motor_state[: len(self._motor_names)]
        values = [value for motor in motors for value in (motor.q, motor.dq, motor.tau_est)]
        imu = state.imu_state
        values += [*imu.gyroscope, *imu.accelerometer, *compute_gravity_and_pitch(imu.quaternion)]
        return self._features.append_features(np.array(values))

    def apply(self, action: Array) -> None:
        """Publish the position targets with their gains. Motors without an action are damped."""
        state = self._get_state()
        if not self._is_driving:
            self._damping_payload = state.encode_command([DAMPING_TARGET] * len(self._motor_names))
        targets = {
            name: MotorTarget(position, *gains)
            for (name, gains), position in zip(self._gains.items(), action.tolist(), strict=True)
        }
        payload = state.encode_command([targets.get(name, DAMPING_TARGET) for name in self._motor_names])
        topic_name = self._command_topic.name
        self._publisher.publish_command({topic_name: payload}, {topic_name: self._damping_payload})
        self._is_driving = True

    def rehearse(self) -> None:
        """Encode a command and query the watchdog, as `apply` does. Nothing is published."""
        self._get_state().encode_command([DAMPING_TARGET] * len(self._motor_names))
        self._publisher.check_status()

    def stop(self, how: StopMode) -> None:
        """Damp all motors if they are driven. The first call creates the writers, so a dry run has none."""
        self._is_driving = False
        self._publisher.stop({})
        if self._motion_service is None:
            self._motion_service = MotionServiceMonitor(self._network)

    def close(self) -> None:
        """End the watchdog process."""
        self._publisher.close()

    def _get_state(self) -> LowState:
        assert self._latest.message
        return self._latest.message
