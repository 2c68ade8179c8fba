"""One term of a task file's reward."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from ..environment.task import TrackedSignal
from .patterns import expand_names, match_names
from .schema import Names, RewardTerm
from .signals import SignalContext, SignalSet

_SHAPES_OF_SQUARED_ERROR: dict[str, Callable[[Array], Array]] = {
    "squared": lambda squared_error: squared_error,
    "absolute": np.sqrt,
    "bell": lambda squared_error: np.exp(-squared_error),
}


class ResolvedTerm:
    """A `RewardTerm` whose patterns have been matched against `signals`."""

    def __init__(self, config: RewardTerm, signals: SignalSet) -> None:
        self._config = config
        self.label = f"{config.shape} of {', '.join(_to_tuple(config.of))}"
        self._names = names = expand_names(_to_tuple(config.of), signals.signals, "signal")
        targets = [target for text in _to_tuple(config.target) for target in _resolve_target(text, signals)]
        if not names or len(targets) not in (1, len(names)):
            raise BadInput(f"a term has {len(names)} signals and {len(targets)} targets")
        targets *= len(names) // len(targets)
        constants = [0.0 if isinstance(target, str) else target for target in targets]
        self._constants = config.target_scale * np.array(constants)
        target_names = {index: target for index, target in enumerate(targets) if isinstance(target, str)}
        self._target_names = list(target_names.values())
        self._target_indices = slice(None) if len(target_names) == len(names) else list(target_names)
        self._value_reader = signals.create_reader(names)
        self._target_reader = signals.create_reader(self._target_names)
        self.tracked_signals = {
            target: TrackedSignal(names[index], signals.get_signal(names[index]).unit, config.target_scale)
            for index, target in target_names.items()
        }
        """For each signal that is a target, the signal that should follow it."""

    def compute_rewards(self, context: SignalContext) -> Array:
        """Return the term's [batch] rewards."""
        targets = self._target_reader.read(context) if self._target_names else None
        return self._apply_shape(self._value_reader.read(context), targets)

    def compute_from_signals(self, signals: Mapping[str, Array]) -> Array | None:
        """Return the rewards for arrays of one length, or None if `signals` lacks one that the term reads."""
        if not signals.keys() >= {*self._names, *self._target_names}:
            return None
        values = np.column_stack([signals[name] for name in self._names])
        targets = [signals[name] for name in self._target_names]
        return self._apply_shape(values, np.column_stack(targets) if targets else None)

    def _apply_shape(self, values: Array, targets: Array | None) -> Array:
        config = self._config
        errors = values - self._constants
        if targets is not None:
            errors[:, self._target_indices] -= config.target_scale * targets
        errors /= config.width
        if config.shape == "linear":
            total: Array = errors.sum(axis=1)
            return config.weight * total
        return config.weight * _SHAPES_OF_SQUARED_ERROR[config.shape]((errors * errors).sum(axis=1))


def _resolve_target(text: str, signals: SignalSet) -> list[str | float]:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return [number] if math.isfinite(number) else [*match_names(text, signals.signals, "signal")]


def _to_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
