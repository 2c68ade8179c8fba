"""Sync Read and Sync Write of servo registers on a half-duplex bus, through a vendor's SDK."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from ...core.errors import BadInput, HardwareFault
from ...core.realtime.clock import now_ns
from .serial_port import SerialPort

type Values = tuple[int, ...]
"""The fields of one servo's `Register`."""

_RETURN_DELAY_UNIT_NS = 2000
_MAX_RETURN_DELAY = 254
_MAX_NOISE_BYTES = 1024


class Register(NamedTuple):
    """One register, or consecutive ones, with their `struct` layout."""

    address: int
    layout: str

    @property
    def size(self) -> int:
        """The number of bytes."""
        return struct.calcsize(self.layout)


class StatusPacket(NamedTuple):
    """A servo's reply. `error` is nonzero if it reports a hardware error."""

    servo_id: int
    error: int
    data: bytes


class SdkPort:
    """Replaces the `PortHandler` of either SDK, which busy-waits. This one sleeps, until `deadline_ns`."""

    def __init__(self, port: SerialPort) -> None:
        self.is_using = False
        self.deadline_ns = 0
        self.remaining_byte_count = 0
        """The SDKs check their timeout only when no byte is available, so continuous noise needs a limit."""
        self._port = port

    def clearPort(self) -> None:  # noqa: N802
        """Drop unread input."""
        self._port.discard_input()

    def writePort(self, packet: list[int]) -> int:  # noqa: N802
        """Queue `packet`, and return its length."""
        self._port.write(bytes(packet))
        return len(packet)

    def readPort(self, length: int) -> bytes:  # noqa: N802
        """Return up to `length` bytes."""
        length = min(length, self.remaining_byte_count)
        data = self._port.read(length, self.deadline_ns) if length > 0 else b""
        self.remaining_byte_count -= len(data)
        return data

    def setPacketTimeout(self, packet_length: int) -> None:  # noqa: N802
        """Do nothing: the bus sets `deadline_ns`."""

    def isPacketTimeout(self) -> bool:  # noqa: N802
        """Return whether the SDK must stop waiting for a reply."""
        return self.remaining_byte_count == 0 or now_ns() >= self.deadline_ns


class ServoBus(ABC):
    """Each method addresses all the given servos with one packet, and sends nothing if there are none."""

    STATUS_OVERHEAD: ClassVar[int]
    """The bytes of a status packet besides its data."""
    SYNC_OVERHEAD: ClassVar[int]
    """The bytes of a Sync Read or Sync Write besides each servo's ID and data."""

    def __init__(self, port: SerialPort) -> None:
        self.errors: dict[int, int] = {}
        """The `error` of each servo's last status packet."""
        self.return_delays: dict[int, int] = {}
        """Each servo's Return Delay Time. The maximum is assumed for a servo that is not listed."""
        self._port = port
        self._sdk_port = SdkPort(port)
        self._expected_id = 0

    def read(self, register: Register, ids: Sequence[int]) -> dict[int, Values]:
        """Return `register` by servo ID, or raise `HardwareFault`."""
        if not ids:
            return {}
        return self._port.request_with_retry(lambda: self.read_once(register, ids), self._describe_servo)

    def read_at_startup(self, register: Register, ids: Sequence[int]) -> dict[int, Values]:
        """Return `register` by servo ID, or raise `BadInput`: the config probably does not match the bus."""
        try:
            return self.read(register, ids)
        except HardwareFault as fault:
            raise BadInput(f"{fault}; check its power, its id and the baud rate") from None

    def read_within_tick(self, register: Register, ids: Sequence[int]) -> dict[int, Values] | None:
        """Return `register` by servo ID, or None if the tick ends first."""
        if not ids:
            return {}
        return self._port.request_within_tick(lambda: self.read_once(register, ids), self._describe_servo)

    def read_once(self, register: Register, ids: Sequence[int]) -> dict[int, Values] | None:
        """Return `register` by servo ID, or None if any reply is missing or invalid."""
        self._send_sync_read(register, ids)
        self._sdk_port.deadline_ns = self._port.expect_reply(self._compute_replies_ns(register, ids))
        self._sdk_port.remaining_byte_count = self._count_reply_bytes(register, ids) + _MAX_NOISE_BYTES
        values = {}
        for servo_id in ids:
            self._expected_id = servo_id
            status = self._receive_status()
            if status is None or status.servo_id != servo_id or len(status.data) != register.size:
                self._discard_remaining_replies()
                return None
            self.errors[servo_id] = status.error
            values[servo_id] = struct.unpack(register.layout, status.data)
        return values

    def write(self, register: Register, values: Mapping[int, Values]) -> None:
        """Write without confirmation: servos do not answer a Sync Write."""
        data = b"".join(
            bytes([servo_id]) + struct.pack(register.layout, *fields) for servo_id, fields in values.items()
        )
        if data:
            self._send_sync_write(register, data)

    def write_verified(self, register: Register, values: Mapping[int, Values]) -> None:
        """Write until every servo reads back its values, or raise `HardwareFault`."""

        def write_and_compare() -> bool | None:
            self.write(register, values)
            actual = self.read_once(register, list(values))
            if actual is None:
                return None
            for servo_id, expected in values.items():
                if actual[servo_id] != expected:
                    self._expected_id = servo_id
                    return None
            return True

        if values:
            self._port.request_with_retry(
                write_and_compare,
                lambda: f"{self._describe_servo()}, when writing address {register.address}",
            )

    def compute_read_ns(self, register: Register, ids: Sequence[int]) -> int:
        """Return how long a `read` occupies the bus."""
        request_ns = self._port.compute_transmission_ns(self.SYNC_OVERHEAD + len(ids))
        return request_ns + self._compute_replies_ns(register, ids)

    def compute_write_ns(self, register: Register, servo_count: int) -> int:
        """Return how long a `write` to `servo_count` servos occupies the bus."""
        return self._port.compute_transmission_ns(self.SYNC_OVERHEAD + servo_count * (1 + register.size))

    @abstractmethod
    def _send_sync_read(self, register: Register, ids: Sequence[int]) -> None:
        """Request `register` from each of `ids`."""

    @abstractmethod
    def _send_sync_write(self, register: Register, data: bytes) -> None:
        """Send `data`, which is each servo's ID followed by its value of `register`."""

    @abstractmethod
    def _receive_status(self) -> StatusPacket | None:
        """Return the next status packet, or None if it is missing, corrupt or rejects the instruction."""

    def _count_reply_bytes(self, register: Register, ids: Sequence[int]) -> int:
        return len(ids) * (self.STATUS_OVERHEAD + register.size)

    def _compute_replies_ns(self, register: Register, ids: Sequence[int]) -> int:
        total_delay = sum(self.return_delays.get(servo_id, _MAX_RETURN_DELAY) for servo_id in ids)
        transmission_ns = self._port.compute_transmission_ns(self._count_reply_bytes(register, ids))
        return total_delay * _RETURN_DELAY_UNIT_NS + transmission_ns

    def _discard_remaining_replies(self) -> None:
        """The bus is half duplex, so a retry would collide with the servos that have yet to answer."""
        deadline_ns = self._sdk_port.deadline_ns
        while self._port.read(1024, deadline_ns) and now_ns() < deadline_ns:
            pass

    def _describe_servo(self) -> str:
        return f"servo {self._expected_id} on {self._port.name}"


def fill_values(ids: Iterable[int], value: int) -> dict[int, Values]:
    """Return the argument of a write that gives each of `ids` the same `value`."""
    return dict.fromkeys(ids, (value,))


def describe_error_bits(bits: int, names_by_bit: Mapping[int, str]) -> str:
    """Return the names of the hardware errors that are set in `bits`."""
    return ", ".join(name for bit, name in names_by_bit.items() if bits >> bit & 1) or "an error"
