"""Confirms a policy's margins through the real controller, in real time."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from ontick.analysis.evaluator import derive_scoring_seeds
from ontick.analysis.margins.condition_evaluator import ConditionEvaluator, Episodes
from ontick.analysis.margins.conditions import Condition
from ontick.analysis.margins.config import MarginConfig
from ontick.analysis.margins.results import LiveCheck, Margins
from ontick.analysis.margins.scheduled_rollout import LoopEvent, ScheduledRollout
from ontick.api.live_process import LiveJob, LiveResult, run_live_job
from ontick.core.config.conversion import project_fields
from ontick.core.policy.channels import get_bounds
from ontick.core.realtime.clock import to_ns
from ontick.core.recording.schema import Tick
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.environment.task import Task
from ontick.sim_bridge.simulator.traced_robot import EpisodeTrace, TracedCall

_LIVE_AXES = ("delay_s", "rate_hz", "noise_std")
_MAX_TOTAL_RATE_HZ = 500
_MAX_CPU_UTILIZATION = 0.25
"""Concurrent checks stay within both limits, so that they do not add to each other's latency."""
_SCORE_FRACTION_TOLERANCE = 1e-3


class LiveValidator:
    """Measures this machine's loop on construction, and then checks thresholds through it."""

    def __init__(self, evaluator: ConditionEvaluator, config: MarginConfig) -> None:
        self._evaluator = evaluator
        self._config = config
        report = self._run_live(evaluator.nominal, episode_count=1).report
        # A task with a fixed time step does not advance during a latency that is shorter than a step.
        self.latency_p99_s = 0.0 if evaluator.task.fixed_step else report.latency_p99_s or 0.0
        rate_hz = evaluator.nominal.rate_hz
        utilization = rate_hz * (report.latency_p50_s or 1 / rate_hz)
        cpu_limit = _MAX_CPU_UTILIZATION * (os.process_cpu_count() or 1) / utilization
        self._worker_count = max(1, int(min(_MAX_TOTAL_RATE_HZ / rate_hz, cpu_limit)))

    def check_thresholds(self, margins: Margins) -> list[LiveCheck]:
        """Run both ends of each threshold's interval live, and again in process at the same times."""
        episode_count = min(self._config.live_episodes, self._config.episodes)
        endpoints = [
            (axis, value)
            for axis in _LIVE_AXES
            if axis in margins.sweeps
            for value in dict.fromkeys(margins.sweeps[axis].interval)
        ]
        conditions = [self._create_injected_condition(margins, axis, value) for axis, value in endpoints]
        with ThreadPoolExecutor(self._worker_count) as pool:
            results = list(pool.map(lambda condition: self._run_live(condition, episode_count), conditions))
        return [
            compare_with_replay(self._evaluator, axis, value, condition, result)
            for (axis, value), condition, result in zip(endpoints, conditions, results, strict=True)
        ]

    def _create_injected_condition(self, margins: Margins, axis: str, value: float) -> Condition:
        """Inject only what the loop's own latency and jitter leave of the condition's delay."""
        condition = self._evaluator.nominal._replace(delay_s=margins.latency_s).replace_axis(axis, value)
        return condition._replace(delay_s=max(condition.delay_s - self.latency_p99_s, 0.0))

    def _run_live(self, condition: Condition, episode_count: int) -> LiveResult:
        policy = self._evaluator.policy
        robot = self._evaluator.scenarios.robot
        job = LiveJob(
            policy=os.fspath(Path(policy.source).absolute()),
            task=self._config.task or policy.contract.task or "",
            options=project_fields(self._config, TaskOptions),
            condition=condition,
            seed=self._config.seed,
            episodes=episode_count,
            limits=robot.limits if robot else {},
        )
        return run_live_job(job)


def compare_with_replay(
    evaluator: ConditionEvaluator, axis: str, value: float, condition: Condition, result: LiveResult
) -> LiveCheck:
    """Repeat the episodes of `result` in process at their own times, and compare each return."""
    report = result.report
    live_episodes = Episodes(np.array(report.returns), np.array([trace.failed for trace in result.traces]))
    replayed_episodes = replay_live_episodes(evaluator, condition, result)
    nominal_returns, random_returns = evaluator.get_baselines(evaluator.episode_count)
    tolerance = _SCORE_FRACTION_TOLERANCE * abs(nominal_returns.mean() - random_returns.mean())
    return LiveCheck(
        axis=axis,
        value=value,
        delay_s=report.delay_s or 0.0,
        expected=evaluator.summarize_episodes(value, replayed_episodes),
        live=evaluator.summarize_episodes(value, live_episodes),
        agrees=bool(np.abs(live_episodes.returns - replayed_episodes.returns).max() <= tolerance),
        delay_p99_s=condition.delay_s + (report.latency_p99_s or 0.0),
        stops=report.stops,
    )


def replay_live_episodes(evaluator: ConditionEvaluator, condition: Condition, result: LiveResult) -> Episodes:
    """Run the policy in process, reading and applying at the simulated times at which the live robot did."""
    task = evaluator.task
    seeds = derive_scoring_seeds(evaluator.seed, len(result.traces))
    schedules = (
        _generate_schedule(task, trace, ticks)
        for trace, ticks in zip(result.traces, result.ticks, strict=True)
    )
    scenario = evaluator.scenarios.create_scenario(condition._replace(delay_s=0.0, has_robot_limits=True))
    # A simulated robot's guard has no safe ranges.
    with closing(ScheduledRollout(evaluator.policy, scenario._replace(safe_ranges={}))) as rollout:
        return rollout.run_episodes(seeds, schedules)


def _generate_schedule(task: Task, trace: EpisodeTrace, ticks: list[Tick]) -> Iterator[LoopEvent]:
    """Label each of the robot's calls with the controller's tick.

    The controller may skip an observation, and the robot may drop an action. So a read is matched by its
    timestamp, and an action by its values.
    """
    unread_ticks = deque(ticks)
    unapplied_ticks: deque[Tick] = deque()
    for call in trace.calls:
        tick = None
        if call.action is None:
            if unread_ticks and to_ns(unread_ticks[0].robot_time_s) <= call.wall_ns:
                tick = unread_ticks.popleft()
                unapplied_ticks.append(tick)
        else:
            while unapplied_ticks and tick is None:
                candidate = unapplied_ticks.popleft()
                tick = candidate if _is_same_action(task, candidate, call) else None
        yield LoopEvent(call.simulated_ns, tick.tick if tick else None, is_read=call.action is None)


def _is_same_action(task: Task, tick: Tick, call: TracedCall) -> bool:
    sent_action = np.array([(tick.sent_action or {}).get(action.name) for action in task.actions], np.float32)
    setpoints = [(tick.command or {}).get(command.name) for command in task.commands]
    is_same_setpoint = np.array_equal(np.array(setpoints, np.float32), call.setpoints)
    return is_same_setpoint and sent_action.clip(*get_bounds(task.actions)).tolist() == call.action
