"""A bus of servos that speak DYNAMIXEL Protocol 2.0. It shares no code with the driver."""

import struct
import time

from examples.emulators.servo import EmulatedServo

HEADER = b"\xff\xff\xfd\x00"
STUFFED_HEADER = b"\xff\xff\xfd\xfd"
PREFIX_SIZE = 7
"""The header, the ID and the length."""
BROADCAST_ID = 0xFE
STATUS = 0x55
SYNC_READ = 0x82
SYNC_WRITE = 0x83
INSTRUCTION_ERROR = 2
ALERT = 0x80
RETURN_DELAY_UNIT_S = 2e-6


def compute_crc(data):
    """Return the CRC-16 of `data`, with the polynomial 0x8005, as two bytes."""
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x8005 if crc & 0x8000 else crc << 1) & 0xFFFF
    return struct.pack("<H", crc)


def encode_packet(servo_id, body):
    """Return the packet whose instruction and parameters are `body`."""
    body = body.replace(HEADER[:3], STUFFED_HEADER)
    packet = HEADER + struct.pack("<BH", servo_id, len(body) + 2) + body
    return packet + compute_crc(packet)


class EmulatedServoBus:
    """The servos of a `dynamixel` config. `set_error` and `cycle_power` act on the first."""

    def __init__(self, config, body, cable):
        self.servos = {joint.id: EmulatedServo(name, joint, body) for name, joint in config.joints.items()}
        self.packet_count = 0
        self._first_servo = next(iter(self.servos.values()))
        self._cable = cable
        self._buffer = b""
        self._last_packet_s = 0.0
        self._driving = False
        self._stop_time_s = 0.0

    def receive(self, data):
        """Execute each complete instruction packet."""
        self._buffer += data
        while (start := self._buffer.find(HEADER)) >= 0 and len(self._buffer) >= start + PREFIX_SIZE:
            servo_id, length = struct.unpack_from("<BH", self._buffer, start + len(HEADER))
            end = start + PREFIX_SIZE + length
            if len(self._buffer) < end:
                break
            packet = self._buffer[start:end]
            self._buffer = self._buffer[end:]
            if compute_crc(packet[:-2]) == packet[-2:]:
                self.packet_count += 1
                self._last_packet_s = time.monotonic()
                body = packet[PREFIX_SIZE:-2].replace(STUFFED_HEADER, HEADER[:3])
                self._execute_instruction(servo_id, body[0], body[1:])
        self.poll()

    def poll(self):
        """Update every servo."""
        for servo in self.servos.values():
            servo.update(time.monotonic() - self._last_packet_s)
        tables = [servo.registers for servo in self.servos.values()]
        driving = any(registers["torque"] and registers["watchdog"] >= 0 for registers in tables)
        if self._driving and not driving:
            self._stop_time_s = time.monotonic()
        self._driving = driving

    def set_error(self, bits):
        """Shut down with `bits` in Hardware Error Status."""
        self._first_servo.registers.update(error=bits, torque=0)

    def cycle_power(self):
        """Cycle the power."""
        self._first_servo.cycle_power()

    def get_state(self):
        """`driving` is true while any servo has its torque on and no watchdog error."""
        servos = self.servos.values()
        return {
            "driving": self._driving,
            "write_count": sum(len(servo.writes) for servo in servos),
            "stop_time_s": self._stop_time_s,
            "servos": {servo.joint: servo.registers for servo in servos},
        }

    def _execute_instruction(self, target_id, instruction, parameters):
        if target_id == BROADCAST_ID and instruction == SYNC_READ:
            address, length = struct.unpack_from("<HH", parameters)
            for servo_id in parameters[4:]:
                if servo_id not in self.servos:
                    break  # each servo waits for the reply before its own
                self._send_status(servo_id, self.servos[servo_id].read(address, length))
        elif target_id == BROADCAST_ID and instruction == SYNC_WRITE:
            address, length = struct.unpack_from("<HH", parameters)
            for offset in range(4, len(parameters), 1 + length):
                if servo := self.servos.get(parameters[offset]):
                    servo.write(address, parameters[offset + 1 : offset + 1 + length])
        elif target_id in self.servos:  # the driver uses no other instruction
            self._send_status(target_id, error=INSTRUCTION_ERROR)

    def _send_status(self, servo_id, data=b"", error=0):
        registers = self.servos[servo_id].registers
        alert = ALERT if registers["error"] else 0
        packet = encode_packet(servo_id, bytes([STATUS, error | alert]) + data)
        self._cable.send(packet, registers["return_delay"] * RETURN_DELAY_UNIT_S)
