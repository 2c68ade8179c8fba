"""A progress bar on a terminal, and periodic lines on any other output."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import console, progress

_LINE_INTERVAL_S = 2.0


@contextmanager
def open_progress_bar() -> Iterator[Callable[[float | None, str], None]]:
    """Yield `show_progress(fraction, text)`, where `fraction` is None if the total is unknown.

    Nothing is printed before its first call, so that bad input produces only its error line.
    """
    terminal = console.Console(stderr=True)
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress(
        "{task.description}", *columns, console=terminal, transient=True, refresh_per_second=4
    )
    task_id = bar.add_task("", total=None)
    last_line_s: float | None = None
    last_text = ""

    def show_progress(fraction: float | None, text: str) -> None:
        nonlocal last_line_s, last_text
        bar.update(task_id, description=text, completed=fraction, total=None if fraction is None else 1)
        if terminal.is_terminal:
            if fraction == 1:
                bar.stop()
            else:
                bar.start()
            return
        now_s = time.monotonic()
        if last_line_s is None:
            last_line_s = now_s
            last_text = text
        if now_s - last_line_s >= _LINE_INTERVAL_S and text != last_text:
            remaining_s = bar.tasks[0].time_remaining
            if remaining_s is None:
                terminal.out(text)
            else:
                terminal.out(f"{fraction:4.0%}  {text}, {math.ceil(remaining_s)} s left")
            last_line_s = now_s
            last_text = text

    try:
        yield show_progress
    finally:
        if terminal.is_terminal:
            bar.stop()
