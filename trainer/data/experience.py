"""The interface between the training loop and whatever produces its transitions."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ...core.arrays import Array


class Episode(NamedTuple):
    """A finished training episode. Its return is the task's own, without scaling or penalties."""

    episode_return: float
    length_s: float


class ExplorationLevel(NamedTuple):
    """The current values of the settings `epsilon` and `boltzmann_std`."""

    epsilon: float
    boltzmann_std: float = 0.0


class Experience(NamedTuple):
    """What one call of `collect_step` produced. The counts are sums over all environments."""

    transitions: Array
    """[row_count, width] rows in the plan's `TransitionLayout`. There may be none."""
    episodes: list[Episode]
    decision_steps: int
    env_steps: int


class ExperienceSource(Protocol):
    """Yields transitions: from simulated environments, for example."""

    episodes_started: int
    """Saved in checkpoints, so that a resumed run does not repeat an episode's seed."""

    def collect_step(
        self, exploration: ExplorationLevel, on_wait: Callable[[], None] | None = None
    ) -> Experience:
        """Advance by one decision step. Call `on_wait` once, after choosing the step's last actions."""

    def close(self) -> None:
        """Release the source's resources."""
