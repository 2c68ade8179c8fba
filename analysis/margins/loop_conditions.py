"""The conditions under which the axes are searched and tested."""

from collections.abc import Mapping

from ...core.pipeline.injection import MAX_DELAY_S
from ...sim_bridge.environment.options import DYNAMICS_KEYS
from .axes import Axis
from .condition_evaluator import ConditionEvaluator
from .conditions import Condition
from .config import MarginConfig

_DEFAULT_LATENCY_PERIODS = 0.1


class LoopConditions:
    """Adds the loop's latency and the robot's limits to values on `axes`.

    `measured_latency_s` is 0 if no loop was measured.
    """

    def __init__(
        self,
        evaluator: ConditionEvaluator,
        axes: Mapping[str, Axis],
        config: MarginConfig,
        measured_latency_s: float,
    ) -> None:
        self._axes = axes
        self.start = evaluator.nominal._replace(has_robot_limits=evaluator.scenarios.robot is not None)
        known_latency_s = (
            min(measured_latency_s, MAX_DELAY_S) if config.latency_s is None else config.latency_s
        )
        self.known_latency_s = axes["delay_s"].round_conservatively(known_latency_s)
        self.latency_s = self.known_latency_s
        """That of the rate and noise axes, which are sensitive to it. Every real loop has some."""
        if config.latency_s is None and not evaluator.task.fixed_step:  # that would round it up to a period
            self.latency_s = max(self.latency_s, _DEFAULT_LATENCY_PERIODS / self.start.rate_hz)

    def create_condition(self, values: Mapping[str, float]) -> Condition:
        """Return the condition at `values`. A value of `delay_s` includes the latency."""
        has_default_latency = any(name.startswith(("rate_hz", "noise_std")) for name in values)
        condition = self.start._replace(
            delay_s=self.latency_s if has_default_latency else self.known_latency_s
        )
        for name, value in values.items():
            # A nominal value has no effect, except where it replaces the task's randomization or the latency.
            if value != self._axes[name].nominal or name in (*DYNAMICS_KEYS, "delay_s"):
                condition = condition.replace_axis(name, value)
        return condition
