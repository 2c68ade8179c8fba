"""The board's C, compiled with gcc, against the host's frames. It takes the time as an argument."""

import math
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples.emulators.board import SOURCE, Firmware
from ontick.robot_bridge.drivers.board import framing
from ontick.robot_bridge.drivers.board.framing import Request
from tests.support.harness import REPOSITORY_ROOT

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
ARDUINO_DIRECTORY = Path("/usr/share/arduino/hardware/arduino/avr")
BRAKE = 1
ENABLE_PAYLOAD = struct.pack("<IB", 100, 1)
FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


class FirmwareFixture:
    def __init__(self):
        self.calls = []
        self.replies = []
        self.reading = 0.0
        self.error_code = 0
        self.firmware = Firmware(
            1,
            2,
            self._read_sensors,
            lambda values: self.calls.append(values[:2]),
            self.calls.append,
            self.replies.append,
        )

    def reset_link(self, enabled_ms=None):
        self.firmware.initialize_link()
        self.error_code = 0
        if enabled_ms is not None:
            self.send_request(Request.ENABLE, 1, ENABLE_PAYLOAD, enabled_ms)
        del self.calls[:], self.replies[:]
        return self

    def send_request(self, kind, sequence, payload=b"", now_ms=0):
        self.firmware.receive(framing.encode(kind, sequence, payload), now_ms)
        reply = framing.decode(self.replies.pop().strip(framing.END))
        assert reply[:3] == (1, kind | framing.REPLY, sequence)
        return reply.payload

    def send_drive(self, sequence, now_ms=0, values=(1, 2)):
        return self.send_request(Request.DRIVE, sequence, struct.pack("<2f", *values), now_ms)[0]

    def _read_sensors(self, values):
        values[0] = self.reading
        return self.error_code


@pytest.fixture(scope="module")
def board():
    return FirmwareFixture()


def test_frame_is_as_the_manual_shows():
    assert (
        framing.encode(Request.READ, 0xC0, b"").hex(" ") in (REPOSITORY_ROOT / "docs/serial.md").read_text()
    )


@given(reading=FLOATS, values=st.tuples(FLOATS, FLOATS), sequence=st.integers(2, 0x8000))
def test_any_number_is_transmitted_unchanged(board, reading, values, sequence):
    board.reset_link(0).reading = reading
    assert struct.unpack("<BBf", board.send_request(Request.READ, sequence)) == (1, 0, reading)
    board.send_drive(sequence, values=values)
    assert board.calls == [list(values)]


@given(noise=st.binary(max_size=600), bit=st.integers(8, 8 * 15 - 1))
def test_noise_and_a_flipped_bit_move_nothing_and_the_next_frame_is_decoded(board, noise, bit):
    damaged = bytearray(framing.encode(Request.DRIVE, 2, struct.pack("<2f", 3, 4)))
    damaged[bit // 8] ^= 1 << bit % 8
    board.reset_link(0).firmware.receive(bytes(damaged) + noise, 0)
    board.send_drive(3)
    assert board.calls == [[1, 2]]


@pytest.mark.parametrize("start_ms", [0, 2**32 - 50], ids=["at first", "as its clock wraps"])
def test_watchdog_is_reset_only_by_driving_and_stays_fired(board, start_ms):
    board.reset_link(start_ms).send_drive(2, start_ms + 10)
    board.send_request(Request.READ, 3, now_ms=start_ms + 105)
    board.firmware.poll(start_ms + 110)
    assert board.calls == [[1, 2]]
    assert board.send_drive(4, start_ms + 111) == board.send_drive(5, start_ms + 112) == 2
    assert board.calls == [[1, 2], BRAKE]


def test_drive_that_is_not_enabled_old_repeated_or_not_finite_is_ignored(board):
    board.reset_link().send_drive(1)
    board.send_request(Request.ENABLE, 0xFFFF, ENABLE_PAYLOAD)
    for sequence, values in [(0xFFFE, (9, 9)), (1, (1, 2)), (1, (9, 9)), (0, (9, 9)), (2, (9, math.nan))]:
        board.send_drive(sequence, values=values)
    assert board.calls == [[1, 2]]


def test_hardware_error_stops_the_motors_and_prevents_enabling(board):
    board.reset_link(0).error_code = 7
    assert (
        board.send_request(Request.READ, 2)[:2]
        == board.send_request(Request.ENABLE, 3, ENABLE_PAYLOAD)
        == bytes([3, 7])
    )
    board.send_drive(4)
    assert board.calls == [BRAKE]


@pytest.mark.skipif(
    not (ARDUINO_DIRECTORY.exists() and shutil.which("avr-g++")), reason="needs arduino-core-avr"
)
def test_sketch_compiles_for_an_uno(tmp_path):
    flags = [
        "-mmcu=atmega328p",
        "-DF_CPU=16000000L",
        "-Os",
        "-Wall",
        "-Werror",
        "-c",
        "-o",
        tmp_path / "out.o",
    ]
    flags += ["-I", ARDUINO_DIRECTORY / "cores/arduino", "-I", ARDUINO_DIRECTORY / "variants/standard"]
    subprocess.run(["avr-gcc", *flags, "-std=c99", SOURCE], check=True)
    subprocess.run(
        ["avr-g++", *flags, "-std=gnu++11", "-xc++", SOURCE.with_name("ontick_board.ino")], check=True
    )
