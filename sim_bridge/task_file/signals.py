"""Signals: the named values that observations, rewards, terminations and trajectories read.

Signals are computed in groups, each one [batch, columns] array, on demand and at most once a step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput, make_unknown_name_error
from ..physics.backend import RobotState

type SignalGroup = Callable[[SignalContext], Array]


@dataclass
class SignalContext:
    """Everything that signals are computed from. The first axis of each array is the environment."""

    state: RobotState
    actions: Array
    previous_actions: Array
    setpoints: Array
    time_s: Array
    joint_accelerations: Array
    frame_accelerations: Array
    """[batch, frames, 3]: of each origin, over the last step."""
    air_times_s: Array
    _cache: dict[SignalGroup, Array] = field(default_factory=dict)

    def compute_group(self, group: SignalGroup) -> Array:
        """Return the group's [batch, columns] values."""
        if (values := self._cache.get(group)) is None:
            values = self._cache[group] = group(self).reshape(len(self.time_s), -1)
        return values

    def set_state(self, state: RobotState) -> None:
        """Replace the state, and discard the values that were computed from the last one."""
        self.state = state
        self._cache.clear()


class Signal(NamedTuple):
    """One column of a group."""

    group: SignalGroup
    column: int
    unit: str


class SignalSet:
    """A task's signals by name. It records which groups are read, so that the engine measures only those."""

    def __init__(self) -> None:
        self.signals: dict[str, Signal] = {}
        self.used_groups: set[SignalGroup] = set()

    def add(self, name: str, signal: Signal, kind: str | None = None) -> None:
        """Add a signal. If `name` is taken, it is added as `KIND.NAME`; without `kind` that is an error."""
        if name in self.signals and kind:
            name = f"{kind}.{name}"
        if name in self.signals:
            raise BadInput(f"two signals are called {name!r}; rename the command, clock or link")
        self.signals[name] = signal

    def get_signal(self, name: str) -> Signal:
        """Return a signal, and mark its group as used."""
        if name not in self.signals:
            raise make_unknown_name_error("signal", name, self.signals)
        self.used_groups.add(self.signals[name].group)
        return self.signals[name]

    def create_reader(self, names: Sequence[str]) -> SignalReader:
        """Return a reader of the named signals, in that order."""
        return SignalReader([self.get_signal(name) for name in names])

    def mark_all_used(self) -> None:
        """Have every signal measured, for a caller that may read any."""
        self.used_groups.update(signal.group for signal in self.signals.values())


class SignalReader:
    """Gathers signals into one array, with one indexing operation for each group."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._signal_count = len(signals)
        indices_by_group = defaultdict(list)
        for index, signal in enumerate(signals):
            indices_by_group[signal.group].append(index)
        self._gathers = [
            (group, np.array([signals[index].column for index in indices]), np.array(indices))
            for group, indices in indices_by_group.items()
        ]

    def read(self, context: SignalContext) -> Array:
        """Return a new C-ordered [batch, signals] array, whose rows sum alike at any batch size."""
        if len(self._gathers) == 1:
            group, columns, _ = self._gathers[0]
            return context.compute_group(group).take(columns, axis=1)
        values = np.empty((len(context.time_s), self._signal_count))
        for group, columns, indices in self._gathers:
            values[:, indices] = context.compute_group(group).take(columns, axis=1)
        return values


class SignalValues(Mapping[str, Array]):
    """All signals by name, as a user's function gets them. Each is computed on access, and is a copy."""

    def __init__(self, signals: SignalSet, context: SignalContext) -> None:
        self._signals = signals
        self._context = context

    def __getitem__(self, name: str) -> Array:
        signal = self._signals.get_signal(name)
        return self._context.compute_group(signal.group)[:, signal.column].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._signals.signals

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals.signals)

    def __len__(self) -> int:
        return len(self._signals.signals)
