"""What the loop sends to the process that writes a recording. Values stay raw, to keep the tick short."""

import struct

import msgspec

from ...core.recording.schema import Event, Setup

LENGTH = struct.Struct("<I")
ACKNOWLEDGEMENT = struct.Struct("<q")
"""The writer's reply: the number of records that are in the file."""


class RawObservation(msgspec.Struct, array_like=True, gc=False):
    """An OBSERVATION's header fields and its whole payload."""

    layout_id: int
    episode: int
    sequence: int
    tick: int
    timestamp_ns: int
    latency_ns: int
    payload: bytes


class StartEntry(msgspec.Struct, array_like=True, tag=True):
    """The first entry. `epoch_ns` is the wall-clock time at which the controller's clock read zero."""

    epoch_ns: int
    setup: Setup


class LayoutEntry(msgspec.Struct, array_like=True, tag=True):
    """The robot and the channels of the payloads with `layout_id`, until another entry reuses that id."""

    layout_id: int
    robot: str
    session_id: int
    observation_names: list[str]
    action_names: list[str]


class TicksEntry(msgspec.Struct, array_like=True, tag=True):
    """A batch of answered observations. `signals` holds a float32 matrix for each of `BATCH_SIGNALS`."""

    time_ns: int
    observations: list[RawObservation]
    signals: list[bytes]
    delays_ns: list[int]
    is_blended: list[bool]


class IdleEntry(msgspec.Struct, array_like=True, tag=True):
    """An observation that got no action."""

    time_ns: int
    observation: RawObservation


class EventEntry(msgspec.Struct, array_like=True, tag=True):
    """A message of the `/events` topic."""

    time_ns: int
    event: Event


BATCH_SIGNALS = ("noisy_observation", "command", "policy_action", "sent_action")

type Entry = StartEntry | LayoutEntry | TicksEntry | IdleEntry | EventEntry
