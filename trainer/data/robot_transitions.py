"""Converts a robot's records, from a file or from a controller, to transitions with the task's reward."""

from collections.abc import Iterable
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput, error_context
from ...core.policy.channels import get_bounds, get_names, match_channels
from ...core.recording.reader import Recording
from ...core.recording.schema import Event, Record, Setup, get_signal_values
from ...sim_bridge.task_file.reported_reward import ReportedReward
from ...sim_bridge.tasks.registry import find_task_file
from ..plan import TrainingPlan
from .robot_steps import RobotStep, StepAssembler
from .transition_builder import TransitionBuilder

_CHUNK_RECORD_COUNT = 4096


class StepOutcome(NamedTuple):
    """A step's reward in the task's own scale, and how it ended."""

    reward: float
    terminated: bool
    """Whether the task's termination condition holds after it."""
    is_unsafe: bool


class RobotExperience(NamedTuple):
    """The transitions that a batch of records completed, and the outcome of each of its steps."""

    transitions: list[Array]
    outcomes: list[StepOutcome]


def load_reported_reward(plan: TrainingPlan) -> ReportedReward:
    """Return the reward of the plan's task. Raise BadInput if only a simulator can compute it."""
    path = find_task_file(plan.config.task)
    if path is None:
        raise BadInput(f"a robot's rewards are computed from a task file, and {plan.config.task} is not one")
    return ReportedReward(path)


class RecordConverter:
    """Converts the records of one controller, each session by itself."""

    def __init__(self, plan: TrainingPlan, reward: ReportedReward, setup: Setup) -> None:
        self._plan = plan
        self._reward = reward
        self._setup = setup
        self._sessions: dict[str, _SessionConverter] = {}

    @property
    def is_driven(self) -> bool:
        """Whether a robot was in an episode at the last record."""
        return any(session.assembler.is_driven for session in self._sessions.values())

    def convert_records(self, records: Iterable[Record], *, is_final: bool = False) -> RobotExperience:
        """Take the next records. Raise BadInput if a robot among them does not fit the task."""
        for _, _, message in records:
            if isinstance(message, Event) and message.event == "joined":
                self._sessions[message.session] = _SessionConverter(
                    self._plan, self._reward, self._setup, message
                )
            elif message.session in self._sessions:
                self._sessions[message.session].assembler.add_message(message)
        experience = RobotExperience([], [])
        for session in self._sessions.values():
            session.append_experience(experience, is_final=is_final)
        return experience


def read_recorded_experience(plan: TrainingPlan, reward: ReportedReward, path: Path) -> tuple[Array, int]:
    """Return a recording's [row_count, width] transitions, and its number of decision steps."""
    recording = Recording(path)
    converter = RecordConverter(plan, reward, recording.setup)
    transitions = [np.zeros((0, plan.layout.width), np.float32)]
    step_count = 0
    for records in (*batched(recording, _CHUNK_RECORD_COUNT, strict=False), ()):
        with error_context(path):
            experience = converter.convert_records(records, is_final=not records)
        transitions += experience.transitions
        step_count += len(experience.outcomes)
    return np.concatenate(transitions), step_count


def load_configured_recordings(plan: TrainingPlan) -> Array:
    """Return the transitions of the setting `recordings`. Raise BadInput if one of the files has none."""
    parts = [np.zeros((0, plan.layout.width), np.float32)]
    if not plan.config.recordings:
        return parts[0]
    reward = load_reported_reward(plan)
    for name in plan.config.recordings:
        transitions, _ = read_recorded_experience(plan, reward, Path(name))
        if not len(transitions):
            raise BadInput(f"{name} has no transitions: no robot in it was driven for a decision step")
        parts.append(transitions)
    return np.concatenate(parts)


class _SessionConverter:
    """Gives one session's steps their rewards."""

    def __init__(
        self,
        plan: TrainingPlan,
        reward: ReportedReward,
        setup: Setup,
        joined: Event,
    ) -> None:
        interface = plan.interface
        # In a recording without this field, the robot's channels are the policy's.
        observations = joined.observations or setup.interface.observations
        match_channels(
            f"robot {joined.robot!r}",
            ((*observations, *setup.interface.commands), setup.interface.actions),
            (interface.observations + interface.commands, interface.actions),
        )
        self.assembler = StepAssembler(plan, setup)
        self._plan = plan
        self._reward = reward
        self._builder = TransitionBuilder(plan, 1)
        self._low, self._high = get_bounds(interface.actions)
        for index, action in enumerate(interface.actions):
            for limit in filter(None, (joined.limits.get(action.name), plan.config.limits.get(action.name))):
                self._low[index] = max(self._low[index], action.low if limit.low is None else limit.low)
                self._high[index] = min(self._high[index], action.high if limit.high is None else limit.high)
        self._rng = np.random.default_rng(plan.config.seed)
        units = plan.task.signal_units
        self._signal_names = [
            channel.name for channel in observations if units.get(channel.name) == channel.unit
        ]
        self._previous_action = np.full(plan.layout.action_dim, np.nan, np.float32)
        self._has_terminated = False
        self._validate_reward()

    def append_experience(self, experience: RobotExperience, *, is_final: bool) -> None:
        """Add the steps that are complete to `experience`. With `is_final`, no more records follow."""
        if is_final:
            self.assembler.end_episode()
        steps = self.assembler.pop_steps()
        if steps:
            previous_actions = self._list_previous_actions(steps)
            rewards, terminated = self._compute_outcomes(steps, previous_actions)
            for step, previous_action, reward, is_terminal in zip(
                steps, previous_actions, rewards.tolist(), terminated.tolist(), strict=True
            ):
                self._append_step(
                    experience, step, previous_action, StepOutcome(reward, is_terminal, step.is_unsafe)
                )
        if not self.assembler.is_driven:
            experience.transitions.append(self._builder.accumulator.truncate_episodes())

    def _validate_reward(self) -> None:
        inputs = np.zeros(self._plan.layout.input_dim, np.float32)
        action = np.zeros(self._plan.layout.action_dim, np.float32)
        step = RobotStep(inputs, action, inputs, dict.fromkeys(self._signal_names, 0.0), True, 0, False)
        with np.errstate(all="ignore"):
            self._compute_outcomes([step], action[None])

    def _list_previous_actions(self, steps: list[RobotStep]) -> Array:
        """Return the [step_count, action_dim] actions before `steps`, with NaN after a gap."""
        previous_actions = np.array([self._previous_action, *(step.action for step in steps[:-1])])
        previous_actions[[step.follows_gap for step in steps]] = np.nan
        self._previous_action = steps[-1].action
        return previous_actions

    def _compute_outcomes(self, steps: list[RobotStep], previous_actions: Array) -> tuple[Array, Array]:
        interface = self._plan.interface
        observations = np.array(
            [get_signal_values(step.next_observation, self._signal_names) for step in steps]
        )
        setpoints = np.array([step.inputs for step in steps])[:, len(interface.observations) :]
        actions = np.array([step.action for step in steps])
        previous_actions = np.where(np.isnan(previous_actions), actions, previous_actions)
        signals = dict(zip(self._signal_names, observations.T, strict=True))
        signals |= zip(get_names(interface.commands), setpoints.T, strict=False)
        for index, name in enumerate(get_names(interface.actions)):
            signals[f"{name}_action"] = actions[:, index]
            signals[f"{name}_previous_action"] = previous_actions[:, index]
        rewards, terminated = self._reward.compute_outcomes(signals, len(steps))
        task = self._plan.task
        base_periods = self._plan.schedule.step_s * task.base_rate_hz
        return base_periods * rewards + task.terminal_reward * terminated, terminated

    def _find_network_action(self, step: RobotStep) -> Array:
        """Return a [1, action_dim] output of the network that has the effect of the applied action.

        At a bound, every output beyond it has that effect, so one of them is drawn. Otherwise the learner
        would never see those outputs, could overrate them for ever, and would stay at the bound.
        """
        action = self._plan.action_mapping.compute_network_actions(step.action[None], step.inputs[None])
        extreme = np.select([step.action >= self._high, step.action <= self._low], [1, -1], action)
        drawn_action: Array = action + self._rng.random(action.shape) * (extreme - action)
        return drawn_action

    def _append_step(
        self, experience: RobotExperience, step: RobotStep, previous_action: Array, outcome: StepOutcome
    ) -> None:
        plan = self._plan
        is_finite = np.isfinite(
            step.inputs.sum() + step.action.sum() + step.next_inputs.sum() + outcome.reward
        )
        # A robot that nobody stops stays outside the task's ranges, and those steps belong to no episode.
        is_after_termination = self._has_terminated and outcome.terminated and not step.follows_gap
        self._has_terminated = outcome.terminated
        if step.follows_gap or not is_finite:
            experience.transitions.append(self._builder.accumulator.truncate_episodes())
        if is_after_termination or not is_finite:
            return
        reward = outcome.reward
        if outcome.is_unsafe and not outcome.terminated:
            # The task has no penalty for a fault. Repeating a negative reward keeps one from being an escape.
            reward += min(reward, 0.0) * plan.schedule.discount / (1 - plan.schedule.discount)
        ended = np.array([outcome.terminated or outcome.is_unsafe])
        transitions = self._builder.add_step(
            inputs=step.inputs[None],
            network_actions=self._find_network_action(step),
            action_changes=(step.action - previous_action)[None],
            rewards=np.array([reward]),
            next_inputs=step.next_inputs[None],
            done=ended,
            terminated=ended,
        )
        experience.transitions.append(transitions)
        # The robot has also moved during missed steps, so they count towards its time and its return.
        experience.outcomes.extend([StepOutcome(outcome.reward, False, False)] * step.missed_count)
        experience.outcomes.append(outcome)
