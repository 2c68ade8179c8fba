"""A bus of servos that speak Feetech's FT-SCS protocol. It shares no code with the driver."""

import json
import time
from pathlib import Path

from examples.emulators.sts_servo import COUNTS_PER_TURN, EmulatedStsServo

HEADER = b"\xff\xff"
PREFIX_SIZE = 4
"""The header, the ID and the length."""
BROADCAST_ID = 0xFE
PING = 0x01
READ = 0x02
WRITE = 0x03
SYNC_READ = 0x82
SYNC_WRITE = 0x83
RETURN_DELAY_UNIT_S = 2e-6
MIN_RETURN_DELAY = 50


def encode_packet(servo_id, body):
    """Return the packet whose instruction or status, and parameters, are `body`."""
    content = bytes([servo_id, len(body) + 1]) + body
    return HEADER + content + bytes([~sum(content) & 0xFF])


def create_servo(name, joint, motors, body):
    """Return the servo of the config's `joint`, as LeRobot leaves it if `motors` is a calibration."""
    if not motors:
        return EmulatedStsServo(name, body, {"ID": joint.id}, joint.gain, joint.offset, COUNTS_PER_TURN / 2)
    motor = motors.get(name) or next(motor for motor in motors.values() if motor["id"] == joint.id)
    eeprom = {
        "ID": motor["id"],
        "Return_Delay_Time": 0,
        "P_Coefficient": 16,
        "Homing_Offset": motor["homing_offset"],
        "Min_Position_Limit": motor["range_min"],
        "Max_Position_Limit": motor["range_max"],
    }
    gain = -joint.gain if motor["drive_mode"] else joint.gain
    zero_position = (motor["range_min"] + motor["range_max"]) / 2
    return EmulatedStsServo(name, body, eeprom, gain, joint.offset, zero_position)


class EmulatedStsBus:
    """The servos of a `feetech` config. `set_error` and `cycle_power` act on the first."""

    def __init__(self, config, config_directory, body, cable):
        motors = {}
        if config.calibration:
            motors = json.loads((config_directory / Path(config.calibration).expanduser()).read_bytes())
        servos = [create_servo(name, joint, motors, body) for name, joint in config.joints.items()]
        self.servos = {servo.registers["ID"]: servo for servo in servos}
        self._first_servo = servos[0]
        self._cable = cable
        self._buffer = b""
        self._last_write_s = 0.0

    def receive(self, data):
        """Execute each complete instruction packet."""
        self._buffer += data
        while (start := self._buffer.find(HEADER)) >= 0 and len(self._buffer) >= start + PREFIX_SIZE:
            servo_id, length = self._buffer[start + len(HEADER) : start + PREFIX_SIZE]
            end = start + PREFIX_SIZE + length
            if len(self._buffer) < end:
                break
            packet = self._buffer[start:end]
            self._buffer = self._buffer[end:]
            body = packet[PREFIX_SIZE:-1]
            if body and packet == encode_packet(servo_id, body):
                self._execute_instruction(servo_id, body[0], body[1:])
        self.poll()

    def poll(self):
        """Update every servo."""
        for servo in self.servos.values():
            servo.update()

    def set_error(self, bits):
        """Set `bits` in Status. Those that are also in Unloading_Condition switch the torque off."""
        registers = self._first_servo.registers
        registers["Status"] = bits
        if bits & registers["Unloading_Condition"]:
            registers["Torque_Enable"] = 0

    def cycle_power(self):
        """Cycle the power."""
        self._first_servo.cycle_power()

    def get_state(self):
        """`driving` is true while any servo has its torque on."""
        servos = self.servos.values()
        return {
            "driving": any(servo.registers["Torque_Enable"] for servo in servos),
            "write_count": sum(len(servo.writes) for servo in servos),
            "last_write_s": self._last_write_s,
            "servos": {servo.joint: servo.registers for servo in servos},
        }

    def _execute_instruction(self, target_id, instruction, parameters):
        if target_id == BROADCAST_ID and instruction == SYNC_READ:
            address, length, *servo_ids = parameters
            for servo_id in servo_ids:
                if servo_id not in self.servos:
                    break  # each servo waits for the reply before its own
                self._send_status(servo_id, self.servos[servo_id].read(address, length))
        elif target_id == BROADCAST_ID and instruction == SYNC_WRITE:
            address, length = parameters[:2]
            for offset in range(2, len(parameters), 1 + length):
                self._write_servo(parameters[offset], address, parameters[offset + 1 : offset + 1 + length])
        elif target_id in self.servos and instruction == PING:
            self._send_status(target_id)
        elif target_id in self.servos and instruction == READ:
            self._send_status(target_id, self.servos[target_id].read(*parameters))
        elif target_id in self.servos and instruction == WRITE:
            self._write_servo(target_id, parameters[0], parameters[1:])
            if self.servos[target_id].registers["Response_Status_Level"]:
                self._send_status(target_id)

    def _write_servo(self, servo_id, address, data):
        if servo := self.servos.get(servo_id):
            servo.write(address, data)
            self._last_write_s = time.monotonic()

    def _send_status(self, servo_id, data=b""):
        registers = self.servos[servo_id].registers
        delay_s = max(registers["Return_Delay_Time"], MIN_RETURN_DELAY) * RETURN_DELAY_UNIT_S
        self._cable.send(encode_packet(servo_id, bytes([registers["Status"]]) + data), delay_s)
