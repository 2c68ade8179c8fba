"""Physics that is defined by NumPy functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..environment.task import StepInput


@dataclass(frozen=True)
class Equations:
    """A mechanism as pure functions. States are [variables, batch], and so are actions and set-points.

    `step(state, action, dt_s, setpoints)` returns the next state, the rewards and which episodes terminated.
    Calling the object creates a batch, so it can be a task's `physics`.
    """

    start: Callable[[np.random.Generator], Array]
    step: Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]
    observe: Callable[[Array], Array] = np.asarray

    def __call__(self, batch_size: int) -> EquationPhysics:
        """Create a batch of `batch_size` environments."""
        return EquationPhysics(self, batch_size)


class EquationPhysics:
    """Implements `Physics` for `Equations`."""

    def __init__(self, equations: Equations, batch_size: int) -> None:
        self._equations = equations
        self.state_dim = len(equations.start(np.random.default_rng(0)))
        self.truncated = np.zeros(batch_size, bool)
        self.reached_goal = np.zeros(batch_size, bool)
        self.state = np.zeros((self.state_dim, batch_size))

    def reset(self, env_index: int, rng: np.random.Generator) -> None:
        """Start an episode in environment `env_index`."""
        self.state[:, env_index] = self._equations.start(rng)

    def advance(self, step: StepInput) -> tuple[Array, Array]:
        """Advance by `step.dt_s`. Return the [batch] rewards, and which episodes terminated."""
        self.state, rewards, terminated = self._equations.step(
            self.state, step.actions.T, step.dt_s, step.setpoints.T
        )
        return rewards, terminated

    def get_observations(self) -> Array:
        """Return the [batch, observations] values."""
        return self._equations.observe(self.state).T

    def perturb_state(self, noise: Array) -> None:
        """Add [batch, state_dim] process noise to the state."""
        self.state += noise.T

    def get_pose(self, env_index: int) -> Array:
        """Return a copy of one environment's state."""
        return self.state[:, env_index].copy()

    def close(self) -> None:
        """There is nothing to release."""
