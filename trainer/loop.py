"""The training loop: collect, update, evaluate and save."""

import math
import threading
import time
from typing import NamedTuple

import msgspec

from .agent import Agent
from .data.experience import ExperienceSource, ExplorationLevel
from .plan import TrainingPlan
from .progress import Progress, ProgressCallback
from .storage.checkpoint import Checkpoint
from .storage.metrics import MetricsWriter
from .storage.run_directory import RunDirectory
from .validation import Validator

_MIN_SAVE_INTERVAL_S = 2.0
_MAX_SAVE_TIME_FRACTION = 0.02


class _PendingEvaluation(NamedTuple):
    """The run as it was when an evaluation started."""

    checkpoint: Checkpoint
    simulated_s: float
    td_error: float
    epsilon: float


class Trainer:
    """Trains `agent` on the transitions of `source`, and advances `progress` in place."""

    def __init__(
        self,
        *,
        plan: TrainingPlan,
        agent: Agent,
        source: ExperienceSource,
        validator: Validator,
        run_directory: RunDirectory,
        metrics: MetricsWriter,
        progress: Progress,
        file_digests: dict[str, str],
    ) -> None:
        self._plan = plan
        self._config = plan.config
        self._agent = agent
        self._source = source
        self._validator = validator
        self._run_directory = run_directory
        self._metrics = metrics
        self._progress = progress
        self._file_digests = file_digests
        self._start_s = 0.0
        self._pending_evaluation: _PendingEvaluation | None = None

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Continue from the run directory's last checkpoint, and reload its replay buffer."""
        if (
            self._file_digests
            and checkpoint.file_digests is None
            and self._run_directory.has_checkpoint("best")
        ):
            self._rescore_best_checkpoint()
        self._agent.restore_checkpoint_arrays(checkpoint.arrays)
        for rows in self._run_directory.read_replay_buffer():
            self._agent.store_transitions(rows[-self._plan.buffer_capacity :], update_normalizer=False)
        # The run may have been made longer, which moves the evaluations and ends a stall.
        if self._count_due_evaluations() < self._progress.evaluations:
            self._progress.evaluations = self._count_due_evaluations()
            self._progress.stalled_evaluations = 0

    def run(self, stop_event: threading.Event, on_progress: ProgressCallback) -> bool:
        """Train until the run is finished or `stop_event` is set. Return whether it is finished."""
        progress = self._progress
        self._start_s = time.perf_counter() - progress.learn_s
        next_save_s = time.perf_counter() + _MIN_SAVE_INTERVAL_S
        while not (self._is_finished() or stop_event.is_set()):
            self._collect_experience()
            if not self._plan.is_pipelined:
                self._run_due_updates()
            self._advance_evaluation()
            now_s = time.perf_counter()
            progress.learn_s = now_s - self._start_s
            if now_s >= next_save_s:
                self._save_last_checkpoint()
                save_duration_s = time.perf_counter() - now_s
                next_save_s = now_s + max(_MIN_SAVE_INTERVAL_S, save_duration_s / _MAX_SAVE_TIME_FRACTION)
            on_progress(self._get_progress_fraction(), progress)
        self._save_last_checkpoint()
        return self._is_finished()

    def _get_simulated_s(self) -> float:
        return self._progress.decision_steps * self._plan.schedule.step_s

    def _get_progress_fraction(self) -> float:
        return self._plan.compute_progress_fraction(self._progress)

    def _count_due_evaluations(self) -> int:
        return math.floor(self._get_progress_fraction() * self._config.evaluations)

    def _is_finished(self) -> bool:
        progress = self._progress
        has_all_evaluations = (
            progress.best_return is not None and progress.evaluations >= self._config.evaluations
        )
        return self._plan.should_stop_early(progress) or (
            self._get_progress_fraction() == 1 and has_all_evaluations
        )

    def _get_epsilon(self) -> float:
        config = self._config
        if self._get_simulated_s() < config.warmup_s and not config.init:
            return 1.0
        if config.epsilon_decay is not None:
            decayed_epsilon = config.epsilon * config.epsilon_decay**self._progress.episodes
            return max(config.final_epsilon or 0, decayed_epsilon)
        final_epsilon = config.epsilon if config.final_epsilon is None else config.final_epsilon
        remaining_fraction = max(0, 1 - 2 * self._get_progress_fraction())
        return final_epsilon + (config.epsilon - final_epsilon) * remaining_fraction

    def _get_boltzmann_std(self) -> float:
        initial_std = self._config.boltzmann_std
        final_std = (
            initial_std if self._config.final_boltzmann_std is None else self._config.final_boltzmann_std
        )
        return initial_std + (final_std - initial_std) * self._get_progress_fraction()

    def _collect_experience(self) -> None:
        progress = self._progress
        exploration = ExplorationLevel(self._get_epsilon(), self._get_boltzmann_std())
        on_wait = self._run_due_updates if self._plan.is_pipelined else None
        experience = self._source.collect_step(exploration, on_wait)
        self._agent.store_transitions(experience.transitions)
        progress.decision_steps += experience.decision_steps
        progress.env_steps += experience.env_steps
        progress.episodes_started = self._source.episodes_started
        for episode in experience.episodes:
            progress.episodes += 1
            self._metrics.log_episode(progress, episode)

    def _run_due_updates(self) -> None:
        progress = self._progress
        due_count = self._plan.count_due_updates(progress)
        if due_count > progress.updates and self._plan.is_trainable and self._agent.replay_buffer.size:
            start_s = time.perf_counter()
            self._agent.run_updates(range(progress.updates + 1, due_count + 1), self._get_progress_fraction())
            progress.updates = due_count
            progress.updating_s += time.perf_counter() - start_s

    def _advance_evaluation(self) -> None:
        """Give a pending evaluation one tick, and start the next one if it is due.

        Both depend only on the number of steps, so the result does not depend on the workers' speed.
        """
        due_count = self._count_due_evaluations()
        if pending := self._pending_evaluation:
            is_superseded = due_count > pending.checkpoint.progress.evaluations
            if not is_superseded and self._validator.advance_tick():
                return
            self._finish_evaluation(pending)
        if due_count > self._progress.evaluations and self._agent.replay_buffer.size:
            pending = self._start_evaluation(due_count)
            if not self._plan.is_pipelined or self._get_progress_fraction() == 1:
                self._finish_evaluation(pending)

    def _start_evaluation(self, evaluation_number: int) -> _PendingEvaluation:
        self._validator.start_evaluation(self._agent.snapshot_policy(self._validator.batch_size))
        progress = msgspec.structs.replace(self._progress, evaluations=evaluation_number)
        self._pending_evaluation = _PendingEvaluation(
            checkpoint=self._create_checkpoint(progress),
            simulated_s=self._get_simulated_s(),
            td_error=self._agent.compute_mean_td_error(),
            epsilon=self._get_epsilon(),
        )
        return self._pending_evaluation

    def _finish_evaluation(self, pending: _PendingEvaluation) -> None:
        self._pending_evaluation = None
        progress = self._progress
        evaluated_progress = pending.checkpoint.progress
        mean_return = self._validator.finish_evaluation()
        progress.evaluations = evaluated_progress.evaluations
        evaluated_progress.last_return = mean_return
        progress.learn_s = evaluated_progress.learn_s = time.perf_counter() - self._start_s
        if progress.record_evaluation(mean_return):
            evaluated_progress.best_return = mean_return
            self._run_directory.save_checkpoint("best", pending.checkpoint)
        self._metrics.log_evaluation(
            evaluated_progress, pending.simulated_s, pending.td_error, pending.epsilon
        )

    def _rescore_best_checkpoint(self) -> None:
        """Score a checkpoint that has no digests of its task's files on the task as it is now."""
        best = self._run_directory.load_checkpoint("best")
        self._agent.restore_checkpoint_arrays(best.arrays)
        self._validator.start_evaluation(self._agent.snapshot_policy(self._validator.batch_size))
        best.progress.best_return = self._validator.finish_evaluation()
        self._progress.best_return = best.progress.best_return
        self._run_directory.save_checkpoint("best", best._replace(file_digests=self._file_digests))

    def _save_last_checkpoint(self) -> None:
        replay_buffer = self._agent.replay_buffer
        self._metrics.flush(self._progress)
        self._progress.oldest_transition = replay_buffer.get_oldest_index()
        checkpoint = self._create_checkpoint(self._progress)
        checkpoint.arrays["memory"] = replay_buffer.get_unpinned_contents()
        self._run_directory.save_checkpoint("last", checkpoint)

    def _create_checkpoint(self, progress: Progress) -> Checkpoint:
        arrays = self._agent.get_checkpoint_arrays()
        return Checkpoint.from_interface(progress, arrays, self._plan.interface, self._file_digests)
