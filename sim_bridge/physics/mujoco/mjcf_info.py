"""Describes a compiled MJCF model: its joints, links, actuators, sensors and keyframes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np

from ....core.errors import BadInput
from ..model import ActuatorInfo, JointInfo, LinkInfo, ModelInfo, Range, SensorInfo
from .ground import compute_ground_friction
from .spec_builder import Model

_SCALAR_JOINT_TYPES = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
_SENSOR_UNITS = {
    "m": "FRAMEPOS SUBTREECOM TENDONPOS TENDONLIMITPOS GEOMDIST GEOMFROMTO",
    "m/s": "VELOCIMETER FRAMELINVEL SUBTREELINVEL TENDONVEL TENDONLIMITVEL",
    "m/s^2": "ACCELEROMETER FRAMELINACC",
    "rad/s": "GYRO FRAMEANGVEL BALLANGVEL",
    "rad/s^2": "FRAMEANGACC",
    "N": "TOUCH FORCE TENDONACTFRC TENDONLIMITFRC",
    "N m": "TORQUE",
    "J": "E_KINETIC E_POTENTIAL",
    "s": "CLOCK",
}
_JOINT_SENSOR_UNITS = {"JOINTPOS": ("rad", "m"), "JOINTVEL": ("rad/s", "m/s"), "JOINTACTFRC": ("N m", "N")}


def describe_model(model: Model, files: tuple[Path, ...]) -> ModelInfo:
    """Return what a task file can refer to in `model`, all of whose elements have names."""
    if not model.njnt:
        raise BadInput("it has no joints, so nothing in it can move")
    joint_ids = np.flatnonzero(np.isin(model.jnt_type, _SCALAR_JOINT_TYPES)).tolist()
    coupled_ids = _find_coupled_joints(model)
    root_id = _find_robot_root(model)
    free_body_ids = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    links = {
        model.body(body_id).name: LinkInfo(
            mass_kg=float(model.body_mass[body_id]),
            root=model.body(model.body_rootid[body_id]).name,
            is_movable=bool(model.body_treeid[body_id] >= 0),
        )
        for body_id in range(1, model.nbody)
    }
    joint_addresses = {model.joint(joint_id).name: model.jnt_qposadr[joint_id] for joint_id in joint_ids}
    keyframes = {
        model.key(key_id).name: {name: float(qpos[address]) for name, address in joint_addresses.items()}
        for key_id, qpos in enumerate(model.key_qpos)
    }
    return ModelInfo(
        files=files,
        joints={
            model.joint(joint_id).name: _describe_joint(model, joint_id, joint_id in coupled_ids)
            for joint_id in joint_ids
        },
        links=links,
        root_link=model.body(root_id).name,
        has_free_base=root_id in free_body_ids,
        step_s=float(model.opt.timestep),
        gravity=tuple(model.opt.gravity.tolist()),
        ground_friction=compute_ground_friction(model),
        floor_height_m=_find_floor_height(model),
        sites=tuple(filter(None, (model.site(site_id).name for site_id in range(model.nsite)))),
        actuators={
            name: _describe_control(model, actuator_id, control_id)
            for name, actuator_id, control_id in list_controls(model)
        },
        sensors={model.sensor(index).name: _describe_sensor(model, index) for index in range(model.nsensor)},
        keyframes=keyframes,
    )


def list_controls(model: Model) -> Iterator[tuple[str, int, int]]:
    """Yield the name, the actuator id and the `ctrl` index of each control input."""
    for actuator_id in range(model.nactuator):
        name = model.actuator(actuator_id).name
        input_count = int(model.actuator_ctrlnum[actuator_id])
        for input_index in range(input_count):
            control_id = int(model.actuator_ctrladr[actuator_id]) + input_index
            yield (name if input_count == 1 else f"{name}_{input_index}"), actuator_id, control_id


def get_actuated_joint(model: Model, actuator_id: int) -> int | None:
    """Return the id of the hinge or slider that the actuator acts on directly, if any."""
    if model.actuator_trntype[actuator_id] not in _JOINT_TRANSMISSIONS:
        return None
    joint_id = int(model.actuator_trnid[actuator_id, 0])
    return joint_id if model.jnt_type[joint_id] in _SCALAR_JOINT_TYPES else None


def get_affine_parameters(model: Model, actuator_id: int) -> tuple[float, Range, float] | None:
    """Return (gain, (constant, per length), per velocity) if force = gain * input + an affine bias."""
    has_bias = model.actuator_biastype[actuator_id] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    has_no_bias = model.actuator_biastype[actuator_id] == int(mujoco.mjtBias.mjBIAS_NONE)
    has_fixed_gain = model.actuator_gaintype[actuator_id] == int(mujoco.mjtGain.mjGAIN_FIXED)
    if not (has_fixed_gain and (has_bias or has_no_bias)) or model.actuator_plugin[actuator_id] >= 0:
        return None
    constant, per_length, per_velocity = (model.actuator_biasprm[actuator_id, :3] * has_bias).tolist()
    return float(model.actuator_gainprm[actuator_id, 0]), (constant, per_length), per_velocity


def _describe_joint(model: Model, joint_id: int, is_coupled: bool) -> JointInfo:
    position_limits = _get_range(model.jnt_limited, model.jnt_range, joint_id)
    initial_position = float(model.qpos0[model.jnt_qposadr[joint_id]])
    if position_limits and not is_coupled:
        initial_position = min(max(initial_position, position_limits[0]), position_limits[1])
    return JointInfo(
        root=model.body(model.body_rootid[model.jnt_bodyid[joint_id]]).name,
        is_prismatic=bool(model.jnt_type[joint_id] == int(mujoco.mjtJoint.mjJNT_SLIDE)),
        position_limits=position_limits,
        max_torque=_compute_max_torque(model, joint_id),
        max_speed=None,
        friction=float(model.dof_frictionloss[model.jnt_dofadr[joint_id]]),
        initial_position=initial_position,
        is_coupled=is_coupled,
    )


def _compute_max_torque(model: Model, joint_id: int) -> float | None:
    """Return the tightest limit that the joint and its actuator put on the torque."""
    limits = [_get_range(model.jnt_actfrclimited, model.jnt_actfrcrange, joint_id)]
    for _, actuator_id, control_id in list_controls(model):
        if get_actuated_joint(model, actuator_id) != joint_id:
            continue
        gear = _get_gear(model, actuator_id)
        if model.actuator_forcelimited[actuator_id]:
            limits.append(gear * model.actuator_forcerange[actuator_id])
        parameters = get_affine_parameters(model, actuator_id)
        if parameters and parameters[1:] == ((0, 0), 0) and model.actuator_ctrllimited[control_id]:
            limits.append(gear * parameters[0] * model.actuator_ctrlrange[control_id])
    return min((float(np.abs(limit).max()) for limit in limits if limit is not None), default=None)


def _describe_control(model: Model, actuator_id: int, control_id: int) -> ActuatorInfo:
    """An input has a physical unit only if it is a joint's torque, or its target position or velocity."""
    limits = _get_range(model.actuator_ctrllimited, model.actuator_ctrlrange, control_id)
    joint_id = get_actuated_joint(model, actuator_id)
    if joint_id is None:
        return ActuatorInfo(None, "1", limits)
    joint = model.joint(joint_id)
    is_prismatic = joint.type[0] == int(mujoco.mjtJoint.mjJNT_SLIDE)
    position_unit, torque_unit = ("m", "N") if is_prismatic else ("rad", "N m")
    parameters = get_affine_parameters(model, actuator_id)
    integrates_input = model.actuator_dyntype[actuator_id] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    if parameters is None or _get_gear(model, actuator_id) != 1:
        return ActuatorInfo(joint.name, "1", limits)
    gain, (constant, per_length), per_velocity = parameters
    if constant == 0 and per_length == -gain and not integrates_input:
        joint_limits = _get_range(model.jnt_limited, model.jnt_range, joint_id)
        return ActuatorInfo(joint.name, position_unit, limits or joint_limits)
    if constant == 0 and (per_length == -gain or (per_length, per_velocity) == (0, -gain)):
        return ActuatorInfo(joint.name, f"{position_unit}/s", limits)
    if (gain, constant, per_length, per_velocity) == (1, 0, 0, 0):
        max_torque = _compute_max_torque(model, joint_id)
        return ActuatorInfo(
            joint.name, torque_unit, limits or ((-max_torque, max_torque) if max_torque else None)
        )
    return ActuatorInfo(joint.name, "1", limits)


def _describe_sensor(model: Model, sensor_id: int) -> SensorInfo:
    sensor_type = mujoco.mjtSensor(int(model.sensor_type[sensor_id])).name.removeprefix("mjSENS_")
    unit = next((unit for unit, types in _SENSOR_UNITS.items() if sensor_type in types.split()), "1")
    if sensor_type in _JOINT_SENSOR_UNITS:
        is_prismatic = model.jnt_type[model.sensor_objid[sensor_id]] == int(mujoco.mjtJoint.mjJNT_SLIDE)
        unit = _JOINT_SENSOR_UNITS[sensor_type][bool(is_prismatic)]
    size = int(model.sensor_dim[sensor_id])
    suffixes = tuple(f"_{index}" for index in range(size))
    if size == 1:
        suffixes = ("",)
    elif size == 3:
        suffixes = ("_x", "_y", "_z")
    elif sensor_type.endswith("QUAT"):
        suffixes = ("_w", "_x", "_y", "_z")
    return SensorInfo(int(model.sensor_adr[sensor_id]), suffixes, unit)


def _find_floor_height(model: Model) -> float | None:
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    is_level = (model.geom_quat[:, 1:3] == 0).all(axis=1)
    heights = (
        model.geom_pos[is_plane & is_level, 2] + model.body_pos[model.geom_bodyid[is_plane & is_level], 2]
    )
    return float(heights.min()) if heights.size else None


def _find_robot_root(model: Model) -> int:
    """Return the root body of the tree with the most actuators, and then with the most joints."""
    joint_counts = Counter(model.body_rootid[model.jnt_bodyid].tolist())
    actuator_counts: Counter[int] = Counter()
    for actuator_id, (target_id, _) in enumerate(model.actuator_trnid.tolist()):
        if model.actuator_trntype[actuator_id] in _JOINT_TRANSMISSIONS:
            actuator_counts[int(model.body_rootid[model.jnt_bodyid[target_id]])] += 1
        elif model.actuator_trntype[actuator_id] == int(mujoco.mjtTrn.mjTRN_SITE):
            actuator_counts[int(model.body_rootid[model.site_bodyid[target_id]])] += 1
    return int(max(joint_counts, key=lambda root_id: (actuator_counts[root_id], joint_counts[root_id])))


def _find_coupled_joints(model: Model) -> set[int]:
    """Return the joints that an equality or a tendon ties to others."""
    joint_ids: set[int] = set()
    body_groups: list[list[int]] = []
    for equality_id, equality_type in enumerate(model.eq_type.tolist()):
        object_ids = [model.eq_obj1id[equality_id], model.eq_obj2id[equality_id]]
        if equality_type == int(mujoco.mjtEq.mjEQ_JOINT):
            joint_ids.update(map(int, object_ids))
        elif equality_type in (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)):
            joins_sites = model.eq_objtype[equality_id] == int(mujoco.mjtObj.mjOBJ_SITE)
            body_groups.append(model.site_bodyid[object_ids] if joins_sites else object_ids)
    for address, wrap_count in zip(model.tendon_adr, model.tendon_num, strict=True):
        wrap_types = model.wrap_type[address : address + wrap_count]
        wrap_ids = model.wrap_objid[address : address + wrap_count]
        joint_ids.update(wrap_ids[wrap_types == int(mujoco.mjtWrap.mjWRAP_JOINT)].tolist())
        body_groups.append(model.site_bodyid[wrap_ids[wrap_types == int(mujoco.mjtWrap.mjWRAP_SITE)]])
    for body_ids in filter(len, body_groups):
        chains = [_list_ancestors(model, int(body_id)) for body_id in body_ids]
        loop_body_ids = set.union(*chains) - set.intersection(*chains)
        joint_ids.update(np.flatnonzero(np.isin(model.jnt_bodyid, list(loop_body_ids))).tolist())
    return joint_ids


def _list_ancestors(model: Model, body_id: int) -> set[int]:
    ancestors = set()
    while body_id:
        ancestors.add(body_id)
        body_id = int(model.body_parentid[body_id])
    return ancestors


def _get_gear(model: Model, actuator_id: int) -> float:
    return float(model.actuator_gear[model.actuator_outadr[actuator_id], 0])


def _get_range(is_limited: Model, ranges: Model, index: int) -> Range | None:
    return (float(ranges[index, 0]), float(ranges[index, 1])) if is_limited[index] else None
