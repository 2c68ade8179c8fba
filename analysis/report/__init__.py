"""One self-contained HTML page from a run, an evaluation, margins, a study or a recording."""

from collections.abc import Sequence
from pathlib import Path

from ...core.errors import BadInput
from ...core.recording.reader import Recording
from ...sim_bridge.environment.task import Task
from ..evaluation_record import EVALUATION_FILE, EvaluationRecord
from ..margins.results import MARGIN_FILE, Margins
from ..results import read_result
from ..studies.results import STUDY_FILE, Study
from .evaluation import build_evaluation_page
from .margin import build_comparison_page, build_margin_page
from .page import Page, validate_report_directory
from .recording import build_recording_page
from .run import build_run_page
from .study import build_study_page

_MAX_COMPARED_COUNT = 10


def write_report(source: Path, output_directory: Path, task: Task | None = None) -> Path:
    """Write the page and the figures for `source` into `output_directory`, and return the page's path.

    `task` is that of a recording's robots.
    """
    validate_report_directory(output_directory)
    page = _build_directory_page(source) if source.is_dir() else build_recording_page(Recording(source), task)
    return page.write(output_directory)


def write_comparison(sources: Sequence[Path], output_directory: Path) -> Path:
    """Write a page that sets the margins in the directories `sources` side by side."""
    validate_report_directory(output_directory)
    if len(sources) > _MAX_COMPARED_COUNT:
        raise BadInput(f"at most {_MAX_COMPARED_COUNT} margins can be compared, got {len(sources)}")
    for source in sources:
        if not (source / MARGIN_FILE).exists():
            raise BadInput(f"only margins can be compared, and {source} has no {MARGIN_FILE}")
    results = {str(source): read_result(source / MARGIN_FILE, Margins) for source in sources}
    return build_comparison_page(results).write(output_directory)


def _build_directory_page(source: Path) -> Page:
    if (source / MARGIN_FILE).exists():
        return build_margin_page(read_result(source / MARGIN_FILE, Margins), source)
    if (source / EVALUATION_FILE).exists():
        return build_evaluation_page(read_result(source / EVALUATION_FILE, EvaluationRecord), source)
    if (source / STUDY_FILE).exists():
        return build_study_page(source.resolve().name, read_result(source / STUDY_FILE, Study))
    if (source / "metrics.csv").exists():
        return build_run_page(source)
    raise BadInput(
        f"{source} holds neither a run, nor an evaluation, nor a margin, nor a finished study: "
        f"expected metrics.csv, {EVALUATION_FILE}, {MARGIN_FILE} or {STUDY_FILE}"
    )
