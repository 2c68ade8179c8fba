"""Compiles a model file and a task's settings into the MuJoCo model that is simulated."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np

from ....core.logger import logger
from ..backend import SimulationConfig
from ..model import ModelInfo
from ..urdf.robot import UrdfRobot
from .drives import add_drives
from .mjcf import MjcfModel
from .model_overrides import add_rotor_bodies, apply_overrides
from .sensors import add_state_sensors
from .spec_builder import PREFIX, Data, Model, Spec, compile_spec
from .step_size import compute_stable_step
from .urdf_spec import create_urdf_spec, finalize_urdf_model, set_urdf_constraint_stiffness

type RobotModel = UrdfRobot | MjcfModel


class CompiledModel(NamedTuple):
    """A model whose timestep is the longest that the task allows."""

    model: Model
    initial_data: Data
    """The keyframe or the reference pose, before a task's `start` is applied."""
    info: ModelInfo
    config: SimulationConfig
    starts_on_ground: bool
    """Whether a free base is lowered onto the ground, in place of keeping its height above it."""
    is_urdf: bool


def compile_model(
    source: RobotModel, config: SimulationConfig, *, explicit_damping: bool = False
) -> CompiledModel:
    """Compile `source`. With `explicit_damping`, the timestep is also stable for the joints' own damping."""
    is_urdf = isinstance(source, UrdfRobot)
    spec = create_urdf_spec(source, config) if isinstance(source, UrdfRobot) else source.create_spec(config)
    add_drives(spec, config)
    add_rotor_bodies(spec, config.overrides)
    add_state_sensors(spec, source.info, config)
    model = compile_spec(spec)
    if config.self_collision:
        _exclude_permanent_contacts(spec, model, _create_initial_data(source, model, config), source.info)
        model = compile_spec(spec)
    if isinstance(source, UrdfRobot):
        finalize_urdf_model(model, source)
    apply_overrides(model, config.overrides)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    data = _create_initial_data(source, model, config)
    model.opt.timestep = compute_stable_step(model, data, source.info, config, explicit_damping)
    _set_added_constraint_stiffness(model)
    if is_urdf:
        set_urdf_constraint_stiffness(model)
    starts_on_ground = (is_urdf or config.base == "free") and config.keyframe is None
    return CompiledModel(model, data, source.info, config, starts_on_ground, is_urdf)


def _create_initial_data(source: RobotModel, model: Model, config: SimulationConfig) -> Data:
    data = mujoco.MjData(model)
    if isinstance(source, MjcfModel) and config.keyframe:
        source.copy_keyframe(config.keyframe, model, data)
        return data
    for joint_id in range(model.njnt):
        if joint := source.info.joints.get(model.joint(joint_id).name):
            data.qpos[model.jnt_qposadr[joint_id]] = joint.initial_position
    return data


def _set_added_constraint_stiffness(model: Model) -> None:
    """Use the shortest time constant that is stable. It removes a velocity error in one step."""
    for equality_id in range(model.neq):
        if model.eq(equality_id).name.startswith(PREFIX):
            model.eq_solref[equality_id] = 2 * model.opt.timestep, 1
    for tendon_id in range(model.ntendon):
        if model.tendon(tendon_id).name.startswith(PREFIX):
            # Negative values give the stiffness and the damping directly.
            model.tendon_solref_fri[tendon_id] = model.tendon_solref_lim[tendon_id] = (
                0,
                -1 / model.opt.timestep,
            )


def _exclude_permanent_contacts(spec: Spec, model: Model, data: Data, info: ModelInfo) -> None:
    """Exclude the pairs of links that are adjacent, or whose convex hulls overlap in the reference pose."""
    # MuJoCo excludes a parent and its child itself, unless the parent is fixed to the world.
    static_ids = np.flatnonzero(model.body_weldid == 0)[1:].tolist()
    parent_weld_ids = model.body_weldid[model.body_parentid[model.body_weldid]]
    child_ids = np.flatnonzero((model.body_weldid != 0) & (parent_weld_ids == 0)).tolist()
    adjacent_pairs = {tuple(sorted(pair)) for pair in itertools.product(static_ids, child_ids)}
    mujoco.mj_fwdPosition(model, data)
    contact_pairs = np.sort(model.geom_bodyid[data.contact.geom], axis=1).tolist()
    overlapping_pairs = {tuple(pair) for pair in contact_pairs if 0 not in pair} - adjacent_pairs
    for first_id, second_id in sorted(adjacent_pairs | overlapping_pairs):
        spec.add_exclude(bodyname1=model.body(first_id).name, bodyname2=model.body(second_id).name)
    if overlapping_pairs:
        pairs = (
            " and ".join(model.body(body_id).name for body_id in pair) for pair in sorted(overlapping_pairs)
        )
        logger.warning(
            "%s: these links overlap in the reference pose, so do not collide: %s",
            info.files[0].name,
            "; ".join(pairs),
        )
