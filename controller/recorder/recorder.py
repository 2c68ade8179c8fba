"""Sends ticks and events to the log, the recording and a live learner. None can make the loop wait."""

import logging
import os
import select
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ...core.child_process import start_module
from ...core.config.conversion import project_fields
from ...core.errors import OntickError, error_context
from ...core.logger import logger
from ...core.pipeline.injection import Injection
from ...core.policy.channels import get_names
from ...core.policy.contract import Interface
from ...core.policy.onnx_policy import Policy
from ...core.realtime import clock
from ...core.recording.schema import Event, Setup
from ..config import ServeConfig
from ..robot_session import RobotSession
from .messages import (
    ACKNOWLEDGEMENT,
    LENGTH,
    Entry,
    EventEntry,
    IdleEntry,
    LayoutEntry,
    RawObservation,
    StartEntry,
    TicksEntry,
)

_MAX_BACKLOG_BYTES = 8 << 20
_PIPE_BYTES = 1 << 20
_WRITER_TIMEOUT_S = 10
_UNLOGGED_SIMULATOR_EVENTS = frozenset({"disarmed", "waiting", "starting", "running", "arm", "stop"})
_WARNING_EVENTS = frozenset({"faulted", "refused", "disconnected", "lost"})


class Recorder:
    """Another process writes the recording, and reads it from a non-blocking pipe.

    What does not fit into the pipe is kept in a bounded backlog. Further records are dropped and counted.
    """

    def __init__(self, config: ServeConfig, policy: Policy, rate_hz: float) -> None:
        """Raise OntickError, and leave no file, if `config.record` cannot be written."""
        self.dropped_count = 0
        self._path = config.record
        self._writer: subprocess.Popen[bytes] | None = None
        self._writer_has_exited = False
        self._backlog = bytearray()
        self._encoder = msgspec.msgpack.Encoder()
        self._queued_count = 0
        self._written_count = 0
        self._unreported_count = 0
        self._undeclared_sessions: dict[int, RobotSession] = {}
        self._subscriber_entries: list[Entry] | None = None
        self.is_active = config.record is not None
        """Whether anything takes the ticks."""
        interface = project_fields(policy.contract, Interface)
        setup = Setup(interface, rate_hz, config.clock, project_fields(config, Injection))
        self._start_entry = StartEntry(time.time_ns() - clock.now_ns(), setup)
        if config.record is None:
            return
        self._start_writer(Path(config.record))
        self._enqueue_entry(self._start_entry, 0)
        self._record_policy(clock.now_ns(), policy)
        # Starting the writer occupies a core, and shows whether the disk has space. Both precede the ticks.
        deadline_s = time.monotonic() + _WRITER_TIMEOUT_S
        while not (self._written_count or self._writer_has_exited) and time.monotonic() < deadline_s:
            self._exchange_with_writer()
            select.select([self._acknowledgement_pipe], [], [], 0.01)
        if self._writer_has_exited:
            self._wait_for_writer(_WRITER_TIMEOUT_S)
            Path(config.record).unlink(missing_ok=True)
            raise OntickError(f"cannot write the recording {config.record}: {self._get_exit_reason()}")

    @property
    def error(self) -> str:
        """After `close`, the reason why the recording was not finished, or ""."""
        if self._writer is None or self._writer.returncode == 0:
            return ""
        return (
            f"the recording {self._path} is incomplete, without {self.dropped_count} records: "
            f"{self._get_exit_reason()}"
        )

    def subscribe(self, session: RobotSession, now_ns: int) -> None:
        """Keep the entries from now on for `pop_subscriber_entries`. `session` is the only robot."""
        self._subscriber_entries = [self._start_entry, *_describe_session(session, now_ns)]
        self.is_active = True

    def unsubscribe(self) -> None:
        """Keep no more entries."""
        self._subscriber_entries = None
        self.is_active = self._writer is not None

    def pop_subscriber_entries(self) -> bytes:
        """Return the entries since the last call, as a MessagePack array."""
        data = self._encoder.encode(self._subscriber_entries)
        self._subscriber_entries = []
        return data

    def record_swap(self, now_ns: int, policy: Policy) -> None:
        """Record that `policy` has become the current one. A learner's swaps are too frequent for the log."""
        if self._subscriber_entries is None:
            logger.info("swapped to %s", policy.source)
        self._record_policy(now_ns, policy)

    def record_join(self, now_ns: int, session: RobotSession) -> None:
        """Record a new session, with its robot's channels and limits."""
        logger.info("%s: joined (%s)", session.name, _get_robot_type(session))
        if self._writer and not self._writer_has_exited:
            self._undeclared_sessions[session.row] = session
            self._declare_sessions(now_ns)

    def record_event(self, now_ns: int, session: RobotSession | None, name: str, detail: str = "") -> None:
        """Log and record the event `name`."""
        robot = session.name if session else ""
        if not (session and session.hello.simulated and name in _UNLOGGED_SIMULATOR_EVENTS):
            level = logging.WARNING if name in _WARNING_EVENTS else logging.INFO
            logger.log(level, "%s%s%s", f"{robot}: " if robot else "", name, f" ({detail})" if detail else "")
        if self.is_active:
            event = Event(name, robot, f"{session.session_id:016x}" if session else "", detail)
            self._publish_entry(EventEntry(now_ns, event), 1)

    def record_ticks(
        self,
        now_ns: int,
        payloads: Mapping[RobotSession, bytes],
        signals: list[bytes],
        delays_ns: list[int],
        is_blended: list[bool],
    ) -> None:
        """Record answered observations. `signals` has a float32 matrix for each of `BATCH_SIGNALS`."""
        if self.is_active:
            observations = [_create_observation(session, payload) for session, payload in payloads.items()]
            self._publish_entry(
                TicksEntry(now_ns, observations, signals, delays_ns, is_blended), len(payloads)
            )

    def record_idle_tick(self, now_ns: int, session: RobotSession, payload: bytes) -> None:
        """Record an observation that got no action."""
        if self.is_active:
            self._publish_entry(IdleEntry(now_ns, _create_observation(session, payload)), 1)

    def flush(self, now_ns: int) -> None:
        """Pass as much of the backlog to the writer as it accepts without blocking."""
        if not self._writer or self._writer_has_exited:
            return
        self._exchange_with_writer()
        if self._writer_has_exited:
            logger.warning("the recording %s has stopped; the robots are still served", self._path)
            return
        self._declare_sessions(now_ns)
        if self._unreported_count and len(self._backlog) < _MAX_BACKLOG_BYTES // 2:
            detail = f"{self._unreported_count} records"
            self._unreported_count = 0
            self.record_event(now_ns, None, "dropped", detail)

    def close(self) -> None:
        """Wait until the writer has finished the file. `error` then says whether it succeeded."""
        if not self._writer:
            return
        deadline_s = time.monotonic() + _WRITER_TIMEOUT_S
        while (self._backlog or self._unreported_count) and not self._writer_has_exited:
            if time.monotonic() >= deadline_s:
                break
            self.flush(clock.now_ns())
            time.sleep(0.002)
        self._wait_for_writer(max(deadline_s - time.monotonic(), 1))
        if self.dropped_count and not self.error:
            logger.warning("the recording lacks %d records", self.dropped_count)

    def _start_writer(self, path: Path) -> None:
        with error_context(path), path.open("xb") as file:
            self._writer = start_module(
                f"{__package__}.writer_process",
                [str(file.fileno())],
                stdout=subprocess.PIPE,
                pipesize=_PIPE_BYTES,
                pass_fds=[file.fileno()],
            )
        assert self._writer.stdin
        assert self._writer.stdout
        self._entry_pipe = self._writer.stdin
        self._acknowledgement_pipe = self._writer.stdout
        os.set_blocking(self._entry_pipe.fileno(), False)
        os.set_blocking(self._acknowledgement_pipe.fileno(), False)

    def _wait_for_writer(self, timeout_s: float) -> None:
        assert self._writer
        self._entry_pipe.close()
        try:
            self._writer.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self._writer.kill()
            self._writer.wait()
        while not self._writer_has_exited:
            self._read_acknowledgements()
        self._acknowledgement_pipe.close()

    def _get_exit_reason(self) -> str:
        assert self._writer
        status = self._writer.returncode
        # The writer exits with the errno of a failed write. Python's own status for an exception is 1.
        return os.strerror(status) if status > 1 else f"its writer process exited with status {status}"

    def _exchange_with_writer(self) -> None:
        with suppress(BlockingIOError, BrokenPipeError):
            del self._backlog[: os.write(self._entry_pipe.fileno(), self._backlog)]
        with suppress(BlockingIOError):
            self._read_acknowledgements()

    def _read_acknowledgements(self) -> None:
        if data := os.read(self._acknowledgement_pipe.fileno(), 1 << 16):
            self._written_count = max(count for (count,) in ACKNOWLEDGEMENT.iter_unpack(data))
        else:
            self._writer_has_exited = True
            self.dropped_count += self._queued_count - self._written_count
            self._backlog.clear()

    def _record_policy(self, now_ns: int, policy: Policy) -> None:
        if self._writer:
            event = Event("policy", detail=str(Path(policy.source).absolute()), digest=policy.digest)
            self._enqueue_entry(EventEntry(now_ns, event), 1)

    def _declare_sessions(self, now_ns: int) -> None:
        """Send the layouts of new sessions. A full backlog defers them, since their ticks depend on them."""
        while self._undeclared_sessions and len(self._backlog) <= _MAX_BACKLOG_BYTES:
            _, session = self._undeclared_sessions.popitem()
            layout, event = _describe_session(session, now_ns)
            self._append_entry(layout, 0)
            self._append_entry(event, 1)

    def _publish_entry(self, entry: Entry, record_count: int) -> None:
        if self._subscriber_entries is not None:
            self._subscriber_entries.append(entry)
        if self._writer:
            self._enqueue_entry(entry, record_count)

    def _enqueue_entry(self, entry: Entry, record_count: int) -> None:
        if self._writer_has_exited or len(self._backlog) > _MAX_BACKLOG_BYTES:
            self.dropped_count += record_count
            self._unreported_count += record_count
        else:
            self._append_entry(entry, record_count)

    def _append_entry(self, entry: Entry, record_count: int) -> None:
        data = self._encoder.encode(entry)
        self._backlog += LENGTH.pack(len(data)) + data
        self._queued_count += record_count


def _describe_session(session: RobotSession, now_ns: int) -> tuple[LayoutEntry, EventEntry]:
    """Return the entries that precede a session's ticks."""
    observations = session.hello.observations
    layout = LayoutEntry(
        session.row, session.name, session.session_id, get_names(observations), session.action_names
    )
    event = Event(
        "joined",
        robot=session.name,
        session=f"{session.session_id:016x}",
        detail=_get_robot_type(session),
        observations=observations,
        limits=session.limits,
    )
    return layout, EventEntry(now_ns, event)


def _get_robot_type(session: RobotSession) -> str:
    return "simulated" if session.hello.simulated else "physical"


def _create_observation(session: RobotSession, payload: bytes) -> RawObservation:
    return RawObservation(
        session.row,
        session.episode,
        session.sequence,
        session.sequence - session.first_sequence,
        session.timestamp_ns,
        session.latency_ns,
        payload,
    )
