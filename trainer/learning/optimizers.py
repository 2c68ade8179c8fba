"""An optimizer turns the gradient's moments into the step that is subtracted from each weight."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from ..networks.q_network import QNetwork

BETA1 = 0.9
BETA2 = 0.999
ADAM_EPSILON = 1e-8
MUON_GAIN = 0.5
"""The root mean square of a layer's step, in learning rates, if all its singular values were 1."""
_QUINTIC_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_STEPS = 3


class Moments(NamedTuple):
    """Exponential moving averages of the gradient and of its square."""

    first: Tensor
    second: Tensor
    step_count: Tensor


def update_moments(moments: Moments, gradient: Tensor) -> Moments:
    """Return the moments after one more gradient."""
    first_moment = BETA1 * moments.first + (1 - BETA1) * gradient
    second_moment = BETA2 * moments.second + (1 - BETA2) * gradient * gradient
    return Moments(first_moment, second_moment, moments.step_count + 1)


def compute_adam_step(network: QNetwork, moments: Moments, learning_rate: Tensor) -> Tensor:
    """Return Adam's step (Kingma and Ba, 2015), with both bias corrections folded into scalars."""
    second_correction = (1 - BETA2**moments.step_count).sqrt()
    step_size = learning_rate * second_correction / (1 - BETA1**moments.step_count)
    return step_size * moments.first / (moments.second.sqrt() + ADAM_EPSILON * second_correction)


def compute_muon_step(network: QNetwork, moments: Moments, learning_rate: Tensor) -> Tensor:
    """Return orthogonalized momentum for the hidden matrices (Jordan et al., 2024), and otherwise Adam's."""
    steps = network.unflatten_weights(compute_adam_step(network, moments, learning_rate))
    momenta = network.unflatten_weights(moments.first)
    for name in network.hidden_matrix_names:
        step_size = learning_rate * (MUON_GAIN * math.sqrt(max(momenta[name].shape)))
        steps[name] = step_size * orthogonalize_newton_schulz(momenta[name])
    return network.flatten_weights(steps)


def orthogonalize_newton_schulz(matrix: Tensor) -> Tensor:
    """Keep the singular vectors, and bring each singular value over 2% of the Frobenius norm near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_newton_schulz(matrix.t()).t()
    linear, cubic, quintic = _QUINTIC_COEFFICIENTS
    squared_norm = (matrix * matrix).sum((0, 1), keepdim=True)
    estimate = matrix * (squared_norm + 1e-20).rsqrt()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = estimate @ estimate.t()
        estimate = linear * estimate + (cubic * gram + quintic * (gram @ gram)) @ estimate
    return estimate


OPTIMIZERS: dict[str, Callable[[QNetwork, Moments, Tensor], Tensor]] = {
    "adam": compute_adam_step,
    "muon": compute_muon_step,
}
