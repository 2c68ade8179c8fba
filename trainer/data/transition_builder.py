"""Converts decision steps to the learner's transitions, for simulated and for real experience."""

import numpy as np

from ...core.arrays import Array
from ..plan import TrainingPlan
from .transitions import NStepAccumulator


class TransitionBuilder:
    """Scales the task's rewards, subtracts the learner's penalties, and sums n-step returns."""

    def __init__(self, plan: TrainingPlan, env_count: int) -> None:
        self._plan = plan
        schedule = plan.schedule
        self.accumulator = NStepAccumulator(plan.layout, env_count, schedule.return_steps, schedule.discount)

    def add_step(
        self,
        *,
        inputs: Array,
        network_actions: Array,
        action_changes: Array,
        rewards: Array,
        next_inputs: Array,
        done: Array,
        terminated: Array,
    ) -> Array:
        """Add one step of every environment. Return the rows of the transitions that it completes.

        `action_changes` are in the actions' units, and are NaN for an episode's first action.
        """
        return self.accumulator.add(
            inputs=inputs,
            actions=network_actions,
            rewards=self._compute_learner_rewards(rewards, action_changes, terminated),
            next_inputs=self._keep_setpoints(inputs, next_inputs),
            done=done,
            terminated=terminated,
        )

    def _keep_setpoints(self, inputs: Array, next_inputs: Array) -> Array:
        """Return `next_inputs` with the set-points of the step that led to them.

        A new draw is unpredictable. In a TD target it would be noise that exceeds the effect of an action.
        """
        interface = self._plan.interface
        if not interface.commands:
            return next_inputs
        start = len(interface.observations)
        columns = slice(start, start + len(interface.commands))
        next_inputs = next_inputs.copy()
        next_inputs[:, columns] = inputs[:, columns]
        return next_inputs

    def _compute_learner_rewards(self, rewards: Array, action_changes: Array, terminated: Array) -> Array:
        config = self._plan.config
        task_rewards = rewards - config.end_penalty * terminated
        scaled_rewards: Array = task_rewards * self._plan.schedule.reward_scale
        if config.action_rate_penalty:
            changes = np.nan_to_num(action_changes) / self._plan.action_mapping.scale
            scaled_rewards -= config.action_rate_penalty * (changes * changes).mean(axis=1)
        return scaled_rewards
