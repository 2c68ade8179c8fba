"""The controller's tick deadlines, and the count of missed ticks."""

from ..core.realtime.clock import NEVER_NS, ClockName, PeriodicTimer, to_period_ns
from ..core.realtime.histogram import DurationHistogram
from ..core.transport.poller import REPLY_SPIN_NS, SLEEP_OVERSHOOT_NS


class TickScheduler:
    """Sets the deadlines on the controller's clock. On the other clocks it only counts ticks."""

    def __init__(self, clock: ClockName, rate_hz: float) -> None:
        self._clock = clock
        self._rate_hz = rate_hz
        self._period_ns = to_period_ns(rate_hz)
        self._timer: PeriodicTimer | None = None
        self._last_tick_ns = 0
        self.deadline_ns = NEVER_NS
        self.tick = -1
        self.tick_count = 0
        self.missed_tick_count = 0
        self.period_errors = DurationHistogram()

    def start(self, now_ns: int) -> None:
        """Schedule the first tick at `now_ns`, unless ticks are already scheduled."""
        if self._clock == "controller" and self._timer is None:
            self._timer = PeriodicTimer(self._rate_hz, now_ns)
            self.deadline_ns = now_ns
            self.tick = -1

    def pause_ticks(self) -> None:
        """Schedule no ticks until the next `start`."""
        self._timer = None
        self.deadline_ns = NEVER_NS

    def advance_if_due(self, now_ns: int) -> bool:
        """Begin the next tick and return True if its deadline has passed."""
        timer = self._timer
        if timer is None or not timer.advance_if_due(now_ns):
            return False
        if self.tick >= 0:
            self.record_tick(timer.tick - self.tick, now_ns - self._last_tick_ns)
        self.tick = timer.tick
        self.deadline_ns = timer.deadline_ns
        self._last_tick_ns = now_ns
        return True

    def get_time_until_idle_ns(self, now_ns: int) -> int:
        """Return the time until the loop should next sleep: zero if it sleeps now, or has no schedule."""
        busy_ns = 2 * SLEEP_OVERSHOOT_NS + REPLY_SPIN_NS
        if self._timer is None or self._period_ns <= busy_ns:
            return 0
        elapsed_ns = (2 * SLEEP_OVERSHOOT_NS - (self.deadline_ns - now_ns)) % self._period_ns
        return max(busy_ns - elapsed_ns, 0)

    def record_tick(self, period_count: int, interval_ns: int) -> None:
        """Count a tick that came `period_count` periods after the previous one."""
        self.tick_count += 1
        self.missed_tick_count += period_count - 1
        if self._clock != "lockstep":
            self.period_errors.add(abs(interval_ns - self._period_ns))
