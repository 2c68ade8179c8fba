"""The G1's low-level messages, of the package `unitree_hg`."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclonedds.idl import IdlStruct
from cyclonedds.idl.types import array, byte, float32, int16, uint32

from .config import MOTOR_NAMES
from .crc import compute_crc
from .motor import DISABLED_MODE, ENABLED_MODE, UNPOWERED_TARGET, MotorTarget

_MOTOR_SLOT_COUNT = 35
_PITCH_ROLL_MODE = 0
"""In the other `mode_pr`, the ankles' and the waist's slots are their parallel motors, not their joints."""
_UNSUPPORTED_MACHINES = {1: "23 motors", 4: "23 motors", 10: "23 motors", 9: "only arms"}
_LOCKED_WAIST_MACHINES = (3, 6, 12, 14, 16)
_LOCKED_WAIST_JOINTS = {"waist_roll_joint", "waist_pitch_joint"}
_MAX_CASING_TEMPERATURE_C = 85
_MAX_WINDING_TEMPERATURE_C = 120


@dataclass
class MotorCmd(IdlStruct, typename="unitree_hg.msg.dds_.MotorCmd_"):
    """The motor's torque is `tau + kp * (q - position) + kd * (dq - velocity)`."""

    mode: byte
    q: float32
    dq: float32
    tau: float32
    kp: float32
    kd: float32
    reserve: uint32


@dataclass
class LowCmd(IdlStruct, typename="unitree_hg.msg.dds_.LowCmd_"):
    """The message of `rt/lowcmd`."""

    mode_pr: byte
    mode_machine: byte
    motor_cmd: Annotated[Sequence[MotorCmd], array(MotorCmd, _MOTOR_SLOT_COUNT)]
    reserve: Annotated[Sequence[int], array(uint32, 4)]
    crc: uint32


@dataclass
class ImuState(IdlStruct, typename="unitree_hg.msg.dds_.IMUState_"):
    """The IMU in the pelvis. The quaternion's order is w, x, y, z."""

    quaternion: Annotated[Sequence[float], array(float32, 4)]
    gyroscope: Annotated[Sequence[float], array(float32, 3)]
    accelerometer: Annotated[Sequence[float], array(float32, 3)]
    rpy: Annotated[Sequence[float], array(float32, 3)]
    temperature: int16


@dataclass
class MotorState(IdlStruct, typename="unitree_hg.msg.dds_.MotorState_"):
    """One motor's position `q`, velocity `dq` and torque `tau_est`."""

    mode: byte
    q: float32
    dq: float32
    ddq: float32
    tau_est: float32
    temperature: Annotated[Sequence[int], array(int16, 2)]
    vol: float32
    sensor: Annotated[Sequence[int], array(uint32, 2)]
    motorstate: uint32
    reserve: Annotated[Sequence[int], array(uint32, 4)]


@dataclass
class LowState(IdlStruct, typename="unitree_hg.msg.dds_.LowState_"):
    """The message of `rt/lowstate`."""

    version: Annotated[Sequence[int], array(uint32, 2)]
    mode_pr: byte
    mode_machine: byte
    tick: uint32
    imu_state: ImuState
    motor_state: Annotated[Sequence[MotorState], array(MotorState, _MOTOR_SLOT_COUNT)]
    wireless_remote: Annotated[Sequence[int], array(byte, 40)]
    reserve: Annotated[Sequence[int], array(uint32, 4)]
    crc: uint32

    def find_error(self, driven_joints: Sequence[str]) -> str:
        """Return why the robot must not be driven, or an empty string."""
        if self.mode_machine in _UNSUPPORTED_MACHINES:
            variant = _UNSUPPORTED_MACHINES[self.mode_machine]
            return f"mode_machine is {self.mode_machine}, a G1 with {variant}; expected one with 29 motors"
        if self.mode_machine in _LOCKED_WAIST_MACHINES and _LOCKED_WAIST_JOINTS.intersection(driven_joints):
            return (
                f"mode_machine is {self.mode_machine}: the waist is locked, but its roll or pitch is driven"
            )
        if self.mode_pr != _PITCH_ROLL_MODE:
            return f"mode_pr is {self.mode_pr}, so the ankles and the waist do not report their joint angles"
        for name, motor in zip(MOTOR_NAMES["g1"], self.motor_state, strict=False):
            casing_c, winding_c = motor.temperature
            if casing_c > _MAX_CASING_TEMPERATURE_C or winding_c > _MAX_WINDING_TEMPERATURE_C:
                return f"{name} is overheated: its casing is at {casing_c} C and its winding at {winding_c} C"
        return ""

    def encode_command(self, targets: Sequence[MotorTarget]) -> bytes:
        """Return the serialized `LowCmd` for this robot. It repeats the `mode_machine` of this state."""
        slots = [(ENABLED_MODE, *target.list_fields(), 0) for target in targets]
        slots += [(DISABLED_MODE, *UNPOWERED_TARGET.list_fields(), 0)] * (_MOTOR_SLOT_COUNT - len(targets))
        # The CRC is of the C struct, whose padding differs from that of the serialized message.
        struct_bytes = struct.pack("<2B2x", _PITCH_ROLL_MODE, self.mode_machine)
        struct_bytes += b"".join(struct.pack("<B3x5fI", *slot) for slot in slots)
        struct_bytes += bytes(16)
        motors = [MotorCmd(*slot) for slot in slots]
        return LowCmd(
            _PITCH_ROLL_MODE, self.mode_machine, motors, [0] * 4, compute_crc(struct_bytes)
        ).serialize()
