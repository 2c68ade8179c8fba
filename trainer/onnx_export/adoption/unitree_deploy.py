"""Reads the `deploy.yaml` that unitree_rl_lab exports beside a policy."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import field

from ....core.config.conversion import convert_settings
from ....core.config.types import NonNegative, Pair, Positive, Settings
from ....core.errors import BadInput, error_context, make_unknown_name_error
from ....core.pipeline.injection import to_range
from ....sim_bridge.physics.model import ModelInfo, Range
from .locomotion import BASE_VELOCITY, COMMAND_UNITS, GRAVITY, GYRO, LocomotionPolicy, PdJoint
from .spec import ActionSpec, AdoptSpec, InputTerm

_VECTOR_TERMS = {"base_ang_vel": GYRO, "projected_gravity": GRAVITY, "base_lin_vel": BASE_VELOCITY}
_JOINT_TERM_SUFFIXES = {
    "joint_pos": "",
    "joint_pos_rel": "",
    "joint_vel": "_velocity",
    "joint_vel_rel": "_velocity",
}
_COMMAND_TERMS = ("velocity_commands", "keyboard_velocity_commands")
_TERM_NAMES = (*_VECTOR_TERMS, *_JOINT_TERM_SUFFIXES, *_COMMAND_TERMS, "last_action", "gait_phase")
_GROUP_FLAGS = ("scale_first", "use_gym_history")
_QUADRUPED_MOTORS = [
    f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
]


class _ObservationTerm(Settings, frozen=True, kw_only=True):
    params: dict[str, Any] | None = None
    clip: Pair[float] | None = None
    scale: float | tuple[float, ...] | None = None
    history_length: Annotated[int, msgspec.Meta(ge=0, le=1024)] = 1


class _GaitPhaseParams(Settings, frozen=True, kw_only=True):
    period: Positive


class _VelocityRanges(Settings, frozen=True, kw_only=True):
    lin_vel_x: Pair[float]
    lin_vel_y: Pair[float]
    ang_vel_z: Pair[float]
    heading: Any = None


class _ActionTerm(Settings, frozen=True, kw_only=True):
    clip: tuple[Pair[str], ...] | None = None
    joint_names: Any = None
    joint_ids: tuple[int, ...] | None = None
    scale: float | tuple[float, ...] | None = None
    offset: float | tuple[float, ...] | None = None


class _DeployConfig(Settings, frozen=True, kw_only=True):
    """Gains are in the motors' order. The rest is in the policy's: joint i is motor `joint_ids_map[i]`."""

    joint_ids_map: tuple[int, ...]
    step_dt: Positive
    stiffness: tuple[NonNegative, ...]
    damping: tuple[NonNegative, ...]
    default_joint_pos: tuple[float, ...]
    commands: dict[str, dict[str, dict[str, Any]]] | None = None
    actions: dict[str, Any] = field(default_factory=dict)
    observations: dict[str, Any] = field(default_factory=dict)


def is_unitree_deploy(data: Mapping[str, Any]) -> bool:
    """Return whether a parsed YAML file is unitree_rl_lab's, and not a spec."""
    return "joint_ids_map" in data or "step_dt" in data


def read_unitree_deploy(data: Mapping[str, Any], info: ModelInfo) -> LocomotionPolicy:
    """Translate a parsed `deploy.yaml`. It numbers the motors, so their names come from the robot's model."""
    config = convert_settings(data, _DeployConfig)
    motors = _list_motors(info)
    _validate_lengths(config, len(motors), info)
    joints = [motors[index] for index in config.joint_ids_map]
    default_pose = dict(zip(joints, config.default_joint_pos, strict=True))
    with error_context("observations"):
        inputs, frame_count = _read_observations(config.observations, default_pose)
    with error_context("actions"):
        actions = _read_actions(config.actions, joints)
    if passive_joints := [name for name in joints if name not in actions.names]:
        raise BadInput(f"actions: no term drives {', '.join(passive_joints)}")
    has_commands = any(term.source == "command" for term in inputs)
    return LocomotionPolicy(
        spec=AdoptSpec(rate_hz=1 / config.step_dt, inputs=tuple(inputs), actions=actions, stack=frame_count),
        default_pose={name: default_pose[name] for name in motors if name in default_pose},
        driven_joints={
            name: PdJoint(stiffness, damping)
            for name, stiffness, damping in zip(motors, config.stiffness, config.damping, strict=True)
        },
        command_ranges=_read_command_ranges(config) if has_commands else (),
    )


def _list_motors(info: ModelInfo) -> list[str]:
    """Return the joints in the order of the model's actuators, or of its joints if it has none."""
    motors = [actuator.joint for actuator in info.actuators.values() if actuator.joint]
    motors = motors or [name for name, joint in info.joints.items() if not joint.is_coupled]
    # Models of Unitree's quadrupeds often start with the left leg, and the robots number the right one first.
    return _QUADRUPED_MOTORS if sorted(motors) == sorted(_QUADRUPED_MOTORS) else motors


def _validate_lengths(config: _DeployConfig, motor_count: int, info: ModelInfo) -> None:
    for key in ("stiffness", "damping"):
        if (count := len(getattr(config, key))) != motor_count:
            raise BadInput(f"{key} has {count} values, but {info.files[0].name} has {motor_count} motors")
    motor_indices = config.joint_ids_map
    if len(set(motor_indices)) < len(motor_indices) or not set(motor_indices) <= set(range(motor_count)):
        raise BadInput(
            f"joint_ids_map: expected distinct indices from 0 to {motor_count - 1}, got {list(motor_indices)}"
        )
    if len(config.default_joint_pos) != len(motor_indices):
        raise BadInput(
            f"default_joint_pos has {len(config.default_joint_pos)} values, expected {len(motor_indices)}"
        )


def _read_observations(
    observations: Mapping[str, Any], default_pose: Mapping[str, float]
) -> tuple[list[InputTerm], int]:
    """Return the terms, and the number of whole frames that are stacked. Each group feeds one model input."""
    entries = [value for name, value in observations.items() if name not in _GROUP_FLAGS]
    is_single_group = any(
        not isinstance(entry, dict) or "params" in entry or "scale" in entry for entry in entries
    )
    groups = [(None, observations)] if is_single_group else observations.items()
    terms = []
    stacks_frames = False
    for input_name, group in groups:
        scales_first = False
        for name, value in group.items():
            with error_context(name):
                if name == "scale_first":
                    scales_first = convert_settings(value, bool)
                    continue
                if name == "use_gym_history":
                    stacks_frames = convert_settings(value, bool)
                    continue
            if name not in _TERM_NAMES:
                raise make_unknown_name_error("observation term", name, _TERM_NAMES)
            with error_context(name):
                term = _read_term(name, convert_settings(value, _ObservationTerm), default_pose, scales_first)
            terms.append(msgspec.structs.replace(term, input=input_name))
    if not (stacks_frames and terms):
        return terms, 1
    return [msgspec.structs.replace(term, stack=1) for term in terms], terms[0].stack


def _read_term(
    name: str, term: _ObservationTerm, default_pose: Mapping[str, float], scales_first: bool
) -> InputTerm:
    params = term.params or {}
    fields: dict[str, Any] = {"source": "previous_action"}
    if name in _VECTOR_TERMS:
        fields = {"source": "robot", "names": _VECTOR_TERMS[name]}
    elif name in _JOINT_TERM_SUFFIXES:
        joint_ids = convert_settings(params.get("asset_cfg") or {}, dict[str, Any]).get("joint_ids")
        joints = _select_joints(list(default_pose), joint_ids if isinstance(joint_ids, list) else None)
        fields = {"source": "robot", "names": tuple(joint + _JOINT_TERM_SUFFIXES[name] for joint in joints)}
        if name == "joint_pos_rel":
            fields["offset"] = tuple(default_pose[joint] for joint in joints)
    elif name in _COMMAND_TERMS:
        fields = {"source": "command", "names": tuple(COMMAND_UNITS)}
    elif name == "gait_phase":
        fields = {"source": "clock", "period_s": convert_settings(params, _GaitPhaseParams).period}
    clip = term.clip
    if clip and scales_first and term.scale is not None:
        scales = np.unique(term.scale)
        if len(scales) > 1 or scales[0] <= 0:
            raise BadInput(f"scale_first with a clip needs one positive scale, got {term.scale}")
        clip = tuple((np.array(clip) / scales[0]).tolist())
    return InputTerm(**fields, clip=clip, scale=term.scale, stack=max(term.history_length, 1))


def _read_actions(terms: Mapping[str, Any], joints: Sequence[str]) -> ActionSpec:
    for name in terms:
        if name != "JointPositionAction":
            raise BadInput(f"unknown action term {name!r} (only JointPositionAction is supported)")
    if not terms:
        raise BadInput("needs JointPositionAction")
    term = convert_settings(terms["JointPositionAction"], _ActionTerm)
    names = _select_joints(joints, term.joint_ids)
    actions = ActionSpec(names=tuple(names), scale=term.scale, offset=term.offset or 0.0)
    if term.clip is None:
        return actions
    # The clip applies after the scale and the offset, and is infinite for the joints that have none.
    limits = [[text.replace(".inf", "inf") for text in pair] for pair in term.clip]
    try:
        lows, highs = np.array(limits, float).T.tolist()
    except ValueError:
        raise BadInput(f"clip: expected pairs of numbers, got {limits}") from None
    return msgspec.structs.replace(actions, low=tuple(lows), high=tuple(highs))


def _select_joints(joints: Sequence[str], joint_ids: Sequence[Any] | None) -> list[str]:
    if not joint_ids:
        return list(joints)
    indices = convert_settings(joint_ids, tuple[int, ...])
    if not set(indices) <= set(range(len(joints))):
        raise BadInput(f"joint_ids: expected indices from 0 to {len(joints) - 1}, got {list(indices)}")
    return [joints[index] for index in indices]


def _read_command_ranges(config: _DeployConfig) -> list[Range]:
    with error_context("commands: base_velocity: ranges"):
        data = (config.commands or {}).get("base_velocity", {}).get("ranges", {})
        ranges = convert_settings(data, _VelocityRanges)
    return [to_range(limits) for limits in (ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z)]
