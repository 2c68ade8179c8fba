"""One XM430-W350 servo, written from ROBOTIS's e-Manual. It shares no code with the driver.

The manual does not say whether a goal that is written while the torque is off takes effect later.
`EmulatedServo.accepts_goals_without_torque` selects either behavior.
"""

import math
import struct

from ontick.sim_bridge.physics.actuators import AffineDrive, VelocityDrive

RANGE_ERROR = 4
LENGTH_ERROR = 5
LIMIT_ERROR = 6
ACCESS_ERROR = 7
CURRENT_MODE = 0
VELOCITY_MODE = 1
POSITION_MODE = 3
EXTENDED_POSITION_MODE = 4
CURRENT_POSITION_MODE = 5
MULTI_TURN_MODES = EXTENDED_POSITION_MODE, CURRENT_POSITION_MODE
STARTUP_TORQUE_ON = 0x01
TORQUE_ON_BY_GOAL_UPDATE = 0x08
COUNTS_PER_TURN = 4096
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN
RAD_PER_S_PER_COUNT = 0.229 * math.tau / 60
TORQUE_PER_COUNT = 0.00269 * 1.78
RAM_START = 64

CONTROL_TABLE = {  # address, layout, initial value
    "model": (0, "<H", 1020),
    "firmware": (6, "<B", 46),
    "return_delay": (9, "<B", 250),
    "drive_mode": (10, "<B", 0),
    "mode": (11, "<B", POSITION_MODE),
    "homing_offset": (20, "<i", 0),
    "pwm_limit": (36, "<H", 885),
    "current_limit": (38, "<H", 1193),
    "velocity_limit": (44, "<I", 200),
    "max_position": (48, "<I", 4095),
    "min_position": (52, "<I", 0),
    "startup": (60, "<B", 0),
    "torque": (64, "<B", 0),
    "error": (70, "<B", 0),
    "velocity_i_gain": (76, "<H", 1920),
    "velocity_p_gain": (78, "<H", 100),
    "position_d_gain": (80, "<H", 0),
    "position_i_gain": (82, "<H", 0),
    "position_p_gain": (84, "<H", 800),
    "feedforward_2nd_gain": (88, "<H", 0),
    "feedforward_1st_gain": (90, "<H", 0),
    "watchdog": (98, "<b", 0),
    "goal_pwm": (100, "<h", 885),
    "goal_current": (102, "<h", 1193),
    "goal_velocity": (104, "<i", 0),
    "profile_acceleration": (108, "<I", 0),
    "profile_velocity": (112, "<I", 0),
    "goal_position": (116, "<i", 0),
    "current": (126, "<h", 0),
    "velocity": (128, "<i", 0),
    "position": (132, "<i", 0),
}
NAMES_BY_ADDRESS = {address: name for name, (address, _, _) in CONTROL_TABLE.items()}
READ_ONLY = {"model", "firmware", "error", "current", "velocity", "position"}


class EmulatedServo:
    """`registers` holds the control table by name, and `writes` each accepted `(name, value)`."""

    def __init__(self, joint, calibration, body):
        self.joint = joint
        self.registers = {name: initial for name, (_, _, initial) in CONTROL_TABLE.items()}
        self.writes = []
        self.accepts_goals_without_torque = True
        self._calibration = calibration
        self._body = body
        self._discarded_turns = 0
        self.cycle_power()

    def cycle_power(self):
        """Reset the RAM area and the turn count, and apply Startup Configuration."""
        registers = self.registers
        for name, (address, _, initial) in CONTROL_TABLE.items():
            if address >= RAM_START:
                registers[name] = initial
        self._reset_tuning()
        self._reset_turn_count()
        registers["goal_position"] = self._get_position()
        if registers["mode"] == CURRENT_MODE:
            registers["goal_current"] = 0
        registers["torque"] = registers["startup"] & STARTUP_TORQUE_ON

    def read(self, address, length):
        """Return `length` bytes of the control table."""
        registers = self.registers
        velocity = self._body[f"{self.joint}_velocity"] / self._calibration.gain
        controls_current = registers["torque"] and registers["mode"] == CURRENT_MODE
        registers["position"] = self._get_position()
        registers["velocity"] = round(velocity / RAD_PER_S_PER_COUNT)
        registers["current"] = registers["goal_current"] if controls_current else -1
        memory = bytearray(256)
        for name, (offset, layout, _) in CONTROL_TABLE.items():
            struct.pack_into(layout, memory, offset, registers[name])
        return bytes(memory[address : address + length])

    def write(self, address, data):
        """Write consecutive registers. Return the protocol's error number, or 0."""
        while data:
            name = NAMES_BY_ADDRESS.get(address)
            if name is None or name in READ_ONLY or (address < RAM_START and self.registers["torque"]):
                return ACCESS_ERROR
            layout = CONTROL_TABLE[name][1]
            size = struct.calcsize(layout)
            if len(data) < size:
                return LENGTH_ERROR
            if error := self._write_register(name, *struct.unpack_from(layout, data)):
                return error
            address += size
            data = data[size:]
        return 0

    def update(self, bus_idle_s):
        """Run the bus watchdog, and drive the body's joint."""
        registers = self.registers
        gain = self._calibration.gain
        if registers["torque"] and 0 < registers["watchdog"] * 0.02 < bus_idle_s:
            registers.update(watchdog=-1, goal_velocity=0, goal_position=self._get_position())
            if registers["mode"] == CURRENT_MODE:
                registers["goal_current"] = 0
        if not registers["torque"]:  # gear friction holds a light arm
            self._body.drive_joint(self.joint, 0.0, VelocityDrive(self.joint, 0.5))
        elif registers["mode"] == CURRENT_MODE:
            torque = registers["goal_current"] * TORQUE_PER_COUNT / gain
            self._body.drive_joint(self.joint, torque, AffineDrive(self.joint))
        elif registers["mode"] == VELOCITY_MODE:
            velocity = registers["goal_velocity"] * RAD_PER_S_PER_COUNT * gain
            self._body.drive_joint(self.joint, velocity, VelocityDrive(self.joint, 3))
        else:
            shaft_goal = registers["goal_position"] - self._get_position_offset()
            angle = (shaft_goal - COUNTS_PER_TURN // 2) * RAD_PER_COUNT
            self._body.drive_joint(self.joint, angle * gain + self._calibration.offset)

    def _write_register(self, name, value):
        registers = self.registers
        is_goal = name.startswith("goal")
        if registers["watchdog"] < 0 and (is_goal or (name == "watchdog" and value)):
            return RANGE_ERROR
        low, high = self._get_limits(name)
        if not low <= value <= high:
            return LIMIT_ERROR
        enables_torque = is_goal and registers["drive_mode"] & TORQUE_ON_BY_GOAL_UPDATE
        if is_goal and not (registers["torque"] or enables_torque or self.accepts_goals_without_torque):
            return 0
        self.writes.append((name, value))
        if name == "torque":
            self._set_torque(value)
        elif name == "mode":
            self._set_mode(value)
        else:
            registers[name] = value
        if enables_torque:
            self._set_torque(1)
        return 0

    def _get_limits(self, name):
        registers = self.registers
        if name == "goal_position" and registers["mode"] in MULTI_TURN_MODES:
            return -1_048_575, 1_048_575
        if name == "goal_position":
            return registers["min_position"], registers["max_position"]
        if name.startswith("goal"):
            limit = registers[f"{name.removeprefix('goal_')}_limit"]
            return -limit, limit
        return -math.inf, math.inf

    def _set_torque(self, enabled):
        registers = self.registers
        if enabled and not registers["torque"]:
            if registers["mode"] == POSITION_MODE:
                self._reset_turn_count()
            if not self.accepts_goals_without_torque:
                registers["goal_position"] = self._get_position()
        registers["torque"] = 0 if registers["error"] else enabled

    def _set_mode(self, mode):
        if mode == POSITION_MODE or self.registers["mode"] in MULTI_TURN_MODES:
            self._reset_turn_count()
        self.registers["mode"] = mode
        self._reset_tuning()

    def _reset_tuning(self):
        registers = self.registers
        for name, (_, _, initial) in CONTROL_TABLE.items():
            if name.endswith("gain") or name.startswith("profile"):
                registers[name] = initial
        registers.update(goal_pwm=registers["pwm_limit"], goal_current=registers["current_limit"])

    def _reset_turn_count(self):
        self._discarded_turns = self._get_shaft_position() // COUNTS_PER_TURN

    def _get_shaft_position(self):
        angle = (self._body[self.joint] - self._calibration.offset) / self._calibration.gain
        return round(angle / RAD_PER_COUNT) + COUNTS_PER_TURN // 2

    def _get_position_offset(self):
        homing_offset = self.registers["homing_offset"]
        if self.registers["mode"] == POSITION_MODE and abs(homing_offset) > 1024:
            homing_offset = 0
        return homing_offset - self._discarded_turns * COUNTS_PER_TURN

    def _get_position(self):
        return self._get_shaft_position() + self._get_position_offset()
