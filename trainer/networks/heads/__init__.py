"""A head decomposes Q(s, a) = V(s) + A(s, a), where the maximum of A over the bounded actions is zero.

Actions are [batch_size, action_dim], normalized to [-1, 1]. To add a head, write a class that implements
`Head` in a module here, and register it in `learning/registry.py`.
"""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from ...config import TrainConfig

type Outputs = Sequence[Tensor]
"""The network's outputs: one [batch_size, size] tensor for each of a head's `output_sizes`."""


class Head(Protocol):
    """Interprets the network's outputs as a Q-function. A head has no weights of its own."""

    output_sizes: tuple[int, ...]
    level_count: int | None
    """The number of values of each action if the head is discrete, and otherwise None."""

    def __init__(self, action_dim: int, config: TrainConfig) -> None: ...

    def compute_value(self, outputs: Outputs) -> Tensor:
        """Return V(s) = max Q(s, a), as [batch_size]."""

    def compute_advantage(self, outputs: Outputs, actions: Tensor) -> Tensor:
        """Return A(s, a), as [batch_size]."""

    def compute_greedy_actions(self, outputs: Outputs) -> Tensor:
        """Return the maximizers of Q, as [batch_size, greedy_action_count, action_dim].

        Training explores all of them, and the first is deployed.
        """
