"""The page for one policy's margins, and the one that compares several."""

from collections.abc import Mapping
from pathlib import Path

from ..episode_capture import MAX_VIDEO_S, VIDEO_FILE
from ..margins.formatting import AxisFormat
from ..margins.results import Evidence, Latency, LiveCheck, Margins, Provenance, Sweep, rank_sweeps
from .margin_plots import draw_comparison, draw_maps, draw_ranking, draw_sweeps
from .page import Page

_EVIDENCE_HEADER = ("verdict", "episodes", "score", "95% bounds", "failure rate", "95% bounds")
_DELAY_FORMAT = AxisFormat("delay_s")


def build_margin_page(margins: Margins, directory: Path) -> Page:
    """Return the page for `margins`, which were read from `directory`."""
    page = Page(f"Margins of {margins.policy}")
    if margins.unmet:
        page.add_text(f"It does not meet: {'; '.join(margins.unmet)}.")
    if any(sweep.safety_factor is not None for sweep in margins.sweeps.values()):
        _add_answer(page, margins, directory / VIDEO_FILE)
    page.add_heading("Thresholds")
    page.add_text(
        f"On {margins.task} at {margins.rate_hz:.4g} Hz, over {margins.episodes} start states, "
        f"its return is {margins.clean_return:.4g}, and a random policy's is {margins.random_return:.4g}."
    )
    if margins.better_than_random:
        _add_thresholds(page, margins)
        _add_checks(page, margins)
        _add_sweep_tables(page, margins)
    else:
        page.add_text("The policy is no better than random, so it has no margins.")
    if margins.provenance:
        _add_provenance(page, margins.provenance)
    return page


def build_comparison_page(results: Mapping[str, Margins]) -> Page:
    """Return the page that sets `results`, by the names of their directories, side by side."""
    page = Page(f"Margins of {len(results)} policies")
    all_sweeps = [item for margins in results.values() for item in margins.sweeps.items()]
    keys = list(dict.fromkeys(key for key, _ in sorted(all_sweeps, key=lambda item: item[1].rank)))
    if keys:
        page.add_figure("comparison", draw_comparison(results, keys), "Each policy's safety factors")
    page.add_text("Each policy's thresholds are relative to its own nominal return, so compare those too.")
    columns = results.values()
    rows: list[list[object]] = [
        ["policy", *(margins.policy for margins in columns)],
        ["task", *(margins.task for margins in columns)],
        ["engine", *(margins.provenance and margins.provenance.engine for margins in columns)],
        ["nominal return", *(margins.clean_return for margins in columns)],
        ["required score", *(f"{margins.required_share:.0%}" for margins in columns)],
        ["does not meet", *("; ".join(margins.unmet) or None for margins in columns)],
    ]
    for key in keys:
        sweeps = [margins.sweeps.get(key) for margins in columns]
        thresholds = [sweep and AxisFormat(key, sweep.unit).format_threshold(sweep) for sweep in sweeps]
        rows.append([AxisFormat(key).label, *thresholds])
    page.add_table(["", *(f"{number}: {name}" for number, name in enumerate(results, 1))], rows)
    return page


def _add_answer(page: Page, margins: Margins, video_path: Path) -> None:
    page.add_figure("ranking", draw_ranking(margins), "The axes, ranked by their safety factors")
    page.add_text(
        "Each bar ends with its threshold. At a safety factor below 1, a typical deviation on that axis is "
        "enough to fail the policy. A gray bar had no threshold in the range searched."
    )
    if (nearest_failure := margins.find_nearest_failure()) and video_path.exists():
        axis_name, point = nearest_failure
        axis_format = AxisFormat(axis_name, rank_sweeps(margins.sweeps)[0][1].unit)
        page.add_heading("At the nearest threshold")
        page.add_text(
            f"With {axis_format.quantity} at {axis_format.format_value(point.value)}, it keeps "
            f"{point.share:.1%} of its score, and {point.failed_share:.0%} of episodes fail. "
            f"This is the end of the worst episode, at most {MAX_VIDEO_S} s."
        )
        page.add_video(video_path)
    if margins.suggested_training:
        page.add_heading("Ranges to train on")
        page.add_text(margins.suggestion_summary)
        page.add_code(margins.suggested_training)


def _add_thresholds(page: Page, margins: Margins) -> None:
    page.add_text(f"{margins.criteria_summary} {margins.latency_summary}")
    page.add_table(
        ["axis", "threshold", "95% interval", "safety factor", "note"],
        [_get_threshold_cells(key, sweep) for key, sweep in rank_sweeps(margins.sweeps)],
    )
    if margins.sweeps:
        page.add_figure("sweeps", draw_sweeps(margins), "The score and the failure rate along each axis")
    if margins.maps:
        page.add_heading("Two at once")
        episode_count = margins.maps[0].episodes
        page.add_text(f"Each cell is the percentage of the score, over up to {episode_count} start states.")
        page.add_figure("maps", draw_maps(margins), "Maps of rate against delay, and of noise against delay")
    if margins.max_noise_in_spreads:
        page.add_heading("The threshold of noise on all channels, channel by channel")
        page.add_table(["channel", "in standard deviations"], margins.max_noise_in_spreads.items())


def _get_threshold_cells(key: str, sweep: Sweep) -> tuple[object, ...]:
    axis_format = AxisFormat(key, sweep.unit)
    interval = axis_format.format_range(*sweep.interval) if sweep.found else None
    factor = None if sweep.safety_factor is None or not sweep.found else f"{sweep.safety_factor:.1f}"
    return axis_format.label, axis_format.format_threshold(sweep), interval, factor, sweep.note


def _add_checks(page: Page, margins: Margins) -> None:
    if margins.requirements:
        page.add_heading("Requirements")
        page.add_table(
            ["requirement", "tested at", *_EVIDENCE_HEADER],
            [
                (result.label, result.tested_value, *_get_evidence_cells(result.evidence))
                for result in margins.requirements
            ],
        )
    if margins.live:
        page.add_heading("Through the controller, in real time")
        page.add_table(
            ["axis", "value", "median delay", "p99", "stops", "score in process", "live", "agrees"],
            map(_get_live_cells, margins.live),
        )
    if margins.latencies:
        page.add_heading("Recorded robots")
        timing_header = ["robot", "measured rate (Hz)", "median delay", "p99", "longest"]
        page.add_table(
            [*timing_header, "ticks beyond the margin", "within the margins", "reason"],
            map(_get_latency_cells, margins.latencies),
        )
    rows = [
        (result.robot, *_get_evidence_cells(result.evidence))
        for result in margins.latencies
        if result.evidence
    ]
    if rows:
        page.add_table(["under the timing of", *_EVIDENCE_HEADER], rows)


def _get_evidence_cells(evidence: Evidence) -> tuple[object, ...]:
    score = f"{evidence.share:.1%}", "{:.1%} to {:.1%}".format(*evidence.share_bounds)
    failure_rate = f"{evidence.failure_rate:.1%}", "{:.1%} to {:.1%}".format(*evidence.failure_rate_bounds)
    return evidence.verdict, evidence.episodes, *score, *failure_rate


def _get_live_cells(check: LiveCheck) -> tuple[object, ...]:
    axis_format = AxisFormat(check.axis)
    delays = [
        None if delay_s is None else _DELAY_FORMAT.format_value(delay_s)
        for delay_s in (check.delay_s, check.delay_p99_s)
    ]
    scores = f"{check.expected.share:.0%}", f"{check.live.share:.0%}"
    return (
        axis_format.label,
        axis_format.format_value(check.value),
        *delays,
        check.stops,
        *scores,
        check.agrees,
    )


def _get_latency_cells(latency: Latency) -> tuple[object, ...]:
    delays = map(_DELAY_FORMAT.format_value, (latency.p50_s, latency.p99_s, latency.max_s))
    verdict = f"{latency.share_beyond_margin:.1%}", latency.within_margins, latency.reason
    return latency.robot, latency.rate_hz, *delays, *verdict


def _add_sweep_tables(page: Page, margins: Margins) -> None:
    page.add_heading("Every value tried")
    for key, sweep in rank_sweeps(margins.sweeps):
        axis_format = AxisFormat(key, sweep.unit)
        rows = [
            (
                axis_format.format_number(point.value),
                point.episodes or margins.episodes,
                point.mean_return,
                f"{point.share:.0%}",
                "{:.0%} to {:.0%}".format(*point.interval),
                f"{point.failed_share:.0%}",
            )
            for point in sweep.points
        ]
        header = [axis_format.plot_label, "episodes", "return", "score", "95% interval", "failed"]
        page.add_table(header, rows, summary=axis_format.label)


def _add_provenance(page: Page, provenance: Provenance) -> None:
    page.add_heading("Provenance")
    settings = [
        ("engine", provenance.engine or "the task's own"),
        ("dynamics_noise", provenance.dynamics_noise),
        ("seed", provenance.seed),
        *provenance.dynamics.items(),
        *((f"command {name}", value) for name, value in provenance.command.items()),
    ]
    if provenance.robot:
        settings.append(("the robot's limits", provenance.robot))
    page.add_table(["setting", "value"], settings)
    digests = [("the policy", provenance.policy_digest), ("ontick's code", provenance.code_digest)]
    page.add_table(["input", "SHA-256"], [*digests, *provenance.file_digests.items()])
