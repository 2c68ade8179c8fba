"""Assembles one robot's recorded ticks into the learner's decision steps."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import ALL_ROWS, Array
from ...core.errors import BadInput
from ...core.pipeline.injection import Injection
from ...core.pipeline.pipeline import Pipeline
from ...core.policy.channels import get_names
from ...core.recording.schema import Event, Setup, Signal, Tick, get_signal_values
from ...core.transport.protocol import Fault
from ..plan import TrainingPlan

_RATE_TOLERANCE = 0.02
_MAX_STEP_STRETCH = 1.3
"""A step that missed ticks have made longer than this is discarded."""
_FEEDBACK_TIMEOUT_S = 0.1
"""How long after its injected delay an action's feedback is awaited."""
_ENDING_EVENTS = frozenset({"disarmed", "faulted", "left"})


class RobotStep(NamedTuple):
    """One decision step. `action` is the mean of the applied actions, in their units."""

    inputs: Array
    action: Array
    next_inputs: Array
    next_observation: Signal
    """Every channel of the robot, without injected noise."""
    follows_gap: bool
    """Whether it does not begin where the previous step ended."""
    missed_count: int
    """The steps of this episode that missed ticks have left out since the previous one."""
    is_unsafe: bool
    """Whether the guard stopped the robot, because `next_observation` is outside its safe range."""


@dataclass
class _DrivenTick:
    tick: Tick
    number: int
    action: Signal | None


class _OpenStep(NamedTuple):
    first_tick: int
    inputs: Array
    actions: list[Array]


class StepAssembler:
    """Rebuilds the inputs of the plan's policy for one session, with the actions that the robot applied."""

    def __init__(self, plan: TrainingPlan, setup: Setup) -> None:
        """Raise BadInput unless a decision step is a whole number of the session's ticks."""
        ticks_per_step = setup.rate_hz * plan.schedule.step_s
        self._ticks_per_step = max(round(ticks_per_step), 1)
        if abs(ticks_per_step / self._ticks_per_step - 1) > _RATE_TOLERANCE:
            raise BadInput(
                f"the robot's rate must be a multiple of the learner's {1 / plan.schedule.step_s:g} Hz, "
                f"got {setup.rate_hz:g} Hz"
            )
        self._interface = interface = plan.interface
        self._observation_names = get_names(interface.observations)
        self._command_names = get_names(interface.commands)
        self._action_names = get_names(interface.actions)
        self._pipeline = Pipeline(interface, setup.rate_hz, 1, Injection(), {}, draw_commands=False)
        self._max_pending_count = 1 + setup.rate_hz * (
            setup.injection.max_action_delay_s + _FEEDBACK_TIMEOUT_S
        )
        # The robot reports an applied action with a later observation, so a tick waits here for that.
        self._pending_ticks: deque[_DrivenTick] = deque()
        self._episode: int | None = None
        self._open_step: _OpenStep | None = None
        self._follows_gap = True
        self._missed_count = 0
        self._is_unsafe_observation_next = False
        self._steps: list[RobotStep] = []

    @property
    def is_driven(self) -> bool:
        """Whether the robot was in an episode at the last message."""
        return self._episode is not None

    def add_message(self, message: Tick | Event) -> None:
        """Take the session's next tick or event."""
        if isinstance(message, Tick):
            self._add_tick(message)
        elif message.event == "faulted" and message.detail == Fault.OBSERVATION_OUT_OF_RANGE.label:
            self._is_unsafe_observation_next = True
        elif message.event in _ENDING_EVENTS:
            self.end_episode()

    def end_episode(self, unsafe_tick: Tick | None = None) -> None:
        """Complete the steps of the ticks so far, and one more if the episode ends with `unsafe_tick`."""
        while self._pending_ticks:
            self._process_tick(self._pending_ticks.popleft())
        if unsafe_tick and self._open_step:
            # A termination's target does not read its next inputs.
            self._close_step(self._open_step, self._open_step.inputs, unsafe_tick, is_unsafe=True)
        self._episode = None
        self._open_step = None
        self._follows_gap = True
        self._missed_count = 0
        self._pipeline.history.reset(0)

    def pop_steps(self) -> list[RobotStep]:
        """Remove and return the steps that are complete."""
        steps = self._steps
        self._steps = []
        return steps

    def _add_tick(self, tick: Tick) -> None:
        pending_ticks = self._pending_ticks
        if tick.episode == self._episode and tick.applied_sequence is not None:
            while pending_ticks and pending_ticks[0].tick.sequence <= tick.applied_sequence:
                pending = pending_ticks.popleft()
                if pending.tick.sequence == tick.applied_sequence:
                    pending.action = tick.applied_action
                self._process_tick(pending)
        if self._is_unsafe_observation_next:
            self._is_unsafe_observation_next = False
            self.end_episode(tick)
        if tick.tick is None:
            return
        if tick.episode != self._episode or tick.tick == 0:
            self.end_episode()
            self._episode = tick.episode
        pending_ticks.append(_DrivenTick(tick, tick.tick, tick.sent_action))
        if len(pending_ticks) > self._max_pending_count:
            self._process_tick(pending_ticks.popleft())

    def _process_tick(self, driven: _DrivenTick) -> None:
        ticks = np.array([driven.number])
        step = self._open_step
        if step is None or driven.number - step.first_tick >= self._ticks_per_step:
            inputs = self._build_inputs(driven.tick, ticks)
            if step and driven.number - step.first_tick <= _MAX_STEP_STRETCH * self._ticks_per_step:
                self._close_step(step, inputs, driven.tick, is_unsafe=False)
            elif step:
                self._follows_gap = True
                self._missed_count += round((driven.number - step.first_tick) / self._ticks_per_step)
            step = self._open_step = _OpenStep(driven.number, inputs, [])
        action = get_signal_values(driven.action, self._action_names)
        step.actions.append(action)
        if np.isfinite(action).all():
            self._pipeline.finish_tick(ALL_ROWS, ticks, action[None])

    def _build_inputs(self, tick: Tick, ticks: Array) -> Array:
        observation = tick.observation | (tick.noisy_observation or {})
        observations = get_signal_values(observation, self._observation_names)[None]
        setpoints = get_signal_values(tick.command, self._command_names)[None]
        inputs: Array = self._pipeline.build_inputs(
            ALL_ROWS, ticks, observations, self._interface, setpoints
        )[0]
        return inputs

    def _close_step(self, step: _OpenStep, next_inputs: Array, next_tick: Tick, *, is_unsafe: bool) -> None:
        action = np.add.reduce(step.actions) / len(step.actions)
        self._steps.append(
            RobotStep(
                step.inputs,
                action,
                next_inputs,
                next_tick.observation,
                self._follows_gap,
                self._missed_count,
                is_unsafe,
            )
        )
        self._follows_gap = False
        self._missed_count = 0
