"""A microcontroller: the C in firmware/, compiled unchanged, with a simulated robot on its pins."""

import ctypes
import subprocess
import tempfile
import time
from ctypes import CFUNCTYPE, POINTER, c_float, c_uint8, c_uint16, c_uint32
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "firmware/ontick_board/ontick_link.c"
COMPILER_FLAGS = "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-shared", "-fPIC"
COAST = 0
BOOTLOADER_WAIT_S = 0.85
"""How long a Mega 2560's bootloader waits for a first byte after a reset."""
BOOTLOADER_TIMEOUT_S = 5.0
"""How long it waits for each further byte, before it starts the sketch."""


class BoardStruct(ctypes.Structure):
    """The C type `ontick_board`."""

    _fields_ = (
        ("readings", c_uint8),
        ("actions", c_uint8),
        ("read", CFUNCTYPE(c_uint8, POINTER(c_float))),
        ("drive", CFUNCTYPE(None, POINTER(c_float))),
        ("stop", CFUNCTYPE(None, c_uint8)),
        ("send", CFUNCTYPE(None, POINTER(c_uint8), c_uint16)),
    )


class Firmware:
    """`ontick_link.c`, with Python functions as its four callbacks."""

    def __init__(self, reading_count, action_count, read, drive, stop, send):
        with tempfile.TemporaryDirectory() as directory:
            subprocess.run(["gcc", *COMPILER_FLAGS, SOURCE, "-o", f"{directory}/link.so"], check=True)
            self._library = ctypes.CDLL(f"{directory}/link.so")
        functions = read, drive, stop, lambda data, count: send(bytes(data[:count]))
        prototypes = [prototype for _, prototype in BoardStruct._fields_[2:]]
        callbacks = [prototype(function) for prototype, function in zip(prototypes, functions, strict=True)]
        self._board = BoardStruct(reading_count, action_count, *callbacks)
        self._link = (ctypes.c_uint64 * 128)()
        self.initialize_link()

    def initialize_link(self):
        """Call `ontick_begin`."""
        assert self._library.ontick_begin(self._link, ctypes.byref(self._board))

    def receive(self, data, now_ms):
        """Call `ontick_receive` with each byte."""
        for byte in data:
            self._library.ontick_receive(self._link, byte, c_uint32(now_ms))

    def poll(self, now_ms):
        """Call `ontick_poll`."""
        self._library.ontick_poll(self._link, c_uint32(now_ms))


class EmulatedBoard:
    """The board of a `serial` config. Like a Mega 2560, it enters its bootloader on a DTR edge."""

    def __init__(self, config, body, cable):
        self.reset_count = 0
        self._config = config
        self._body = body
        self._cable = cable
        self._error_code = 0
        self._driving = False
        self._write_count = 0
        self._stop_time_s = 0.0
        self._bootloader_exit_s = 0.0
        counts = len(config.readings), len(config.actions)
        self._firmware = Firmware(
            *counts, self._read_sensors, self._drive_motors, self._stop_motors, cable.send
        )
        self.cycle_power = self._firmware.initialize_link

    def receive(self, data):
        """Pass `data` to the bootloader if it is running, and otherwise to the firmware."""
        now_s = time.monotonic()
        if now_s < self._bootloader_exit_s:
            self._bootloader_exit_s = now_s + BOOTLOADER_TIMEOUT_S
        else:
            self._firmware.receive(data, int(now_s * 1000))

    def poll(self):
        """Reset if DTR has been asserted, and run the firmware's watchdog."""
        now_s = time.monotonic()
        if self.reset_count < self._cable.dtr_edge_count:
            self.reset_count += 1
            self._bootloader_exit_s = now_s + BOOTLOADER_WAIT_S
            self.cycle_power()
        self._firmware.poll(int(now_s * 1000))

    def set_error(self, code):
        """Make the `read` callback return `code`."""
        self._error_code = code

    def get_state(self):
        """`write_count` is the number of actions that have reached the motors."""
        return {"driving": self._driving, "write_count": self._write_count, "stop_time_s": self._stop_time_s}

    def _read_sensors(self, values):
        for index, (name, calibration) in enumerate(self._config.readings.items()):
            values[index] = (self._body[name] - calibration.offset) / calibration.gain
        return self._error_code

    def _drive_motors(self, values):
        self._driving = True
        self._write_count += 1
        for index, (name, calibration) in enumerate(self._config.actions.items()):
            self._body.drive_joint(name, values[index] * calibration.gain + calibration.offset)

    def _stop_motors(self, mode):
        if self._driving:
            self._driving = False
            self._stop_time_s = time.monotonic()
        for name in self._config.actions:
            if mode == COAST:
                self._body.release_joint(name)
            else:
                self._body.drive_joint(name, 0.0)
