"""Logging that never blocks its caller, nor the exit of the process."""

import logging
import queue
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler

_MAX_QUEUED_RECORDS = 1000
_POLL_INTERVAL_S = 0.05
_FLUSH_TIMEOUT_S = 1.0


def is_writable(fd: int, timeout_s: float = 0.0) -> bool:
    """Return whether a short write to `fd` would return at once, after waiting at most `timeout_s`."""
    poller = select.poll()
    poller.register(fd, select.POLLOUT)
    return bool(poller.poll(timeout_s * 1000))


@contextmanager
def queued_logging(logger: logging.Logger) -> Iterator[None]:
    """Write `logger`'s records from another thread. Those that a blocked stream cannot take are dropped."""
    records: queue.Queue[logging.LogRecord] = queue.Queue(_MAX_QUEUED_RECORDS)
    is_abandoned = threading.Event()
    # A copy of the logger, with the same handlers and parents, does the writing.
    writer = logging.Logger(logger.name)
    writer.parent = logger.parent
    writer.handlers = logger.handlers
    writer.propagate = logger.propagate
    thread = threading.Thread(
        target=_write_records, args=(writer, records, is_abandoned), name="ontick-log", daemon=True
    )
    thread.start()
    queue_handler = _DroppingQueueHandler(records)
    logger.handlers = [queue_handler]
    logger.propagate = False
    try:
        yield
    finally:
        added_handlers = [handler for handler in logger.handlers if handler is not queue_handler]
        logger.handlers = writer.handlers + added_handlers
        logger.propagate = writer.propagate
        records.shutdown()
        thread.join(_FLUSH_TIMEOUT_S)
        is_abandoned.set()


class _DroppingQueueHandler(QueueHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Drop `record`: the queue is full because a stream is blocked."""


def _write_records(
    writer: logging.Logger, records: queue.Queue[logging.LogRecord], is_abandoned: threading.Event
) -> None:
    while True:
        try:
            record = records.get()
        except queue.ShutDown:
            return
        # A blocked write would hold the locks of the handler and the stream, which the exit needs.
        for fd in _get_stream_fds(writer):
            while not is_writable(fd, _POLL_INTERVAL_S):
                if is_abandoned.is_set():
                    return
        writer.callHandlers(record)


def _get_stream_fds(logger: logging.Logger) -> Iterator[int]:
    """Yield the file descriptors to which `logger.callHandlers` writes."""
    handlers: list[logging.Handler | None] = []
    ancestor: logging.Logger | None = logger
    while ancestor:
        handlers += ancestor.handlers
        ancestor = ancestor.parent if ancestor.propagate else None
    for handler in handlers or [logging.lastResort]:
        if isinstance(handler, logging.StreamHandler):
            try:
                yield handler.stream.fileno()
            except AttributeError, OSError, ValueError:  # in memory, or closed
                continue
