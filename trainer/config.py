"""The schema of a training config."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ..core.config.types import (
    Count,
    Duration,
    Fraction,
    NonNegative,
    Positive,
    Rate,
    Seed,
    Settings,
    describe_field,
)
from ..core.errors import BadInput, make_unknown_name_error
from ..core.pipeline.injection import Injection
from ..core.pipeline.limits import Limits
from ..sim_bridge.environment.options import DynamicsNoise
from .learning.registry import LEARNERS, FeaturesName, OperatorName

type Curvature = Literal["full", "diagonal", "identity"]
type RateRule = Literal["as-published", "scaled-discount", "action-repeat", "rate-consistent"]
type Width = Annotated[int, Meta(ge=1, le=8192)]


class PerTick(Settings, frozen=True, kw_only=True):
    """Replaces the settings that are in seconds. Returns are one step long, and rewards are not scaled."""

    gamma: Annotated[float, Meta(gt=0, lt=1), describe_field("discount for each tick at the base rate")] = (
        0.99
    )
    updates: Annotated[Positive, describe_field("gradient steps for each tick")] = 1.0
    memory: Annotated[Count, describe_field("transitions in the replay buffer")] = 1_000_000
    ou_theta: Annotated[
        float, Meta(gt=0, le=1), describe_field("Ornstein-Uhlenbeck mean reversion for each tick")
    ] = 0.15
    rule: Annotated[RateRule, describe_field("how these values change above the base rate")] = "as-published"


class TrainConfig(Injection, frozen=True, kw_only=True):
    """Durations are simulated seconds. Those of training as a whole add up over all environments."""

    task: Annotated[str, describe_field("a built-in task, a task file, a Gymnasium id, or module:attribute")]
    inherit: Annotated[bool, describe_field("take the keys that are not set from the task's preset")] = True
    learner: Annotated[
        str | None,
        describe_field(
            "default: dal for discrete actions, naf-spline for an untuned task file, else naf-peaks"
        ),
    ] = None
    rate_hz: Annotated[Rate | None, describe_field("control rate; default: the task's base rate")] = None
    seed: Seed = 0
    dynamics_noise: DynamicsNoise = 0.0
    device: Annotated[
        Literal["cpu", "cuda"], describe_field("where the network learns; cuda is for large ones")
    ] = "cpu"
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        describe_field(
            "most processes that simulate; default: one for each core. The result does not depend on it"
        ),
    ] = None
    limits: Limits = field(default_factory=dict)
    init: Annotated[
        str | None,
        describe_field("start from this run directory or policy file; with live, default: the served policy"),
    ] = None
    recordings: Annotated[
        tuple[str, ...], describe_field("recordings whose transitions stay in the replay buffer")
    ] = ()
    live: Annotated[bool, describe_field("learn on the robot that a controller is serving")] = False
    rest_s: Annotated[
        NonNegative, describe_field("with live, how long the neutral action is applied before each episode")
    ] = 0.0

    train_s: Annotated[Duration, describe_field("simulated experience to collect")] = 2000.0
    train_episodes: Annotated[
        Count | None, describe_field("train for this many episodes, instead of train_s")
    ] = None
    target_return: Annotated[float | None, describe_field("finish early once an evaluation reaches this")] = (
        None
    )
    max_wall_s: Annotated[Duration | None, describe_field("finish early after this much wall time")] = None
    max_stalled_evaluations: Annotated[
        Count | None, describe_field("finish early after this many evaluations in a row without a new best")
    ] = None
    warmup_s: Annotated[NonNegative, describe_field("random experience before the first update")] = 50.0
    envs: Annotated[int, Meta(ge=1, le=1024), describe_field("environments that step at once")] = 16
    evaluations: Annotated[
        Count, describe_field("number of evaluations; the best checkpoint is exported")
    ] = 10
    eval_episodes: Annotated[Count, describe_field("episodes in each evaluation")] = 16

    hidden: Annotated[tuple[Width, ...], describe_field("widths of the hidden layers")] = (64, 64)
    stream: Annotated[
        Width | None, describe_field("width of one more layer each for value and advantage")
    ] = None
    norm: Annotated[Literal["none", "layer", "batch"], describe_field("normalisation of hidden layers")] = (
        "none"
    )
    features: Annotated[FeaturesName | None, describe_field("replaces the learner's features")] = None
    operator: Annotated[OperatorName | None, describe_field("replaces the learner's operator")] = None
    eta: Annotated[
        float, Meta(ge=0, lt=1), describe_field("coefficient of the advantage and persistent operators")
    ] = 0.4
    modes: Annotated[int, Meta(ge=1, le=64), describe_field("modes of a multimodal head")] = 4
    segments: Annotated[
        int, Meta(ge=1, le=16), describe_field("quadratic segments of each naf-spline advantage")
    ] = 2
    curvature: Annotated[Curvature, describe_field("shape of NAF's L; naf-peaks is always diagonal")] = (
        "diagonal"
    )
    squash: Annotated[bool, describe_field("put tanh on NAF's centers, as a full L always does")] = False
    levels: Annotated[
        int, Meta(ge=2, le=256), describe_field("a discrete learner's number of values for each action")
    ] = 3
    branching: Annotated[
        bool, describe_field("a Q-value for each action's levels; if false, for each combination")
    ] = True
    reach: Annotated[
        float,
        Meta(gt=0, le=1),
        describe_field("fraction of each action's range, about its center, that the policy uses"),
    ] = 1.0
    max_increment: Annotated[
        Positive | dict[str, Positive] | None,
        describe_field(
            "the network sets a position target at most this far from the observed position, in its unit: "
            "a number, or {action: number}"
        ),
    ] = None
    tilings: Annotated[int, Meta(ge=1, le=1024), describe_field("offset grids in tile coding")] = 100
    tile_width: Annotated[
        Positive, describe_field("width of a tile, in standard deviations of each input")
    ] = 1.0

    discount_s: Annotated[
        Duration, describe_field("discount horizon: a reward this far ahead counts 1/e")
    ] = 2.0
    horizon_s: Annotated[
        Annotated[float, Meta(ge=0, le=60)] | None,
        describe_field("length of the n-step return, in addition to the delay; default: 3 base periods"),
    ] = None
    reward_scale: Annotated[Positive, describe_field("multiplies rewards inside the learner")] = 0.1
    end_penalty: Annotated[
        NonNegative,
        describe_field("the learner's penalty for a termination; scores do not include it"),
    ] = 0.0
    action_rate_penalty: Annotated[
        NonNegative,
        describe_field(
            "penalty on the mean squared change of the network's actions in a base period; "
            "it is subtracted from the scaled reward, and scores do not include it"
        ),
    ] = 0.0
    updates_per_s: Annotated[Positive, describe_field("gradient steps for each simulated second")] = 10.0
    batch_size: Annotated[int, Meta(ge=1, le=65536), describe_field("transitions in each update")] = 128
    optimiser: Annotated[
        Literal["adam", "muon"], describe_field("muon learns more from each update, and takes longer for it")
    ] = "adam"
    learning_rate: Annotated[Positive, describe_field("initial learning rate")] = 2e-3
    anneal: Annotated[Fraction, describe_field("fraction by which the learning rate decays, linearly")] = 0.9
    weight_decay: Annotated[
        Fraction, describe_field("decoupled weight decay, relative to the learning rate")
    ] = 0.0
    loss: Annotated[
        Literal["squared", "absolute", "huber"], describe_field("loss function of the TD error")
    ] = "squared"
    tau: Annotated[
        float, Meta(gt=0, le=1), describe_field("Polyak coefficient of the target network's update")
    ] = 0.05
    target_every: Annotated[Count, describe_field("gradient steps between updates of the target network")] = 1
    deploy_target: Annotated[
        bool, describe_field("evaluate and export the target network, which is steadier")
    ] = False
    memory_s: Annotated[Duration, describe_field("experience that the replay buffer holds")] = 16_500.0
    priority: Annotated[Fraction, describe_field("exponent of prioritised replay; 0 samples uniformly")] = 0.0

    epsilon: Annotated[Fraction, describe_field("fraction of random actions after the warm-up")] = 0.2
    final_epsilon: Annotated[
        Fraction | None, describe_field("epsilon from the middle of the run on; it decays linearly")
    ] = None
    epsilon_decay: Annotated[
        Fraction | None, describe_field("multiplies epsilon after each episode, instead of the linear decay")
    ] = None
    boltzmann_std: Annotated[
        Fraction,
        describe_field("naf-spline: RMS distance from the greedy action, in half ranges"),
    ] = 0.0
    final_boltzmann_std: Annotated[
        Fraction | None, describe_field("boltzmann_std at the end of the run; it changes linearly")
    ] = None
    hold_s: Annotated[
        NonNegative, describe_field("mean duration of a random action; at least a base period")
    ] = 0.0
    by_joint: Annotated[bool, describe_field("each action is made random independently of the others")] = (
        False
    )
    ou_std: Annotated[NonNegative, describe_field("Ornstein-Uhlenbeck action noise, in half ranges")] = 0.0
    final_ou_std: Annotated[
        NonNegative | None, describe_field("with live, ou_std at the end of the run; it changes linearly")
    ] = None
    ou_time_s: Annotated[Duration, describe_field("correlation time of that noise")] = 0.1
    exploration_slew_per_s: Annotated[
        Positive, describe_field("with live, that noise's largest rate of change, in half ranges a second")
    ] = 10.0
    per_tick: Annotated[
        PerTick | None,
        describe_field("count in ticks, as the theses do: {gamma, updates, memory, ou_theta, rule}"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner is not None and self.learner not in LEARNERS:
            raise make_unknown_name_error("learner", self.learner, LEARNERS)
        if self.warmup_s >= self.train_s and not self.train_episodes:
            raise BadInput(f"train_s ({self.train_s:g}) must be longer than warmup_s ({self.warmup_s:g})")
