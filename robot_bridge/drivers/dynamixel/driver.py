"""A bus of Dynamixel X servos."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput, HardwareFault, error_context
from ...interface import StopMode
from ..angle_features import AngleFeatures
from ..config import DynamixelConfig
from ..serial_port import SerialPort
from ..servo_bus import Register, Values, describe_error_bits, fill_values
from . import control_table as table
from .bus import DynamixelBus
from .control_table import ServoSettings, ServoState
from .joint import ServoJoint

_MAX_ARMING_DISPLACEMENT = table.COUNTS_PER_TURN // 4
"""A larger change of position while arming is a change of the turn count or of the homing offset."""


class DynamixelDriver:
    """A robot of Dynamixel servos. Only `apply` and `stop` write to them."""

    def __init__(self, config: DynamixelConfig, stop: StopMode) -> None:
        if stop == "hold" and any(servo.mode == "current" for servo in config.joints.values()):
            raise BadInput("a servo in current mode cannot hold its position; choose another stop")
        self._ids = [servo.id for servo in config.joints.values()]
        self._port = SerialPort(config)
        self._bus = DynamixelBus(self._port)
        with self._port.close_on_error():
            self._joints = self._create_joints(config)
        self._features = AngleFeatures([channel for joint in self._joints for channel in joint.observations])
        self.observations = self._features.channels
        self.actions = [joint.action for joint in self._joints]
        self._watchdog = 5
        self._driving = False
        self._has_sent_goals = False
        self._last_states: dict[int, ServoState] = {}
        # The user's values of the registers that arming overwrites, until they are restored.
        self._saved_watchdogs: dict[int, Values] = {}
        self._saved_tuning: dict[Register, dict[int, Values]] = {}

    def pace(self, period_s: float, timeout_s: float) -> None:
        """Set the retry deadlines, and the Bus Watchdog that the next arming writes."""
        self._port.set_timing(period_s, timeout_s)
        read_s = self._bus.compute_read_ns(table.STATE, self._ids) / 1e9
        watchdog_s = timeout_s + max(period_s, read_s)
        self._watchdog = math.ceil(watchdog_s / table.WATCHDOG_UNIT_S - 1e-9)
        if self._watchdog > table.MAX_WATCHDOG:
            max_s = table.MAX_WATCHDOG * table.WATCHDOG_UNIT_S
            raise BadInput(f"the servos' watchdog allows at most {max_s:g} s, got {watchdog_s:g} s")

    def read(self) -> Array | None:
        """Return positions and velocities, or None if no valid reply arrives within the tick."""
        self._port.begin_tick()
        values = self._bus.read_within_tick(table.STATE, self._ids)
        if values is None:
            return None
        self._last_states = _parse_states(values)
        self._check_health(self._last_states)
        states = self._last_states if self._driving else self._predict_armed_states(self._last_states)
        if states is None:
            return None
        observations = [joint.compute_observation(states[joint.id]) for joint in self._joints]
        return self._features.append_features(np.ravel(observations))

    def apply(self, action: Array) -> None:
        """Send the goals. The first call after a stop arms the servos, or raises `HardwareFault`."""
        goals = {
            joint.id: joint.compute_goal(value)
            for joint, value in zip(self._joints, action.tolist(), strict=True)
        }
        if self._driving:
            self._write_goals(self._bus.write, goals)
        else:
            self._arm_servos(goals)

    def rehearse(self) -> None:
        """Wait for as long as the goals occupy the bus. Sending any could switch a servo's torque on."""
        counts = Counter(joint.goal_register for joint in self._joints)
        time.sleep(
            sum(self._bus.compute_write_ns(register, count) for register, count in counts.items()) / 1e9
        )

    def stop(self, how: StopMode) -> None:
        """Switch the torque off for `coast`. Otherwise, stop each powered servo where it is."""
        self._driving = False
        self._last_states = {}
        with self._port.close_on_failed_stop():
            if how == "coast":
                self._bus.write_verified(table.TORQUE_ENABLE, fill_values(self._ids, 0))
            else:
                self._hold_powered_servos()
            self._has_sent_goals = False
            self._restore_watchdogs()

    def close(self) -> None:
        """Release the port."""
        self._port.close()

    def _create_joints(self, config: DynamixelConfig) -> list[ServoJoint]:
        values = self._bus.read_at_startup(table.SETTINGS, self._ids)
        powered_ids = self._read_powered_ids()
        joints = []
        for name, servo in config.joints.items():
            settings = ServoSettings(*values[servo.id])
            self._bus.return_delays[servo.id] = settings.return_delay
            with error_context(f"joint {name!r}"):
                joint = ServoJoint(name, servo, settings)
                if servo.id in powered_ids and joint.active_mode != joint.required_mode:
                    raise BadInput("its torque is on in another mode; support the joint, and switch it off")
            joints.append(joint)
        return joints

    def _read_powered_ids(self) -> list[int]:
        values = self._bus.read(table.TORQUE_ENABLE, self._ids)
        return [servo_id for servo_id, (torque_on,) in values.items() if torque_on]

    def _predict_armed_states(self, states: dict[int, ServoState]) -> dict[int, ServoState] | None:
        """Give each servo whose torque is off the position that it will have once it is armed."""
        positions = {
            joint.id: joint.predict_armed_position(states[joint.id].position) for joint in self._joints
        }
        changed_ids = [servo_id for servo_id in self._ids if positions[servo_id] != states[servo_id].position]
        torque_values = self._bus.read_within_tick(table.TORQUE_ENABLE, changed_ids)
        if torque_values is None:
            return None
        return states | {
            servo_id: states[servo_id]._replace(position=positions[servo_id])
            for servo_id, (torque_on,) in torque_values.items()
            if not torque_on
        }

    def _check_health(self, states: Mapping[int, ServoState]) -> None:
        """A restart clears Bus Watchdog. It does not reliably leave the torque off."""
        for joint in self._joints:
            if self._bus.errors[joint.id]:
                (bits,) = self._bus.read(table.HARDWARE_ERROR, [joint.id])[joint.id]
                raise HardwareFault(f"{joint.name} reports: {describe_error_bits(bits, table.ERROR_BITS)}")
            if self._driving and states[joint.id].watchdog < 0:
                raise HardwareFault(f"{joint.name} was stopped by its watchdog")
            if self._driving and states[joint.id].watchdog == 0:
                raise HardwareFault(f"{joint.name} has restarted")

    def _arm_servos(self, goals: Mapping[int, int]) -> None:
        states = self._last_states or _parse_states(self._bus.read(table.STATE, self._ids))
        powered_ids = self._read_powered_ids()
        for joint in self._joints:
            joint.check_can_arm(states[joint.id], joint.id in powered_ids)
        expected_positions = {
            joint: joint.predict_armed_position(states[joint.id].position)
            for joint in self._joints
            if joint.controls_position and joint.id not in powered_ids
        }
        self._has_sent_goals = True
        self._change_modes()
        self._saved_watchdogs = {servo_id: (max(0, state.watchdog),) for servo_id, state in states.items()}
        self._clear_watchdog_errors(states)
        self._bus.write_verified(table.BUS_WATCHDOG, fill_values(self._ids, self._watchdog))
        self._enable_torque(goals)
        self._check_positions(expected_positions)
        self._restore_tuning()
        self._driving = True

    def _enable_torque(self, goals: Mapping[int, int]) -> None:
        """The manual does not say whether goals are stored while the torque is off, so both are handled."""
        torque_on = fill_values(self._ids, 1)
        self._write_goals(self._bus.write, goals)
        self._bus.write(table.TORQUE_ENABLE, torque_on)
        self._write_goals(self._bus.write, goals)
        self._bus.write_verified(table.TORQUE_ENABLE, torque_on)

    def _change_modes(self) -> None:
        joints = [joint for joint in self._joints if joint.active_mode != joint.required_mode]
        ids = [joint.id for joint in joints]
        for register in table.TUNING:
            # Values that an interrupted arming saved take precedence: the servo may have reset them since.
            saved_values = self._saved_tuning.get(register, {})
            self._saved_tuning[register] = self._bus.read(register, ids) | saved_values
        self._bus.write_verified(table.OPERATING_MODE, {joint.id: (joint.required_mode,) for joint in joints})
        for joint in joints:
            joint.active_mode = joint.required_mode

    def _restore_tuning(self) -> None:
        for register, values in self._saved_tuning.items():
            self._bus.write_verified(register, values)
        self._saved_tuning = {}

    def _check_positions(self, expected_positions: Mapping[ServoJoint, int]) -> None:
        """A shaft that has passed the end of its turn since the last read is a turn away from its goal."""
        values = self._bus.read(table.PRESENT_POSITION, [joint.id for joint in expected_positions])
        for joint, expected in expected_positions.items():
            (position,) = values[joint.id]
            if abs(position - expected) > _MAX_ARMING_DISPLACEMENT:
                raise HardwareFault(
                    f"{joint.name}'s position changed from {expected} to {position} on arming"
                )

    def _hold_powered_servos(self) -> None:
        powered_ids = self._read_powered_ids()
        states = _parse_states(self._bus.read(table.STATE, powered_ids))
        goals = {}
        for joint in self._joints:
            state = states.get(joint.id)
            if state is None:
                continue
            # A load deflects a holding joint from its goal, so each new goal would lower it further.
            is_holding = not self._has_sent_goals and state.watchdog == 0 and state.velocity == 0
            if not joint.controls_position:
                goals[joint.id] = 0
            elif not is_holding and (goal := joint.compute_hold_goal(state)) is not None:
                goals[joint.id] = goal
        self._clear_watchdog_errors(states)
        self._write_goals(self._bus.write_verified, goals)

    def _clear_watchdog_errors(self, states: Mapping[int, ServoState]) -> None:
        """After a timeout, the goals and Bus Watchdog are read-only until it is set to zero."""
        ids = [servo_id for servo_id, state in states.items() if state.watchdog < 0]
        self._bus.write_verified(table.BUS_WATCHDOG, fill_values(ids, 0))

    def _restore_watchdogs(self) -> None:
        """A stopped servo needs no watchdog, and a timeout would lock its goals against the next program."""
        self._bus.write_verified(table.BUS_WATCHDOG, fill_values(self._saved_watchdogs, 0))
        enabled = {servo_id: values for servo_id, values in self._saved_watchdogs.items() if any(values)}
        self._bus.write_verified(table.BUS_WATCHDOG, enabled)
        self._saved_watchdogs = {}

    def _write_goals(
        self, write: Callable[[Register, Mapping[int, Values]], None], goals: Mapping[int, int]
    ) -> None:
        for register in table.GOALS.values():
            ids = [joint.id for joint in self._joints if joint.goal_register == register]
            write(register, {servo_id: (goals[servo_id],) for servo_id in ids if servo_id in goals})


def _parse_states(values: Mapping[int, Values]) -> dict[int, ServoState]:
    return {servo_id: ServoState(*fields) for servo_id, fields in values.items()}
