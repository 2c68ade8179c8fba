"""A task file's reward and termination, computed from the signals that a robot reports."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.config.conversion import convert_settings
from ...core.config.user_modules import resolve_callable
from ...core.config.yaml_loader import load_yaml
from ...core.errors import BadInput
from .builder import TaskBuilder
from .schema import TaskFile
from .signals import SignalSet


class ReportedReward:
    """Evaluates the task file at `path` without its simulator."""

    def __init__(self, path: Path) -> None:
        task_file = convert_settings(load_yaml(path), TaskFile)
        definition = TaskBuilder(task_file, path.resolve()).build_definition()
        self._signals = definition.signals
        self._ranges = definition.reward_function.ranges
        self._alive = task_file.alive
        self._terms = [term.compute_from_signals for term in definition.reward_function.terms.values()]
        if isinstance(task_file.reward, str):
            self._terms.append(resolve_callable(task_file.reward, path.parent)[0])
        self._terminate = None
        if task_file.terminate:
            self._terminate = resolve_callable(task_file.terminate, path.parent)[0]

    def compute_outcomes(self, reported: Mapping[str, Array], step_count: int) -> tuple[Array, Array]:
        """Return the [step_count] rewards for a base period, and which steps terminate.

        Raises BadInput if that needs a signal that is not in `reported`.
        """
        signals = _ReportedSignals(self._signals, reported)
        rewards = np.full(step_count, self._alive, np.float64)
        for compute_term in self._terms:
            rewards += np.asarray(compute_term(signals))
        terminated = np.zeros(step_count, bool)
        for name, (low, high) in self._ranges.items():
            terminated |= (signals[name] < low) | (signals[name] > high)
        if self._terminate:
            terminated |= np.asarray(self._terminate(signals), bool)
        return rewards, terminated


class _ReportedSignals(Mapping[str, Array]):
    """Lists all of the task's signals, so that reading one that is not reported raises an error naming it."""

    def __init__(self, signals: SignalSet, reported: Mapping[str, Array]) -> None:
        self._signals = signals
        self._reported = reported

    def __getitem__(self, name: str) -> Array:
        if name not in self._reported:
            unit = self._signals.get_signal(name).unit
            raise BadInput(
                f"the task's reward or termination needs the signal {name!r} in {unit}, which the robot "
                f"does not report (available: {', '.join(list(self._reported)[:40])})"
            )
        return self._reported[name].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._signals.signals

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals.signals)

    def __len__(self) -> int:
        return len(self._signals.signals)
