"""The live training loop: exploring and greedy episodes on a robot, with updates between the exchanges."""

import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.files import write_atomically
from ...core.logger import logger
from ...core.pipeline.exploration_config import ExplorationConfig
from ...core.pipeline.seeding import SeedNamespace
from ..data.experience import Episode
from ..data.robot_transitions import StepOutcome
from ..onnx_export.export import export_checkpoint
from ..plan import TrainingPlan
from ..progress import Interrupted, ProgressCallback
from ..run_context import RunContext
from ..storage.checkpoint import Checkpoint
from ..storage.run_directory import RunDirectory
from .robot import LiveRobot, create_exploration

_SWAP_INTERVAL_S = 2.0
"""Robot time between two updates of the policy that explores."""
_SETTLING_S = 0.6
"""Robot time before a greedy episode, in which the noise and the blend from the previous policy fade."""
_MAX_UPDATING_S = 0.1
"""Wall time for updates between two exchanges, each of which renews the lease."""
_UPDATES_PER_CALL = 4
_SAVE_INTERVAL_S = 2.0


class Candidate(NamedTuple):
    """A policy file that may be exported. The initial policy has no checkpoint."""

    path: Path
    checkpoint: Checkpoint | None


class LiveTrainer:
    """Trains the run's agent on `robot`, and advances its progress. Only time in motion counts."""

    def __init__(
        self,
        plan: TrainingPlan,
        run: RunContext,
        robot: LiveRobot,
        run_directory: RunDirectory,
        on_progress: ProgressCallback,
    ) -> None:
        self._plan = plan
        self._config = plan.config
        self._run = run
        self._agent = run.agent
        self._progress = run.progress
        self._robot = robot
        self._run_directory = run_directory
        self._on_progress = on_progress
        self._start_s = time.perf_counter() - run.progress.learn_s
        self._next_save_s = 0.0
        self._next_swap_s = 0.0
        self._was_driven = True

    def train_agent(self) -> None:
        """Explore and evaluate until the run's budget is spent or its target is reached."""
        while not self._is_finished():
            # The last evaluation is `compare_candidates`.
            due_count = math.floor(self._get_progress_fraction() * self._config.evaluations)
            if due_count > self._progress.evaluations:
                self._evaluate_agent(due_count)
            else:
                self._run_exploring_episode()

    def compare_candidates(self) -> list[tuple[Candidate, float]]:
        """Return the last, best and initial policies, with their mean returns in alternating episodes."""
        run_directory = self._run_directory
        candidates = [self._export_candidate("last", self._create_checkpoint())]
        if run_directory.has_checkpoint("best"):
            candidates.append(self._export_candidate("best", run_directory.load_checkpoint("best")))
        if run_directory.initial_policy_path.exists():
            candidates.append(Candidate(run_directory.initial_policy_path, None))
        returns = [
            [self._run_greedy_episode(candidate.path, episode) for candidate in candidates]
            for episode in range(self._config.eval_episodes)
        ]
        mean_returns = np.mean(returns, axis=0).tolist()
        self._log_evaluation(self._config.evaluations, mean_returns[0])
        return list(zip(candidates, mean_returns, strict=True))

    def deploy_policy(self, path: Path) -> None:
        """Leave the controller running the policy file at `path`."""
        self._robot.set_policy(path)
        while not self._robot.is_running_policy:
            self._exchange_and_learn(create_exploration(self._plan))

    def save_last_checkpoint(self) -> None:
        """Save the agent and the counters. The experience is in the experience log."""
        self._run.metrics.flush(self._progress)
        self._run_directory.save_checkpoint("last", self._create_checkpoint())

    def _get_progress_fraction(self) -> float:
        return self._plan.compute_progress_fraction(self._progress)

    def _get_robot_time_s(self) -> float:
        return self._progress.decision_steps * self._plan.schedule.step_s

    def _is_finished(self) -> bool:
        return self._get_progress_fraction() == 1 or self._plan.should_stop_early(self._progress)

    def _get_exploration_std(self) -> float:
        config = self._config
        final_std = config.ou_std if config.final_ou_std is None else config.final_ou_std
        return config.ou_std + (final_std - config.ou_std) * self._get_progress_fraction()

    def _run_exploring_episode(self) -> None:
        self._robot.restart_commands(SeedNamespace.TRAINING, self._progress.episodes_started)
        self._progress.episodes_started += 1
        self._next_swap_s = 0.0
        self._update_exploring_policy()
        self._run_interval(self._config.rest_s, create_exploration(self._plan, is_resting=True))
        exploration = create_exploration(self._plan, self._get_exploration_std())
        outcomes = self._run_interval(self._plan.task.episode_s, exploration, follows_agent=True)
        self._progress.episodes += 1
        length_s = len(outcomes) * self._plan.schedule.step_s
        self._run.metrics.log_episode(self._progress, Episode(self._compute_return(outcomes), length_s))

    def _update_exploring_policy(self) -> None:
        if self._get_robot_time_s() >= self._next_swap_s:
            self._next_swap_s = self._get_robot_time_s() + _SWAP_INTERVAL_S
            self._robot.set_policy(self._export_candidate("last", self._create_checkpoint()).path)

    def _evaluate_agent(self, evaluation_number: int) -> None:
        progress = self._progress
        checkpoint = self._create_checkpoint()
        path = self._export_candidate("last", checkpoint).path
        episodes = range(self._config.eval_episodes)
        mean_return = statistics.fmean(self._run_greedy_episode(path, episode) for episode in episodes)
        if progress.record_evaluation(mean_return):
            checkpoint.progress.best_return = mean_return
            self._run_directory.save_checkpoint("best", checkpoint)
        self._log_evaluation(evaluation_number, mean_return)

    def _log_evaluation(self, evaluation_number: int, mean_return: float) -> None:
        self._progress.evaluations = evaluation_number
        self._progress.last_return = mean_return
        td_error = self._agent.compute_mean_td_error()
        self._run.metrics.log_evaluation(self._progress, self._get_robot_time_s(), td_error, epsilon=0.0)

    def _run_greedy_episode(self, policy_path: Path, episode: int) -> float:
        """Return the episode's return. One that ends for a reason other than the policy is repeated."""
        rest_s = self._config.rest_s
        episode_s = self._plan.task.episode_s
        self._robot.set_policy(policy_path)
        while True:
            self._run_interval(
                max(rest_s, _SETTLING_S), create_exploration(self._plan, is_resting=rest_s > 0)
            )
            self._robot.restart_commands(SeedNamespace.VALIDATION, episode)
            outcomes = self._run_interval(episode_s, create_exploration(self._plan))
            if len(outcomes) == self._count_steps(episode_s) or _has_ended(outcomes):
                return self._compute_return(outcomes)

    def _count_steps(self, duration_s: float) -> int:
        return math.ceil(duration_s / self._plan.schedule.step_s - 1e-9)

    def _compute_return(self, outcomes: list[StepOutcome]) -> float:
        """A fault is charged for the rest of the episode, as a guard's stop is in `eval`."""
        task = self._plan.task
        episode_return = sum(outcome.reward for outcome in outcomes)
        if outcomes and outcomes[-1].is_unsafe and not outcomes[-1].terminated:
            remaining_s = task.episode_s - len(outcomes) * self._plan.schedule.step_s
            episode_return += min(task.stopped_reward, outcomes[-1].reward) * remaining_s * task.base_rate_hz
        return episode_return

    def _run_interval(
        self, duration_s: float, exploration: ExplorationConfig, *, follows_agent: bool = False
    ) -> list[StepOutcome]:
        """Wait until the robot moves. Return its steps until `duration_s` has passed, or it stops."""
        step_count = self._count_steps(duration_s)
        outcomes: list[StepOutcome] = []
        while len(outcomes) < step_count and not _has_ended(outcomes):
            if follows_agent:
                self._update_exploring_policy()
            has_policy = self._robot.is_running_policy or bool(outcomes)
            for outcome in self._exchange_and_learn(exploration):
                if has_policy and not _has_ended(outcomes):
                    outcomes.append(outcome)
            if outcomes and not self._robot.is_driven:
                break
        return outcomes[:step_count]

    def _exchange_and_learn(self, exploration: ExplorationConfig) -> list[StepOutcome]:
        """Exchange with the robot once, and learn from what it has done."""
        if self._run.stop_event.is_set():
            logger.warning("an armed robot keeps running the last policy; 'ontick stop' stops it")
            raise Interrupted(self._run_directory.path)
        progress = self._progress
        transitions, outcomes = self._robot.collect_experience(exploration)
        if self._robot.is_driven and any(outcome.terminated for outcome in outcomes):
            logger.info("the task's episode has terminated, so the robot is stopped")
            self._robot.stop_robot()
        if self._was_driven and not self._robot.is_driven:
            logger.info("learning waits until the robot is armed")
        self._was_driven = self._robot.is_driven
        if transitions:
            self._agent.store_transitions(np.concatenate(transitions))
        progress.decision_steps += len(outcomes)
        progress.env_steps += len(outcomes)
        self._run_due_updates()
        progress.learn_s = time.perf_counter() - self._start_s
        if time.monotonic() >= self._next_save_s:
            self.save_last_checkpoint()
            self._next_save_s = time.monotonic() + _SAVE_INTERVAL_S
        self._on_progress(self._get_progress_fraction(), progress)
        return outcomes

    def _run_due_updates(self) -> None:
        progress = self._progress
        due_count = self._plan.count_due_updates(progress) if self._agent.replay_buffer.size else 0
        start_s = time.perf_counter()
        while progress.updates < due_count and time.perf_counter() - start_s < _MAX_UPDATING_S:
            last_update = min(progress.updates + _UPDATES_PER_CALL, due_count)
            self._agent.run_updates(
                range(progress.updates + 1, last_update + 1), self._get_progress_fraction()
            )
            progress.updates = last_update
        progress.updating_s += time.perf_counter() - start_s

    def _create_checkpoint(self) -> Checkpoint:
        progress = msgspec.structs.replace(self._progress)
        arrays = self._agent.get_checkpoint_arrays()
        return Checkpoint.from_interface(progress, arrays, self._plan.interface, self._run.file_digests)

    def _export_candidate(self, name: str, checkpoint: Checkpoint) -> Candidate:
        path = self._run_directory.path / f"{name}.onnx"
        with write_atomically(path) as temporary_path:
            export_checkpoint(self._plan, checkpoint, temporary_path)
        return Candidate(path, checkpoint)


def _has_ended(outcomes: list[StepOutcome]) -> bool:
    return bool(outcomes) and (outcomes[-1].terminated or outcomes[-1].is_unsafe)
