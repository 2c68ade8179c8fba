"""The guard's checks that span many ticks. Each lasts for one episode or arming."""

from ..core.arrays import Array
from ..core.realtime.clock import NEVER_NS, to_ns
from .safety_limits import SafetyLimits

_MIN_WINDOW_TICKS = 20


class MissedTickMonitor:
    """Compares the number of actions with the number of periods that have passed."""

    def __init__(self, period_ns: int, min_action_fraction: float) -> None:
        self._period_ns = period_ns
        self._min_action_fraction = min_action_fraction
        self._window_ns = max(_MIN_WINDOW_TICKS * period_ns, to_ns(1))
        self._window_start_ns = 0
        self._action_count = 0

    def record_action(self, now_ns: int) -> str:
        """Count an action. Return a description of the fault if it ends a window with too few."""
        elapsed_ns = now_ns - self._window_start_ns
        if self._action_count and elapsed_ns >= self._window_ns:
            tick_count = elapsed_ns // self._period_ns
            if self._action_count < self._min_action_fraction * tick_count:
                return f"{self._action_count} actions in {tick_count} ticks"
            self._action_count = 0
        if not self._action_count:
            self._window_start_ns = now_ns
        self._action_count += 1
        return ""


class FrozenObservationMonitor:
    """Sums the time under a large action since any bit of the observation last changed."""

    def __init__(self, limits: SafetyLimits) -> None:
        self._limits = limits
        # A simulator has no sensor noise, so a healthy one can repeat an observation exactly.
        timeout_s = None if limits.hello.simulated else limits.config.frozen_timeout_s
        self._timeout_ns = NEVER_NS if timeout_s is None else to_ns(timeout_s)
        self._last_observation = b""
        self._last_observation_ns = 0
        self._frozen_ns = 0

    def record_observation(self, now_ns: int, observation: Array, action: Array) -> str:
        """Take an observation made under `action`. Return a description of the fault at the timeout."""
        if self._timeout_ns == NEVER_NS:
            return ""
        elapsed_ns = now_ns - self._last_observation_ns
        self._last_observation_ns = now_ns
        observation_bytes = observation.tobytes()
        if observation_bytes != self._last_observation:
            self._last_observation = observation_bytes
            self._frozen_ns = 0
        elif action_name := self._limits.find_large_action(observation, action):
            self._frozen_ns += elapsed_ns
            if self._frozen_ns >= self._timeout_ns:
                return (
                    f"no reading changed in {self._frozen_ns / 1e9:.1f} s of a large action on "
                    f"{action_name}; if it stalls by design, set frozen_timeout_s to null"
                )
        return ""
