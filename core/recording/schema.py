"""The messages of a recording, with values under their channels' names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..arrays import Array
from ..config.types import Rate
from ..pipeline.injection import Injection
from ..pipeline.limits import Limit
from ..policy.channels import Channel, get_names
from ..policy.contract import Interface
from ..realtime.clock import ClockName

FORMAT_VERSION = 1
EVENTS_TOPIC = "/events"
ROBOT_TOPIC_PREFIX = "/robots/"

type Signal = dict[str, float | None]
"""Values by channel name. One that is not finite is null."""


class Setup(msgspec.Struct, frozen=True):
    """The controller's settings, stored once in the file's metadata."""

    interface: Interface
    rate_hz: Rate
    clock: ClockName
    injection: Injection


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something other than a tick, such as a change of state or a swap."""

    event: str
    robot: str = ""
    session: str = ""
    detail: str = ""
    digest: str = ""
    """In a `policy` event, the SHA-256 of the file that `detail` names."""
    observations: tuple[Channel, ...] = ()
    """In a `joined` event, every observation channel of the robot."""
    limits: dict[str, Limit] = {}
    """In a `joined` event, the robot's own range and slew limit for each action channel."""


class Tick(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A robot that is not being driven has only the fields up to `observation`."""

    session: str
    episode: int
    sequence: int
    robot_time_s: float
    latency_s: float
    read_s: float | None = None
    """The duration of the robot's read, in a session with feedback."""
    applied_sequence: int | None = None
    """The sequence number of the observation that `applied_action` answered."""
    applied_action: Signal | None = None
    """The last action that the robot applied before this observation, in a session with feedback."""
    observation: Signal
    noisy_observation: Signal | None = None
    command: Signal | None = None
    policy_action: Signal | None = None
    sent_action: Signal | None = None
    tick: int | None = None
    delay_s: float | None = None
    lost: bool | None = None
    blended: bool | None = None


class Record(NamedTuple):
    """One message. `robot` is empty for an event of the controller."""

    time_ns: int
    robot: str
    content: Tick | Event


def get_signal_values(signal: Signal | None, names: Sequence[str]) -> Array:
    """Return the float32 values of the channels `names`, with NaN for those that `signal` lacks."""
    return np.array([(signal or {}).get(name) for name in names], np.float32)


def get_signal_names(setup: Setup, robot_observations: Sequence[Channel] = ()) -> dict[str, list[str]]:
    """Return the channel names of each field of `Tick` that is a `Signal`.

    `robot_observations` is `Event.observations` of one robot, which may exceed the policy's channels.
    """
    observations = get_names(setup.interface.observations)
    actions = get_names(setup.interface.actions)
    return {
        "observation": get_names(robot_observations) or observations,
        "noisy_observation": observations,
        "command": get_names(setup.interface.commands),
        "policy_action": actions,
        "sent_action": actions,
        "applied_action": actions,
    }


def create_json_schema(message_type: type[Tick | Event], signal_names: dict[str, list[str]]) -> bytes:
    """Return a message's JSON schema. Viewers plot only the fields that it lists."""
    json_types = {"session": "string", "lost": "boolean", "blended": "boolean", "limits": "object"}
    default_type = "string" if message_type is Event else "number"
    properties: dict[str, Any] = {}
    for field in message_type.__struct_fields__:
        if field in signal_names:
            channels = {name: {"type": "number"} for name in signal_names[field]}
            properties[field] = {"type": "object", "properties": channels}
        elif field == "observations":
            properties[field] = {"type": "array", "items": {"type": "object"}}
        else:
            properties[field] = {"type": json_types.get(field, default_type)}
    return msgspec.json.encode({"type": "object", "properties": properties})
