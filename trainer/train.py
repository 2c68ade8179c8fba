"""Assembles a training run in simulation, from its plan to its policy file."""

import shutil
from contextlib import ExitStack, closing

from ..core.errors import BadInput
from ..core.files import write_atomically
from ..core.logger import logger
from .data.collector import SimulationCollector
from .fine_tuning.start import score_on_new_episodes
from .loop import Trainer
from .onnx_export.export import export_checkpoint
from .plan import TrainingPlan
from .progress import Interrupted, ProgressCallback, TrainResult
from .run_context import open_run
from .storage.run_directory import RunDirectory
from .validation import Validator


def train_policy(
    plan: TrainingPlan, run_directory: RunDirectory, *, resume: bool, on_progress: ProgressCallback
) -> TrainResult:
    """Train into `run_directory`, and export the best checkpoint there. A signal raises Interrupted."""
    if plan.config.live:
        raise BadInput("live=true needs a robot, so only 'ontick train' takes it")
    with ExitStack() as stack:
        run = stack.enter_context(open_run(plan, run_directory, resume=resume))
        source = SimulationCollector(plan, run.agent.learner, run.rng, run.progress.episodes_started)
        trainer = Trainer(
            plan=plan,
            agent=run.agent,
            source=stack.enter_context(closing(source)),
            validator=stack.enter_context(closing(Validator(plan))),
            run_directory=run_directory,
            metrics=run.metrics,
            progress=run.progress,
            file_digests=run.file_digests,
        )
        if run.resumed:
            trainer.restore_checkpoint(run.resumed)
        if not trainer.run(run.stop_event, on_progress):
            raise Interrupted(run_directory.path)
        mean_return, initial_return = _export_best_policy(plan, run_directory)
    return TrainResult.from_progress(run_directory.policy_path, mean_return, run.progress, initial_return)


def _export_best_policy(plan: TrainingPlan, run_directory: RunDirectory) -> tuple[float, float | None]:
    """Export the best checkpoint, unless the initial policy is better. Return the scores of both files."""
    best = run_directory.load_checkpoint("best")
    with write_atomically(run_directory.policy_path) as temporary_path:
        export_checkpoint(plan, best, temporary_path)
        if not plan.config.init:
            return best.progress.best_return or 0.0, None
        mean_return = score_on_new_episodes(plan, temporary_path)
        initial_return = score_on_new_episodes(plan, run_directory.initial_policy_path)
        if initial_return > mean_return:
            logger.warning(
                "the fine-tuned policy scores %.4g and the initial one %.4g, so the initial one is exported",
                mean_return,
                initial_return,
            )
            shutil.copyfile(run_directory.initial_policy_path, temporary_path)
        return max(mean_return, initial_return), initial_return
