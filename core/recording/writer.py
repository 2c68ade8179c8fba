"""Writes a recording."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import msgspec

from ..errors import BadInput
from ..files import read_limited
from ..policy.channels import Channel
from .schema import (
    EVENTS_TOPIC,
    FORMAT_VERSION,
    ROBOT_TOPIC_PREFIX,
    Event,
    Record,
    Setup,
    Tick,
    create_json_schema,
    get_signal_names,
)

MAX_ATTACHED_MIB = 64


class RecordingWriter:
    """Writes an MCAP file with one topic for events and one for each robot. Times are Unix nanoseconds."""

    def __init__(self, file: IO[bytes], setup: Setup) -> None:
        from mcap.writer import Writer

        self._file = file
        self._setup = setup
        self._mcap = Writer(file, enable_data_crcs=True)
        self._mcap.start(library="ontick")
        metadata = {"format_version": str(FORMAT_VERSION), "setup": msgspec.json.encode(setup).decode()}
        self._mcap.add_metadata("ontick", metadata)
        self._schema_ids: dict[bytes, int] = {}
        self._event_channel_id = self._register_channel(
            EVENTS_TOPIC, "ontick.Event", create_json_schema(Event, {})
        )
        self._robot_channel_ids: dict[str, int] = {}
        self._attached_digests: set[str] = set()

    def write_record(self, record: Record) -> None:
        """Write a tick or an event."""
        if isinstance(record.content, Event):
            self.write_event(record.time_ns, record.content)
        else:
            self.write_tick(record.time_ns, record.robot, record.content)

    def write_tick(self, time_ns: int, robot: str, tick: Tick) -> None:
        """Write a tick to the topic of `robot`."""
        if robot not in self._robot_channel_ids:
            self._register_robot(robot, ())
        self._mcap.add_message(self._robot_channel_ids[robot], time_ns, msgspec.json.encode(tick), time_ns)

    def write_event(self, time_ns: int, event: Event) -> None:
        """Write an event. A policy's file is attached, and a joining robot's channels enter its schema."""
        if event.observations and event.robot not in self._robot_channel_ids:
            self._register_robot(event.robot, event.observations)
        if event.digest and event.digest not in self._attached_digests:
            self._attach_policy(time_ns, event.detail, event.digest)
        self._mcap.add_message(self._event_channel_id, time_ns, msgspec.json.encode(event), time_ns)

    def flush(self) -> None:
        """End the current chunk. A truncated file is readable only up to its last flush."""
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._file.flush()

    def write_footer(self) -> None:
        """Write the indexes and the footer, which complete the file."""
        self._mcap.finish()  # type: ignore[no-untyped-call]
        self._file.flush()

    def _register_robot(self, robot: str, observations: Sequence[Channel]) -> None:
        schema = create_json_schema(Tick, get_signal_names(self._setup, observations))
        self._robot_channel_ids[robot] = self._register_channel(
            ROBOT_TOPIC_PREFIX + robot, "ontick.Tick", schema
        )

    def _register_channel(self, topic: str, schema_name: str, schema: bytes) -> int:
        if schema not in self._schema_ids:
            self._schema_ids[schema] = self._mcap.register_schema(schema_name, "jsonschema", schema)
        return int(self._mcap.register_channel(topic, "json", self._schema_ids[schema]))

    def _attach_policy(self, time_ns: int, path: str, digest: str) -> None:
        data = b""
        with suppress(BadInput, OSError):  # replay then asks for the file
            data = read_limited(path, MAX_ATTACHED_MIB)
        if hashlib.sha256(data).hexdigest() == digest:
            self._mcap.add_attachment(time_ns, time_ns, digest, "application/onnx", data)
            self._attached_digests.add(digest)
