"""Writes an episode's sampled dynamics into one simulation of a batch."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from ....core.errors import BadInput
from ..actuators import ModelActuator, VelocityDrive
from ..randomization import RandomizationSample
from .compiler import CompiledModel
from .drives import get_drive_name
from .ground import find_colliding_geoms, find_ground_geoms, find_ground_pairs
from .mjcf_info import get_actuated_joint, list_controls
from .spec_builder import get_body_name


class _ScaledField(NamedTuple):
    """Rows of a model field, each multiplied by one value of a sample's array."""

    name: str
    rows: list[int]
    sample_field: str
    sample_indices: list[int]


class Randomizer:
    """Gives a field per-simulation values only if the task randomizes it."""

    def __init__(self, compiled: CompiledModel, batch: Any) -> None:
        self._compiled = compiled
        self._model = model = compiled.model
        self._batch = batch
        self._fields: dict[str, _ScaledField] = {}
        ranges = compiled.config.randomization
        for index, link in enumerate(ranges.mass_scales):
            for name in ("body_mass", "body_inertia"):
                self._add_row(name, model.body(get_body_name(link)).id, "mass_scales", index)
        if ranges.joint_friction_scales:
            for index, joint in enumerate(compiled.config.joints):
                self._add_row(
                    "dof_frictionloss", model.joint(joint).dofadr[0], "joint_friction_scales", index
                )
        if ranges.motor_scales:
            self._add_motor_rows()
        if ranges.ground_friction:
            self._find_friction_rows()

    def apply(self, env_index: int, sample: RandomizationSample) -> None:
        """Set simulation `env_index` to the model's values times the sample's scales."""
        for field in self._fields.values():
            nominal_values = getattr(self._model, field.name)[field.rows]
            scales = getattr(sample, field.sample_field)[field.sample_indices]
            self._batch.expand(field.name)[env_index, field.rows] = (nominal_values.T * scales).T
        if sample.ground_friction is not None:
            friction = sample.ground_friction * self._friction_scales
            self._batch.expand("geom_friction")[env_index, self._friction_geom_ids, 0] = friction
            if self._friction_pair_ids.size:
                self._batch.expand("pair_friction")[env_index, self._friction_pair_ids, :2] = (
                    sample.ground_friction
                )
        if "body_mass" in self._fields:
            self._batch.set_const([env_index])

    def _add_row(self, name: str, row: int, sample_field: str, sample_index: int) -> None:
        field = self._fields.setdefault(name, _ScaledField(name, [], sample_field, []))
        field.rows.append(int(row))
        field.sample_indices.append(sample_index)

    def _add_motor_rows(self) -> None:
        model = self._model
        actuator_ids = {name: actuator_id for name, actuator_id, _ in list_controls(model)}
        linear_gains = (int(mujoco.mjtGain.mjGAIN_FIXED), int(mujoco.mjtGain.mjGAIN_AFFINE))
        linear_biases = (int(mujoco.mjtBias.mjBIAS_NONE), int(mujoco.mjtBias.mjBIAS_AFFINE))
        for index, drive in enumerate(self._compiled.config.drives):
            if isinstance(drive, VelocityDrive):
                tendon_id = model.tendon(get_drive_name(drive.joint)).id
                self._add_row("tendon_frictionloss", tendon_id, "motor_scales", index)
                continue
            name = drive.name if isinstance(drive, ModelActuator) else get_drive_name(drive.joint)
            actuator_id = actuator_ids[name]
            if (
                model.actuator_gaintype[actuator_id] not in linear_gains
                or model.actuator_biastype[actuator_id] not in linear_biases
                or model.actuator_plugin[actuator_id] >= 0
            ):
                raise BadInput(f"randomise: motors: actuator {name!r} is not affine, so it cannot be scaled")
            for field_name in ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
                self._add_row(field_name, actuator_id, "motor_scales", index)
            if (joint_id := get_actuated_joint(model, actuator_id)) is not None:
                self._add_row("jnt_actfrcrange", joint_id, "motor_scales", index)

    def _find_friction_rows(self) -> None:
        """A contact takes the friction of its higher-priority geom, or the larger of the two."""
        model = self._model
        ground_ids = find_ground_geoms(model)
        min_priority = model.geom_priority[ground_ids].min(initial=np.iinfo(np.int32).max)
        geom_ids = [
            geom_id for geom_id in find_colliding_geoms(model) if model.geom_priority[geom_id] >= min_priority
        ]
        self._friction_geom_ids = geom_ids
        # A URDF link's coefficient multiplies the ground's.
        self._friction_scales = model.geom_friction[geom_ids, 0] if self._compiled.is_urdf else 1.0
        self._friction_pair_ids = find_ground_pairs(model)
