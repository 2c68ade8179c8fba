"""`eval` and `replay`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from ontick.analysis.evaluation import EvalConfig, Scores, score_policy
from ontick.analysis.evaluation_record import EVALUATION_FILE, record_evaluation
from ontick.analysis.evaluator import Scenario, derive_scoring_seeds
from ontick.analysis.replay import Replay, replay_recording
from ontick.analysis.trajectory import Trajectory, TrajectorySink, open_trajectory_file
from ontick.api.output_directory import lock_output_directory
from ontick.core.config.conversion import convert_settings, project_fields
from ontick.core.errors import BadInput, require_extra
from ontick.core.files import PathLike, validate_new_path
from ontick.core.policy.contract import Contract
from ontick.core.policy.onnx_policy import ACTION_TOLERANCE, Policy
from ontick.core.recording.reader import Recording
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.environment.task import Task
from ontick.sim_bridge.tasks import registry


def evaluate_policy_file(
    policy: PathLike, *, out: PathLike | None = None, keep_trajectories: bool = False, **settings: Any
) -> Scores:
    """Score a policy in process, through the pipeline that the controller uses.

    - `policy`: the policy file.
    - `out`: a new or empty directory for a report, with plots and a video of the worst episode.
    - `keep_trajectories`: return each episode in `trajectories`, as a dict of arrays with the CSV's columns.
    - `settings`: keys of `EvalConfig`, such as `delay_s`. Pass `task` unless the policy's task is built in.

    Returns each episode's return, their mean, the number of failed episodes, and `measures` in physical
    units. Raises `BadInput` for an invalid file or setting, and `OntickError` if an action, an observation or
    a reward is not finite.
    """
    config = convert_settings(settings, EvalConfig)
    if config.trajectory:
        validate_new_path(config.trajectory)
    loaded_policy = Policy.load(policy)
    contract = loaded_policy.contract
    options = project_fields(config, TaskOptions)
    task = load_policy_task(
        contract, config.task, options, all_signals=bool(config.trajectory or keep_trajectories)
    )
    scenario = Scenario(task, config.rate_hz or contract.rate_hz, config, config.limits)
    seeds = derive_scoring_seeds(config.seed, config.episodes)
    trajectories: list[Trajectory] = []
    sinks: list[TrajectorySink] = [trajectories.append] if keep_trajectories else []
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(lock_output_directory(Path(out), "eval"))
        if config.trajectory:
            sinks.append(stack.enter_context(open_trajectory_file(config.trajectory)))
        scores = score_policy(loaded_policy, scenario, seeds, sinks)
        if out is not None:
            given_settings = {key: msgspec.to_builtins(getattr(config, key)) for key in settings}
            with require_extra("sim"):
                from ontick.analysis.report import write_report

                record = record_evaluation(loaded_policy, scenario, seeds, scores, given_settings, Path(out))
            record.write(Path(out, EVALUATION_FILE))
            write_report(Path(out), Path(out))
    return msgspec.structs.replace(scores, trajectories=trajectories) if keep_trajectories else scores


def replay(log: PathLike, *, policy: PathLike | None = None, tolerance: float = ACTION_TOLERANCE) -> Replay:
    """Run a recording's inputs through a policy again, and compare the actions.

    - `log`: a recording from `serve` or `run`.
    - `policy`: a policy file. The default is the policies that were running during the recording.
    - `tolerance`: the largest difference that counts as equal, as a fraction of the action's range.

    Differences raise no error: the result counts them, and lists the first 20. Raises `BadInput` if a file is
    invalid, the channels do not match, or the recording has no tick to compare.
    """
    if not 0 <= tolerance <= 1:
        raise BadInput(f"tolerance: expected a fraction from 0 to 1, got {tolerance}")
    recording = Recording(log)
    loaded_policy = None if policy is None else Policy.load(policy)
    return replay_recording(recording, loaded_policy, tolerance)


def load_policy_task(
    contract: Contract, name: str | None, options: TaskOptions, *, all_signals: bool = False
) -> Task:
    """Load the task `name`. Opening a policy never runs code, so only a built-in task is taken from it."""
    if name is None and not registry.find_builtin_name(contract.task or ""):
        reason = f"its task, {contract.task!r}, is not built in" if contract.task else "it names no task"
        raise BadInput(f"the policy needs --task: {reason}")
    return registry.load_task(name or contract.task or "", options, all_signals=all_signals)
