"""A continuous change from one source of actions to another."""

from ..core.arrays import Array

MIN_BLEND_STEPS = 10


class Blend:
    """Interpolates from `origin` to a target that may move, over `duration_ns` and at least ten steps.

    The first step returns `origin`. A gap between two steps counts as two periods at most, so that neither a
    delay nor a stall causes a jump.
    """

    def __init__(self, origin: Array, duration_ns: int, period_ns: int) -> None:
        self._origin = origin
        self._duration_ns = max(duration_ns, MIN_BLEND_STEPS)
        self._max_step_ns = min(2 * period_ns, self._duration_ns // MIN_BLEND_STEPS)
        self._progress_ns = 0
        self._last_step_ns: int | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the last step returned its target."""
        return self._progress_ns >= self._duration_ns

    def step(self, now_ns: int, target: Array) -> Array:
        """Advance to `now_ns`, and return the interpolated action."""
        if self._last_step_ns is not None:
            self._progress_ns += min(now_ns - self._last_step_ns, self._max_step_ns)
        self._last_step_ns = now_ns
        target_weight = min(self._progress_ns / self._duration_ns, 1.0)
        action: Array = (1 - target_weight) * self._origin + target_weight * target
        return action
