"""A value on each axis, and the simulation that it stands for."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ...core.config.conversion import convert_settings
from ...core.config.types import Rate
from ...core.pipeline.injection import Injection
from ...core.pipeline.limits import Limit
from ...core.policy.channels import get_names
from ...core.policy.contract import Contract
from ...sim_bridge.environment.options import DYNAMICS_KEYS, TaskOptions
from ...sim_bridge.environment.task import Task
from ...sim_bridge.tasks import registry
from ..evaluator import Scenario
from .axes import SENSOR_AXES, group_sensors

_CACHED_TASK_COUNT = 4


class Condition(NamedTuple):
    """Conditions that differ only in `delay_s` and `noise_std` can share a batch."""

    rate_hz: float
    delay_s: float = 0.0
    noise_std: float = 0.0
    other_values: tuple[tuple[str, float], ...] = ()
    """The other axes that are set, sorted by name."""
    has_robot_limits: bool = False

    def replace_axis(self, axis: str, value: float) -> Condition:
        """Return this condition with `value` on `axis`."""
        if axis in ("rate_hz", "delay_s", "noise_std"):
            fields: dict[str, Any] = {axis: value}
            return self._replace(**fields)
        return self._replace(other_values=tuple(sorted((dict(self.other_values) | {axis: value}).items())))

    @property
    def label(self) -> str:
        """The values, for an error message."""
        values = [("rate_hz", self.rate_hz), ("delay_s", self.delay_s), ("noise_std", self.noise_std)]
        return ", ".join(f"{axis}={value:g}" for axis, value in (*values, *self.other_values) if value)


class RobotLimits(msgspec.Struct, frozen=True):
    """The parts of a robot's config that change an episode."""

    limits: dict[str, Limit] = {}
    safe_range: dict[str, tuple[float, ...]] = {}


class ScenarioFactory:
    """Turns conditions into scenarios of `task`, which was loaded from `task_name` with `options`."""

    def __init__(
        self, contract: Contract, task: Task, task_name: str, options: TaskOptions, robot: RobotLimits | None
    ) -> None:
        self.task = task
        self.task_name = task_name
        self.options = options
        self.robot = robot
        self._contract = contract
        self._sensors = group_sensors(contract.observations)
        self._load_task = lru_cache(_CACHED_TASK_COUNT)(self._load_task_with_dynamics)

    def create_scenario(self, condition: Condition) -> Scenario:
        """Raise BadInput if a value of `condition` is outside the range of its setting."""
        values = dict(condition.other_values)
        dynamics = tuple((key, values.pop(key)) for key in DYNAMICS_KEYS if key in values)
        robot = self.robot if self.robot and condition.has_robot_limits else RobotLimits()
        limits = self._create_limits(robot.limits, values.pop("slew_per_s", None))
        rate_hz = convert_settings({"rate_hz": condition.rate_hz}, _RateSetting).rate_hz
        injection = self._create_injection(
            values | {"delay_s": condition.delay_s, "noise_std": condition.noise_std}
        )
        task = self._load_task(dynamics) if dynamics else self.task
        return Scenario(task, rate_hz, injection, limits, robot.safe_range)

    def _load_task_with_dynamics(self, dynamics: tuple[tuple[str, float], ...]) -> Task:
        options = convert_settings(msgspec.structs.asdict(self.options) | dict(dynamics), TaskOptions)
        return registry.load_task(self.task_name, options)

    def _create_injection(self, values: Mapping[str, float]) -> Injection:
        settings: dict[str, Any] = {axis: value for axis, value in values.items() if "." not in axis}
        for key in SENSOR_AXES:
            channel_values = {
                channel: value
                for axis, value in values.items()
                if axis.startswith(f"{key}.")
                for channel in self._sensors.get_channels(axis.removeprefix(f"{key}."))
            }
            if channel_values:
                common_values = dict.fromkeys(get_names(self._contract.observations), settings.get(key, 0.0))
                settings[key] = common_values | channel_values
        return convert_settings(settings, Injection)

    def _create_limits(
        self, robot_limits: Mapping[str, Limit], slew_per_s: float | None
    ) -> Mapping[str, Limit]:
        if slew_per_s is None:
            return robot_limits
        convert_settings({"slew_per_s": slew_per_s}, Limit)
        limits = {name: robot_limits.get(name, Limit()) for name in get_names(self._contract.actions)}
        return {
            name: msgspec.structs.replace(limit, slew_per_s=min(slew_per_s, limit.slew_per_s or slew_per_s))
            for name, limit in limits.items()
        }


class _RateSetting(msgspec.Struct):
    rate_hz: Rate
