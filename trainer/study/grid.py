"""Expands a study's config into its runs."""

import hashlib
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...analysis.studies.claims import matches_selection
from ...analysis.studies.results import Claim
from ...core.config.conversion import convert_settings
from ...core.config.yaml_loader import load_yaml, merge_mappings
from ...core.errors import BadInput, error_context
from ...core.files import PathLike
from ...sim_bridge.tasks import registry
from ..plan import TrainingPlan
from ..presets import resolve_config
from .config import Axes, StudyConfig, parse_study_config
from .jobs import Job, compute_source_digest

MAX_RUNS = 100_000
_KEY_LENGTH = 20


class Cell(NamedTuple):
    """One point of the grid. `key` is a digest of its job, so equivalent cells share a run."""

    labels: dict[str, str]
    label: str
    rate_hz: float
    encoded_job: bytes
    key: str


class Grid(NamedTuple):
    """A study's runs, and the claims to test on them."""

    cells: list[Cell]
    claims: tuple[Claim, ...]


def load_grid(path: PathLike, size: str | None = None) -> Grid:
    """Read a study's file, and validate every run before the first starts."""
    data = load_yaml(path)
    with error_context(path):
        study = parse_study_config(data, size)
        axes = study.build_axes()
        run_count = math.prod(map(len, axes.values()))
        if run_count > MAX_RUNS:
            raise BadInput(f"{run_count:,} runs are past the limit of {MAX_RUNS:,}")
        cells = []
        for point in itertools.product(*axes.values()):
            labels = dict(zip(axes, point, strict=True))
            if not any(matches_selection(selection, labels) for selection in study.skip):
                cells.append(_create_cell(study, axes, labels, Path(path).parent))
        if not cells:
            raise BadInput(f"skip leaves no run of {run_count}")
        return Grid(cells, study.claims)


def _create_cell(study: StudyConfig, axes: Axes, labels: dict[str, str], base_directory: Path) -> Cell:
    label = " ".join(f"{axis}={value}" for axis, value in labels.items())
    with error_context(label or "its one run"):
        overrides = dict(study.settings)
        for axis, value in labels.items():
            overrides = merge_mappings(overrides, axes[axis][value])
        preset = overrides.pop("preset", study.preset)
        rate_multiple = overrides.pop("rate_multiple", None)
        config = resolve_config(preset, overrides, base_directory)
        if rate_multiple is not None:
            if "rate_hz" in overrides:
                raise BadInput("give rate_hz or rate_multiple, not both")
            with error_context("rate_multiple"):
                rate_hz = (
                    convert_settings(rate_multiple, float) * registry.load_task(config.task).base_rate_hz
                )
            config = resolve_config(preset, overrides | {"rate_hz": rate_hz}, base_directory)
        plan = TrainingPlan.from_config(config)
    job = Job(plan.config, study.episodes, compute_source_digest(plan.task))
    encoded_job = msgspec.json.encode(job, order="sorted")
    key = hashlib.sha256(encoded_job).hexdigest()[:_KEY_LENGTH]
    return Cell(labels, label, config.rate_hz or plan.rate_hz, encoded_job, key)
