"""The quantities along which margins are searched, and which of them a task has."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput, make_unknown_name_error
from ...core.pipeline.injection import MAX_DELAY_S
from ...core.policy.channels import Channel, get_bounds
from ...core.policy.contract import Contract
from ...core.policy.units import format_rate_unit
from ...sim_bridge.environment.task import Task
from .config import MarginConfig

SENSOR_AXES = ("noise_std", "bias")
"""These also exist as NAME.GROUP, for one group of sensors."""

_COARSE_POINT_COUNT = 12
_DYNAMICS_POINT_COUNT = 8
_LOWEST_RATE_HZ = 0.1
_MAX_SCALE = 10
_TYPICAL_SENSOR_ERROR = 0.03
"""As a fraction of a channel's standard deviation."""
_GRAVITY = 9.81
_GROUP_NAMES_BY_UNIT = {
    "rad": "angle",
    "rad/s": "angular_velocity",
    "m": "position",
    "m/s": "velocity",
    "1": "dimensionless",
}


@dataclass(frozen=True)
class Axis:
    """One quantity. `searches` has the first values to try in each direction, from `nominal` outwards."""

    name: str
    nominal: float
    searches: Sequence[Array]
    typical_deviation: float
    """How far real robots commonly are from `nominal`: a factor if `is_logarithmic`, else a difference."""
    is_logarithmic: bool = False
    step: float = 0.0
    """If not 0, a value or, for the rate, its period must be a whole multiple of this."""
    unit: str = ""
    """That of the channels that the axis affects, if they share one."""
    may_recover: bool = False
    """Whether a value beyond one that fails is worth trying."""

    def compute_severity(self, value: float) -> float:
        """Return the signed distance of `value` from the nominal one, in typical deviations."""
        if self.is_logarithmic:
            return math.log(max(value, 1e-12) / self.nominal) / math.log(self.typical_deviation)
        return (value - self.nominal) / self.typical_deviation

    def compute_value(self, severity: float) -> float:
        """Return the value at which `compute_severity` gives `severity`."""
        if self.is_logarithmic:
            return self.nominal * math.pow(self.typical_deviation, severity)
        return self.nominal + self.typical_deviation * severity

    def round_values(self, values: Iterable[float]) -> list[float]:
        """Round to three digits, or to the nearest that `step` allows, and drop duplicates."""
        if self.step and self.name == "rate_hz":
            values = [1 / self.step / max(round(1 / self.step / value), 1) for value in values]
        elif self.step:
            values = [max(round(value / self.step), bool(value)) / (1 / self.step) for value in values]
        else:
            values = [
                self.nominal if math.isclose(value, self.nominal) else float(f"{value:.3g}")
                for value in values
            ]
        return list(dict.fromkeys(map(float, values)))

    def round_conservatively(self, value: float) -> float:
        """Return the least severe value that can be simulated and that is at least as severe as `value`."""
        if not self.step:
            return value
        steps_per_s = 1 / self.step
        if self.name == "rate_hz":
            return steps_per_s / math.ceil(steps_per_s / value - 1e-9)
        return math.ceil(value * steps_per_s - 1e-9) / steps_per_s


class SensorGroups(NamedTuple):
    """The channels of each group, and of each single channel whose name is not a group's."""

    groups: dict[str, list[str]]
    channels: dict[str, list[str]]

    def get_channels(self, name: str) -> list[str]:
        """Return the channels that `name` selects."""
        return self.groups.get(name) or self.channels[name]


def group_sensors(observations: Sequence[Channel]) -> SensorGroups:
    """A vector NAME_x, NAME_y, NAME_z is a group. The other channels are grouped by their unit."""
    names = {channel.name for channel in observations}
    groups = defaultdict(list)
    for channel in observations:
        vector_name = channel.name[:-2]
        vector_names = {f"{vector_name}_{axis}" for axis in "xyz"}
        if channel.name in vector_names and vector_names <= names:
            groups[vector_name].append(channel.name)
        else:
            unit_name = re.sub(r"\W+", "_", channel.unit.replace("/", "_per_"))
            groups[_GROUP_NAMES_BY_UNIT.get(channel.unit, unit_name)].append(channel.name)
    return SensorGroups(dict(groups), {name: [name] for name in sorted(names - groups.keys())})


def create_axes(
    task: Task, contract: Contract, observation_std: Array, config: MarginConfig
) -> dict[str, Axis]:
    """Return every axis that the task and the policy have."""
    axes = [
        *_create_timing_axes(task, contract, config),
        *_create_sensor_axes(contract, observation_std, config),
        _create_slew_axis(contract),
        *_create_dynamics_axes(task, config),
    ]
    return {axis.name: axis for axis in axes}


def select_axes(axes: dict[str, Axis], contract: Contract, config: MarginConfig) -> list[Axis]:
    """Return the axes that `config` names or requires. By default, noise is also searched for each group."""
    if config.axis_patterns:
        names = [name for pattern in config.axis_patterns for name in _match_axes(pattern, axes, contract)]
    else:
        groups = group_sensors(contract.observations).groups
        names = [name for name in axes if "." not in name]
        names += [f"noise_std.{group}" for group in groups if len(groups) > 1]
    for name in config.required_values:
        if name not in axes:
            raise _create_unknown_axis_error(name, axes, contract)
    return [axes[name] for name in dict.fromkeys([*names, *config.required_values])]


def _match_axes(pattern: str, axes: dict[str, Axis], contract: Contract) -> list[str]:
    """A wildcard selects groups, and not single channels."""
    if pattern in axes:
        return [pattern]
    channels = group_sensors(contract.observations).channels
    names = [name for name in axes if fnmatchcase(name, pattern) and name.partition(".")[2] not in channels]
    if not names:
        raise _create_unknown_axis_error(pattern, axes, contract)
    return names


def _create_unknown_axis_error(name: str, axes: dict[str, Axis], contract: Contract) -> BadInput:
    if name == "rate_hz":
        return BadInput(f"the policy counts in ticks, so it runs only at rate_hz={contract.rate_hz:g}")
    if name in ("delay_jitter_s", *_DYNAMICS_FACTORIES):
        available_names = ", ".join(name for name in axes if "." not in name)
        return BadInput(f"this task has no axis {name}; it has {available_names}")
    return make_unknown_name_error("axis", name, axes)


def _create_timing_axes(task: Task, contract: Contract, config: MarginConfig) -> list[Axis]:
    rate_hz = contract.rate_hz
    lowest_hz = config.search_rate_hz or max(min(5 / task.episode_s, rate_hz / 2), _LOWEST_RATE_HZ)
    if lowest_hz > rate_hz:
        raise BadInput(f"search_rate_hz must be below the policy's own {rate_hz:g} Hz, got {lowest_hz:g}")
    step_s = 1 / task.base_rate_hz if task.fixed_step else 0.0
    max_delay_s = config.search_delay_s or min(task.episode_s / 5, MAX_DELAY_S)
    min_delay_s = min(0.25 / task.base_rate_hz, max_delay_s / 10)
    delays_s = np.geomspace(min_delay_s, max_delay_s, _COARSE_POINT_COUNT)
    # These delays are added to the loop's latency, and the sum is limited.
    added_delays_s = delays_s.clip(max=MAX_DELAY_S / 2)
    rates_hz = np.geomspace(rate_hz, lowest_hz, _COARSE_POINT_COUNT + 1)[1:]
    axes = [Axis("delay_s", 0.0, [delays_s], 0.01, step=step_s, may_recover=True)]
    if not contract.counts_ticks:
        axes.append(
            Axis("rate_hz", rate_hz, [rates_hz], 1.25, is_logarithmic=True, step=step_s, may_recover=True)
        )
    if not task.fixed_step:
        axes.append(Axis("delay_jitter_s", 0.0, [added_delays_s], 0.01))
    return [
        *axes,
        Axis("observation_delay_s", 0.0, [added_delays_s], 0.01, step=1 / rate_hz),
        Axis("packet_loss", 0.0, [np.geomspace(0.01, 0.9, _DYNAMICS_POINT_COUNT)], 0.02),
    ]


def _create_sensor_axes(contract: Contract, observation_std: Array, config: MarginConfig) -> list[Axis]:
    channels = {
        channel.name: (channel.unit, std)
        for channel, std in zip(contract.observations, observation_std.tolist(), strict=True)
    }
    sensors = group_sensors(contract.observations)
    selections = {f".{name}": members for name, members in (sensors.groups | sensors.channels).items()}
    axes = []
    for suffix, members in ({"": list(channels)} | selections).items():
        units = {channels[name][0] for name in members}
        unit = units.pop() if len(units) == 1 else ""
        stds = [channels[name][1] for name in members if channels[name][1]] or [1.0]
        largest_error = config.search_noise_std or 3 * max(stds)
        smallest_error = min(max(_TYPICAL_SENSOR_ERROR * min(stds), largest_error / 1e4), largest_error / 10)
        errors = np.geomspace(smallest_error, largest_error, _COARSE_POINT_COUNT)
        # One number for several units first harms the channel with the smallest values. A cosine at its
        # peak barely varies, but says little.
        informative_stds = [channels[name][1] for name in members if not name.endswith("_cos")]
        smallest_std = min(filter(None, informative_stds), default=min(stds))
        typical_error = _TYPICAL_SENSOR_ERROR * (float(np.median(stds)) if unit else smallest_std)
        axes.append(Axis(f"noise_std{suffix}", 0.0, [errors], typical_error, unit=unit))
        axes.append(Axis(f"bias{suffix}", 0.0, [-errors, errors], typical_error, unit=unit))
    return axes


def _create_slew_axis(contract: Contract) -> Axis:
    low, high = get_bounds(contract.actions)
    unlimited_rate = float((high - low).max()) * contract.rate_hz
    slowest_rate = min(float((high - low).min()) / 10, unlimited_rate / 10)
    slew_rates = np.geomspace(unlimited_rate, slowest_rate, _COARSE_POINT_COUNT + 1)[1:]
    units = {action.unit for action in contract.actions}
    unit = format_rate_unit(units.pop()) if len(units) == 1 else ""
    return Axis("slew_per_s", unlimited_rate, [slew_rates], 5.0, is_logarithmic=True, unit=unit)


def _create_dynamics_axes(task: Task, config: MarginConfig) -> list[Axis]:
    nominal_values = {**task.nominal_dynamics, **config.fixed_dynamics}
    return [_DYNAMICS_FACTORIES[name](name, nominal, task) for name, nominal in nominal_values.items()]


def _create_scale_axis(name: str, nominal: float, _: Task) -> Axis:
    factors = np.geomspace(1, _MAX_SCALE, _DYNAMICS_POINT_COUNT + 1)[1:]
    return Axis(name, nominal, [nominal / factors, nominal * factors], 1.2, is_logarithmic=True)


def _create_friction_axis(name: str, nominal: float, _: Task) -> Axis:
    reference = nominal or 1.0
    lower_values = [np.linspace(nominal, 0, _DYNAMICS_POINT_COUNT + 1)[1:]] if nominal else []
    max_factor = 4 if name == "ground_friction" else 3 * _MAX_SCALE
    higher_values = reference * np.geomspace(1, max_factor, _DYNAMICS_POINT_COUNT + 1)[1:]
    typical_deviation = reference * (0.3 if name == "ground_friction" else 0.5)
    return Axis(name, nominal, [*lower_values, higher_values], typical_deviation)


def _create_push_axis(name: str, nominal: float, task: Task) -> Axis:
    weight_n = _GRAVITY * task.moving_mass_kg or 1.0
    forces_n = nominal + weight_n * np.geomspace(0.05, 20, _COARSE_POINT_COUNT)
    return Axis(name, nominal, [forces_n], 0.3 * weight_n)


_DYNAMICS_FACTORIES = {
    "mass_scale": _create_scale_axis,
    "motor_scale": _create_scale_axis,
    "joint_friction_scale": _create_friction_axis,
    "ground_friction": _create_friction_axis,
    "push_force_n": _create_push_axis,
}
