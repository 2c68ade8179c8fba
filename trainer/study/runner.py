"""Runs a study. Each run is stored under a digest of everything that determines its result."""

import csv
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import msgspec

from ...analysis.job_pool import Reply, open_job_pool
from ...analysis.results import read_result
from ...analysis.studies.results import STUDY_FILE, Outcome, Study, StudyRun
from ...core.errors import BadInput, error_context, require_extra
from ...core.files import acquire_file_lock, write_atomically
from ...core.logger import logger
from ...core.spreadsheet import escape_formula
from .grid import Grid
from .jobs import JobResult

_MARKER_FILE = ".study"
_TABLE_FILE = "results.csv"
_WORKER_MODULE = f"{__package__}.worker"


class StudySummary(msgspec.Struct, frozen=True):
    """The path of the results table, the counts of all and of cached runs, and a line for each failure."""

    results: str
    runs: int
    reused: int
    failed: list[str]


def run_study(
    grid: Grid,
    output_directory: Path,
    worker_count: int | None,
    cluster_address: str | None,
    on_progress: Callable[[int, int], None],
) -> StudySummary:
    """Run the cells that have no stored result, and call `on_progress(finished_count, total_count)`."""
    runs_directory = output_directory / "runs"
    with error_context(output_directory):
        has_files = output_directory.exists() and any(output_directory.iterdir())
        if has_files and not (runs_directory / _MARKER_FILE).exists():
            raise BadInput("neither empty nor a study; choose another directory")
    labels = {cell.key: cell.label for cell in grid.cells}
    stored_paths = {key: runs_directory / f"{key}.json" for key in labels}
    outcomes = {key: read_result(path, Outcome) for key, path in stored_paths.items() if path.exists()}
    reused_count = sum(cell.key in outcomes for cell in grid.cells)
    jobs = {cell.key: cell.encoded_job for cell in grid.cells if cell.key not in outcomes}
    if not cluster_address:
        _validate_training_libraries()
    with ExitStack() as stack:
        pool = stack.enter_context(closing(open_job_pool(_WORKER_MODULE, worker_count, cluster_address)))
        with error_context(output_directory):
            runs_directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(
                acquire_file_lock(runs_directory / _MARKER_FILE, "another process is running this study")
            )
        on_progress(len(outcomes), len(labels))
        for key, reply in pool.run_jobs(jobs):
            result = _decode_reply(reply)
            outcomes[key] = result.outcome
            if result.outcome.error:  # it is not stored, so that the next attempt repeats it
                logger.warning("%s failed: %s", labels[key], result.outcome.error)
            else:
                _store_result(result, stored_paths[key])
            on_progress(len(outcomes), len(labels))
        runs = [StudyRun(cell.labels, cell.key, cell.rate_hz, outcomes[cell.key]) for cell in grid.cells]
        Study(runs=runs, claims=grid.claims).write(output_directory / STUDY_FILE)
        _write_table(runs, output_directory / _TABLE_FILE)
    failures = [f"{labels[key]}: {outcome.error}" for key, outcome in outcomes.items() if outcome.error]
    return StudySummary(str(output_directory / _TABLE_FILE), len(grid.cells), reused_count, failures)


def _validate_training_libraries() -> None:
    """Report a missing library once, instead of in every worker."""
    with require_extra("train"):
        for name in ("torch", "safetensors", "tensorboard", "onnx"):
            if find_spec(name) is None:
                raise ModuleNotFoundError(name=name)


def _decode_reply(reply: Reply) -> JobResult:
    if reply.error:
        return JobResult(Outcome(error=reply.error))
    return msgspec.msgpack.decode(reply.data, type=JobResult)


def _store_result(result: JobResult, outcome_path: Path) -> None:
    with write_atomically(outcome_path.with_suffix(".onnx")) as temporary_path:
        temporary_path.write_bytes(result.policy_file)
    result.outcome.write(outcome_path)


def _write_table(runs: list[StudyRun], path: Path) -> None:
    rows = [
        run.labels
        | {"rate_hz": run.rate_hz}
        | run.outcome.get_measures()
        | {"error": run.outcome.error, "policy": "" if run.outcome.error else f"runs/{run.key}.onnx"}
        for run in runs
    ]
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, rows[0]))
        writer.writerows(map(escape_formula, row.values()) for row in rows)
