"""The search along an axis for the threshold at which a policy stops meeting its criteria."""

import bisect
from collections.abc import Callable, Sequence

import numpy as np

from ...core.arrays import Array
from ..results import Interval
from ..statistics import RESAMPLE_COUNT, compute_percentile_interval, draw_bootstrap_weights
from .axes import Axis
from .condition_evaluator import ConditionEvaluator, Search
from .conditions import Condition
from .config import Criteria
from .results import Point, Sweep

_PROBE_EPISODE_COUNT = 8
_COARSE_GROUP_SIZE = 4
_RESOLUTION = 1 / 25
"""The final distance between the last passing and the first failing value, in coarse steps."""
_MIN_BRACKET_FRACTION = 0.3
"""A bracket that is a smaller part of the interval is not refined: more values would not narrow that."""
_CONFIDENCE = 0.975


class AxisSearch:
    """Probes values with a few episodes, and gives all of them only to those that decide the result.

    `coarse_values` are in order of severity, and all on one side of the nominal value.
    """

    def __init__(
        self,
        evaluator: ConditionEvaluator,
        criteria: Criteria,
        axis: Axis,
        coarse_values: Sequence[float],
        create_condition: Callable[[float], Condition],
    ) -> None:
        self._evaluator = evaluator
        self._criteria = criteria
        self._axis = axis
        self._create_condition = create_condition
        self._coarse_values = sorted({axis.nominal, *coarse_values}, key=self._get_distance)
        self._probe_count = min(_PROBE_EPISODE_COUNT, evaluator.episode_count)
        self._points: list[Point] = []
        """The values so far, from the nominal one outwards."""
        self._resampled_failures: dict[float, Array] = {}

    def find_threshold(self) -> Search[Sweep]:
        """Search until the threshold is resolved, and every value in its interval has all episodes."""
        first_count = len(self._coarse_values) if self._axis.may_recover else 1 + _COARSE_GROUP_SIZE
        episode_counts = dict.fromkeys(self._coarse_values[:first_count], self._probe_count)
        while episode_counts:
            yield {self._create_condition(value): count for value, count in episode_counts.items()}
            for value, episode_count in episode_counts.items():
                self._update_point(value, episode_count)
            episode_counts = self._plan_next_round()
        return self._create_sweep()

    def _plan_next_round(self) -> dict[float, int]:
        """Return the number of episodes that each value needs next."""
        points = self._points
        full_count = self._evaluator.episode_count
        failure_index = self._find_first_failure()
        # The interval must end at a value that certainly fails, or at the end of the search range.
        if not any(map(self._is_certain_failure, points)):
            untried_values = [value for value in self._coarse_values if value not in self._resampled_failures]
            if untried_values:
                return dict.fromkeys(untried_values[:_COARSE_GROUP_SIZE], self._probe_count)
        if failure_index < len(points):
            failing_point = points[failure_index]
            if not self._is_certain_failure(failing_point) and failing_point.episodes < full_count:
                return {failing_point.value: full_count}
            if failure_index and (
                values := self._subdivide_bracket(points[failure_index - 1].value, failing_point.value)
            ):
                return dict.fromkeys(values, self._probe_count)
        low, high = self._compute_interval()
        return {
            point.value: full_count
            for point in points
            if low <= point.value <= high and point.episodes < full_count
        }

    def _subdivide_bracket(self, passing_value: float, failing_value: float) -> list[float]:
        """Return new values between the two, or none if they are close enough."""
        index = bisect.bisect_left(
            self._coarse_values, self._get_distance(failing_value), key=self._get_distance
        )
        coarse_step = abs(self._coarse_values[index] - self._coarse_values[index - 1])
        low, high = self._compute_interval()
        min_width = max(_RESOLUTION * coarse_step, _MIN_BRACKET_FRACTION * (high - low))
        if abs(failing_value - passing_value) <= min_width:
            return []
        values = self._axis.round_values(np.linspace(passing_value, failing_value, 4)[1:-1])
        return [value for value in values if (value - passing_value) * (failing_value - value) > 0]

    def _update_point(self, value: float, episode_count: int) -> None:
        evaluator = self._evaluator
        episodes = evaluator.get_episodes(self._create_condition(value), episode_count)
        other_points = [point for point in self._points if point.value != value]
        point = evaluator.summarize_episodes(value, episodes)
        self._points = sorted([*other_points, point], key=lambda point: self._get_distance(point.value))
        failure_rates = (draw_bootstrap_weights(episode_count) @ episodes.failed).round(12)
        is_score_too_low = evaluator.resample_score_fractions(episodes) < self._criteria.min_score_fraction
        self._resampled_failures[value] = is_score_too_low | (failure_rates > self._criteria.max_failure_rate)

    def _is_certain_failure(self, point: Point) -> bool:
        return bool(self._resampled_failures[point.value].mean() >= _CONFIDENCE)

    def _find_first_failure(self) -> int:
        return [*map(self._criteria.accepts_estimate, self._points), False].index(False)

    def _compute_interval(self) -> Interval:
        """Return the central 95% of the last passing and the first failing value, over resamples."""
        values = [point.value for point in self._points]
        failures = [*(self._resampled_failures[value] for value in values), np.ones(RESAMPLE_COUNT, bool)]
        failure_indices = np.argmax(failures, axis=0)
        last_passing = compute_percentile_interval(np.take(values, failure_indices - 1, mode="clip"))
        first_failing = compute_percentile_interval(np.take(values, failure_indices, mode="clip"))
        threshold = values[max(self._find_first_failure() - 1, 0)]
        ends = [*last_passing, *first_failing, threshold]
        return min(ends), max(ends)

    def _create_sweep(self) -> Sweep:
        points = self._points
        failure_index = self._find_first_failure()
        threshold = points[max(failure_index - 1, 0)].value
        first_failing_value = points[min(failure_index, len(points) - 1)].value
        low, high = self._compute_interval()
        outer_points = [point for point in points[failure_index:] if not low <= point.value <= high]
        return Sweep(
            edge=threshold,
            interval=(low, high),
            found=failure_index < len(points),
            recovers=any(map(self._criteria.accepts_estimate, outer_points)),
            points=points,
            fails_at_start=failure_index == 0,
            safety_factor=abs(self._axis.compute_severity((threshold + first_failing_value) / 2)),
            unit=self._axis.unit,
        )

    def _get_distance(self, value: float) -> float:
        return abs(value - self._axis.nominal)
