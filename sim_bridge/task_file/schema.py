"""The keys of a task file. See `docs/task-files.md`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from ...core.config.types import (
    Duration,
    Fraction,
    NonNegative,
    Pair,
    Positive,
    Rate,
    Settings,
    describe_field,
)
from ...core.errors import BadInput
from ...core.policy.channels import Name
from ..environment.options import Engine
from ..physics.backend import Base

type Scale = Positive | Pair[Positive]
type FrictionScale = NonNegative | Pair[NonNegative]
type Names = str | tuple[str, ...]

MIN_PUSH_INTERVAL_S = 0.1

_DRIVE_KEYS = {
    None: (),
    "torque": ("max_torque", "max_speed", "strength"),
    "velocity": ("max_torque", "max_speed"),
    "position": ("max_torque", "max_speed", "stiffness", "damping", "targets", "max_offset"),
    "duty": ("stall_torque", "no_load_speed", "deadband"),
    "actuator": ("targets", "max_offset", "strength"),
}


class JointConfig(Settings, frozen=True, kw_only=True):
    """A joint's observations and its drive. For a prismatic joint, read N and m for N m and rad."""

    observe: Annotated[
        tuple[Literal["position", "velocity", "cos", "sin", "torque", "acceleration"], ...],
        describe_field("the joint's signals that the policy observes"),
    ] = (
        "position",
        "velocity",
    )
    drive: Annotated[
        Literal["torque", "velocity", "position", "duty", "actuator"] | None,
        describe_field("what the joint's action is; null for a passive joint"),
    ] = None
    max_torque: Annotated[Positive | None, describe_field("torque limit in N m; default: the model's")] = None
    max_speed: Annotated[Positive | None, describe_field("velocity limit in rad/s; default: the model's")] = (
        None
    )
    stiffness: Annotated[Positive | None, describe_field("position drive: proportional gain in N m/rad")] = (
        None
    )
    damping: Annotated[NonNegative | None, describe_field("position drive: derivative gain in N m s/rad")] = (
        None
    )
    targets: Annotated[
        Pair[float] | None,
        describe_field("position or actuator drive: the action's range; default: the model's"),
    ] = None
    max_offset: Annotated[
        Positive | None,
        describe_field("position or actuator drive: largest distance of a target from the default pose"),
    ] = None
    stall_torque: Annotated[
        Positive | None, describe_field("duty drive: torque in N m at full duty and zero velocity")
    ] = None
    no_load_speed: Annotated[
        Positive | None, describe_field("duty drive: velocity in rad/s at full duty and no load")
    ] = None
    deadband: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        describe_field("duty drive: largest duty that produces no torque"),
    ] = None
    rotor_inertia: Annotated[
        NonNegative | None,
        describe_field("the motor's inertia at the joint, in kg m^2; replaces the model's armature"),
    ] = None
    rotor_coupling: Annotated[
        Fraction | None,
        describe_field("the fraction of rotor_inertia that turns with the link, as a direct drive's does"),
    ] = None
    strength: Annotated[
        Positive | None, describe_field("torque or actuator drive: the delivered torque over the nominal one")
    ] = None
    friction: Annotated[NonNegative | None, describe_field("dry friction in N m; default: the model's")] = (
        None
    )
    viscous_friction: Annotated[
        NonNegative | None, describe_field("the joint's own damping in N m s/rad; default: the model's")
    ] = None

    def __post_init__(self) -> None:
        if self.rotor_coupling is not None and self.rotor_inertia is None:
            raise BadInput("rotor_coupling needs rotor_inertia")
        for key in sorted({key for keys in _DRIVE_KEYS.values() for key in keys}):
            if getattr(self, key) is not None and key not in _DRIVE_KEYS[self.drive]:
                raise BadInput(f"{key} does not apply to drive: {self.drive or 'null'}")


class ActuatorConfig(Settings, frozen=True, kw_only=True):
    """An MJCF actuator whose control is an action."""

    targets: Annotated[
        Pair[float] | None, describe_field("the action's range; default: the actuator's ctrlrange")
    ] = None


class ImuConfig(Settings, frozen=True, kw_only=True):
    """An inertial measurement unit at a link's origin or at a site."""

    link: Annotated[str, describe_field("the link or MJCF site that carries it")]
    observe: Annotated[
        tuple[str, ...],
        describe_field("any of gyro, accelerometer, gravity and pitch, or single axes such as gyro_z"),
    ] = ("gyro", "accelerometer")


class CommandConfig(Settings, frozen=True, kw_only=True):
    """A set-point. Training and evaluation draw it uniformly from its range."""

    unit: Annotated[Name, describe_field("its unit, such as m/s")]
    low: Annotated[float, describe_field("lower bound")]
    high: Annotated[float, describe_field("upper bound")]
    default: Annotated[float, describe_field("its value when no set-point is streamed")] = 0.0
    hold_s: Annotated[float, Meta(ge=1e-3, le=1e9), describe_field("time between draws")] = 5.0


class ClockConfig(Settings, frozen=True, kw_only=True):
    """A gait clock."""

    period_s: Annotated[Duration, describe_field("duration of one cycle")]
    offset: Annotated[Fraction, describe_field("phase at the start, as a fraction of the period")] = 0.0
    policy_input: Annotated[
        bool, describe_field("a trained policy keeps this time itself, so that the robot need not report it")
    ] = False


class RewardTerm(Settings, frozen=True, kw_only=True):
    """One term of the reward: `weight * shape(e)`, where `e = (of - target_scale * target) / width`."""

    of: Annotated[Names, describe_field("a signal, a list of signals, or a pattern")]
    target: Annotated[Names, describe_field("a number or a signal, or a list of them")] = "0"
    target_scale: Annotated[float, describe_field("multiplies the target")] = 1.0
    shape: Annotated[
        Literal["linear", "absolute", "squared", "bell"],
        describe_field("e, |e|, e^2 or exp(-e^2); for a list, the sum of e or the Euclidean norm"),
    ] = "linear"
    width: Annotated[Positive, describe_field("divides the error")] = 1.0
    weight: Annotated[float, describe_field("multiplies the term")] = 1.0


class PushesConfig(Settings, frozen=True, kw_only=True):
    """Horizontal pushes at random times."""

    force_n: Annotated[Positive, describe_field("largest force")]
    length_s: Annotated[Duration, describe_field("duration of a push")] = 0.1
    every_s: Annotated[
        float, Meta(ge=MIN_PUSH_INTERVAL_S, le=1e9), describe_field("mean pause between pushes")
    ] = 3.0
    link: Annotated[str | None, describe_field("the link that is pushed; default: the heaviest")] = None


class RandomizationConfig(Settings, frozen=True, kw_only=True):
    """Domain randomization. A `[low, high]` range is sampled for each episode."""

    mass: Annotated[
        Scale | dict[str, Scale], describe_field("factor on each link's mass, or {link: factor}")
    ] = 1.0
    motors: Annotated[
        Scale | dict[str, Scale], describe_field("factor on each motor's strength, or {action: factor}")
    ] = 1.0
    joint_friction: Annotated[
        FrictionScale | dict[str, FrictionScale],
        describe_field("factor on each joint's friction, or {joint: factor}"),
    ] = 1.0
    ground_friction: Annotated[
        NonNegative | Pair[NonNegative] | None,
        describe_field("the ground's friction coefficient; default: the model's"),
    ] = None


class TaskFile(Settings, frozen=True, kw_only=True):
    """A task that is built from a URDF or MJCF model. Paths are relative to the task file."""

    model: Annotated[str, describe_field("the URDF or MJCF file, of at most 16 MiB")]
    packages: Annotated[
        dict[str, str], describe_field("{name: directory} for package:// paths that are not found otherwise")
    ] = field(default_factory=dict)
    engine: Annotated[Engine, describe_field("the physics engine; pybullet simulates only URDF")] = "mujoco"
    base: Annotated[
        Base | None,
        describe_field("fixed to the world, or free and placed on the ground; default: the model's"),
    ] = None
    keyframe: Annotated[str | None, describe_field("the MJCF keyframe that episodes start from")] = None
    self_collision: Annotated[bool, describe_field("whether a URDF's links collide with each other")] = False
    base_rate_hz: Annotated[
        Rate, describe_field("the default control rate; rewards are for one period at this rate")
    ] = 50.0
    episode_s: Annotated[Duration, describe_field("time limit of an episode")] = 10.0
    physics_step_s: Annotated[
        Annotated[float, Meta(ge=1e-5, le=0.1)] | None,
        describe_field("longest physics step; default: MJCF's timestep, or 0.005 for URDF"),
    ] = None
    joints: Annotated[
        dict[str, JointConfig | None],
        describe_field("the joints that are observed or driven; the robot's others are locked"),
    ] = field(default_factory=dict)
    actuators: Annotated[
        dict[str, ActuatorConfig | None],
        describe_field("MJCF actuators that are actions, by their own names"),
    ] = field(default_factory=dict)
    masses: Annotated[
        dict[str, Positive], describe_field("{link: kg} in place of the model's; the inertia scales with it")
    ] = field(default_factory=dict)
    sensor_bias: Annotated[
        dict[str, float], describe_field("{joint or observation: what its sensor reads above the true value}")
    ] = field(default_factory=dict)
    default_pose: Annotated[
        dict[str, float],
        describe_field("{joint: position}: origin of offsets; default: the keyframe, or the middle of start"),
    ] = field(default_factory=dict)
    imu: Annotated[ImuConfig | None, describe_field("an inertial measurement unit")] = None
    links: Annotated[tuple[str, ...], describe_field("links or MJCF sites that have signals")] = ()
    observe: Annotated[tuple[str, ...], describe_field("additional signals that the policy observes")] = ()
    clocks: Annotated[dict[Name, ClockConfig], describe_field("gait clocks, by name")] = field(
        default_factory=dict
    )
    commands: Annotated[dict[Name, CommandConfig], describe_field("set-points, by name")] = field(
        default_factory=dict
    )
    zero_command_fraction: Annotated[
        Fraction, describe_field("probability that a draw sets every command to zero")
    ] = 0.0
    start: Annotated[
        dict[str, float | Pair[float]],
        describe_field("initial value or range of JOINT, JOINT_velocity, base_roll, base_pitch, base_yaw"),
    ] = field(default_factory=dict)
    pushes: Annotated[PushesConfig | None, describe_field("random horizontal pushes")] = None
    randomise: Annotated[RandomizationConfig, describe_field("domain randomization")] = field(
        default_factory=RandomizationConfig
    )
    alive: Annotated[float, describe_field("constant reward for each base period")] = 0.0
    reward: Annotated[
        str | tuple[RewardTerm, ...], describe_field("terms that are added to alive, or module:function")
    ] = ()
    stay_within: Annotated[
        dict[str, Pair[float]],
        describe_field("{signal: [low, high]}: an episode fails when a signal leaves its range"),
    ] = field(default_factory=dict)
    terminate: Annotated[
        str | None, describe_field("module:function that returns which episodes have failed")
    ] = None
    terminal_reward: Annotated[float, describe_field("reward that is paid once, at a termination")] = 0.0
    training: Annotated[dict[str, Any], describe_field("training keys that serve as this task's preset")] = (
        field(default_factory=dict)
    )

    def __post_init__(self) -> None:
        if not (self.reward or self.alive):
            raise BadInput("needs a reward, or alive")
        for name, command in self.commands.items():
            if self.zero_command_fraction and not command.low <= 0 <= command.high:
                raise BadInput(
                    f"zero_command_fraction needs 0 in each command's range, but {name!r} has "
                    f"[{command.low:g}, {command.high:g}]"
                )
