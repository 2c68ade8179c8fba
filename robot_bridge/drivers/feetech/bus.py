"""Feetech's FT-SCS protocol, through the vendor's SDK."""

from collections.abc import Sequence

import scservo_sdk as sdk

from ..serial_port import SerialPort
from ..servo_bus import Register, ServoBus, StatusPacket


class FeetechBus(ServoBus):
    """A status packet's `error` has the bits of the servo's Status register."""

    STATUS_OVERHEAD = 6
    SYNC_OVERHEAD = 8

    def __init__(self, port: SerialPort) -> None:
        super().__init__(port)
        self._protocol = sdk.sms_sts(self._sdk_port)

    def _send_sync_read(self, register: Register, ids: Sequence[int]) -> None:
        self._protocol.syncReadTx(register.address, register.size, list(ids), len(ids))

    def _send_sync_write(self, register: Register, data: bytes) -> None:
        self._protocol.syncWriteTxOnly(register.address, register.size, list(data), len(data))

    def _receive_status(self) -> StatusPacket | None:
        """The SDK's group read would keep the previous data after a timeout."""
        packet, result = self._protocol.rxPacket()
        if result != sdk.COMM_SUCCESS:
            return None
        return StatusPacket(packet[sdk.PKT_ID], packet[sdk.PKT_ERROR], bytes(packet[sdk.PKT_PARAMETER0 : -1]))
