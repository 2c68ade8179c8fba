"""A bus of Feetech STS servos, in position mode.

These servos have no watchdog: without a host, each moves to its last goal and holds it. A write of Goal
Position also switches the torque on.
"""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ....core.arrays import Array
from ....core.errors import HardwareFault, error_context
from ...interface import StopMode
from ..angle_features import AngleFeatures
from ..config import FeetechConfig
from ..serial_port import SerialPort
from ..servo_bus import Values, describe_error_bits, fill_values
from . import control_table as table
from .bus import FeetechBus
from .calibration import JointSpec, resolve_joints
from .control_table import ServoSettings, ServoState
from .joint import FeetechJoint

_MAX_ARMING_DISPLACEMENT = table.COUNTS_PER_TURN // 4
"""A larger change since the last observation is a wrap of the position, which the action does not have."""
_TORQUE_ENABLE_DELAY_S = 0.01
"""A goal switches the torque on at the servo's next control cycle. This is longer than that cycle."""


class FeetechDriver:
    """A robot of STS servos. Only `apply` and `stop` write to them, and never to the EEPROM area."""

    def __init__(self, config: FeetechConfig, stop: StopMode, config_directory: Path) -> None:
        """A position servo supports every `stop`. `config.calibration` is relative to `config_directory`."""
        specs = resolve_joints(config, config_directory)
        self._ids = [spec.id for spec in specs]
        self._port = SerialPort(config)
        self._bus = FeetechBus(self._port)
        with self._port.close_on_error():
            self._joints = self._create_joints(specs)
        self._features = AngleFeatures([channel for joint in self._joints for channel in joint.observations])
        self.observations = self._features.channels
        self.actions = [joint.action for joint in self._joints]
        self._period_s = 0.0
        self._is_armed = False
        self._states: dict[int, ServoState] = {}
        self._goals: dict[int, int] = {}
        """The last goals that were sent since the last stop."""

    def pace(self, period_s: float, timeout_s: float) -> None:
        """Set the retry deadlines, and the period that limits a goal's distance from the position."""
        self._port.set_timing(period_s, timeout_s)
        self._period_s = period_s

    def read(self) -> Array | None:
        """Return positions and velocities, or None if no valid reply arrives within the tick."""
        self._port.begin_tick()
        values = self._bus.read_within_tick(table.STATE, self._ids)
        if values is None:
            return None
        self._states = self._decode_states(values)
        self._check_health()
        observations = [joint.compute_observation(self._states[joint.id]) for joint in self._joints]
        return self._features.append_features(np.ravel(observations))

    def apply(self, action: Array) -> None:
        """Send the goals. The first call after a stop arms the servos, or raises `HardwareFault`."""
        if not self._is_armed:
            self._arm_servos()
        for joint, value in zip(self._joints, action.tolist(), strict=True):
            position = self._states[joint.id].position
            self._goals[joint.id] = joint.compute_goal(value, position, self._goals[joint.id], self._period_s)
        self._bus.write(table.GOAL_POSITION, _to_register_values(self._goals))

    def rehearse(self) -> None:
        """Wait for as long as the goals occupy the bus. Sending any would switch the torque on."""
        time.sleep(self._bus.compute_write_ns(table.GOAL_POSITION, len(self._ids)) / 1e9)

    def stop(self, how: StopMode) -> None:
        """Switch the torque off for `coast`. Otherwise, stop each powered servo where it is."""
        self._is_armed = False
        self._states = {}
        with self._port.close_on_failed_stop("the servos may still hold their last goals"):
            if how == "coast":
                self._disable_torque()
            else:
                self._hold_powered_servos()
        self._goals = {}

    def close(self) -> None:
        """Release the port."""
        self._port.close()

    def _create_joints(self, specs: list[JointSpec]) -> list[FeetechJoint]:
        values = self._bus.read_at_startup(table.SETTINGS, self._ids)
        joints = []
        for spec in specs:
            settings = ServoSettings.decode_values(values[spec.id])
            self._bus.return_delays[spec.id] = max(settings.return_delay, table.MIN_RETURN_DELAY)
            with error_context(f"joint {spec.name!r}"):
                joints.append(FeetechJoint(spec, settings))
        return joints

    def _decode_states(self, values: Mapping[int, Values]) -> dict[int, ServoState]:
        return {
            joint.id: joint.unwrap_position(ServoState.decode_values(values[joint.id]))
            for joint in self._joints
        }

    def _check_health(self) -> None:
        for joint in self._joints:
            if bits := self._bus.errors[joint.id]:
                raise HardwareFault(f"{joint.name} reports: {describe_error_bits(bits, table.ERROR_BITS)}")
            if self._is_armed and not self._states[joint.id].is_powered:
                raise HardwareFault(f"{joint.name} has restarted, or has switched its torque off")

    def _arm_servos(self) -> None:
        """Goal Position is stale, or zero after power-on, so it is set before the torque is enabled."""
        settings = self._bus.read(table.SETTINGS, self._ids)
        observed_states = self._states
        self._states = self._decode_states(self._bus.read(table.STATE, self._ids))
        self._check_health()
        goal_velocities = {}
        for joint in self._joints:
            state = self._states[joint.id]
            joint.check_can_arm(ServoSettings.decode_values(settings[joint.id]), state)
            observed_position = observed_states.get(joint.id, state).position
            if abs(state.position - observed_position) > _MAX_ARMING_DISPLACEMENT:
                raise HardwareFault(
                    f"{joint.name}'s position changed from {observed_position} to {state.position} on arming"
                )
            if joint.is_velocity_limit_zero(state):
                goal_velocities[joint.id] = joint.max_goal_velocity
        self._goals = {joint.id: joint.clip_goal(self._states[joint.id].position) for joint in self._joints}
        self._bus.write_verified(table.GOAL_POSITION, _to_register_values(self._goals))
        self._bus.write_verified(table.GOAL_VELOCITY, _to_register_values(goal_velocities))
        self._bus.write_verified(table.TORQUE_ENABLE, fill_values(self._ids, 1))
        self._is_armed = True

    def _disable_torque(self) -> None:
        """The last goal may switch the torque on again after the first write, so there are two."""
        torque_off = fill_values(self._ids, 0)
        self._bus.write_verified(table.TORQUE_ENABLE, torque_off)
        time.sleep(_TORQUE_ENABLE_DELAY_S)
        self._bus.write_verified(table.TORQUE_ENABLE, torque_off)

    def _hold_powered_servos(self) -> None:
        states = self._decode_states(self._bus.read(table.STATE, self._ids))
        goals = {}
        for joint in self._joints:
            state = states[joint.id]
            # A load deflects a holding joint from its goal, so each new goal would lower it further.
            is_stopped = not self._goals and joint.is_holding_goal(state)
            if state.is_powered and not is_stopped:
                goals[joint.id] = joint.clip_goal(state.position)
        self._bus.write_verified(table.GOAL_POSITION, _to_register_values(goals))


def _to_register_values(values: Mapping[int, int]) -> dict[int, Values]:
    return {servo_id: (value,) for servo_id, value in values.items()}
