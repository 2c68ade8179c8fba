"""A run's counters and its result. This module imports no torch."""

import math
from collections.abc import Callable
from pathlib import Path

import msgspec

from ..core.errors import OntickError


class Progress(msgspec.Struct):
    """The counters that a checkpoint stores. Steps are sums over all environments."""

    decision_steps: int = msgspec.field(default=0, name="beats")
    env_steps: int = 0
    updates: int = 0
    episodes: int = 0
    episodes_started: int = 0
    evaluations: int = 0
    learn_s: float = 0.0
    """Wall time in the training loop."""
    updating_s: float = 0.0
    """The part of `learn_s` that gradient updates took."""
    last_return: float | None = None
    best_return: float | None = None
    stalled_evaluations: int = 0
    """The number of evaluations since the last one that exceeded `best_return`."""
    oldest_transition: int = 0
    """The row of the saved replay buffer that is overwritten next."""
    logged_bytes: dict[str, int] = {}
    """The length of each CSV file at this checkpoint."""

    def record_evaluation(self, mean_return: float) -> bool:
        """Count an evaluation's result, and return whether it is the best. A tie goes to the later one."""
        best_return = -math.inf if self.best_return is None else self.best_return
        self.stalled_evaluations = 0 if mean_return > best_return else self.stalled_evaluations + 1
        self.last_return = mean_return
        self.best_return = max(mean_return, best_return)
        return mean_return >= best_return


class Interrupted(OntickError):
    """A signal ended the run in `directory`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(f"interrupted; the run is saved in {directory}, and --resume continues it")


type ProgressCallback = Callable[[float, Progress], None]
"""Called after every decision step with the completed fraction of the run, and its counters."""


class TrainResult(msgspec.Struct, frozen=True):
    """`mean_return` is the exported policy's, on the episodes that selected it. `eval` runs new ones."""

    policy: str
    mean_return: float
    env_steps: int
    updates: int
    learn_s: float
    initial_return: float | None = None
    """The return of the policy that `init` names, on the same episodes."""

    @classmethod
    def from_progress(
        cls, policy_path: Path, mean_return: float, progress: Progress, initial_return: float | None
    ) -> TrainResult:
        """Return the result with the counters of `progress`."""
        return cls(
            str(policy_path),
            mean_return,
            progress.env_steps,
            progress.updates,
            progress.learn_s,
            initial_return,
        )
