"""A task file's reward and termination."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.config.user_modules import resolve_callable
from ...core.errors import BadInput, error_context, validate_range
from .patterns import expand_keys
from .reward_term import ResolvedTerm
from .schema import TaskFile
from .signals import SignalContext, SignalSet, SignalValues

type SignalFunction = Callable[[SignalContext], Array]


class RewardFunction:
    """`files` are the user's modules that it calls. `terms` and `ranges` are what the file declares."""

    def __init__(self, task_file: TaskFile, signals: SignalSet, directory: Path) -> None:
        self._signals = signals
        self._directory = directory
        self.files: list[Path] = []
        self.terms: dict[str, ResolvedTerm] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        self._term_functions: dict[str, SignalFunction] = {}
        if task_file.alive:
            self._term_functions["alive"] = lambda context: np.full(len(context.time_s), task_file.alive)
        with error_context("reward"):
            if isinstance(task_file.reward, str):
                self._term_functions[task_file.reward] = self._load_user_function(task_file.reward)
            else:
                for number, config in enumerate(task_file.reward, 1):
                    term = ResolvedTerm(config, signals)
                    self.terms[f"{number}. {term.label}"] = term
        self._term_functions |= {label: term.compute_rewards for label, term in self.terms.items()}
        self._terminations: list[SignalFunction] = []
        if task_file.stay_within:
            with error_context("stay_within"):
                self._terminations.append(self._create_range_check(task_file.stay_within))
        if task_file.terminate:
            with error_context("terminate"):
                self._terminations.append(self._load_user_function(task_file.terminate))

    def compute_terms(self, context: SignalContext) -> dict[str, Array]:
        """Return the [batch] rewards of each term, by its label."""
        return {label: compute_rewards(context) for label, compute_rewards in self._term_functions.items()}

    def check_terminations(self, context: SignalContext) -> Array:
        """Return which episodes terminate."""
        terminated = np.zeros(len(context.time_s), bool)
        for check_termination in self._terminations:
            np.logical_or(terminated, check_termination(context), out=terminated)
        return terminated

    def _create_range_check(self, entries: dict[str, tuple[float, ...]]) -> SignalFunction:
        for name, (low, high) in expand_keys(entries, self._signals.signals, "signal").items():
            validate_range(name, low, high, allow_equal=False)
            self.ranges[name] = low, high
        reader = self._signals.create_reader(list(self.ranges))
        lows, highs = np.array(list(self.ranges.values())).T

        def check_ranges(context: SignalContext) -> Array:
            values = reader.read(context)
            is_outside: Array = ((values < lows) | (values > highs)).any(axis=1)
            return is_outside

        return check_ranges

    def _load_user_function(self, reference: str) -> SignalFunction:
        subdirectory, separator, local_reference = reference.rpartition("/")
        directory = (self._directory / (subdirectory + separator)).resolve()
        function, files = resolve_callable(local_reference, directory)
        self.files += files
        self._signals.mark_all_used()

        def call_function(context: SignalContext) -> Array:
            values = np.asarray(function(SignalValues(self._signals, context)))
            if values.shape != context.time_s.shape:
                raise BadInput(
                    f"{reference} must return one number a robot: {context.time_s.shape}, not {values.shape}"
                )
            return values

        return call_function
