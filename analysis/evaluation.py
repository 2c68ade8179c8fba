"""The settings and the results of `eval`."""

from collections.abc import Sequence
from contextlib import closing
from typing import Annotated

import msgspec
from msgspec import Meta

from ..core.arrays import Array
from ..core.config.types import Rate, Seed, describe_field
from ..core.pipeline.injection import Injection
from ..core.pipeline.limits import Limits
from ..core.policy.onnx_policy import Actor, Policy
from ..sim_bridge.environment.measures import Measures
from ..sim_bridge.environment.monitor import EpisodeMonitor
from ..sim_bridge.environment.options import (
    DynamicsNoise,
    EngineSetting,
    GroundFriction,
    HeldCommands,
    JointFrictionScale,
    MassScale,
    MotorScale,
    PushForce,
)
from .evaluator import Evaluator, Scenario
from .trajectory import Trajectory, TrajectoryRecorder, TrajectorySink

type TaskSetting = Annotated[
    str | None,
    describe_field("a built-in task, a task file, a Gymnasium id or module:attribute; default: its own"),
]

MAX_EPISODES = 1_000_000


class EvalConfig(Injection, frozen=True, kw_only=True):
    """The settings of `ontick eval`."""

    task: TaskSetting = None
    rate_hz: Annotated[Rate | None, describe_field("control rate; default: the policy's own")] = None
    episodes: Annotated[int, Meta(ge=1, le=MAX_EPISODES), describe_field("number of episodes to run")] = 20
    seed: Seed = 0
    dynamics_noise: DynamicsNoise = 0.0
    engine: EngineSetting = None
    command: HeldCommands = msgspec.field(default_factory=dict)
    mass_scale: MassScale = None
    motor_scale: MotorScale = None
    joint_friction_scale: JointFrictionScale = None
    ground_friction: GroundFriction = None
    push_force_n: PushForce = None
    limits: Limits = msgspec.field(default_factory=dict)
    trajectory: Annotated[
        str | None, describe_field("write every signal of every tick to this new CSV file")
    ] = None


class Scores(msgspec.Struct, frozen=True, omit_defaults=True):
    """Each episode's return, their mean, the number of episodes that failed, and physical measures."""

    returns: list[float]
    mean_return: float
    failures: int
    measures: Measures
    trajectories: Sequence[Trajectory] | None = None


class _MonitorObserver:
    """A `BatchObserver` that measures an evaluator's episodes."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.monitor = EpisodeMonitor(evaluator.environment)

    def observe_tick(self, rewards: Array, was_running: Array) -> None:
        """Do nothing: the monitor follows the environment's steps."""

    def finish_batch(self, episodes: range) -> None:
        """Add the batch's episodes."""
        for env_index in range(len(episodes)):
            self.monitor.finish_episode(env_index, stop_cause="the guard stopped it: no action arrived")


def score_policy(
    policy: Policy, scenario: Scenario, seeds: Sequence[int], sinks: Sequence[TrajectorySink] = ()
) -> Scores:
    """Run an episode for each seed, and pass its trajectory to all `sinks`."""
    with closing(Evaluator(scenario, policy.contract, len(seeds))) as evaluator:
        monitor_observer = _MonitorObserver(evaluator)
        evaluator.observers.append(monitor_observer)
        if sinks:
            evaluator.observers.append(TrajectoryRecorder(evaluator.environment, sinks))
        returns, failed = evaluator.run_episodes(Actor(policy, evaluator.batch_size), seeds)
    measures = monitor_observer.monitor.compute_measures()
    return Scores(returns.tolist(), float(returns.mean()), int(failed.sum()), measures)
