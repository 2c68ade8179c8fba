"""Starts and scores a simulator's episodes. Each arming is one episode."""

from ...core.arrays import Array
from ...core.logger import logger
from ...core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ...core.realtime.clock import now_ns
from ...core.transport.protocol import MOVING_STATES, Fault, GuardState
from ...robot_bridge.guard import Guard
from .simulated_robot import SimulatedRobot
from .statistics import SimStatistics


class EpisodeRunner:
    """Keeps the robot's episodes in step with the guard's state, over any number of sessions."""

    def __init__(self, robot: SimulatedRobot) -> None:
        self.robot = robot
        self.statistics = SimStatistics()
        self._last_action_ns = 0

    def read_observation(self, guard: Guard) -> Array:
        """Return the observation. Start an episode if `guard` is waiting, and disarm it when one is over."""
        robot = self.robot
        if guard.state is GuardState.WAITING:
            return self._start_episode()
        observation = robot.read()
        if robot.in_episode and robot.environment.done[0]:
            guard.stop()
        return observation

    def record_action(self) -> None:
        """Record the wall time since the episode's previous action."""
        action_ns = now_ns()
        if self._last_action_ns:
            self.statistics.record_action_interval(action_ns - self._last_action_ns)
        self._last_action_ns = action_ns

    def handle_transition(self, guard: Guard, previous_state: GuardState, state: GuardState) -> None:
        """Score the episode when the guard leaves a moving state, unless a signal interrupted it."""
        has_stopped = previous_state in MOVING_STATES and state not in MOVING_STATES
        was_interrupted = self.robot.finished.is_set() and not self.robot.environment.done[0]
        if has_stopped and not was_interrupted:
            self._score_episode(guard.fault)

    def _start_episode(self) -> Array:
        episode_number = len(self.statistics.returns) + 1
        seed = derive_episode_seed(self.robot.config.seed, SeedNamespace.TEST, episode_number)
        self._last_action_ns = 0
        return self.robot.start_episode(seed)

    def _score_episode(self, fault: Fault) -> None:
        stop_cause = "it was stopped" if fault is Fault.NONE else f"the guard stopped it: {fault.label}"
        result = self.robot.finish_episode(stop_cause)
        self.statistics.record_episode(result)
        episode_count = len(self.statistics.returns)
        outcome = " (stopped)" if result.stopped else " (failed)" if result.failed else ""
        logger.info("episode %d: return %.1f%s", episode_count, result.episode_return, outcome)
        if episode_count == self.robot.config.episodes:
            self.robot.finished.set()
