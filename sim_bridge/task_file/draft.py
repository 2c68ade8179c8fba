"""Drafts a commented task file for a model."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import BadInput
from ..physics.backend import Base, ModelOverrides, SimulationConfig
from ..physics.model import JointInfo, ModelInfo
from ..physics.mujoco.compiler import RobotModel, compile_model
from ..physics.mujoco.step_size import sample_inverse_mass_matrices
from ..physics.randomization import RandomizationRanges
from ..physics.urdf.robot import UrdfRobot
from .yaml_writer import format_entry, format_model_path, round_significant

_TARGET_RATE_HZ = 50
_PREFERRED_KEYFRAMES = ("home", "stand")
_SUPPORT_LINK_PATTERN = re.compile("foot|feet|toe|ankle|calf|shank|shin|knee|wheel|leg", re.IGNORECASE)
_SERVO_BANDWIDTH_RAD_S = 250
"""Bounds the estimated gains, so that they are stable at steps of about a millisecond."""
_TRIAL_ROTOR_INERTIA = 1e-8
_DEFAULT_ROTOR_INERTIA = 1e-3
_DEFAULT_MAX_ACCELERATION = 100
_DEFAULT_MAX_SPEED = 20
_MAX_PLAUSIBLE_SPEED = 100
"""A velocity limit above this is taken for an exporter's placeholder."""

_ACTUATOR_COMMENT = """\
Each action is the control of the model's own actuator. A joint that is not listed is locked.
For a PD servo in its place, write {drive: position, stiffness: 40, damping: 1}."""
_ESTIMATE_COMMENT = """\
A joint that is not listed is locked. The gains, and any limit given here, are estimates: replace
them with the motors' own, and add each motor's rotor_inertia, which allows longer physics steps."""
_FREE_BASE_EXAMPLES = """# To follow a velocity command, and to end an episode at a fall:
# commands: {vx: {unit: m/s, low: -1, high: 1}}
# reward: [{of: base_forward_speed, target: vx, shape: bell, width: 0.5}]
# stay_within: {gravity_z: [-1.1, -0.5]}
"""


def draft_task_file(model: RobotModel, model_reference: str, task_path: Path, base: Base | None) -> str:
    """Return the text of a task file at `task_path` that runs as it is. `base` overrides the guess."""
    info = model.info
    base = base or _guess_base(model)
    is_free = base == "free" if base else info.has_free_base
    parts = [
        "# Drafted by `ontick init`. It runs as it is; edit the reward to say what the robot should do.\n",
        format_entry("model", format_model_path(model_reference, task_path)),
    ]
    if base:
        parts.append(
            format_entry("base", base, "free stands the robot on the ground; fixed bolts it to the world.")
        )
    if info.keyframes:
        keyframe = next(
            (name for name in _PREFERRED_KEYFRAMES if name in info.keyframes), next(iter(info.keyframes))
        )
        parts.append(
            format_entry("keyframe", keyframe, f"The start pose, one of: {', '.join(info.keyframes)}")
        )
    steps_per_tick = max(1, round(1 / _TARGET_RATE_HZ / info.step_s))
    rate_hz = round_significant(1 / (steps_per_tick * info.step_s), digits=12)
    parts.append(format_entry("base_rate_hz", rate_hz, "The policy's rate."))
    parts.append(format_entry("episode_s", 10) + "\n")
    if info.actuators:
        joints, actuators = _use_model_actuators(info)
    else:
        joints, actuators = _estimate_drives(model, base), {}
    if joints:
        parts.append(
            format_entry("joints", joints, _ACTUATOR_COMMENT if info.actuators else _ESTIMATE_COMMENT)
        )
    if actuators:
        parts.append(
            format_entry("actuators", actuators, "Actuators that are not the only one on a hinge or slider.")
        )
    if is_free or not joints:
        parts.append(format_entry("imu", {"link": info.root_link, "observe": ["gyro", "gravity"]}))
    parts.append("\n" + format_entry("alive", 1))
    if joints:
        term = {"of": "*_offset", "shape": "squared", "weight": -0.1}
        parts.append(format_entry("reward", [term], "A placeholder: stay near the start pose."))
    parts.append(_FREE_BASE_EXAMPLES if is_free else _format_fixed_base_examples(info))
    return "".join(parts)


def _guess_base(model: RobotModel) -> Base | None:
    """URDF rarely says whether a robot is mobile. One with two feet, legs or wheels is taken to be."""
    if not isinstance(model, UrdfRobot):
        return None
    support_count = sum(bool(_SUPPORT_LINK_PATTERN.search(name)) for name in model.links)
    can_stand = model.root_link != "world" and any(link.collisions for link in model.links.values())
    return "free" if can_stand and (model.has_floating_root or support_count >= 2) else "fixed"


def _use_model_actuators(info: ModelInfo) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `joints` and the `actuators`. Driven joints come first, in the order of the actuators."""
    actuated_joints = [actuator.joint for actuator in info.actuators.values()]
    joints: dict[str, Any] = {}
    actuators: dict[str, Any] = {}
    for name, actuator in info.actuators.items():
        default_limit = math.pi if actuator.unit == "rad" else 1.0
        limits = {} if actuator.control_limits else {"targets": [-default_limit, default_limit]}
        if actuator.joint and actuated_joints.count(actuator.joint) == 1:
            joints[actuator.joint] = {"drive": "actuator", **limits}
        else:
            actuators[name] = limits
    robot_roots = {info.root_link, *(info.joints[name].root for name in actuated_joints if name)}
    for name, joint in info.joints.items():
        if name not in joints and joint.root in robot_roots:
            joints[name] = {}
    return joints, actuators


def _estimate_drives(model: RobotModel, base: Base | None) -> dict[str, Any]:
    info = model.info
    names = [
        name for name, joint in info.joints.items() if joint.root == info.root_link and not joint.is_coupled
    ]
    if not names:
        raise BadInput(f"{model.path.name} has no hinge, slider or actuator that a policy could drive")
    config = SimulationConfig(
        joints=tuple(names),
        drives=(),
        overrides=ModelOverrides(rotor_inertias=dict.fromkeys(names, _TRIAL_ROTOR_INERTIA)),
        base=base,
        keyframe=None,
        self_collision=False,
        max_step_s=info.step_s,
        frames=(),
        measures_contacts=False,
        measures_torques=False,
        measures_sensors=False,
        randomization=RandomizationRanges({}),
        pushed_link=None,
    )
    compiled = compile_model(model, config)
    inverse_masses = np.array(
        list(sample_inverse_mass_matrices(compiled.model, compiled.initial_data, info, names))
    )
    # A joint is lightest when the others are free, and heaviest when they are held.
    min_inertias = 1 / np.diagonal(inverse_masses, axis1=1, axis2=2).max(axis=0)
    max_inertias = np.diagonal(np.linalg.inv(inverse_masses), axis1=1, axis2=2).max(axis=0)
    return {
        name: _estimate_drive(info.joints[name], min_inertia, max_inertia)
        for name, min_inertia, max_inertia in zip(
            names, min_inertias.tolist(), max_inertias.tolist(), strict=True
        )
    }


def _estimate_drive(joint: JointInfo, min_inertia: float, max_inertia: float) -> dict[str, Any]:
    """Return a position servo for a joint with limits, and a velocity drive for one without."""
    missing_values: dict[str, float] = {}
    if min_inertia < 10 * _TRIAL_ROTOR_INERTIA:
        missing_values["rotor_inertia"] = _DEFAULT_ROTOR_INERTIA
        min_inertia += _DEFAULT_ROTOR_INERTIA
        max_inertia += _DEFAULT_ROTOR_INERTIA
    max_torque = joint.max_torque
    if max_torque is None:
        max_torque = missing_values["max_torque"] = round_significant(
            _DEFAULT_MAX_ACCELERATION * max_inertia, digits=2
        )
    has_limits = joint.position_limits is not None and bool(np.isfinite(joint.position_limits).all())
    if (joint.max_speed or 0) > _MAX_PLAUSIBLE_SPEED or not (joint.max_speed or has_limits):
        missing_values["max_speed"] = _DEFAULT_MAX_SPEED
    if not has_limits:
        return {"drive": "velocity", **missing_values, "observe": ["velocity"]}
    if not joint.is_prismatic and np.ptp(joint.position_limits or ()) > 2 * math.tau:
        missing_values["max_offset"] = 3.14
    saturation_error = 0.02 if joint.is_prismatic else 0.25
    stiffness = min(max_torque / saturation_error, min_inertia * _SERVO_BANDWIDTH_RAD_S**2)
    damping = min(math.sqrt(stiffness * max_inertia), min_inertia * _SERVO_BANDWIDTH_RAD_S)
    gains = {
        "stiffness": round_significant(stiffness, digits=2),
        "damping": round_significant(damping, digits=2),
    }
    return {"drive": "position", **gains, **missing_values}


def _format_fixed_base_examples(info: ModelInfo) -> str:
    tip = [name for name, link in info.links.items() if link.root == info.root_link][-1]
    reward = [{"of": f"{tip}_z", "target": "z", "shape": "absolute", "weight": -1}]
    lines = (
        format_entry("links", [tip])
        + "commands: {z: {unit: m, low: 0, high: 0.5}}\n"
        + format_entry("reward", reward)
    )
    return "# To bring a link to a commanded height:\n" + "".join(
        f"# {line}\n" for line in lines.splitlines()
    )
