"""A training plan: a config in seconds, resolved into steps for one task at one rate."""

import dataclasses
import math
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..core.errors import BadInput
from ..core.pipeline.action_history import HistorySpec
from ..core.pipeline.injection import Injector
from ..core.pipeline.limits import Limiter
from ..core.policy.contract import Interface, Phase
from ..sim_bridge.environment.options import TaskOptions
from ..sim_bridge.environment.rollout import create_interface
from ..sim_bridge.environment.task import Task
from ..sim_bridge.environment.vector_env import validate_timing
from ..sim_bridge.tasks import registry
from .action_mapping import ActionMapping
from .config import PerTick, TrainConfig
from .data.transitions import TransitionLayout
from .learning.registry import DISCRETE_Q_HEAD, LEARNERS, SPLINE_HEAD, LearnerSpec
from .progress import Progress

type WeightsName = Literal["weights", "target"]

MAX_LEVEL_COMBINATIONS = 4096
_DEFAULT_HORIZON_PERIODS = 3
_RANDOM_POLICY_CLOCK = Phase("dice", (math.sqrt(5) - 1) / 2)
"""Its irrational period keeps a random policy's inputs changing at any rate, even while the robot rests."""


class StepSchedule(NamedTuple):
    """The learner counts in decision steps, each of which is the ticks of one base period.

    It stores one transition, and draws its exploration once, for each step. So a higher rate changes neither
    the size of the replay buffer nor how far an exploratory action moves the robot.
    """

    ticks_per_step: int
    step_s: float
    discount: float
    return_steps: int
    buffer_capacity: int
    reward_scale: float
    updates_per_s: float
    ou_correlation: float

    @classmethod
    def from_seconds(cls, config: TrainConfig, rate_hz: float, base_rate_hz: float) -> StepSchedule:
        """Convert the config's durations into steps."""
        ticks_per_step = max(1, round(rate_hz / base_rate_hz))
        step_s = ticks_per_step / rate_hz
        horizon_s = _DEFAULT_HORIZON_PERIODS / base_rate_hz if config.horizon_s is None else config.horizon_s
        # An action's return must extend past its delay, or the action would not affect it.
        delay_steps = math.ceil(config.max_action_delay_s / step_s - 1e-9)
        return cls(
            ticks_per_step=ticks_per_step,
            step_s=step_s,
            discount=math.exp(-step_s / config.discount_s),
            return_steps=max(1, round(horizon_s / step_s)) + delay_steps,
            buffer_capacity=round(config.memory_s / step_s),
            reward_scale=config.reward_scale,
            updates_per_s=config.updates_per_s,
            ou_correlation=math.exp(-step_s / config.ou_time_s),
        )

    @classmethod
    def from_ticks(
        cls, per_tick: PerTick, reward_scale: float, rate_hz: float, base_rate_hz: float
    ) -> StepSchedule:
        """Apply `per_tick.rule` to settings that count in ticks."""
        ticks_per_step = max(1, round(rate_hz / base_rate_hz)) if per_tick.rule == "rate-consistent" else 1
        step_rate_hz = rate_hz / ticks_per_step
        discount_exponent = 1 if per_tick.rule == "as-published" else base_rate_hz / step_rate_hz
        return cls(
            ticks_per_step=ticks_per_step,
            step_s=1 / step_rate_hz,
            discount=per_tick.gamma**discount_exponent,
            return_steps=1,
            buffer_capacity=per_tick.memory,
            reward_scale=reward_scale * step_rate_hz / base_rate_hz,
            updates_per_s=per_tick.updates * step_rate_hz,
            ou_correlation=1 - per_tick.ou_theta,
        )


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """Everything that a run derives from its config. `config` has its learner and rate filled in."""

    config: TrainConfig
    task: Task
    interface: Interface
    learner_name: str
    learner_spec: LearnerSpec
    rate_hz: float
    schedule: StepSchedule
    action_mapping: ActionMapping

    @classmethod
    def from_config(cls, config: TrainConfig, task: Task | None = None) -> TrainingPlan:
        """Resolve and validate `config`. If `task` is given, the task that it names is not loaded."""
        task = task or registry.load_task(config.task, TaskOptions(dynamics_noise=config.dynamics_noise))
        base_rate_hz = task.base_rate_hz
        rate_hz = config.rate_hz or float(base_rate_hz)
        validate_timing(task, rate_hz, config)
        Injector(config, task.observations, rate_hz, batch_size=1)  # validates the channels' names
        learner_name = config.learner or ("dal" if task.levels else "naf-peaks")
        learner_spec = _resolve_learner(learner_name, config, task)
        Limiter(task.actions, config.limits, batch_size=1)  # validates the limits
        interface = replace(create_interface(task, config), clocks=task.policy_clocks)
        has_slew_limit = any(limit.slew_per_s for limit in config.limits.values())
        if (config.action_rate_penalty or has_slew_limit) and not interface.history.count:
            interface = replace(interface, history=HistorySpec(1, 1 / base_rate_hz))
        if learner_spec.features == "dice":
            interface = replace(interface, clocks=(_RANDOM_POLICY_CLOCK,))

        config = replace(config, learner=learner_name, rate_hz=rate_hz)
        per_tick = config.per_tick
        if per_tick is None:
            schedule = StepSchedule.from_seconds(config, rate_hz, base_rate_hz)
        else:
            if rate_hz == base_rate_hz:  # all rules agree here, so a study needs only one run for them
                per_tick = replace(per_tick, rule="as-published")
                config = replace(config, per_tick=per_tick)
            if per_tick.rule == "action-repeat" and rate_hz > base_rate_hz:
                task = dataclasses.replace(task, physics_hz=rate_hz)
                rate_hz = base_rate_hz
            schedule = StepSchedule.from_ticks(per_tick, config.reward_scale, rate_hz, base_rate_hz)
        action_mapping = ActionMapping.from_settings(interface, config.reach, config.max_increment)
        return cls(config, task, interface, learner_name, learner_spec, rate_hz, schedule, action_mapping)

    @property
    def is_trainable(self) -> bool:
        """False for the random baseline, which takes no updates."""
        return self.learner_spec.features != "dice"

    @property
    def is_pipelined(self) -> bool:
        """Whether updates overlap with physics, so that a step's actions lag the weights by one step.

        That is so for the tasks that a worker process can load, and whose physics is worth the overhead.
        """
        name = self.config.task
        is_builtin_walker = name in registry.BUILTIN_TASKS and self.task.bytes_per_env > 0
        return registry.find_task_file(name) is not None or is_builtin_walker

    @property
    def deployed_weights_name(self) -> WeightsName:
        """Which of the learner's two sets of weights is evaluated and exported."""
        return "target" if self.config.deploy_target else "weights"

    def compute_progress_fraction(self, progress: Progress) -> float:
        """Return the fraction of the run's budget that `progress` has spent, and exactly 1 at its end."""
        config = self.config
        if config.max_wall_s is not None and progress.learn_s >= config.max_wall_s:
            return 1.0
        if config.train_episodes:
            fraction = progress.episodes / config.train_episodes
        else:
            fraction = progress.decision_steps * self.schedule.step_s / config.train_s
        return 1.0 if fraction > 1 - 1e-12 else fraction

    def count_due_updates(self, progress: Progress) -> int:
        """Return the number of updates that the experience so far calls for."""
        learning_s = progress.decision_steps * self.schedule.step_s - self.config.warmup_s
        return int(learning_s * self.schedule.updates_per_s + 1e-9)

    def should_stop_early(self, progress: Progress) -> bool:
        """Return whether the evaluations have reached `target_return`, or `max_stalled_evaluations`."""
        config = self.config
        if progress.best_return is None:
            return False
        if config.target_return is not None and progress.best_return >= config.target_return:
            return True
        return progress.stalled_evaluations >= (config.max_stalled_evaluations or math.inf)

    @cached_property
    def layout(self) -> TransitionLayout:
        """The columns of a stored transition."""
        return TransitionLayout(self.interface.width, len(self.interface.actions))

    @property
    def buffer_capacity(self) -> int:
        """The replay buffer's rows: no more than the run can fill."""
        config = self.config
        total_s = config.train_episodes * self.task.episode_s if config.train_episodes else config.train_s
        total_steps = round(total_s / self.schedule.step_s)
        return min(self.schedule.buffer_capacity, total_steps) + config.envs * self.schedule.return_steps


def _resolve_learner(name: str, config: TrainConfig, task: Task) -> LearnerSpec:
    spec = LEARNERS[name]
    spec = spec._replace(features=config.features or spec.features, operator=config.operator or spec.operator)
    if spec.features == "dice" and task.levels:
        spec = spec._replace(head=DISCRETE_Q_HEAD)
    if task.levels and task.fixed_step:
        if not spec.is_discrete:
            raise BadInput(
                f"{config.task} takes only discrete actions, but learner={name} is continuous; "
                "choose a learner such as dal"
            )
        if config.reach < 1:
            raise BadInput(
                f"{config.task} takes only discrete actions, so reach must be 1, got {config.reach:g}"
            )
    if config.live and (spec.is_discrete or spec.features == "dice"):
        raise BadInput(
            f"a robot applies actions between any levels, so live needs a continuous learner, got {name}"
        )
    if config.boltzmann_std and spec.head != SPLINE_HEAD:
        raise BadInput(f"boltzmann_std={config.boltzmann_std:g} needs learner=naf-spline, got {name}")
    if not config.branching and config.levels ** len(task.actions) > MAX_LEVEL_COMBINATIONS:
        raise BadInput(
            f"levels={config.levels} for {len(task.actions)} actions make over {MAX_LEVEL_COMBINATIONS} "
            "combinations; set branching=true, or fewer levels"
        )
    return spec
