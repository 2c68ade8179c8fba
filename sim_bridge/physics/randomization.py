"""Domain randomization: what is sampled for each episode, and the schedule of pushes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .model import Range


class RandomizationSample(NamedTuple):
    """One episode's dynamics. The scales multiply the model's own values."""

    mass_scales: Array
    """One for each link in `RandomizationRanges.mass_scales`."""
    motor_scales: Array
    """One for each drive."""
    joint_friction_scales: Array
    """One for each listed joint."""
    ground_friction: float | None


class RandomizationRanges(NamedTuple):
    """Uniform ranges. None leaves the model's value unchanged."""

    mass_scales: Mapping[str, Range]
    motor_scales: Sequence[Range] | None = None
    """One for each drive."""
    joint_friction_scales: Sequence[Range] | None = None
    """One for each listed joint."""
    ground_friction: Range | None = None

    def sample(self, rng: np.random.Generator, drive_count: int, joint_count: int) -> RandomizationSample:
        """Draw one episode's values."""

        def draw_scales(ranges: Sequence[Range]) -> Array:
            scales: Array = rng.uniform(*np.reshape(ranges, (-1, 2)).T)
            return scales

        return RandomizationSample(
            mass_scales=draw_scales(list(self.mass_scales.values())),
            motor_scales=draw_scales(self.motor_scales or [(1, 1)] * drive_count),
            joint_friction_scales=draw_scales(self.joint_friction_scales or [(1, 1)] * joint_count),
            ground_friction=rng.uniform(*self.ground_friction) if self.ground_friction else None,
        )


class PushConfig(NamedTuple):
    """Horizontal pushes from `min_force_n` to `force_n`, which last `length_s`, about `every_s` apart."""

    force_n: float
    length_s: float
    every_s: float
    min_force_n: float = 0.0


class PushSchedule:
    """One episode's pushes."""

    def __init__(self, config: PushConfig, rng: np.random.Generator) -> None:
        self._config = config
        self._rng = rng
        self._time_s = 0.0
        self._schedule_push(after_s=0.0)

    def advance(self, dt_s: float) -> tuple[float, float]:
        """Return the mean x and y force over the next `dt_s`, so that an impulse is the same at any rate."""
        step_start_s = self._time_s
        self._time_s += dt_s
        impulse_x = impulse_y = 0.0
        while self._push_start_s < self._time_s:
            push_end_s = self._push_start_s + self._config.length_s
            overlap_s = min(push_end_s, self._time_s) - max(self._push_start_s, step_start_s)
            impulse_x += self._force_x * overlap_s
            impulse_y += self._force_y * overlap_s
            if push_end_s > self._time_s:
                break
            self._schedule_push(after_s=push_end_s)
        return impulse_x / dt_s, impulse_y / dt_s

    def _schedule_push(self, after_s: float) -> None:
        force_fraction, turn_fraction, wait_fraction = self._rng.random(3).tolist()
        min_force_n = self._config.min_force_n
        force_n = min_force_n + (self._config.force_n - min_force_n) * force_fraction
        self._force_x: float = force_n * math.cos(math.tau * turn_fraction)
        self._force_y: float = force_n * math.sin(math.tau * turn_fraction)
        self._push_start_s: float = after_s + self._config.every_s * (0.5 + wait_fraction)
