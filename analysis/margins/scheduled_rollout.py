"""Episodes in process whose reads and actions happen at given times, as they did in a real loop."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.arrays import ALL_ROWS, Array
from ...core.errors import OntickError
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.environment.rollout import Rollout
from ..evaluator import SafeRangeCheck, Scenario
from .condition_evaluator import Episodes


class LoopEvent(NamedTuple):
    """A read of the sensors, or the application of the action that was computed from the read of `tick`."""

    time_ns: int
    """Simulated time since the episode started."""
    tick: int | None
    """None for a read that the policy never received."""
    is_read: bool


class ScheduledRollout(Rollout):
    """One environment, advanced from event to event. The pipeline assumes the scenario's rate."""

    def __init__(self, policy: Policy, scenario: Scenario) -> None:
        super().__init__(
            scenario.task, policy.contract, scenario.rate_hz, 1, scenario.injection, scenario.limits
        )
        self._safe_range_check = SafeRangeCheck(scenario)
        self._actor = Actor(policy, 1)

    def run_episodes(self, seeds: Iterable[int], schedules: Iterable[Iterable[LoopEvent]]) -> Episodes:
        """Run an episode for each seed. One that outlasts its schedule is stopped, and so fails."""
        returns = []
        failed = []
        for seed, schedule in zip(seeds, schedules, strict=True):
            returns.append(self._run_episode(seed, schedule))
            failed.append(self.environment.failed[0])
        return Episodes(np.array(returns), np.array(failed, bool))

    def _run_episode(self, seed: int, schedule: Iterable[LoopEvent]) -> float:
        environment = self.environment
        self.reset(0, seed)
        self._actor.reset(ALL_ROWS)
        pending_actions: dict[int, tuple[Array, Array]] = {}
        episode_return = 0.0
        for time_ns, tick, is_read in schedule:
            actions = None
            if tick is not None and not is_read:
                # As in the simulated robot, set-points take effect before the physics catches up.
                actions, environment.setpoints[:] = pending_actions.pop(tick)
            episode_return += environment.advance(time_ns - int(environment.time_ns[0]))[0]
            if is_read:
                episode_return += self._safe_range_check.stop_unsafe_episodes(environment)[0]
            if environment.done[0]:
                break
            if actions is not None:
                environment.apply(actions)
            elif tick is not None:
                pending_actions[tick] = self._compute_actions(tick)
        episode_return += environment.stop(np.ones(1, bool))[0]
        if not np.isfinite(episode_return + environment.get_observations().sum()):
            raise OntickError("an action, an observation or a reward was not finite")
        return float(episode_return)

    def _compute_actions(self, tick: int) -> tuple[Array, Array]:
        """Return the actions and the set-points for the present state, in the task's order."""
        self._ticks[0] = tick
        actions, _ = self._finish_tick(self._actor(ALL_ROWS, self.get_inputs()))
        return actions, self._get_task_setpoints()
