"""Heads with a few discrete levels for each action.

Each branch has its own Q-values, and Q is their mean (Seyde et al., 2023). A branch is one action or, without
`branching`, all of them.
"""

import torch
from torch import Tensor

from ....core.policy.levels import convert_actions_to_levels, convert_levels_to_actions
from ...config import TrainConfig
from . import Outputs


class DiscreteQHead:
    """One output for each choice of each branch (Mnih et al., 2015)."""

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        self._level_count = config.levels
        self.level_count: int | None = config.levels
        self._branch_dim = 1 if config.branching else action_dim
        self._branch_count = action_dim // self._branch_dim
        self._choice_count = config.levels**self._branch_dim
        self.output_sizes: tuple[int, ...] = (self._branch_count * self._choice_count,)
        # In base `levels`, a choice's index has one digit for each action of its branch: that action's level.
        self._choice_indices = torch.arange(self._choice_count)
        self._digit_weights = config.levels ** torch.arange(self._branch_dim)
        choice_levels = self._choice_indices.unsqueeze(1) // self._digit_weights % config.levels
        self._choice_actions = convert_levels_to_actions(choice_levels, config.levels)

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return the mean of the branches' maxima, as [batch_size]."""
        return self._get_q_values(outputs).amax(2).mean(1)

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return Q(s, a) - V(s), as [batch_size]."""
        q_values = self._get_q_values(outputs)
        branch_actions = actions.reshape(-1, self._branch_count, self._branch_dim)
        levels: Tensor = convert_actions_to_levels(branch_actions, self._level_count)
        is_taken = (levels * self._digit_weights).sum(2, keepdim=True) == self._choice_indices.float()
        taken_values = (q_values * is_taken.float()).sum(2)
        return (taken_values - q_values.amax(2)).mean(1)

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Return each branch's best choice, as [batch_size, 1, action_dim]."""
        best_choices = self._get_q_values(outputs).argmax(2)
        return torch.embedding(self._choice_actions, best_choices).flatten(1).unsqueeze(1)

    def compute_action_gap(self, outputs: Outputs) -> Tensor:
        """Return the best Q minus the second best, which differs in one branch, as [batch_size]."""
        best_values, second_values = self._get_q_values(outputs).topk(2).values.unbind(2)
        return (best_values - second_values).amin(1) / self._branch_count

    def _get_q_values(self, outputs: Outputs) -> Tensor:
        return outputs[-1].reshape(-1, self._branch_count, self._choice_count)


class DuelingHead(DiscreteQHead):
    """A value stream, and advantage streams that are centered on their mean (Wang et al., 2016)."""

    def __init__(self, action_dim: int, config: TrainConfig) -> None:
        super().__init__(action_dim, config)
        self.output_sizes = (1, *self.output_sizes)

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return the value stream plus the largest centered advantage, as [batch_size]."""
        value_stream, advantage_stream = outputs
        return value_stream.squeeze(1) + super().compute_value(outputs) - advantage_stream.mean(1)
