"""The Go2's low-level messages, of the package `unitree_go`."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclonedds.idl import IdlStruct
from cyclonedds.idl.types import array, byte, float32, int16, int32, uint16, uint32

from .crc import compute_crc
from .motor import ENABLED_MODE, UNPOWERED_TARGET, MotorTarget

_MOTOR_SLOT_COUNT = 20
_HEAD = b"\xfe\xef"
_LOW_LEVEL_FLAG = 0xFF
_COMMAND_TAIL_BYTES = 64
"""The fields between the motors and the CRC, which are all zero."""


@dataclass
class MotorCmd(IdlStruct, typename="unitree_go.msg.dds_.MotorCmd_"):
    """The motor's torque is `tau + kp * (q - position) + kd * (dq - velocity)`."""

    mode: byte
    q: float32
    dq: float32
    tau: float32
    kp: float32
    kd: float32
    reserve: Annotated[Sequence[int], array(uint32, 3)]


@dataclass
class BmsCmd(IdlStruct, typename="unitree_go.msg.dds_.BmsCmd_"):
    """A nonzero `off` can switch the battery off."""

    off: byte
    reserve: Annotated[Sequence[int], array(byte, 3)]


@dataclass
class LowCmd(IdlStruct, typename="unitree_go.msg.dds_.LowCmd_"):
    """The message of `rt/lowcmd`."""

    head: Annotated[Sequence[int], array(byte, 2)]
    level_flag: byte
    frame_reserve: byte
    sn: Annotated[Sequence[int], array(uint32, 2)]
    version: Annotated[Sequence[int], array(uint32, 2)]
    bandwidth: uint16
    motor_cmd: Annotated[Sequence[MotorCmd], array(MotorCmd, _MOTOR_SLOT_COUNT)]
    bms_cmd: BmsCmd
    wireless_remote: Annotated[Sequence[int], array(byte, 40)]
    led: Annotated[Sequence[int], array(byte, 12)]
    fan: Annotated[Sequence[int], array(byte, 2)]
    gpio: byte
    reserve: uint32
    crc: uint32


@dataclass
class ImuState(IdlStruct, typename="unitree_go.msg.dds_.IMUState_"):
    """The quaternion's order is w, x, y, z."""

    quaternion: Annotated[Sequence[float], array(float32, 4)]
    gyroscope: Annotated[Sequence[float], array(float32, 3)]
    accelerometer: Annotated[Sequence[float], array(float32, 3)]
    rpy: Annotated[Sequence[float], array(float32, 3)]
    temperature: byte


@dataclass
class MotorState(IdlStruct, typename="unitree_go.msg.dds_.MotorState_"):
    """One motor's position `q`, velocity `dq` and torque `tau_est`."""

    mode: byte
    q: float32
    dq: float32
    ddq: float32
    tau_est: float32
    q_raw: float32
    dq_raw: float32
    ddq_raw: float32
    temperature: byte
    lost: uint32
    reserve: Annotated[Sequence[int], array(uint32, 2)]


@dataclass
class BmsState(IdlStruct, typename="unitree_go.msg.dds_.BmsState_"):
    """The battery's state."""

    version_high: byte
    version_low: byte
    status: byte
    soc: byte
    current: int32
    cycle: uint16
    bq_ntc: Annotated[Sequence[int], array(byte, 2)]
    mcu_ntc: Annotated[Sequence[int], array(byte, 2)]
    cell_vol: Annotated[Sequence[int], array(uint16, 15)]


@dataclass
class LowState(IdlStruct, typename="unitree_go.msg.dds_.LowState_"):
    """The message of `rt/lowstate`."""

    head: Annotated[Sequence[int], array(byte, 2)]
    level_flag: byte
    frame_reserve: byte
    sn: Annotated[Sequence[int], array(uint32, 2)]
    version: Annotated[Sequence[int], array(uint32, 2)]
    bandwidth: uint16
    imu_state: ImuState
    motor_state: Annotated[Sequence[MotorState], array(MotorState, _MOTOR_SLOT_COUNT)]
    bms_state: BmsState
    foot_force: Annotated[Sequence[int], array(int16, 4)]
    foot_force_est: Annotated[Sequence[int], array(int16, 4)]
    tick: uint32
    wireless_remote: Annotated[Sequence[int], array(byte, 40)]
    bit_flag: byte
    adc_reel: float32
    temperature_ntc1: byte
    temperature_ntc2: byte
    power_v: float32
    power_a: float32
    fan_frequency: Annotated[Sequence[int], array(uint16, 4)]
    reserve: uint32
    crc: uint32

    def find_error(self, driven_joints: Sequence[str]) -> str:
        """Return why the robot must not be driven. Unitree's SDK has no such condition for the Go2."""
        return ""

    def encode_command(self, targets: Sequence[MotorTarget]) -> bytes:
        """Return the serialized `LowCmd` for this robot. Its unused slots are enabled, without gains."""
        unused_targets = [UNPOWERED_TARGET] * (_MOTOR_SLOT_COUNT - len(targets))
        slots = [(ENABLED_MODE, *target.list_fields()) for target in (*targets, *unused_targets)]
        # The CRC is of the C struct, whose padding differs from that of the serialized message.
        struct_bytes = struct.pack("<2sB21x", _HEAD, _LOW_LEVEL_FLAG)
        struct_bytes += b"".join(struct.pack("<B3x5f12x", *slot) for slot in slots)
        struct_bytes += bytes(_COMMAND_TAIL_BYTES)
        command = LowCmd(
            head=_HEAD,
            level_flag=_LOW_LEVEL_FLAG,
            frame_reserve=0,
            sn=[0, 0],
            version=[0, 0],
            bandwidth=0,
            motor_cmd=[MotorCmd(*slot, reserve=[0, 0, 0]) for slot in slots],
            bms_cmd=BmsCmd(off=0, reserve=bytes(3)),
            wireless_remote=bytes(40),
            led=bytes(12),
            fan=bytes(2),
            gpio=0,
            reserve=0,
            crc=compute_crc(struct_bytes),
        )
        return command.serialize()
