"""`study` and `report`."""

import os
from collections.abc import Callable
from pathlib import Path

from ontick.core.errors import BadInput, require_extra
from ontick.core.files import PathLike
from ontick.sim_bridge.tasks import registry
from ontick.trainer.study.grid import load_grid
from ontick.trainer.study.runner import StudySummary, run_study


def study(
    config: PathLike,
    *,
    out: PathLike,
    size: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    observe: Callable[[int, int], None] | None = None,
) -> StudySummary:
    """Train and score a grid of configs.

    - `config`: a YAML file with the keys of `StudyConfig`.
    - `out`: a new directory, or an earlier study's, whose finished runs are reused.
    - `size`: the name of one of the config's `sizes`. The default is the full study.
    - `workers`: the number of local processes. The default is one for each core.
    - `cluster`: the address of a Dask scheduler to use instead of local processes.
    - `observe`: a progress callback, called with the number of finished runs and the total.

    A failed run raises no error: the result lists it in `failed`. Raises `BadInput` for an invalid config,
    `out` or `workers`.
    """
    return run_study(load_grid(config, size), Path(out), workers, cluster, observe or (lambda *_: None))


def report(
    path: PathLike, *other_paths: PathLike, out: PathLike | None = None, task: PathLike | None = None
) -> Path:
    """Write one self-contained HTML page and its figures as PNG files, and return the page's path.

    - `path`: the directory of a run, an evaluation, a margin or a study, or a recording.
    - `other_paths`: more directories of margins, to set beside that of `path`. They need `out`.
    - `out`: the output directory. The default is `path` itself, or `NAME-report` beside a recording.
    - `task`: a recording's task, for its tracking errors and reward terms. A built-in one need not be given.

    Raises `BadInput` if `path` holds no readable result, or if a file that is not a report would be replaced.
    """
    with require_extra("sim"):
        from ontick.analysis.report import write_comparison, write_report
    source = Path(path)
    if task is not None and source.is_dir():
        raise BadInput(f"task={task} applies only to a recording, and {source} is a directory")
    if other_paths:
        if out is None:
            raise BadInput("a comparison needs --out, a directory of its own")
        return write_comparison([source, *map(Path, other_paths)], Path(out))
    default_directory = source if source.is_dir() else source.with_name(f"{source.stem}-report")
    loaded_task = None if task is None else registry.load_task(os.fspath(task))
    return write_report(source, default_directory if out is None else Path(out), loaded_task)
