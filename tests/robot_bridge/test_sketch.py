"""The Arduino sketch, compiled for the host against a model of the AVR and Renesas cores."""

import ctypes
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from examples.emulators.board import SOURCE
from ontick.robot_bridge.drivers.board import framing
from ontick.robot_bridge.drivers.board.framing import Request

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
CORE_DIRECTORY = Path(__file__).with_name("arduino_core")
MOTOR_PINS = slice(9, 11)
TRANSMIT_BUFFER_SIZE = 63
COAST = 0
BRAKE = 1


class CoreState(ctypes.Structure):
    _fields_ = (
        ("digital_write_ends_pwm", ctypes.c_int32),
        ("reports_write_space", ctypes.c_int32),
        ("write_space", ctypes.c_int32),
        ("blocked_byte_count", ctypes.c_int32),
        ("now_ms", ctypes.c_int32),
        ("input_size", ctypes.c_int32),
        ("input_index", ctypes.c_int32),
        ("output_size", ctypes.c_int32),
        ("pwm_enabled", ctypes.c_int32 * 16),
        ("duty", ctypes.c_int32 * 16),
        ("input", ctypes.c_uint8 * 1024),
        ("output", ctypes.c_uint8 * 1024),
    )


class Sketch:
    """The sketch after `setup`, with its number of readings changed to `reading_count`."""

    def __init__(self, directory, reading_count=4, digital_write_ends_pwm=True, reports_write_space=True):
        source = SOURCE.with_name("ontick_board.ino").read_text()
        source, replacement_count = re.subn(r"board = \{4,", f"board = {{{reading_count},", source)
        assert replacement_count == 1
        (directory / "sketch.cpp").write_text(source)
        flags = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-I", CORE_DIRECTORY, "-I", SOURCE.parent
        subprocess.run(["gcc", *flags, "sketch.cpp", SOURCE, "-o", "sketch.so"], cwd=directory, check=True)
        self._library = ctypes.CDLL(directory / "sketch.so")
        self.core = CoreState.in_dll(self._library, "core")
        self.core.digital_write_ends_pwm = digital_write_ends_pwm
        self.core.reports_write_space = reports_write_space
        self.core.write_space = TRANSMIT_BUFFER_SIZE
        self._sequence = 0
        self._library.setup()

    def run_loop(self, host_is_reading=True):
        """Call `loop` 400 times. One byte leaves the transmit buffer for each call."""
        for _ in range(400):
            self._library.loop()
            self.core.write_space = min(TRANSMIT_BUFFER_SIZE, self.core.write_space + host_is_reading)

    def send_request(self, kind, payload=b"", host_is_reading=True):
        """Return the reply, or None if it is incomplete."""
        self._sequence += 1
        request = framing.encode(kind, self._sequence, payload)
        self.core.input[: len(request)] = request
        self.core.input_size = len(request)
        self.core.input_index = 0
        self.core.output_size = 0
        self.run_loop(host_is_reading)
        return framing.decode(bytes(self.core.output[: self.core.output_size]).strip(framing.END))

    def start_motor(self, watchdog_stop_mode):
        self.send_request(Request.ENABLE, struct.pack("<IB", 100, watchdog_stop_mode))
        self.send_request(Request.DRIVE, struct.pack("<f", 0.5))
        assert self.core.duty[MOTOR_PINS] == [255, 128]


@pytest.mark.parametrize("digital_write_ends_pwm", [True, False], ids=["avr", "uno_r4"])
def test_stop_and_watchdog_end_the_pwm(tmp_path, digital_write_ends_pwm):
    sketch = Sketch(tmp_path, digital_write_ends_pwm=digital_write_ends_pwm)
    for stop_mode, expected_duties in [(COAST, [0, 0]), (BRAKE, [255, 255])]:
        sketch.start_motor(stop_mode)
        sketch.send_request(Request.STOP, bytes([stop_mode]))
        assert sketch.core.duty[MOTOR_PINS] == expected_duties
        sketch.start_motor(stop_mode)
        sketch.core.now_ms += 101
        sketch.run_loop()
        assert sketch.core.duty[MOTOR_PINS] == expected_duties


@pytest.mark.parametrize(
    ("reading_count", "reports_write_space"),
    [(14, True), (32, True), (4, False)],
    ids=["14_readings", "32_readings", "uno_r4_wifi"],
)
def test_reply_is_sent_completely_without_blocking(tmp_path, reading_count, reports_write_space):
    sketch = Sketch(tmp_path, reading_count, reports_write_space=reports_write_space)
    reply = sketch.send_request(Request.READ)
    assert reply is not None
    assert len(reply.payload) == 2 + 4 * reading_count
    assert sketch.core.blocked_byte_count == 0


def test_host_that_stops_reading_does_not_block_the_loop(tmp_path):
    sketch = Sketch(tmp_path, reading_count=32)
    for _ in range(3):
        assert sketch.send_request(Request.READ, host_is_reading=False) is None
    assert sketch.core.blocked_byte_count == 0
    assert sketch.send_request(Request.HELLO).payload == bytes([0, 0, 32, 1])
