"""Converts the controller's actions into the applied ones, from an arming to the next stop."""

from ..core.arrays import ALL_ROWS, Array
from ..core.realtime.clock import NEVER_NS, to_ns
from .blend import Blend
from .safety_limits import SafetyLimits


class ActionShaper:
    """Clips each action, blends it through the configured start, and limits its slew rate."""

    def __init__(self, limits: SafetyLimits, period_ns: int, observation: Array, now_ns: int) -> None:
        self._limits = limits
        self._config = limits.config
        self._period_ns = period_ns
        self.is_posing = self._config.start == "pose"
        """Whether the target is the pose, and not yet the policy's action."""
        self.last_action: Array | None = None
        """The last result of `shape_action`."""
        self._last_action_ns = now_ns
        self._hold_end_ns = NEVER_NS
        self._blend: Blend | None = None
        self.set_start_observation(observation)

    @property
    def is_starting(self) -> bool:
        """Whether the start still changes the policy's actions."""
        return self._blend is not None

    def set_start_observation(self, observation: Array) -> None:
        """Start from `observation`. A robot may move until its first action, so the newest one counts."""
        origin = self._limits.get_start_action(observation)
        self._limits.limiter.reset(0, origin)
        if self._config.start != "engage":
            self._start_blend(origin)

    def shape_action(self, now_ns: int, action: Array) -> Array:
        """Return the action to apply in place of the controller's `action`."""
        limiter = self._limits.limiter
        target = self._limits.pose if self.is_posing else limiter.clip_actions(action)
        # The blend's origin may be outside the bounds. Clipping it would be a jump.
        shaped_action = self._blend.step(now_ns, target) if self._blend else target
        if limiter.has_slew_limit:
            elapsed_s = min(now_ns - self._last_action_ns, self._period_ns) / 1e9
            shaped_action = limiter.limit_slew_rate(ALL_ROWS, shaped_action[None], elapsed_s)[0]
        self.last_action = shaped_action
        self._last_action_ns = now_ns
        if self._blend and self._blend.is_finished:
            self._advance_start(now_ns, shaped_action)
        return shaped_action

    def _advance_start(self, now_ns: int, action: Array) -> None:
        if not self.is_posing:
            self._blend = None
            return
        self._hold_end_ns = min(self._hold_end_ns, now_ns + to_ns(self._config.hold_s))
        if now_ns >= self._hold_end_ns:
            self.is_posing = False
            self._start_blend(action)

    def _start_blend(self, origin: Array) -> None:
        self._blend = Blend(origin, to_ns(self._config.start_s), self._period_ns)
