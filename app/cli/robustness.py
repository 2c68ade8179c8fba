"""The commands that run studies and write reports."""

import ontick
from ontick.cli.parser import Parser
from ontick.cli.progress import open_progress_bar
from ontick.core.errors import OntickError
from ontick.trainer.study.runner import StudySummary


def handle_study_command(parser: Parser) -> None:
    """Run `ontick study`."""

    parser.add_argument("config", metavar="CONFIG", help="a YAML file with the grid")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new directory, or an earlier study's to resume"
    )
    parser.add_argument("--size", metavar="NAME", help="one of the config's sizes; default: in full")
    parser.add_argument("--workers", type=int, metavar="N", help="default: one for each core")
    parser.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to run on instead")
    arguments = parser.parse()
    with open_progress_bar() as show_progress:
        summary = ontick.study(
            arguments.config,
            out=arguments.out,
            size=arguments.size,
            workers=arguments.workers,
            cluster=arguments.cluster,
            observe=lambda finished_count, total_count: show_progress(
                finished_count / total_count, f"{finished_count} of {total_count} runs"
            ),
        )
    parser.print_result(summary, _format_study_summary)
    if summary.failed:
        raise OntickError(
            f"{len(summary.failed)} of {summary.runs} runs failed; the same command tries them again"
        )


def handle_report_command(parser: Parser) -> None:
    """Run `ontick report`."""
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="the directory of a run, an evaluation, a margin or a study, or a recording; or several margins",
    )
    parser.add_argument("--task", help="a recording's task, for its tracking errors and reward terms")
    parser.add_argument("--out", metavar="DIR", help="default: PATH, or for a recording NAME-report")
    arguments = parser.parse()
    page = str(ontick.report(*arguments.paths, out=arguments.out, task=arguments.task))
    parser.print_result({"report": page}, lambda _: f"wrote {page}")


def _format_study_summary(summary: StudySummary) -> str:
    counts = f"{summary.runs} runs, {summary.reused} of them reused, {len(summary.failed)} failed"
    return f"{counts}; results in {summary.results}"
