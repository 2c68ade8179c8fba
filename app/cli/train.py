"""`ontick train`."""

from collections.abc import Iterator
from contextlib import contextmanager

import ontick
from ontick.cli.formatting import format_table
from ontick.cli.parser import Parser
from ontick.trainer.config import TrainConfig
from ontick.trainer.progress import Progress, ProgressCallback, TrainResult


def handle_train_command(parser: Parser) -> None:
    """Run `ontick train`."""
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="?",
        help="a preset, a training config or a task file; or give --task",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the run directory: new, or empty")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint in DIR")
    parser.add_argument("--endpoint", metavar="X", help="with --live: where the controller listens")
    parser.add_settings(TrainConfig)
    arguments = parser.parse()
    with open_training_progress() as on_progress:
        result = ontick.train(
            arguments.config,
            out=arguments.out,
            resume=arguments.resume,
            endpoint=arguments.endpoint,
            observe=on_progress,
            **arguments.settings,
        )
    parser.print_result(result, lambda result: format_table(get_training_rows(result)))


def get_training_rows(result: TrainResult) -> list[tuple[str, str]]:
    """Return the policy's path and the run's counters as (label, text) rows."""
    counters = f"{result.env_steps:,} steps and {result.updates:,} updates in {result.learn_s:.1f} s"
    rows = [("policy", result.policy), ("training", f"return {result.mean_return:.1f} after {counters}")]
    if result.initial_return is not None:
        rows.append(("initial policy", f"return {result.initial_return:.1f}"))
    return rows


@contextmanager
def open_training_progress() -> Iterator[ProgressCallback]:
    """Yield a training callback that shows the last and the best return on a progress bar."""
    from ontick.cli.progress import open_progress_bar

    def on_progress(fraction: float, progress: Progress) -> None:
        if progress.last_return is None:
            show_progress(fraction, "training")
        else:
            show_progress(fraction, f"return {progress.last_return:.1f} (best {progress.best_return:.1f})")

    with open_progress_bar() as show_progress:
        yield on_progress
