"""What the watchdog publishes, and when. It takes the time as an argument, and touches no socket."""

from enum import Enum, auto
from typing import NamedTuple

from ....core.realtime.clock import NEVER_NS

type Payloads = dict[str, bytes]
"""Serialized messages, by topic name."""


class RepeatTiming(NamedTuple):
    """How a driver's messages are repeated."""

    command_interval_ns: int
    """`NEVER_NS` publishes each command once."""
    stop_interval_ns: int
    stop_duration_ns: int
    """For how long the robot must be reachable before the stop counts as delivered."""


class _State(Enum):
    IDLE = auto()
    DRIVING = auto()
    STOPPING = auto()


class PublishSchedule:
    """IDLE --start_command--> DRIVING --start_stop, or the deadline--> STOPPING --delivered--> IDLE."""

    def __init__(self, timing: RepeatTiming) -> None:
        self._timing = timing
        self._state = _State.IDLE
        self._payloads: Payloads = {}
        self._stop_payloads: Payloads = {}
        self._deadline_ns = NEVER_NS
        self._publish_ns = NEVER_NS
        self._stop_end_ns = NEVER_NS
        self._is_stop_published = False
        self.has_expired = False
        """Whether a deadline has passed. Commands are then ignored until `start_stop`."""

    @property
    def is_idle(self) -> bool:
        """Whether nothing remains to be published."""
        return self._state is _State.IDLE

    @property
    def wake_ns(self) -> int:
        """When `pop_due_payloads` next has an effect."""
        return min(self._deadline_ns, self._publish_ns)

    def start_command(
        self, now_ns: int, payloads: Payloads, stop_payloads: Payloads, deadline_ns: int
    ) -> None:
        """Publish `payloads`, and `stop_payloads` from `deadline_ns` on unless another command comes."""
        if now_ns >= min(self._deadline_ns, deadline_ns):
            self._expire_command(now_ns)
        if self.has_expired:
            return
        self._state = _State.DRIVING
        self._payloads = payloads
        self._stop_payloads = stop_payloads
        self._deadline_ns = deadline_ns
        self._publish_ns = now_ns

    def start_stop(self, now_ns: int) -> None:
        """Stop a robot that is driven. One that is not may be under another program's control."""
        self.has_expired = False
        if self._state is _State.DRIVING:
            self._state = _State.STOPPING
            self._payloads = self._stop_payloads
            self._deadline_ns = NEVER_NS
            self._publish_ns = now_ns
            self._stop_end_ns = now_ns + self._timing.stop_duration_ns
            self._is_stop_published = False

    def pop_due_payloads(self, now_ns: int, *, is_reachable: bool, has_other_publisher: bool) -> Payloads:
        """Return what to publish now. A stop's repetitions yield to another publisher."""
        if now_ns >= self._deadline_ns:
            self._expire_command(now_ns)
        if now_ns < self._publish_ns:
            return {}
        if self._state is _State.DRIVING:
            self._publish_ns = now_ns + self._timing.command_interval_ns
            return self._payloads
        self._publish_ns = now_ns + self._timing.stop_interval_ns
        if not is_reachable:
            self._stop_end_ns = now_ns + self._timing.stop_duration_ns
        if now_ns >= self._stop_end_ns or not self._payloads:
            self._state = _State.IDLE
            self._publish_ns = NEVER_NS
        if has_other_publisher and self._is_stop_published:
            return {}
        self._is_stop_published = True
        return self._payloads

    def _expire_command(self, now_ns: int) -> None:
        self.start_stop(now_ns)
        self.has_expired = True
