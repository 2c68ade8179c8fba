"""Puts the raw values of the loop's entries under their channels' names."""

from collections.abc import Iterator

import numpy as np

from ...core.pipeline.injection import LOST_DELAY_NS
from ...core.recording.schema import Record, Signal, Tick, get_signal_names
from ...core.transport.protocol import FEEDBACK
from .messages import (
    BATCH_SIGNALS,
    EventEntry,
    IdleEntry,
    LayoutEntry,
    RawObservation,
    StartEntry,
    TicksEntry,
)


class EntryDecoder:
    """Converts the entries that follow `start` to the records of a recording."""

    def __init__(self, start: StartEntry) -> None:
        self.setup = start.setup
        self._epoch_ns = start.epoch_ns
        self._signal_names = get_signal_names(start.setup)
        self._layouts: dict[int, LayoutEntry] = {}

    def decode_entry(self, entry: LayoutEntry | TicksEntry | IdleEntry | EventEntry) -> Iterator[Record]:
        """Yield the records of `entry`. A layout has none."""
        match entry:
            case LayoutEntry():
                self._layouts[entry.layout_id] = entry
            case EventEntry():
                yield Record(self._epoch_ns + entry.time_ns, entry.event.robot, entry.event)
            case IdleEntry():
                tick = self._create_tick(entry.observation)
                yield self._create_record(entry.time_ns, entry.observation, tick)
            case TicksEntry():
                yield from self._decode_batch(entry)

    def _decode_batch(self, entry: TicksEntry) -> Iterator[Record]:
        for index, observation in enumerate(entry.observations):
            tick = self._create_tick(observation)
            for field, matrix in zip(BATCH_SIGNALS, entry.signals, strict=True):
                names = self._signal_names[field]
                setattr(tick, field, _decode_signal(names, matrix, 4 * len(names) * index))
            tick.tick = observation.tick
            tick.blended = entry.is_blended[index]
            tick.lost = entry.delays_ns[index] == LOST_DELAY_NS
            tick.delay_s = max(entry.delays_ns[index], 0) / 1e9
            yield self._create_record(entry.time_ns, observation, tick)

    def _create_record(self, time_ns: int, observation: RawObservation, tick: Tick) -> Record:
        return Record(self._epoch_ns + time_ns, self._layouts[observation.layout_id].robot, tick)

    def _create_tick(self, observation: RawObservation) -> Tick:
        layout = self._layouts[observation.layout_id]
        payload = observation.payload
        tick = Tick(
            session=f"{layout.session_id:016x}",
            episode=observation.episode,
            sequence=observation.sequence,
            robot_time_s=observation.timestamp_ns / 1e9,
            latency_s=observation.latency_ns / 1e9,
            observation=_decode_signal(layout.observation_names, payload, 0),
        )
        feedback_offset = 4 * len(layout.observation_names)
        if len(payload) > feedback_offset:
            read_ns, applied_sequence = FEEDBACK.unpack_from(payload, feedback_offset)
            tick.read_s = read_ns / 1e9
            if applied_sequence >= 0:
                tick.applied_sequence = applied_sequence
                tick.applied_action = _decode_signal(
                    layout.action_names, payload, feedback_offset + FEEDBACK.size
                )
        return tick


def _decode_signal(names: list[str], data: bytes, offset: int) -> Signal:
    return dict(zip(names, np.frombuffer(data, "<f4", len(names), offset).tolist(), strict=True))
