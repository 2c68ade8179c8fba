"""The `margin` command."""

import ontick
from ontick.analysis.margins.config import MarginConfig
from ontick.analysis.margins.formatting import AxisFormat
from ontick.analysis.margins.results import (
    Evidence,
    Latency,
    LiveCheck,
    Map,
    Margins,
    RequirementResult,
    Sweep,
    rank_sweeps,
)
from ontick.cli.formatting import (
    format_duration,
    format_table,
)
from ontick.cli.parser import Parser
from ontick.cli.progress import open_progress_bar
from ontick.core.errors import OntickError


def handle_margin_command(parser: Parser) -> None:
    """Run `ontick margin`."""
    parser.add_argument("policy", metavar="POLICY")
    parser.add_argument(
        "--out", metavar="DIR", help="a new directory for the result and a page, or an interrupted run's"
    )
    parser.add_settings(MarginConfig)
    arguments = parser.parse()
    with open_progress_bar() as show_progress:
        margins = ontick.margin(
            arguments.policy,
            out=arguments.out,
            observe=lambda finished_count, estimated_total: show_progress(
                finished_count / estimated_total, f"{finished_count:,} episodes"
            ),
            **arguments.settings,
        )
    parser.print_result(margins, _format_margins)
    if margins.unmet:
        raise OntickError(f"the policy does not meet {'; '.join(margins.unmet)}")


def _format_margins(margins: Margins) -> str:
    returns = f"return {margins.clean_return:.1f}, against {margins.random_return:.1f} at random"
    if not margins.better_than_random:
        return f"{returns}: no better than random, so it has no margins"
    sweep_header = ("axis", "threshold", "95% interval", "safety factor", "failed there", "")
    sections = [
        f"{returns}, over {margins.episodes} episodes.\n"
        f"{margins.criteria_summary}\n{margins.latency_summary}",
        format_table([sweep_header, *(_format_sweep(*item) for item in rank_sweeps(margins.sweeps))]),
        *map(_format_map, margins.maps),
    ]
    if margins.suggested_training:
        sections += [margins.suggestion_summary, margins.suggested_training.rstrip()]
    if margins.live:
        header = ("live check", "", "delay p50", "p99", "stops", "in process", "live", "agrees")
        sections.append(format_table([header, *map(_format_live_check, margins.live)]))
    sections += map(_format_latency, margins.latencies)
    sections += map(_format_requirement, margins.requirements)
    return "\n\n".join(sections)


def _format_sweep(key: str, sweep: Sweep) -> tuple[str, ...]:
    axis_format = AxisFormat(key, sweep.unit)
    threshold = axis_format.format_threshold(sweep)
    if sweep.fails_at_start or not sweep.found:
        return key, threshold, "", "", "", sweep.note
    failure_rate = next(point.failed_share for point in sweep.points if point.value == sweep.edge)
    interval = axis_format.format_range(*sweep.interval)
    return key, threshold, interval, f"{sweep.safety_factor:.1f}", f"{failure_rate:.0%}", sweep.note


def _format_map(score_map: Map) -> str:
    header = (f"{score_map.axis} \\ delay", *map(format_duration, score_map.delays_s))
    rows = [
        (
            AxisFormat(score_map.axis).format_number(value),
            *(f"{round(100 * score_fraction)}%" for score_fraction in score_fractions),
        )
        for value, score_fractions in zip(score_map.values, score_map.shares, strict=True)
    ]
    return format_table([header, *rows])


def _format_live_check(check: LiveCheck) -> tuple[object, ...]:
    return (
        AxisFormat(check.axis).format_value(check.value),
        check.axis,
        format_duration(check.delay_s),
        format_duration(check.delay_p99_s),
        check.stops,
        f"{check.expected.share:.0%}",
        f"{check.live.share:.0%}",
        "yes" if check.agrees else "NO",
    )


def _format_latency(latency: Latency) -> str:
    verdict = "within the margins" if latency.within_margins else f"OUTSIDE the margins: {latency.reason}"
    summary = (
        f"{latency.robot}, at {latency.rate_hz:.4g} Hz: delay {format_duration(latency.p50_s)} median, "
        f"{format_duration(latency.p99_s)} p99, {format_duration(latency.max_s)} at most; {verdict}"
    )
    return f"{summary}\n  {_format_evidence(latency.evidence)}" if latency.evidence else summary


def _format_requirement(result: RequirementResult) -> str:
    location = "" if result.tested_value == result.value else f", tested at {result.tested_value:g}"
    return f"{result.label}{location}: {_format_evidence(result.evidence)}"


def _format_evidence(evidence: Evidence) -> str:
    score_bounds = "{:.1%} to {:.1%}".format(*evidence.share_bounds)
    failure_rate_bounds = "{:.1%} to {:.1%}".format(*evidence.failure_rate_bounds)
    return (
        f"{evidence.verdict} after {evidence.episodes:,} episodes; keeps {evidence.share:.1%} "
        f"({score_bounds}), {evidence.failure_rate:.1%} fail ({failure_rate_bounds})"
    )
