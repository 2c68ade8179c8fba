"""The physical quantities of a task file: those that replace the model's, and that an evaluation can fix."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...core.errors import BadInput, error_context
from ...core.pipeline.injection import to_range
from ..physics.backend import ModelOverrides
from ..physics.model import ModelInfo
from ..physics.randomization import PushConfig
from .patterns import expand_keys
from .schema import JointConfig, PushesConfig, TaskFile

RANDOMIZATION_KEYS = {
    "mass_scale": "mass",
    "motor_scale": "motors",
    "joint_friction_scale": "joint_friction",
    "ground_friction": "ground_friction",
}
"""The key under `randomise` that each option replaces."""


def resolve_overrides(
    task_file: TaskFile, info: ModelInfo, joints: Mapping[str, JointConfig]
) -> ModelOverrides:
    """Return the values that `masses` and the entries of `joints` give in place of the model's."""

    def collect_values(key: str) -> dict[str, float]:
        return {name: value for name, joint in joints.items() if (value := getattr(joint, key)) is not None}

    with error_context("masses"):
        links = [name for name, link in info.links.items() if link.mass_kg]
        masses_kg = expand_keys(task_file.masses, links, "link with a mass")
    rotor_couplings = collect_values("rotor_coupling")
    for name in rotor_couplings:
        if info.joints[name].is_prismatic:
            raise BadInput(f"joints: {name}: rotor_coupling applies only to a hinge")
    return ModelOverrides(
        masses_kg=masses_kg,
        frictions=collect_values("friction"),
        viscous_frictions=collect_values("viscous_friction"),
        rotor_inertias=collect_values("rotor_inertia"),
        rotor_couplings=rotor_couplings,
    )


def fix_dynamics(task_file: TaskFile, values: Mapping[str, float]) -> TaskFile:
    """Return `task_file` with `values`, by the names in `DYNAMICS_KEYS`, in place of its ranges."""
    ranges = {key: values[name] for name, key in RANDOMIZATION_KEYS.items() if name in values}
    task_file = replace(task_file, randomise=replace(task_file.randomise, **ranges))
    force_n = values.get("push_force_n")
    if force_n is None:
        return task_file
    pushes = replace(task_file.pushes or PushesConfig(force_n=force_n), force_n=force_n)
    pushes = replace(pushes, every_s=limit_push_interval(pushes.every_s, task_file.episode_s))
    return replace(task_file, pushes=pushes if force_n else None)


def limit_push_interval(every_s: float, episode_s: float) -> float:
    """Return an `every_s` at which each episode gets a push. The first comes within 1.5 times that."""
    return min(every_s, episode_s / 2)


def create_push_config(task_file: TaskFile, *, is_force_fixed: bool) -> PushConfig | None:
    """Return the pushes' settings, or None if there are no pushes."""
    if not (pushes := task_file.pushes):
        return None
    min_force_n = pushes.force_n if is_force_fixed else 0.0
    return PushConfig(pushes.force_n, pushes.length_s, pushes.every_s, min_force_n)


def get_nominal_dynamics(
    task_file: TaskFile, info: ModelInfo, joints: Mapping[str, JointConfig], *, has_ground: bool
) -> dict[str, float]:
    """Return `Task.nominal_dynamics`."""
    nominal_values = {"mass_scale": 1.0, "motor_scale": 1.0}
    if any(
        info.joints[name].friction if joint.friction is None else joint.friction
        for name, joint in joints.items()
    ):
        nominal_values["joint_friction_scale"] = 1.0
    if has_ground:
        friction = task_file.randomise.ground_friction
        low, high = to_range(info.ground_friction if friction is None else friction)
        nominal_values["ground_friction"] = (low + high) / 2
    return nominal_values | {"push_force_n": 0.0}
