"""Finds the servos on a bus, with read instructions only."""

from collections.abc import Callable, Mapping
from contextlib import closing

from .config import MAX_SERVO_ID, PortConfig
from .scan_result import FoundServo, ScanResult
from .serial_port import SerialPort
from .servo_bus import Register, ServoBus

_PERIOD_S = 0.06
"""A third of this is the wait for each ID, which exceeds a USB adapter's 16 ms latency timer."""
_CONFIGURED_ATTEMPT_COUNT = 10


def scan_bus(
    config: PortConfig,
    create_bus: Callable[[SerialPort], ServoBus],
    model_register: Register,
    joints_by_id: Mapping[int, str],
) -> ScanResult:
    """Request `model_register` from every ID. Those in `joints_by_id` are retried."""
    servos = []
    with closing(SerialPort(config)) as port:
        port.set_timing(_PERIOD_S, _PERIOD_S)
        bus = create_bus(port)
        for servo_id in range(MAX_SERVO_ID + 1):
            joint = joints_by_id.get(servo_id)
            for _ in range(_CONFIGURED_ATTEMPT_COUNT if joint else 1):
                if values := bus.read_once(model_register, [servo_id]):
                    (model,) = values[servo_id]
                    servos.append(FoundServo(servo_id, model, joint))
                    break
    found_ids = {servo.id for servo in servos}
    missing_joints = [joint for servo_id, joint in joints_by_id.items() if servo_id not in found_ids]
    return ScanResult(servos=servos, missing_joints=missing_joints)
