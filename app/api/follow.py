"""Forwards set-points from a ROS 2 topic or a Unitree remote control to a controller."""

import math
import threading
from collections.abc import Mapping
from typing import Protocol

from ontick.controller.admin.client import AdminClient
from ontick.core.errors import BadInput, make_unknown_name_error, require_extra
from ontick.core.policy.channels import Command
from ontick.core.policy.onnx_policy import Policy
from ontick.core.realtime.clock import NEVER_NS, now_ns, to_ns
from ontick.core.realtime.process import stop_on_signals
from ontick.robot_bridge.drivers.dds.config import TwistField
from ontick.robot_bridge.drivers.dds.follow_config import FollowConfig

_DEFAULT_FIELDS: dict[str, TwistField] = {"vx": "linear.x", "vy": "linear.y", "wz": "angular.z"}
_POLL_INTERVAL_S = 0.02
_MAX_AGE_NS = to_ns(0.25)
"""A message that waited while this process was suspended must not start a motion."""


class _SetpointSource(Protocol):
    def take_setpoints(self) -> tuple[dict[str, float], int] | None: ...


def follow_source(
    client: AdminClient, config: FollowConfig, robot: str | None, duration_s: float | None
) -> None:
    """Send each new value of the source to `robot`, until `duration_s` has passed or a signal arrives."""
    commands = _load_commands(client, config)
    source = _open_source(config, commands)
    end_ns = now_ns() + to_ns(duration_s) if duration_s and math.isfinite(duration_s) else NEVER_NS
    interrupted = threading.Event()
    with stop_on_signals(interrupted):
        while now_ns() < end_ns and not interrupted.wait(_POLL_INTERVAL_S):
            if sample := source.take_setpoints():
                values, arrival_ns = sample
                if now_ns() - arrival_ns <= _MAX_AGE_NS and all(map(math.isfinite, values.values())):
                    client.send_setpoints(_clip_values(values, commands), robot)


def _load_commands(client: AdminClient, config: FollowConfig) -> dict[str, Command]:
    """Return the policy's commands that the source sets."""
    served_path = client.get_status().policy
    try:
        policy = Policy.load(config.policy or served_path)
    except BadInput as error:
        raise BadInput(f"{error}; give the served policy's file with --policy") from None
    commands = {command.name: command for command in policy.contract.commands}
    for name in config.map.keys() - commands.keys():
        raise make_unknown_name_error("command", name, commands)
    names = [name for name in config.map or _DEFAULT_FIELDS if name in commands]
    if not names:
        hint = "; name one with --map NAME=linear.x" if config.twist and commands else ""
        listed_names = ", ".join(commands) or "none"
        raise BadInput(f"the policy has none of the commands vx, vy and wz (it has: {listed_names}){hint}")
    return {name: commands[name] for name in names}


def _open_source(config: FollowConfig, commands: Mapping[str, Command]) -> _SetpointSource:
    if config.remote:
        with require_extra("unitree"):
            from ontick.robot_bridge.drivers.unitree.remote import RemoteSource
        return RemoteSource(config, config.remote)
    assert config.twist
    with require_extra("ros2"):
        from ontick.robot_bridge.drivers.ros2.twist import TwistSource
    fields = config.map or _DEFAULT_FIELDS
    return TwistSource(config, config.twist, {name: fields[name] for name in commands})


def _clip_values(values: Mapping[str, float], commands: Mapping[str, Command]) -> dict[str, float]:
    return {name: min(max(values[name], command.low), command.high) for name, command in commands.items()}
