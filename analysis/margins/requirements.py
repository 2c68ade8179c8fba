"""Tests required values: each by itself, and then all together."""

import itertools
from collections.abc import Mapping
from functools import partial

from ...core.errors import error_context
from ...sim_bridge.environment.rollout import match_task
from .axes import Axis
from .condition_evaluator import ConditionEvaluator
from .config import MarginConfig
from .gate import run_sequential_test
from .loop_conditions import LoopConditions
from .results import Evidence, RequirementResult, Sweep, get_axis_name


class RequirementTester:
    """Raises BadInput on construction if a requirement cannot be simulated."""

    def __init__(
        self,
        evaluator: ConditionEvaluator,
        loop: LoopConditions,
        axes: Mapping[str, Axis],
        config: MarginConfig,
    ) -> None:
        self._evaluator = evaluator
        self._loop = loop
        self._axes = axes
        self._criteria = config.criteria
        required_values = config.required_values
        self.single_values = list(
            dict.fromkeys((name, value) for name, values in required_values.items() for value in values)
        )
        self.combinations = [
            dict(zip(required_values, values, strict=True))
            for values in dict.fromkeys(itertools.product(*required_values.values()))
            if len(values) > 1
        ]
        with error_context("require"):
            for values in (*({name: value} for name, value in self.single_values), *self.combinations):
                self._validate_values(values)

    def test_requirements(self, sweeps: Mapping[str, Sweep]) -> list[RequirementResult]:
        """Return the results. Combinations are tested only until something has not passed."""
        results = [self._test_single_value(name, value, sweeps) for name, value in self.single_values]
        for values in self.combinations:
            if any(result.evidence.verdict != "pass" for result in results):
                break
            (name, value), *other_values = values.items()
            results.append(RequirementResult(name, value, value, self._run_test(values), dict(other_values)))
        return results

    def _validate_values(self, values: Mapping[str, float]) -> None:
        scenarios = self._evaluator.scenarios
        scenarios.create_scenario(self._loop.create_condition(values))  # rounding needs values in range
        scenario = scenarios.create_scenario(self._loop.create_condition(self._round_values(values)))
        match_task(scenario.task, self._evaluator.policy.contract, scenario.rate_hz, scenario.injection)

    def _test_single_value(self, name: str, value: float, sweeps: Mapping[str, Sweep]) -> RequirementResult:
        """Test `value`, then each less severe value whose estimate in `sweeps` misses the criteria."""
        axis = self._axes[name]
        rounded_value = axis.round_conservatively(value)
        result = RequirementResult(name, value, rounded_value, self._run_test({name: value}))
        if result.evidence.verdict != "pass":
            return result
        points = [
            point for key, sweep in sweeps.items() if get_axis_name(key) == name for point in sweep.points
        ]
        low, high = sorted((axis.nominal, rounded_value))
        for point in points:
            if low <= point.value <= high and not self._criteria.accepts_estimate(point):
                evidence = self._run_test({name: point.value})
                if evidence.verdict != "pass":
                    return RequirementResult(name, value, point.value, evidence)
        return result

    def _run_test(self, values: Mapping[str, float]) -> Evidence:
        evaluator = self._evaluator
        condition = self._loop.create_condition(self._round_values(values))
        return run_sequential_test(
            partial(evaluator.get_episodes, condition), evaluator.get_baselines, self._criteria
        )

    def _round_values(self, values: Mapping[str, float]) -> dict[str, float]:
        return {name: self._axes[name].round_conservatively(value) for name, value in values.items()}
