"""DYNAMIXEL Protocol 2.0, through the vendor's SDK."""

from collections.abc import Sequence

import dynamixel_sdk as sdk

from ..serial_port import SerialPort
from ..servo_bus import Register, ServoBus, StatusPacket

_STATUS_LENGTH_OVERHEAD = 4
"""The bytes besides the data that a status packet's length field counts: instruction, error and CRC."""


class DynamixelBus(ServoBus):
    """A status packet's `error` is its alert bit. The cause is in Hardware Error Status."""

    STATUS_OVERHEAD = 11
    SYNC_OVERHEAD = 14

    def __init__(self, port: SerialPort) -> None:
        super().__init__(port)
        self._protocol = sdk.PacketHandler(2.0)

    def _send_sync_read(self, register: Register, ids: Sequence[int]) -> None:
        self._protocol.syncReadTx(self._sdk_port, register.address, register.size, list(ids), len(ids), False)

    def _send_sync_write(self, register: Register, data: bytes) -> None:
        self._protocol.syncWriteTxOnly(self._sdk_port, register.address, register.size, list(data), len(data))

    def _receive_status(self) -> StatusPacket | None:
        """The SDK's group read would hide the alert bit, and accept a reply of any length."""
        packet, result = self._protocol.rxPacket(self._sdk_port, False)
        if result != sdk.COMM_SUCCESS or packet[sdk.PKT_ERROR] & ~sdk.ERRBIT_ALERT:
            return None
        length = sdk.DXL_MAKEWORD(packet[sdk.PKT_LENGTH_L], packet[sdk.PKT_LENGTH_H])
        data = bytes(packet[sdk.PKT_ERROR + 1 :][: length - _STATUS_LENGTH_OVERHEAD])
        return StatusPacket(packet[sdk.PKT_ID], packet[sdk.PKT_ERROR], data)
