"""Reads a recording."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..errors import BadInput, error_context, validate_format_version
from ..files import PathLike
from .framing import find_readable_size
from .schema import EVENTS_TOPIC, FORMAT_VERSION, ROBOT_TOPIC_PREFIX, Event, Record, Setup, Tick


class Recording:
    """Reads in file order and never seeks, so a file that is truncated gives all that reached the disk."""

    def __init__(self, path: PathLike) -> None:
        from mcap.records import Metadata

        self.path = Path(path)
        self.policies: dict[str, bytes] = {}
        """The attached policy files that have been read so far, by their SHA-256."""
        self.complete = False
        with error_context(path):
            metadata_records = (
                record for record in self._read_mcap_records() if isinstance(record, Metadata)
            )
            header = next((record for record in metadata_records if record.name == "ontick"), None)
            if header is None:
                raise BadInput("not an ontick recording, or damaged")
            validate_format_version("recording", header.metadata.get("format_version"), FORMAT_VERSION)
            self.setup: Setup = _decode_json(header.metadata.get("setup", ""), Setup)

    def __iter__(self) -> Iterator[Record]:
        from mcap.records import Attachment, Channel, Footer, Message

        topics: dict[int, str] = {}
        with error_context(self.path):
            for record in self._read_mcap_records():
                if isinstance(record, Message) and (topic := topics.get(record.channel_id, "")):
                    content = _decode_json(record.data, Event if topic == EVENTS_TOPIC else Tick)
                    yield Record(
                        record.log_time,
                        content.robot if topic == EVENTS_TOPIC else topic[len(ROBOT_TOPIC_PREFIX) :],
                        content,
                    )
                elif isinstance(record, Channel) and record.topic.startswith(
                    (EVENTS_TOPIC, ROBOT_TOPIC_PREFIX)
                ):
                    topics[record.id] = record.topic
                elif isinstance(record, Attachment):
                    if hashlib.sha256(record.data).hexdigest() != record.name:
                        raise BadInput("damaged in an attached policy file")
                    self.policies[record.name] = record.data
                elif isinstance(record, Footer):
                    self.complete = True

    def _read_mcap_records(self) -> Iterator[object]:
        from mcap.stream_reader import StreamReader

        with self.path.open("rb") as file:
            readable_size = find_readable_size(file)
            file.seek(0)
            records = StreamReader(file, validate_crcs=True).records
            while True:
                offset = file.tell()
                try:
                    record = next(records, None)
                except Exception:  # a damaged length or chunk fails in any of the reader's decoders
                    if offset < readable_size:
                        raise BadInput(f"damaged at byte {offset}") from None
                    return
                if record is None:
                    return
                yield record


def _decode_json(data: bytes | str, schema: type) -> Any:
    try:
        return msgspec.json.decode(data, type=schema)
    except msgspec.MsgspecError as error:
        raise BadInput(f"a damaged record: {error}") from None
