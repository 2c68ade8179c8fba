"""`margin`."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from ontick.analysis.margins.condition_evaluator import ConditionEvaluator
from ontick.analysis.margins.conditions import RobotLimits, ScenarioFactory
from ontick.analysis.margins.config import MarginConfig
from ontick.analysis.margins.job_cache import JOB_CACHE_FILE
from ontick.analysis.margins.job_runner import JobRunner
from ontick.analysis.margins.latency import compare_with_margins
from ontick.analysis.margins.measurement import MarginMeasurement
from ontick.analysis.margins.progress import EpisodeProgress
from ontick.analysis.margins.recorded_timing import read_robot_timings
from ontick.analysis.margins.results import MARGIN_FILE, SUGGESTION_FILE, Margins, Provenance
from ontick.api.evaluate import load_policy_task
from ontick.api.live_validation import LiveValidator
from ontick.api.output_directory import lock_output_directory
from ontick.core.config.conversion import convert_settings, project_fields
from ontick.core.config.yaml_loader import load_yaml
from ontick.core.errors import OntickError, error_context, require_extra, validate_range
from ontick.core.files import PathLike
from ontick.core.logger import logger
from ontick.core.pipeline.limits import Limiter
from ontick.core.policy.channels import get_names
from ontick.core.policy.onnx_policy import Policy
from ontick.core.recording.reader import Recording
from ontick.robot_bridge.factory import HardwareConfig
from ontick.sim_bridge.environment.options import TaskOptions
from ontick.sim_bridge.environment.task import Task
from ontick.sim_bridge.tasks.provenance import compute_code_digest, compute_file_digests, list_changed_files


def margin(
    policy: PathLike,
    *,
    out: PathLike | None = None,
    played: Callable[[int], None] | None = None,
    observe: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Margins:
    """Find how far the timing, the sensors and the dynamics can deviate before a policy loses its score.

    - `policy`: the policy file.
    - `out`: a new or empty directory for `margin.json` and a report, or that of an interrupted call, which is
      resumed. By default nothing is written.
    - `played`: a progress callback, called with the number of episodes that have just ended.
    - `observe`: a progress callback, called with the number of finished episodes and the estimated total.
    - `settings`: keys of `MarginConfig`, such as `axes` and `require`.

    A requirement that does not pass raises no error: the result lists it in `unmet`. Raises `BadInput` for an
    invalid file, setting or `out`, and `OntickError` if a live check does not finish or a task file changes.
    """
    config = convert_settings(settings, MarginConfig)
    loaded_policy = Policy.load(policy)
    scenarios = _create_scenario_factory(loaded_policy, config)
    provenance = _create_provenance(loaded_policy, scenarios, config)

    def report_progress(new_count: int, finished_count: int, estimated_total: int) -> None:
        if played:
            played(new_count)
        if observe:
            observe(finished_count, estimated_total)

    progress = EpisodeProgress(report_progress)
    directory = None if out is None else Path(out)
    with ExitStack() as stack:
        if directory:
            stack.enter_context(lock_output_directory(directory, "margin", [JOB_CACHE_FILE]))
        runner = JobRunner(
            loaded_policy, scenarios, config, provenance, directory and directory / JOB_CACHE_FILE
        )
        stack.enter_context(closing(runner))
        evaluator = ConditionEvaluator(
            loaded_policy,
            scenarios,
            config.episodes,
            config.seed,
            runner.run_jobs,
            progress.add_finished_episodes,
        )
        measurement, margins = _measure_margins(evaluator, config, progress)
        # Models are loaded again for each batch, so an edit during the search would mix two tasks.
        if changed_files := list_changed_files(provenance.file_digests, compute_file_digests(scenarios.task)):
            runner.delete_cache()
            raise OntickError(f"{', '.join(changed_files)} changed while the margins were measured")
        margins = msgspec.structs.replace(margins, provenance=provenance)
        if directory:
            margins.write(directory / MARGIN_FILE)
            runner.delete_cache()
            _write_report(measurement, margins, directory)
    return margins


def _create_scenario_factory(policy: Policy, config: MarginConfig) -> ScenarioFactory:
    options = project_fields(config, TaskOptions)
    task = load_policy_task(policy.contract, config.task, options)
    robot = _load_robot_limits(config.robot, task) if config.robot else None
    return ScenarioFactory(policy.contract, task, config.task or policy.contract.task or "", options, robot)


def _load_robot_limits(path: str, task: Task) -> RobotLimits:
    data = load_yaml(path)
    with error_context(path):
        config = convert_settings(data, HardwareConfig)
        Limiter(task.actions, config.limits, batch_size=1)  # validates them
        for name, (low, high) in config.safe_range.items():
            validate_range(f"safe_range: {name}", low, high)
    observation_names = get_names(task.observations)
    if unknown_names := [name for name in config.safe_range if name not in observation_names]:
        logger.warning(
            "%s: the task does not observe %s, so its safe_range is not tested",
            path,
            ", ".join(unknown_names),
        )
    safe_ranges = {name: bounds for name, bounds in config.safe_range.items() if name in observation_names}
    return RobotLimits(config.limits, safe_ranges)


def _create_provenance(policy: Policy, scenarios: ScenarioFactory, config: MarginConfig) -> Provenance:
    return Provenance(
        policy_digest=policy.digest,
        file_digests=compute_file_digests(scenarios.task),
        code_digest=compute_code_digest(),
        engine=config.engine,
        command=dict(scenarios.task.held_commands),
        dynamics_noise=config.dynamics_noise,
        seed=config.seed,
        dynamics=config.fixed_dynamics,
        robot=msgspec.to_builtins(scenarios.robot),
    )


def _measure_margins(
    evaluator: ConditionEvaluator, config: MarginConfig, progress: EpisodeProgress
) -> tuple[MarginMeasurement, Margins]:
    timings = read_robot_timings(Recording(config.recording)) if config.recording else []
    validator = LiveValidator(evaluator, config) if config.live else None
    latencies_s = [timing.latency_p99_s for timing in timings]
    if validator:
        latencies_s.append(validator.latency_p99_s)
    measurement = MarginMeasurement(evaluator, config, max(latencies_s, default=0.0), progress)
    margins = measurement.find_margins()
    latencies = [compare_with_margins(timing, margins, evaluator, config.criteria) for timing in timings]
    live_checks = validator.check_thresholds(margins) if validator else []
    return measurement, msgspec.structs.replace(margins, latencies=latencies, live=live_checks)


def _write_report(measurement: MarginMeasurement, margins: Margins, directory: Path) -> None:
    if margins.suggested_training:
        (directory / SUGGESTION_FILE).write_text(margins.suggested_training, "utf-8")
    with require_extra("sim"):
        from ontick.analysis.report import write_report

        measurement.capture_nearest_failure(margins, directory)
    write_report(directory, directory)
