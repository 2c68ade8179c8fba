"""One STS3215 servo, written from Feetech's memory table. It shares no code with the driver.

Two behaviors are from owners' reports to LeRobot: a write of Goal_Position switches the torque on at the next
control cycle, and a goal outside the position limits is stored as written but clamped by the control loop.
"""

import math
import time

from ontick.sim_bridge.physics.actuators import VelocityDrive

COUNTS_PER_TURN = 4096
RAD_PER_COUNT = math.tau / COUNTS_PER_TURN
POSITION_MODE = 0
VELOCITY_MODE = 1
FINE_VELOCITY_UNIT = 0x04
ZERO_VELOCITY_IS_MAXIMUM = 0x08
MULTI_TURN_FEEDBACK = 0x10
OVERLOAD = 0x20
SET_MIDDLE_POSITION = 128
RAM_START = 40
CONTROL_CYCLE_S = 0.005

CONTROL_TABLE = {  # address, size, initial value; the names are LeRobot's
    "Firmware_Major_Version": (0, 1, 3),
    "Firmware_Minor_Version": (1, 1, 10),
    "Model_Number": (3, 2, 777),
    "ID": (5, 1, 1),
    "Baud_Rate": (6, 1, 0),
    "Return_Delay_Time": (7, 1, 250),
    "Response_Status_Level": (8, 1, 1),
    "Min_Position_Limit": (9, 2, 0),
    "Max_Position_Limit": (11, 2, 4095),
    "Max_Temperature_Limit": (13, 1, 70),
    "Max_Torque_Limit": (16, 2, 1000),
    "Phase": (18, 1, FINE_VELOCITY_UNIT | ZERO_VELOCITY_IS_MAXIMUM),
    "Unloading_Condition": (19, 1, 44),
    "P_Coefficient": (21, 1, 32),
    "D_Coefficient": (22, 1, 32),
    "I_Coefficient": (23, 1, 0),
    "Angular_Resolution": (30, 1, 1),
    "Homing_Offset": (31, 2, 0),
    "Operating_Mode": (33, 1, POSITION_MODE),
    "Torque_Enable": (40, 1, 0),
    "Acceleration": (41, 1, 0),
    "Goal_Position": (42, 2, 0),
    "Goal_Time": (44, 2, 0),
    "Goal_Velocity": (46, 2, 0),
    "Torque_Limit": (48, 2, 1000),
    "Lock": (55, 1, 1),
    "Present_Position": (56, 2, 0),
    "Present_Velocity": (58, 2, 0),
    "Present_Voltage": (62, 1, 120),
    "Present_Temperature": (63, 1, 30),
    "Status": (65, 1, 0),
    "Moving": (66, 1, 0),
}
SIGN_BITS = {
    "Homing_Offset": 11,
    "Goal_Position": 15,
    "Goal_Velocity": 15,
    "Present_Position": 15,
    "Present_Velocity": 15,
}
WRITABLE_ADDRESSES = range(5, 56)


class EmulatedStsServo:
    """`registers` holds the control table by name, and `writes` each accepted `(name, value)`.

    The joint's angle is `gain * (position - zero_position) + offset`, with the position in rad, for the
    Homing_Offset in `eeprom`. The servo has no watchdog.
    """

    def __init__(self, joint, body, eeprom, gain, offset, zero_position):
        self.joint = joint
        self.eeprom = eeprom
        """The values that differ from the initial ones after a power cycle."""
        self.registers = {}
        self.writes = []
        self._body = body
        self._rad_per_count = gain * RAD_PER_COUNT
        self._offset = offset
        self._zero_encoder_count = zero_position + eeprom.get("Homing_Offset", 0)
        self.cycle_power()

    def cycle_power(self):
        """Reset the RAM area, and load the EEPROM area."""
        self.registers.update({name: initial for name, (_, _, initial) in CONTROL_TABLE.items()})
        self.registers.update(self.eeprom)
        self._torque_on_time_s = math.inf

    def read(self, address, length):
        """Return `length` bytes of the control table."""
        registers = self.registers
        position = self._get_position()
        is_multi_turn = registers["Phase"] & MULTI_TURN_FEEDBACK
        registers["Present_Position"] = position if is_multi_turn else position % COUNTS_PER_TURN
        counts_per_s = self._body[f"{self.joint}_velocity"] / self._rad_per_count
        # The resolution is 50 counts per second in either unit.
        registers["Present_Velocity"] = round(counts_per_s / 50) * 50 // self._get_velocity_unit()
        registers["Moving"] = int(registers["Present_Velocity"] != 0)
        memory = bytearray(256)
        for name, (offset, size, _) in CONTROL_TABLE.items():
            value = registers[name]
            word = -value | 1 << SIGN_BITS[name] if value < 0 else value
            memory[offset : offset + size] = word.to_bytes(size, "little")
        return bytes(memory[address : address + length])

    def write(self, address, data):
        """Write the registers that `data` covers."""
        for name, (offset, size, _) in CONTROL_TABLE.items():
            start = offset - address
            if offset in WRITABLE_ADDRESSES and 0 <= start <= len(data) - size:
                word = int.from_bytes(data[start : start + size], "little")
                sign_mask = 1 << SIGN_BITS.get(name, 16)
                self._write_register(name, -(word ^ sign_mask) if word & sign_mask else word)

    def update(self):
        """Drive the body's joint."""
        registers = self.registers
        if time.monotonic() >= self._torque_on_time_s:
            self._torque_on_time_s = math.inf
            registers["Torque_Enable"] = 1
        is_stopped = not registers["Goal_Velocity"] and not registers["Phase"] & ZERO_VELOCITY_IS_MAXIMUM
        if registers["Torque_Enable"] != 1:
            self._body.drive_joint(self.joint, 0.0, VelocityDrive(self.joint, 0.5))  # gear friction
        elif registers["Operating_Mode"] == VELOCITY_MODE or is_stopped:
            velocity = registers["Goal_Velocity"] * self._get_velocity_unit() * self._rad_per_count
            self._body.drive_joint(self.joint, velocity, VelocityDrive(self.joint, 3))
        else:
            goal = max(registers["Goal_Position"], registers["Min_Position_Limit"])
            goal = min(goal, registers["Max_Position_Limit"])
            counts = goal + registers["Homing_Offset"] - self._zero_encoder_count
            self._body.drive_joint(self.joint, counts * self._rad_per_count + self._offset)

    def _write_register(self, name, value):
        registers = self.registers
        self.writes.append((name, value))
        if name == "Torque_Enable" and value == SET_MIDDLE_POSITION:
            registers["Homing_Offset"] += self._get_position() - COUNTS_PER_TURN // 2
            return
        registers[name] = value
        if CONTROL_TABLE[name][0] < RAM_START and not registers["Lock"]:
            self.eeprom[name] = value
        if name == "Goal_Position":
            self._torque_on_time_s = min(self._torque_on_time_s, time.monotonic() + CONTROL_CYCLE_S)
            registers["Status"] &= ~OVERLOAD

    def _get_position(self):
        counts = (self._body[self.joint] - self._offset) / self._rad_per_count
        return round(counts + self._zero_encoder_count) - self.registers["Homing_Offset"]

    def _get_velocity_unit(self):
        return 1 if self.registers["Phase"] & FINE_VELOCITY_UNIT else 50
