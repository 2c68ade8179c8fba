"""The process that converts the loop's entries to an MCAP file. It finishes the file when its input ends."""

import errno
import os
import select
import signal
import sys
import time
from contextlib import suppress
from typing import IO

import msgspec

from ...core.realtime.scheduling import reset_scheduling
from ...core.recording.writer import RecordingWriter
from .decoder import EntryDecoder
from .messages import (
    ACKNOWLEDGEMENT,
    LENGTH,
    Entry,
    StartEntry,
)

_FLUSH_INTERVAL_S = 0.2


def _send_ack(record_count: int) -> None:
    with suppress(BrokenPipeError):  # the controller was killed, and the file must still be finished
        os.write(1, ACKNOWLEDGEMENT.pack(record_count))


def run_writer(file: IO[bytes]) -> None:
    """Convert the entries on standard input until it ends. Raise OSError if `file` cannot be written."""
    decoder = msgspec.msgpack.Decoder(Entry)
    buffer = bytearray()
    entry_decoder = None
    writer = None
    record_count = 0
    last_flush_s = 0.0
    while True:
        if select.select([0], [], [], _FLUSH_INTERVAL_S)[0]:
            if not (data := os.read(0, 1 << 20)):
                break
            buffer += data
        while len(buffer) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            entry = decoder.decode(buffer[LENGTH.size : end])
            del buffer[:end]
            if isinstance(entry, StartEntry):
                entry_decoder = EntryDecoder(entry)
                writer = RecordingWriter(file, entry.setup)
            elif entry_decoder and writer:
                for record in entry_decoder.decode_entry(entry):
                    writer.write_record(record)
                    record_count += 1
            os.sched_yield()  # the loop may be waiting for this core
        if writer and time.monotonic() - last_flush_s >= _FLUSH_INTERVAL_S:
            writer.flush()
            _send_ack(record_count)
            last_flush_s = time.monotonic()
    if writer:
        writer.write_footer()
        os.fsync(file.fileno())  # a network file system reports a full disk only now
        _send_ack(record_count)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd signals the whole unit at once
    reset_scheduling()
    os.nice(5)
    try:
        with os.fdopen(int(sys.argv[1]), "wb") as output:
            run_writer(output)
    except OSError as error:
        sys.exit(error.errno or errno.EIO)
