"""The commands that run policies."""

from typing import TYPE_CHECKING

import ontick
from ontick.cli.formatting import (
    format_duration,
    format_rate,
    format_returns,
    format_table,
)
from ontick.cli.parser import Parser
from ontick.core.errors import OntickError
from ontick.core.policy.onnx_policy import ACTION_TOLERANCE

if TYPE_CHECKING:
    from ontick.analysis.replay import Difference, Replay
    from ontick.api.simulate import RunReport
    from ontick.controller.loop import ServeReport
    from ontick.sim_bridge.environment.measures import Measures
    from ontick.sim_bridge.simulator.statistics import SimReport

type Rows = list[tuple[str, str]]

_MAX_FAILURES_LISTED = 10


def handle_eval_command(parser: Parser) -> None:
    """Run `ontick eval`."""
    from ontick.analysis.evaluation import EvalConfig

    parser.add_argument("policy", metavar="POLICY")
    parser.add_argument("--out", metavar="DIR", help="a new directory for a report with plots and a video")
    parser.add_settings(EvalConfig)
    arguments = parser.parse()
    scores = ontick.eval(arguments.policy, out=arguments.out, **arguments.settings)
    summary = f"return {format_returns(scores.returns, scores.failures)}"
    parser.print_result(scores, lambda scores: _append_measures(summary, scores.measures))


def handle_serve_command(parser: Parser) -> None:
    """Run `ontick serve`."""
    from ontick.controller.config import ServeConfig

    parser.add_argument("policy", metavar="POLICY")
    parser.add_argument("--config", metavar="FILE", help="settings as YAML; flags override them")
    parser.add_settings(ServeConfig)
    arguments = parser.parse()
    report = ontick.serve(arguments.policy, config=arguments.config, **arguments.settings)
    parser.print_result(report, lambda report: format_table(_get_controller_rows(report)))


def handle_sim_command(parser: Parser) -> None:
    """Run `ontick sim`."""
    from ontick.sim_bridge.simulator.simulated_robot import SimConfig

    parser.add_argument(
        "task", metavar="TASK", help="a built-in task, a task file, a Gymnasium id, or module:attribute"
    )
    parser.add_settings(SimConfig)
    arguments = parser.parse()
    report = ontick.sim(arguments.task, **arguments.settings)
    parser.print_result(
        report, lambda report: _append_measures(format_table(_get_robot_rows(report)), report.measures)
    )
    _raise_if_stopped(report)


def handle_run_command(parser: Parser) -> None:
    """Run `ontick run`."""
    from ontick.api.simulate import RunConfig

    parser.add_argument("policy", metavar="POLICY")
    parser.add_settings(RunConfig)
    arguments = parser.parse()
    report = ontick.run(arguments.policy, **arguments.settings)
    parser.print_result(
        report, lambda report: _append_measures(format_table(get_run_rows(report)), report.measures)
    )
    _raise_if_stopped(report)


def handle_replay_command(parser: Parser) -> None:
    """Run `ontick replay`."""
    parser.add_argument("log", metavar="LOG", help="a file from --record")
    parser.add_argument("--policy", help="default: the policies that were running")
    parser.add_argument(
        "--tolerance", type=float, default=ACTION_TOLERANCE, help="as a fraction of an action's range"
    )
    arguments = parser.parse()
    result = ontick.replay(arguments.log, policy=arguments.policy, tolerance=arguments.tolerance)
    parser.print_result(result, _format_replay)
    if result.differing_ticks:
        raise OntickError(f"the actions differ on {result.differing_ticks} of {result.ticks} ticks")


def get_run_rows(report: RunReport) -> Rows:
    """Return the robot's and the controller's metrics as (label, text) rows."""
    return _get_robot_rows(report) + _get_controller_rows(report)


def _append_measures(summary: str, measures: Measures) -> str:
    from ontick.analysis.measure_tables import create_measure_tables

    tables = create_measure_tables(measures, _MAX_FAILURES_LISTED)
    return "\n\n".join([summary, *(format_table([table.header, *table.rows]) for table in tables)])


def _get_robot_rows(report: SimReport) -> Rows:
    realtime_note = f", {report.realtime_factor:.3g} times real time" if report.realtime_factor else ""
    return [
        ("return", format_returns(report.returns, report.failures)),
        ("rate", format_rate(report.rate_hz) + realtime_note),
        (
            "latency",
            f"{format_duration(report.latency_p50_s)} median, {format_duration(report.latency_p99_s)} p99",
        ),
        ("delay", f"{format_duration(report.delay_s)} median, as the robot measured it"),
        ("guard", f"{report.stops} stops, {report.dropped_actions} actions dropped"),
    ]


def _get_controller_rows(report: ServeReport | RunReport) -> Rows:
    rows = [
        ("jitter", f"{format_duration(report.period_error_p99_s)} p99 period error"),
        ("ticks", f"{report.ticks}, and {report.missed_ticks} missed"),
    ]
    if report.dropped_records:
        rows.append(("recording", f"{report.dropped_records} records dropped"))
    return rows


def _raise_if_stopped(report: SimReport) -> None:
    if report.stops:
        raise OntickError(f"the robot was stopped in {report.stops} of {len(report.returns)} episodes")


def _format_replay(result: Replay) -> str:
    lines = [f"{result.differing_ticks} of {result.ticks} ticks differ; largest error {result.max_error:.2g}"]
    if result.blended_ticks:
        lines.append(f"{result.blended_ticks} ticks were blends, and were not compared")
    if result.gaps:
        lines.append(f"the recording has {result.gaps} gaps where records were dropped")
    if not result.complete:
        lines.append("the recording is truncated")
    if result.first_differences:
        header = ("time_s", "robot", "episode", "tick", "channel", "recorded", "replayed")
        lines.append(format_table([header, *map(_format_difference, result.first_differences)]))
    return "\n".join(lines)


def _format_difference(difference: Difference) -> tuple[object, ...]:
    return (
        f"{difference.time_s:.4f}",
        difference.robot,
        difference.episode,
        difference.tick,
        difference.channel,
        f"{difference.recorded:.6g}",
        f"{difference.replayed:.6g}",
    )
