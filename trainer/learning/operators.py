"""Bellman operators. Each adds a term, never positive, to the TD target y = r + gamma V'(s').

The advantages are the target network's, as [batch_size]: `current_advantage` is A'(s, a), and
`next_advantage` is A'(s', a). They are functions, so that an operator computes only those that it uses.
"""

from collections.abc import Callable

import torch
from torch import Tensor

type LazyAdvantage = Callable[[], Tensor]


def apply_bellman_operator(
    td_target: Tensor, current_advantage: LazyAdvantage, next_advantage: LazyAdvantage, eta: float
) -> Tensor:
    """Return y."""
    return td_target


def apply_advantage_operator(
    td_target: Tensor, current_advantage: LazyAdvantage, next_advantage: LazyAdvantage, eta: float
) -> Tensor:
    """Return y + eta A'(s, a), which widens the action gap (Bellemare et al., 2016)."""
    return td_target + eta * current_advantage()


def apply_persistent_operator(
    td_target: Tensor, current_advantage: LazyAdvantage, next_advantage: LazyAdvantage, eta: float
) -> Tensor:
    """Return y + eta max(A'(s, a), A'(s', a)), which does not penalize an action that is best repeated."""
    return td_target + eta * torch.maximum(current_advantage(), next_advantage())


OPERATORS = {
    "bellman": apply_bellman_operator,
    "advantage": apply_advantage_operator,
    "persistent": apply_persistent_operator,
}
