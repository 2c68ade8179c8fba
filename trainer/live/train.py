"""Assembles a live run, from its experience log to its policy file."""

from contextlib import closing
from operator import itemgetter

from ...core.logger import logger
from ...core.recording.stream import RobotLink
from ..data.robot_transitions import load_reported_reward, read_recorded_experience
from ..fine_tuning.start import copy_policy
from ..plan import TrainingPlan
from ..progress import Progress, ProgressCallback, TrainResult
from ..run_context import open_run
from ..storage.run_directory import RunDirectory
from .experience_log import list_recording_paths
from .loop import Candidate, LiveTrainer
from .robot import LiveRobot


def train_on_robot(
    plan: TrainingPlan,
    run_directory: RunDirectory,
    link: RobotLink,
    *,
    resume: bool,
    on_progress: ProgressCallback,
) -> TrainResult:
    """Train into `run_directory`. Export the policy that scores best on the robot, and leave it running."""
    reward = load_reported_reward(plan)
    with open_run(plan, run_directory, resume=resume) as run:
        progress = run.progress
        if run.resumed:
            run.agent.restore_checkpoint_arrays(run.resumed.arrays)
        progress.decision_steps = 0
        for path in list_recording_paths(run_directory.recording_directory):
            transitions, step_count = read_recorded_experience(plan, reward, path)
            run.agent.store_transitions(
                transitions[-plan.buffer_capacity :], update_normalizer=not run.resumed
            )
            progress.decision_steps += step_count
        progress.env_steps = progress.decision_steps
        with closing(LiveRobot(plan, link, reward, run_directory.recording_directory)) as robot:
            trainer = LiveTrainer(plan, run, robot, run_directory, on_progress)
            trainer.train_agent()
            scores = trainer.compare_candidates()
            mean_return, initial_return = _export_winner(scores, run_directory, progress)
            trainer.deploy_policy(run_directory.policy_path)
            trainer.save_last_checkpoint()
        for candidate, _ in scores:
            if candidate.checkpoint:
                candidate.path.unlink()
    return TrainResult.from_progress(run_directory.policy_path, mean_return, progress, initial_return)


def _export_winner(
    scores: list[tuple[Candidate, float]], run_directory: RunDirectory, progress: Progress
) -> tuple[float, float | None]:
    """Save the best checkpoint, and export the best policy. Return its score, and the initial policy's."""
    learned_scores = [(candidate.checkpoint, score) for candidate, score in scores if candidate.checkpoint]
    checkpoint, progress.best_return = max(learned_scores, key=itemgetter(1))
    checkpoint.progress.best_return = progress.best_return
    run_directory.save_checkpoint("best", checkpoint)
    winner, mean_return = max(scores, key=itemgetter(1))
    if winner.checkpoint is None:
        logger.warning("learning did not improve on the initial policy, so that is exported")
    copy_policy(winner.path, run_directory.policy_path)
    return mean_return, next((score for candidate, score in scores if candidate.checkpoint is None), None)
