"""`identify`: a task file's model, fitted to recordings of its robot."""

import os
from pathlib import Path

from ontick.analysis.identification.results import Identification
from ontick.api.output_directory import lock_output_directory
from ontick.core.errors import require_extra
from ontick.core.files import PathLike, write_atomically

_TASK_FILE = "task.yaml"


def identify(
    recording: PathLike, *other_recordings: PathLike, task: PathLike, out: PathLike, robot: str | None = None
) -> Identification:
    """Fit masses, motors, friction, sensor bias and delay to recordings, and write a task file with them.

    - `recording`, `other_recordings`: recordings of the robot while it moved, under any policy and rate.
    - `task`: the robot's task file, which is left as it is.
    - `out`: a new or empty directory, for `task.yaml` and `report.html`.
    - `robot`: the robot's name, if a recording has several.

    Raises `BadInput` if the recordings lack a channel or enough motion, or show a reversed sign or swapped
    joints, and `OntickError` if the model cannot explain them.
    """
    with require_extra("sim"):
        from ontick.analysis.identification.fit import fit_model
        from ontick.analysis.identification.fitted_task import format_fitted_task
        from ontick.analysis.identification.segments import cut_segments
        from ontick.analysis.identification.summary import summarize_fit
        from ontick.analysis.identification.task_model import TaskModel
        from ontick.analysis.identification.timeline import read_timeline
        from ontick.analysis.report.identification import build_identification_page
    model = TaskModel.load(os.fspath(task))
    directory = Path(out)
    task_path = directory / _TASK_FILE
    with lock_output_directory(directory, "identify"):
        timeline = read_timeline([Path(path) for path in (recording, *other_recordings)], model, robot)
        fit = fit_model(model, cut_segments(timeline))
        result = summarize_fit(fit, task_path, directory / "report.html")
        with write_atomically(task_path) as temporary_path:
            temporary_path.write_text(format_fitted_task(model, fit, task_path), "utf-8")
        build_identification_page(model.path.name, result, fit).write(directory)
    return result
