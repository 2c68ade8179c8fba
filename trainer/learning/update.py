"""One gradient update as a pure function: loss, gradient, optimizer and target network."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.transitions import Transitions
from ..networks.features import BatchStats
from ..networks.normalizer import InputScaling
from ..networks.q_network import QNetwork
from ..plan import TrainingPlan
from .operators import OPERATORS
from .optimizers import OPTIMIZERS, Moments, update_moments

BATCH_NORM_MOMENTUM = 0.01
_GRADIENT_OFFSET = 1e-15
"""Keeps a dead unit's moments from decaying into denormal numbers, which are slow to compute with."""

LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "squared": lambda error: 0.5 * error * error,
    "absolute": torch.abs,
    "huber": lambda error: error.clamp(-1, 1) * (error - 0.5 * error.clamp(-1, 1)),
}


class LearnerState[T](NamedTuple):
    """Flat vectors, and a step count of shape [1]. The field names are a checkpoint's array names."""

    weights: T
    target: T
    first_moment: T
    second_moment: T
    steps: T


class Batch[T](NamedTuple):
    """[batch_size] rows in the plan's `TransitionLayout`, and the weight of each in the loss."""

    transitions: T
    importance_weights: T


class UpdateParams[T](NamedTuple):
    """The parameters that change during a run. `learning_rate` and `tau` have shape [1]."""

    learning_rate: T
    tau: T
    input_mean: T
    input_gain: T

    @property
    def scaling(self) -> InputScaling[T]:
        """The inputs' normalization."""
        return InputScaling(self.input_mean, self.input_gain)


def create_initial_state(weights: Tensor) -> LearnerState[Tensor]:
    """Return the state before the first update."""
    return LearnerState(
        weights=weights,
        target=weights.clone(),
        first_moment=torch.zeros_like(weights),
        second_moment=torch.zeros_like(weights),
        steps=torch.zeros(1),
    )


def compute_update(
    plan: TrainingPlan,
    network: QNetwork,
    state: LearnerState[Tensor],
    batch: Batch[Tensor],
    params: UpdateParams[Tensor],
) -> tuple[LearnerState[Tensor], Tensor]:
    """Return the next state, and the [batch_size] TD errors."""
    config = plan.config
    transitions = Transitions(*torch.split(batch.transitions, list(plan.layout.column_widths), dim=1))
    td_targets = _compute_td_targets(plan, network, state.target, params.scaling, transitions)

    weights = state.weights.detach().requires_grad_()
    named_weights = network.unflatten_weights(weights)
    batch_stats: BatchStats = {}
    outputs = network.compute_outputs(named_weights, params.scaling, transitions.inputs, batch_stats)
    values = network.head.compute_value(outputs)
    advantages = network.head.compute_advantage(outputs, transitions.actions)
    td_errors = values + advantages - td_targets
    loss = (batch.importance_weights * LOSSES[config.loss](td_errors)).mean()
    (gradient,) = torch.autograd.grad(loss, weights)

    with torch.no_grad():
        moments = Moments(state.first_moment, state.second_moment, state.steps)
        moments = update_moments(moments, gradient + _GRADIENT_OFFSET)
        next_weights = state.weights - OPTIMIZERS[config.optimiser](network, moments, params.learning_rate)
        if config.weight_decay:
            next_weights = next_weights * (1 - config.weight_decay * params.learning_rate)
        if batch_stats:
            stat_errors = {name: value - named_weights[name] for name, value in batch_stats.items()}
            next_weights = next_weights + BATCH_NORM_MOMENTUM * network.flatten_weights(stat_errors)
        next_target = state.target + params.tau * (next_weights - state.target)
        return LearnerState(next_weights, next_target, *moments), td_errors.detach()


def _compute_td_targets(
    plan: TrainingPlan,
    network: QNetwork,
    target_weights: Tensor,
    scaling: InputScaling[Tensor],
    transitions: Transitions[Tensor],
) -> Tensor:
    head = network.head
    named_weights = network.unflatten_weights(target_weights)
    next_outputs = network.compute_outputs(named_weights, scaling, transitions.next_inputs)

    def compute_current_advantage() -> Tensor:
        outputs = network.compute_outputs(named_weights, scaling, transitions.inputs)
        return head.compute_advantage(outputs, transitions.actions)

    def compute_next_advantage() -> Tensor:
        return head.compute_advantage(next_outputs, transitions.actions)

    next_values = head.compute_value(next_outputs)
    td_targets = transitions.rewards.squeeze(1) + transitions.discounts.squeeze(1) * next_values
    apply_operator = OPERATORS[plan.learner_spec.operator]
    return apply_operator(td_targets, compute_current_advantage, compute_next_advantage, plan.config.eta)
