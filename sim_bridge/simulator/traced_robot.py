"""A simulated robot that logs when it read and applied, so that its episodes can be repeated in process."""

import threading

import msgspec

from ...core.arrays import Array
from ...core.realtime.clock import now_ns
from ..environment.task import Task
from .simulated_robot import SimConfig, SimulatedRobot
from .statistics import EpisodeResult


class TracedCall(msgspec.Struct, frozen=True, array_like=True):
    """One call of `read` or `apply`."""

    simulated_ns: int
    wall_ns: int
    action: list[float] | None
    """None for a read."""
    setpoints: list[float]


class EpisodeTrace(msgspec.Struct):
    """One episode's calls, in order."""

    calls: list[TracedCall]
    failed: bool = False


class TracedRobot(SimulatedRobot):
    """Its `traces` grow with every tick, so it is for runs of a bounded length."""

    def __init__(self, task: Task, config: SimConfig, finished: threading.Event) -> None:
        super().__init__(task, config, finished, capture_pose=lambda _: None)
        self.traces: list[EpisodeTrace] = []

    def start_episode(self, seed: int) -> Array:
        """Start a trace with the first read."""
        observation = super().start_episode(seed)
        self.traces.append(EpisodeTrace([]))
        self._trace_call(None)
        return observation

    def read(self) -> Array:
        """Read, and log the time."""
        observation = super().read()
        self._trace_call(None)
        return observation

    def apply(self, action: Array) -> None:
        """Apply `action`, and log it with the time."""
        super().apply(action)
        self._trace_call(action.tolist())

    def finish_episode(self, stop_cause: str) -> EpisodeResult:
        """Return the episode's result, and log whether it failed."""
        result = super().finish_episode(stop_cause)
        self.traces[-1].failed = result.failed
        return result

    def _trace_call(self, action: list[float] | None) -> None:
        if self.in_episode:
            simulated_ns = int(self.environment.time_ns[0])
            setpoints = self.environment.setpoints[0].tolist()
            self.traces[-1].calls.append(TracedCall(simulated_ns, now_ns(), action, setpoints))
