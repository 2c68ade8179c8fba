"""Settings that modify a task when it is loaded. Commands that simulate declare them by these types."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ...core.config.types import Settings, describe_field
from ...core.pipeline.injection import Magnitude

DYNAMICS_KEYS = ("mass_scale", "motor_scale", "joint_friction_scale", "ground_friction", "push_force_n")
"""The options that fix a physical quantity of a task file, in place of its randomization."""

type Engine = Literal["mujoco", "pybullet"]
type EngineSetting = Annotated[
    Engine | None, describe_field("physics engine for a task file, mujoco or pybullet; default: the file's")
]
type DynamicsNoise = Annotated[
    Magnitude, describe_field("standard deviation of the process noise on the state, per base period")
]
type HeldCommands = Annotated[
    dict[str, float],
    Meta(description="hold a command at a value, such as vx=0.5", extra={"repeatable": True}),
]
type _Factor = Annotated[float, Meta(ge=1e-3, le=1e3)]
type _Coefficient = Annotated[float, Meta(ge=0, le=1e3)]
type MassScale = Annotated[_Factor | None, describe_field("fix the factor on every moving link's mass")]
type MotorScale = Annotated[_Factor | None, describe_field("fix the factor on every motor's strength")]
type JointFrictionScale = Annotated[
    _Coefficient | None, describe_field("fix the factor on every listed joint's dry friction")
]
type GroundFriction = Annotated[_Coefficient | None, describe_field("fix the ground's friction coefficient")]
type PushForce = Annotated[Magnitude | None, describe_field("fix the force of every push; 0 disables them")]


class TaskOptions(Settings, frozen=True, kw_only=True):
    """The defaults leave a task as it is defined."""

    dynamics_noise: DynamicsNoise = 0.0
    engine: EngineSetting = None
    command: HeldCommands = field(default_factory=dict)
    mass_scale: MassScale = None
    motor_scale: MotorScale = None
    joint_friction_scale: JointFrictionScale = None
    ground_friction: GroundFriction = None
    push_force_n: PushForce = None

    @property
    def fixed_dynamics(self) -> dict[str, float]:
        """The values of those `DYNAMICS_KEYS` that are set."""
        return {key: value for key in DYNAMICS_KEYS if (value := getattr(self, key)) is not None}


DEFAULT_OPTIONS = TaskOptions()
