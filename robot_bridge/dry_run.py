"""A robot that is read and never driven."""

import threading
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.config.conversion import project_fields
from ..core.errors import HardwareFault
from ..core.policy.channels import Channel
from ..core.realtime.clock import now_ns, to_ns
from ..core.transport.keys import ConnectionConfig
from .client import RobotClient, build_hello
from .config import RobotConfig
from .interface import Robot, StopMode
from .safety_limits import SafetyLimits
from .session import run_session

_SHOW_INTERVAL_NS = to_ns(0.2)


class ChannelValue(msgspec.Struct, frozen=True):
    """One channel's value, or None if there is none yet."""

    name: str
    value: float | None
    unit: str


class DryRunSnapshot(msgspec.Struct, frozen=True):
    """The actions have no values until a controller answers. `trouble` is what would stop the robot."""

    readings: list[ChannelValue]
    actions: list[ChannelValue]
    trouble: str


def dry_run(
    robot: Robot, config: RobotConfig, stop: threading.Event, show: Callable[[DryRunSnapshot], None]
) -> None:
    """Call only the robot's `read`: even a `stop` that holds would switch the motors on."""
    read_only_robot = _ReadOnlyRobot(robot, SafetyLimits(build_hello(robot, config), config), show)
    connection_options = msgspec.structs.asdict(project_fields(config, ConnectionConfig))
    client_config = RobotConfig(**connection_options, name=config.name, start="engage")
    RobotClient(read_only_robot, client_config, stop, on_idle=read_only_robot.read).run(run_session)


class _ReadOnlyRobot:
    """It cannot move, so like a simulator it needs no arming, and no observation is unsafe for it."""

    simulated = True

    def __init__(self, robot: Robot, limits: SafetyLimits, show: Callable[[DryRunSnapshot], None]) -> None:
        self.observations = [Channel(channel.name, channel.unit) for channel in robot.observations]
        self.actions = robot.actions
        self._robot = robot
        self._limits = limits
        self._show = show
        self._action: Array | None = None
        self._next_show_ns = 0

    def read(self) -> ArrayLike | None:
        error = "no fresh reading"
        try:
            values = self._robot.read()
        except HardwareFault as fault:
            values = None
            error = str(fault)
        if now_ns() >= self._next_show_ns:
            self._next_show_ns = now_ns() + _SHOW_INTERVAL_NS
            self._show_snapshot(values, error)
        return values

    def apply(self, action: Array) -> None:
        self._action = action

    def stop(self, how: StopMode) -> None:
        self._action = None

    def _show_snapshot(self, values: ArrayLike | None, error: str) -> None:
        observation = None
        if values is not None:
            observation = self._limits.to_observation_array(values)
            fault, detail = self._limits.check_observation(observation)
            error = f"{fault.label} ({detail})" if fault else ""
        readings = _label_values(self.observations, observation)
        self._show(DryRunSnapshot(readings, _label_values(self.actions, self._action), error))


def _label_values(channels: Sequence[Channel], values: Array | None) -> list[ChannelValue]:
    numbers = [None] * len(channels) if values is None else np.asarray(values).tolist()
    return [
        ChannelValue(channel.name, number, channel.unit)
        for channel, number in zip(channels, numbers, strict=True)
    ]
