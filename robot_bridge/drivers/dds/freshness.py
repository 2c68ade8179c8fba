"""How old a message is, and whether it may still be an observation. Both are told the time."""

from ....core.errors import HardwareFault
from ....core.realtime.clock import to_ns

NEVER_ARRIVED_NS = -(2**62)
_MIN_MAX_AGE_S = 0.03
_IDLE_MAX_AGE_S = 0.5
"""Outside a session, a dry run reads four times a second."""
_SILENCE_FRACTION = 0.75
"""Of the guard's timeout, so that the fault that names the topic comes first."""


class ArrivalEstimator:
    """Estimates when a polled message arrived, without assuming that the writer's clock is synchronized.

    It arrived between two polls, and as long after its writer's previous message as their timestamps differ.
    """

    def __init__(self) -> None:
        self._clock_offsets_ns: dict[int, int] = {}

    def estimate_arrival_ns(self, writer_id: int, source_ns: int, last_poll_ns: int, now_ns: int) -> int:
        """Return a time from `last_poll_ns` to `now_ns`, for a message that is stamped `source_ns`."""
        offset_ns = self._clock_offsets_ns.get(writer_id, last_poll_ns - source_ns)
        arrival_ns = min(max(source_ns + offset_ns, last_poll_ns), now_ns)
        self._clock_offsets_ns[writer_id] = arrival_ns - source_ns
        return arrival_ns


class FreshnessLimits:
    """A stale message is no observation, and a longer silence is a hardware fault."""

    def __init__(self) -> None:
        self._max_age_ns = to_ns(_IDLE_MAX_AGE_S)
        self._max_silence_ns = to_ns(_IDLE_MAX_AGE_S)

    def set_timing(self, period_s: float, timeout_s: float) -> None:
        """Derive the limits from a session's period and the guard's timeout."""
        self._max_age_ns = to_ns(max(2 * period_s, _MIN_MAX_AGE_S))
        self._max_silence_ns = max(to_ns(_SILENCE_FRACTION * timeout_s), self._max_age_ns)

    def is_fresh(self, arrival_ns: int, now_ns: int) -> bool:
        """Return whether a message that arrived at `arrival_ns` may be used."""
        return now_ns - arrival_ns <= self._max_age_ns

    def check_silence(self, subject: str, arrival_ns: int, now_ns: int) -> None:
        """Raise HardwareFault if the newest message of `subject` is far too old, or there is none."""
        if arrival_ns == NEVER_ARRIVED_NS:
            raise HardwareFault(f"no message for {subject}; check the interface and the domain")
        if now_ns - arrival_ns > self._max_silence_ns:
            raise HardwareFault(f"no new message for {subject} in {self._max_silence_ns / 1e9:g} s")
