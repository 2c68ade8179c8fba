"""Finds a policy's margins on every axis."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.logger import logger
from ...core.policy.channels import get_names
from ..episode_capture import capture_episode, find_worst_episode
from ..evaluator import derive_scoring_seeds
from ..results import Interval
from ..statistics import compute_mean_interval
from .axes import Axis, create_axes, select_axes
from .condition_evaluator import ConditionEvaluator, Search
from .config import Criteria, MarginConfig
from .loop_conditions import LoopConditions
from .maps import MAP_EPISODE_COUNT, MAP_SIZE, compute_map
from .progress import EpisodeProgress
from .requirements import RequirementTester
from .results import Map, Margins, Sweep, format_sweep_key, get_axis_name
from .search import AxisSearch
from .suggestions import suggest_training_ranges

_PROBE_EPISODES_PER_SWEEP = 120
_FULL_POINTS_PER_SWEEP = 4
_EPISODES_PER_MAP = MAP_SIZE**2 * MAP_EPISODE_COUNT * 3 // 4
_EPISODES_PER_REQUIREMENT = 250
"""These four only estimate the time left."""


class MarginMeasurement:
    """Raises BadInput on construction for an invalid axis or requirement, before any search."""

    def __init__(
        self,
        evaluator: ConditionEvaluator,
        config: MarginConfig,
        measured_latency_s: float,
        progress: EpisodeProgress,
    ) -> None:
        self._evaluator = evaluator
        self._config = config
        self._progress = progress
        contract = evaluator.policy.contract
        self._observation_std: Array = evaluator.compute_observation_std()
        self._axes = create_axes(evaluator.task, contract, self._observation_std, config)
        self._loop = LoopConditions(evaluator, self._axes, config, measured_latency_s)
        self._selected_axes = list(filter(self._is_simulable, select_axes(self._axes, contract, config)))
        self._tester = RequirementTester(evaluator, self._loop, self._axes, config)
        selected_names = [axis.name for axis in self._selected_axes]
        has_maps = config.maps and "delay_s" in selected_names
        self._map_names = [name for name in ("rate_hz", "noise_std") if has_maps and name in selected_names]
        self._episodes_per_sweep = _PROBE_EPISODES_PER_SWEEP + _FULL_POINTS_PER_SWEEP * config.episodes

    def find_margins(self) -> Margins:
        """Search each axis, and test each requirement."""
        self._progress.add_estimate(self._estimate_episode_count())
        margins = self._measure_baselines()
        if not margins.better_than_random:
            unmet = [f"{name}={value:g}" for name, value in self._tester.single_values]
            return msgspec.structs.replace(margins, unmet=unmet)
        config = self._config
        criteria = config.criteria if margins.thresholds_bound_failure_rate else Criteria(config.share, 1.0)
        sweeps = self._run_searches(self._create_searches(criteria), self._episodes_per_sweep)
        maps = self._run_searches(self._create_map_searches(sweeps), _EPISODES_PER_MAP)
        requirements = self._tester.test_requirements(sweeps)
        thresholds = {key: sweep.edge for key, sweep in sweeps.items() if not sweep.fails_at_start}
        unmet_results = [result for result in requirements if result.evidence.verdict != "pass"]
        return msgspec.structs.replace(
            margins,
            max_delay_s=thresholds.get("delay_s"),
            min_rate_hz=thresholds.get("rate_hz"),
            max_noise_std=thresholds.get("noise_std"),
            max_noise_in_spreads=self._compute_noise_multiples(sweeps),
            ranges=_compute_ranges(sweeps),
            sweeps=sweeps,
            maps=list(maps.values()),
            requirements=requirements,
            unmet=[result.label for result in unmet_results],
            suggested_training=suggest_training_ranges(
                self._evaluator, self._axes, sweeps, config.required_values if unmet_results else {}
            ),
        )

    def capture_nearest_failure(self, margins: Margins, directory: Path) -> None:
        """Write a video of the worst episode just beyond the nearest threshold, if there is one."""
        evaluator = self._evaluator
        if not (evaluator.task.figure and (nearest_failure := margins.find_nearest_failure())):
            return
        axis_name, point = nearest_failure
        condition = self._loop.create_condition({axis_name: point.value})
        returns, failed = evaluator.get_episodes(condition, point.episodes)
        episode = find_worst_episode(returns, failed.nonzero()[0])
        (seed,) = derive_scoring_seeds(evaluator.seed, episode + 1, episode)
        capture_episode(evaluator.policy, evaluator.scenarios.create_scenario(condition), seed, directory)

    def _is_simulable(self, axis: Axis) -> bool:
        """Return False for an axis that the model does not allow, unless the settings name it."""
        config = self._config
        condition = self._loop.create_condition({axis.name: axis.round_values(axis.searches[0])[0]})
        try:
            self._evaluator.scenarios.create_scenario(condition)
        except BadInput as error:
            if axis.name in (*config.axis_patterns, *config.required_values):
                raise
            logger.warning("%s is not searched: %s", axis.name, error)
            return False
        return True

    def _estimate_episode_count(self) -> int:
        sweep_count = sum(len(axis.searches) for axis in self._selected_axes)
        requirement_count = len(self._tester.single_values) + len(self._tester.combinations)
        return (
            2 * self._config.episodes
            + sweep_count * self._episodes_per_sweep
            + len(self._map_names) * _EPISODES_PER_MAP
            + requirement_count * _EPISODES_PER_REQUIREMENT
        )

    def _measure_baselines(self) -> Margins:
        evaluator = self._evaluator
        config = self._config
        nominal_returns, random_returns = evaluator.get_baselines(config.episodes)
        return Margins(
            policy=evaluator.policy.source,
            task=evaluator.scenarios.task_name,
            rate_hz=evaluator.nominal.rate_hz,
            episodes=config.episodes,
            required_share=config.share,
            max_failure_rate=config.max_failure_rate,
            latency_s=self._loop.latency_s,
            known_latency_s=self._loop.known_latency_s,
            clean_return=float(nominal_returns.mean()),
            clean_failure_rate=float(
                evaluator.get_episodes(evaluator.nominal, config.episodes).failed.mean()
            ),
            random_return=float(random_returns.mean()),
            better_than_random=compute_mean_interval(nominal_returns - random_returns)[0] > 0,
        )

    def _run_searches[T](self, searches: Mapping[str, Search[T]], estimated_count: int) -> dict[str, T]:
        return self._evaluator.run_searches(
            searches, lambda episode_count: self._progress.add_estimate(episode_count - estimated_count)
        )

    def _create_searches(self, criteria: Criteria) -> dict[str, Search[Sweep]]:
        searches = {}
        for axis in self._selected_axes:
            required_values = self._config.required_values.get(axis.name, ())
            for values in axis.searches:
                direction = values[-1] - axis.nominal
                coarse_values = axis.round_values(values) + [
                    axis.round_conservatively(value)
                    for value in required_values
                    if (value - axis.nominal) * direction > 0
                ]
                key = format_sweep_key(axis.name, direction) if len(axis.searches) > 1 else axis.name
                searches[key] = self._create_search(criteria, axis, coarse_values)
        return searches

    def _create_search(self, criteria: Criteria, axis: Axis, coarse_values: Sequence[float]) -> Search[Sweep]:
        search = AxisSearch(
            self._evaluator,
            criteria,
            axis,
            coarse_values,
            lambda value: self._loop.create_condition({axis.name: value}),
        )
        return search.find_threshold()

    def _create_map_searches(self, sweeps: Mapping[str, Sweep]) -> dict[str, Search[Map]]:
        return {
            name: compute_map(
                self._evaluator,
                self._loop.start,
                row_axis=(self._axes[name], sweeps[name]),
                delay_axis=(self._axes["delay_s"], sweeps["delay_s"]),
            )
            for name in self._map_names
        }

    def _compute_noise_multiples(self, sweeps: Mapping[str, Sweep]) -> dict[str, float]:
        if "noise_std" not in sweeps:
            return {}
        names = get_names(self._evaluator.policy.contract.observations)
        stds = zip(names, self._observation_std.tolist(), strict=True)
        return {name: sweeps["noise_std"].edge / std for name, std in stds if std}


def _compute_ranges(sweeps: Mapping[str, Sweep]) -> dict[str, Interval]:
    """Return the values that pass on each axis. An axis that fails at its nominal value has none."""
    passing_values: dict[str, list[float]] = {}
    for key, sweep in sweeps.items():
        if not sweep.fails_at_start:
            passing_values.setdefault(get_axis_name(key), []).extend([sweep.points[0].value, sweep.edge])
    return {name: (min(values), max(values)) for name, values in passing_values.items()}
