"""Hypotheses that a robot's channels are reversed or swapped, as corrections of its data."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel
from .segments import Segments
from .sensors import Sensor


class WiringFault(NamedTuple):
    """Right-multiplying the recorded values and actions by the two matrices undoes the fault."""

    description: str
    sensor_matrix: Array
    action_matrix: Array

    def correct(self, segments: Segments) -> Segments:
        """Return `segments` as they would be without the fault."""
        columns = np.abs(self.sensor_matrix).argmax(axis=0)  # a product would spread NaN
        values = segments.values[..., columns] * self.sensor_matrix.sum(axis=0)
        timeline = segments.timeline._replace(actions=segments.timeline.actions @ self.action_matrix)
        return segments._replace(timeline=timeline, values=values)


def list_wiring_faults(sensors: Sequence[Sensor], actions: Sequence[Channel]) -> Iterator[WiringFault]:
    """Yield each single reversal and swap, and the reversal of all motors."""
    columns: dict[str, dict[tuple[str, str], int]] = {}
    for index, sensor in enumerate(sensors):
        columns.setdefault(sensor.joint or sensor.name, {})[sensor.reading, sensor.unit] = index
    action_indices = {action.name: index for index, action in enumerate(actions)}
    same_sensors = np.eye(len(sensors))
    same_actions = np.eye(len(actions))
    for name, index in action_indices.items():
        yield WiringFault(
            f"the sign of the action {name!r} is reversed", same_sensors, _reverse(same_actions, [index])
        )
    if len(actions) > 1:
        yield WiringFault("the sign of every action is reversed", same_sensors, -same_actions)
    for name, readings in columns.items():
        reversed_sensors = _reverse(same_sensors, list(readings.values()))
        yield WiringFault(f"the sign of the sensor {name!r} is reversed", reversed_sensors, same_actions)
        if name in action_indices:
            reversed_actions = _reverse(same_actions, [action_indices[name]])
            description = f"the sign of the joint {name!r} is reversed, in its sensor and its action"
            yield WiringFault(description, reversed_sensors, reversed_actions)
    for first, second in itertools.combinations(dict.fromkeys([*action_indices, *columns]), 2):
        pair = f"{first!r} and {second!r} are swapped"
        swapped_sensors = swapped_actions = None
        if first in columns and columns[first].keys() == columns.get(second, {}).keys():
            swapped_sensors = _swap(
                same_sensors, [(index, columns[second][key]) for key, index in columns[first].items()]
            )
            yield WiringFault(f"the sensors {pair}", swapped_sensors, same_actions)
        if first in action_indices and second in action_indices:
            swapped_actions = _swap(same_actions, [(action_indices[first], action_indices[second])])
            yield WiringFault(f"the actions {pair}", same_sensors, swapped_actions)
        if swapped_sensors is not None and swapped_actions is not None:
            yield WiringFault(f"the joints {pair}", swapped_sensors, swapped_actions)


def _reverse(identity: Array, indices: list[int]) -> Array:
    matrix = identity.copy()
    matrix[indices] *= -1
    return matrix


def _swap(identity: Array, pairs: list[tuple[int, int]]) -> Array:
    matrix = identity.copy()
    for first, second in pairs:
        matrix[[first, second]] = identity[[second, first]]
    return matrix
