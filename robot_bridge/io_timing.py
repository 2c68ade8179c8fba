"""How long a physical robot takes to read and to write, measured without moving it."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from ..core.errors import BadInput
from ..core.realtime.clock import now_ns
from .interface import Robot, StopMode

_MAX_PERIOD_FRACTION = 0.8
"""The remainder of a period is for the controller's reply."""
_MAX_TRIAL_COUNT = 15
_MAX_TOTAL_NS = 500_000_000


class IoLatency(NamedTuple):
    """The median durations of a robot's read and write."""

    read_s: float
    write_s: float

    @classmethod
    def measure_robot(cls, robot: Robot, stop_mode: StopMode) -> IoLatency:
        """Time `read` and, since `apply` must not be called yet, `rehearse` or else `stop`."""
        write = getattr(robot, "rehearse", lambda: robot.stop(stop_mode))
        return cls(_measure_median_s(robot.read), _measure_median_s(write))

    def __str__(self) -> str:
        return f"a read takes {self.read_s * 1e3:.2f} ms and a write {self.write_s * 1e3:.2f} ms"

    def validate_rate(self, robot_name: str, rate_hz: float) -> None:
        """Raise BadInput if a read and a write take too much of a period at `rate_hz`."""
        total_s = self.read_s + self.write_s
        if total_s * rate_hz > _MAX_PERIOD_FRACTION:
            max_rate_hz = int(_MAX_PERIOD_FRACTION / total_s)
            raise BadInput(
                f"robot {robot_name!r} cannot hold {rate_hz:g} Hz: {self}, which allows {max_rate_hz} Hz"
            )


def _measure_median_s(function: Callable[[], object]) -> float:
    durations_ns: list[int] = []
    while len(durations_ns) < _MAX_TRIAL_COUNT and sum(durations_ns) < _MAX_TOTAL_NS:
        start_ns = now_ns()
        function()
        durations_ns.append(now_ns() - start_ns)
    return statistics.median(durations_ns) / 1e9
