"""Time, in integer nanoseconds."""

import time
from functools import partial
from typing import Literal

type ClockName = Literal["controller", "robot", "lockstep"]

NEVER_NS = 2**62

# After a laptop has been suspended its last action must have expired, and CLOCK_MONOTONIC stops meanwhile.
now_ns = partial(time.clock_gettime_ns, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def to_ns(seconds: float) -> int:
    """Convert seconds to the nearest nanosecond."""
    return round(seconds * 1e9)


def to_period_ns(rate_hz: float) -> int:
    """Return the period of `rate_hz`."""
    return to_ns(1 / rate_hz)


def get_default_timeout_ns(period_ns: int) -> int:
    """Return how long a robot may have no valid action before it stops."""
    return max(3 * period_ns, to_ns(0.1))


class PeriodicTimer:
    """Uses absolute deadlines, so lateness never accumulates. A missed tick is skipped, and never made up."""

    def __init__(self, rate_hz: float, start_ns: int) -> None:
        self._period_ns = 1e9 / rate_hz
        self._start_ns = start_ns
        self.deadline_ns = start_ns
        self.tick = -1

    def advance_if_due(self, time_ns: int) -> bool:
        """Return whether a new tick has begun at `time_ns`. If so, `tick` is its number."""
        if time_ns < self.deadline_ns:
            return False
        self.tick = max(int((time_ns - self._start_ns) / self._period_ns), self.tick + 1)
        self.deadline_ns = self._start_ns + round((self.tick + 1) * self._period_ns)
        return True
