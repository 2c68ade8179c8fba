"""Whether a policy passes under the timing that a recorded robot had."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ...core.pipeline.injection import Injection
from ...core.pipeline.seeding import RandomStream, create_rng
from ...core.realtime.clock import to_ns, to_period_ns
from ...sim_bridge.environment.task import Task
from ..evaluator import derive_scoring_seeds
from .condition_evaluator import NO_EPISODES, ConditionEvaluator, Episodes
from .conditions import Condition
from .config import Criteria
from .gate import run_sequential_test
from .recorded_timing import RobotTiming, TickTiming
from .results import Evidence, Latency, Margins
from .scheduled_rollout import LoopEvent, ScheduledRollout

_MIN_TICK_COUNT = 20


def compare_with_margins(
    timing: RobotTiming, margins: Margins, evaluator: ConditionEvaluator, criteria: Criteria
) -> Latency:
    """Compare `timing` with the thresholds. Inside them, test the policy under the recorded timing itself.

    Each threshold holds for one axis and a regular loop. Only the test covers jitter and their combination.
    """
    delays_s = timing.delays_s
    p50_s, p99_s, max_s = np.percentile(delays_s, [50, 99, 100]).tolist()
    # An axis that was not searched is left to the test.
    max_delay_s = (margins.max_delay_s or 0) if "delay_s" in margins.sweeps else np.inf
    evidence = None
    if timing.timing_fault_count:
        reason = f"it had {timing.timing_fault_count} timing fault(s)"
    elif not margins.better_than_random:
        reason = "the policy is no better than random"
    elif p99_s > max_delay_s:
        reason = "its p99 delay is beyond the delay threshold"
    elif "rate_hz" in margins.sweeps and timing.rate_hz < (margins.min_rate_hz or np.inf):
        reason = "its rate is beyond the rate threshold"
    elif len(timing.ticks) < _MIN_TICK_COUNT:
        reason = f"it has {len(timing.ticks)} timed ticks, and at least {_MIN_TICK_COUNT} are needed"
    else:
        evidence = _test_recorded_timing(timing, evaluator, criteria)
        reason = "" if evidence.verdict == "pass" else "the policy does not pass under its timing"
    return Latency(
        robot=timing.robot,
        rate_hz=timing.rate_hz,
        p50_s=p50_s,
        p99_s=p99_s,
        max_s=max_s,
        share_beyond_margin=float((delays_s > max_delay_s).mean()),
        within_margins=not reason,
        reason=reason,
        evidence=evidence,
    )


def _test_recorded_timing(timing: RobotTiming, evaluator: ConditionEvaluator, criteria: Criteria) -> Evidence:
    task = evaluator.task
    injection = Injection(observation_delay_s=timing.setup.injection.observation_delay_s)
    episodes = NO_EPISODES

    def get_episodes(episode_count: int) -> Episodes:
        nonlocal episodes
        seeds = derive_scoring_seeds(evaluator.seed, episode_count, len(episodes.returns))
        schedules = (_generate_schedule(timing.ticks, task, seed) for seed in seeds)
        episodes = episodes.concatenate(rollout.run_episodes(seeds, schedules))
        evaluator.on_episodes_done(len(seeds))
        return episodes

    scenario = evaluator.scenarios.create_scenario(Condition(timing.setup.rate_hz, has_robot_limits=True))
    with closing(ScheduledRollout(evaluator.policy, scenario._replace(injection=injection))) as rollout:
        return run_sequential_test(get_episodes, evaluator.get_baselines, criteria)


def _generate_schedule(ticks: list[TickTiming], task: Task, seed: int) -> Iterator[LoopEvent]:
    """Yield the events of `ticks` cyclically and without end, from a random one."""
    step_ns = to_period_ns(task.base_rate_hz) if task.fixed_step else 1
    index = int(create_rng(seed, RandomStream.NETWORK).integers(len(ticks)))
    pending_events: deque[LoopEvent] = deque()
    elapsed_ns = 0
    tick = 0
    while True:
        read_ns = round(elapsed_ns / step_ns) * step_ns
        while pending_events and pending_events[0].time_ns <= read_ns:
            yield pending_events.popleft()
        yield LoopEvent(read_ns, tick, is_read=True)
        timing = ticks[index % len(ticks)]
        if not timing.is_lost:
            delay_step_count = math.ceil(to_ns(timing.latency_s + timing.injected_delay_s) / step_ns)
            # No action overtakes an earlier one.
            earliest_ns = pending_events[-1].time_ns if pending_events else read_ns
            apply_ns = max(read_ns + delay_step_count * step_ns, earliest_ns)
            pending_events.append(LoopEvent(apply_ns, tick, is_read=False))
        elapsed_ns += to_ns(timing.interval_s)
        tick += timing.tick_increment
        index += 1
