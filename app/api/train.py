"""`train` and `export`."""

from typing import Any, Literal

from ontick.core.errors import BadInput, make_unknown_name_error, require_extra
from ontick.core.files import PathLike, validate_new_path, write_new_file
from ontick.core.policy.contract import Contract
from ontick.trainer.plan import TrainingPlan
from ontick.trainer.presets import resolve_config
from ontick.trainer.progress import ProgressCallback, TrainResult


def train(
    config: PathLike | None = None,
    *,
    out: PathLike,
    resume: bool = False,
    observe: ProgressCallback | None = None,
    endpoint: str | None = None,
    **overrides: Any,
) -> TrainResult:
    """Train a policy, and export its best checkpoint.

    - `config`: a preset's name, a training config or a task file. Without it, pass `task`.
    - `out`: the run directory, for `policy.onnx`, checkpoints and logs. New or empty, unless resumed.
    - `resume`: continue from the last checkpoint in `out`.
    - `observe`: called after every decision step with the completed fraction of the run, and its counters.
    - `endpoint`: with `live=True`, where the controller on this machine listens.
    - `overrides`: keys of `TrainConfig`. They override those in `config`.

    Returns the policy's path, its validation return and the run's counters. Raises `BadInput` for an invalid
    config or `out`, `Diverged` if training diverges, and `OntickError` if a signal interrupts it.
    """
    train_config = resolve_config(config, overrides)
    plan = TrainingPlan.from_config(train_config)
    if endpoint and not train_config.live:
        raise BadInput(f"endpoint={endpoint} applies only to live training; add --live")
    on_progress = observe or (lambda *_: None)
    with require_extra("train"):
        from ontick.trainer.storage.run_directory import RunDirectory

        run_directory = RunDirectory(out)
        if train_config.live:
            from ontick.api.live_training import find_live_defaults, train_live

            defaults = find_live_defaults(endpoint, run_directory if resume else None)
            unset_values = {key: value for key, value in defaults.items() if not getattr(train_config, key)}
            plan = TrainingPlan.from_config(resolve_config(config, overrides | unset_values))
        run_directory.validate_for_training(plan.config, resume=resume)  # before torch's slow import
        if train_config.live:
            return train_live(plan, run_directory, endpoint, resume=resume, on_progress=on_progress)
        from ontick.trainer.train import train_policy
    return train_policy(plan, run_directory, resume=resume, on_progress=on_progress)


def export(run: PathLike, *, out: PathLike, checkpoint: Literal["best", "last"] = "best") -> Contract:
    """Write a run's checkpoint as a policy file, and return its contract.

    - `run`: the run directory.
    - `out`: the new policy file.
    - `checkpoint`: `"best"`, which had the highest validation return, or `"last"`.

    Raises `BadInput` if `out` exists, or if `run` does not hold that checkpoint.
    """
    if checkpoint not in ("best", "last"):
        raise make_unknown_name_error("checkpoint", checkpoint, ("best", "last"))
    validate_new_path(out)
    with require_extra("train"):
        from ontick.trainer.storage.run_directory import RunDirectory

        run_directory = RunDirectory(run)
        config = run_directory.load_config()
        saved_checkpoint = run_directory.load_checkpoint(checkpoint)
        from ontick.trainer.learning.learner import single_threaded_torch
        from ontick.trainer.onnx_export.export import create_export_plan, export_checkpoint

    plan = create_export_plan(config, saved_checkpoint)
    with single_threaded_torch(), write_new_file(out) as temporary_path:
        return export_checkpoint(plan, saved_checkpoint, temporary_path)
