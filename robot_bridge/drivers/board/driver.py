"""Any microcontroller on a serial port, running the firmware in `firmware/`."""

import math
import struct
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import get_args

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput, HardwareFault
from ....core.policy.channels import Channel
from ....core.realtime.clock import now_ns
from ...interface import StopMode
from ..angle_features import AngleFeatures
from ..config import BoardConfig, Signal
from ..serial_port import Attempt, SerialPort
from . import framing
from .framing import Request

_BOOT_S = 2.0
"""How long a board that receives nothing may take from a reset to its sketch."""
_BOOTLOADER_TIMEOUT_S = 7.0
"""Once a Mega 2560's bootloader has received a byte, it exits only after 5 s without another."""
_READ_SIZE = 4096
_STATUS_SIZE = 2
"""Every reply starts with the board's state and its error code."""
_STOP_MODES = get_args(StopMode.__value__)
_STOPPED, _DRIVING, _WATCHDOG_TIMEOUT, _HARDWARE_ERROR = range(4)
_FAULTS_WHILE_DRIVING = {
    _STOPPED: "the board has restarted",
    _WATCHDOG_TIMEOUT: "the board's watchdog stopped the motors",
}


class BoardDriver:
    """A robot behind the serial protocol. Only `apply` and `stop` change the board's outputs."""

    def __init__(self, config: BoardConfig, stop: StopMode) -> None:
        self._features = AngleFeatures(_create_channels(config.readings))
        self.observations = self._features.channels
        self.actions = _create_channels(config.actions)
        self._reading_gain, self._reading_offset = _stack_calibrations(config.readings.values())
        self._action_gain, self._action_offset = _stack_calibrations(config.actions.values())
        self._stop_mode = stop
        self._watchdog_ms = 100
        self._sequence = 0
        self._buffer = b""
        self._driving = False
        self._port = SerialPort(config)
        with self._port.close_on_error():
            self._validate_counts(len(config.readings), len(config.actions))

    def pace(self, period_s: float, timeout_s: float) -> None:
        """Set the retry deadlines, and the watchdog timeout that the next arming sends."""
        self._port.set_timing(period_s, timeout_s)
        self._watchdog_ms = math.ceil(1000 * (timeout_s + period_s))

    def read(self) -> Array | None:
        """Return the readings in SI units, or None if no valid reply arrives within the tick."""
        self._port.begin_tick()
        reply = self._request_within_tick(Request.READ)
        if reply is None:
            return None
        self._check_status(reply)
        readings = np.frombuffer(reply, "<f4", offset=_STATUS_SIZE)
        return self._features.append_features(readings * self._reading_gain + self._reading_offset)

    def apply(self, action: Array) -> None:
        """Send `action`, after ENABLE if the board is stopped."""
        if not self._driving:
            payload = struct.pack("<IB", self._watchdog_ms, _STOP_MODES.index(self._stop_mode))
            self._check_status(self._request_with_retry(Request.ENABLE, payload))
            self._driving = True
        values = ((action - self._action_offset) / self._action_gain).astype("<f4")
        if reply := self._request_within_tick(Request.DRIVE, values.tobytes()):
            self._check_status(reply)

    def rehearse(self) -> None:
        """Send a DRIVE of NaNs, which a board answers and ignores in every state."""
        self._request_with_retry(Request.DRIVE, np.full(len(self.actions), np.nan, "<f4").tobytes())

    def stop(self, how: StopMode) -> None:
        """Send STOP. If it is not confirmed, close the port and raise `OntickError`."""
        self._driving = False
        with self._port.close_on_failed_stop():
            self._request_with_retry(Request.STOP, bytes([_STOP_MODES.index(how)]))

    def close(self) -> None:
        """Release the port."""
        self._port.close()

    def _validate_counts(self, reading_count: int, action_count: int) -> None:
        board_reading_count, board_action_count = self._perform_handshake()[_STATUS_SIZE:]
        if (board_reading_count, board_action_count) != (reading_count, action_count):
            raise BadInput(
                f"{self._describe_device()} has {board_reading_count} readings and {board_action_count} "
                f"actions, but the config lists {reading_count} and {action_count}"
            )

    def _perform_handshake(self) -> bytes:
        """Return the reply to HELLO. The line is idle between attempts, so that a bootloader can exit."""
        initial_idle_s = _BOOT_S if self._port.may_have_reset_device else 0.0
        for idle_s in (initial_idle_s, _BOOT_S, _BOOTLOADER_TIMEOUT_S):
            time.sleep(idle_s)
            with suppress(HardwareFault):
                return self._request_with_retry(Request.HELLO)
        raise BadInput(f"no valid reply from {self._describe_device()}; check its firmware and the baud rate")

    def _check_status(self, reply: bytes) -> None:
        state, error_code = reply[:_STATUS_SIZE]
        if state == _HARDWARE_ERROR:
            raise HardwareFault(f"the board reports error {error_code}")
        if self._driving and state in _FAULTS_WHILE_DRIVING:
            raise HardwareFault(_FAULTS_WHILE_DRIVING[state])

    def _request_with_retry(self, kind: Request, payload: bytes = b"") -> bytes:
        return self._port.request_with_retry(self._create_attempt(kind, payload), self._describe_device)

    def _request_within_tick(self, kind: Request, payload: bytes = b"") -> bytes | None:
        return self._port.request_within_tick(self._create_attempt(kind, payload), self._describe_device)

    def _create_attempt(self, kind: Request, payload: bytes) -> Attempt[bytes]:
        """Each attempt has a new sequence number. A late reply counts only within the same request."""
        sent_sequences = set()
        data_sizes = {Request.HELLO: 2, Request.READ: 4 * len(self._reading_gain)}
        reply_size = _STATUS_SIZE + data_sizes.get(kind, 0)
        reply_ns = self._port.compute_transmission_ns(framing.compute_max_frame_size(reply_size))

        def send_request() -> bytes | None:
            self._sequence = (self._sequence + 1) & 0xFFFF
            sent_sequences.add(self._sequence)
            self._port.write(framing.encode(kind, self._sequence, payload))
            deadline_ns = self._port.expect_reply(reply_ns)
            while data := self._port.read(_READ_SIZE, deadline_ns):
                for frame in self._decode_frames(data):
                    is_reply = frame.kind == kind | framing.REPLY and frame.sequence in sent_sequences
                    if is_reply and len(frame.payload) == reply_size:
                        return frame.payload
                if now_ns() >= deadline_ns:
                    break
            return None

        return send_request

    def _decode_frames(self, data: bytes) -> list[framing.Frame]:
        *bodies, self._buffer = (self._buffer[-_READ_SIZE:] + data).split(framing.END)
        frames = list(filter(None, map(framing.decode, bodies)))
        for frame in frames:
            if frame.version != framing.VERSION:
                raise BadInput(
                    f"{self._describe_device()} uses protocol version {frame.version}, "
                    f"expected {framing.VERSION}"
                )
        return frames

    def _describe_device(self) -> str:
        return f"the board on {self._port.name}"


def _create_channels(signals: Mapping[str, Signal]) -> list[Channel]:
    return [
        Channel(name, signal.unit, *signal.get_bounds(-math.inf, math.inf))
        for name, signal in signals.items()
    ]


def _stack_calibrations(signals: Iterable[Signal]) -> Array:
    """Return the gains and the offsets, as two rows."""
    return np.array([(signal.gain, signal.offset) for signal in signals]).T
