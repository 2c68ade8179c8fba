"""The page for a study. Runs that differ only in their seed are one group."""

from collections.abc import Callable, Iterable
from itertools import batched, cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS

from ..statistics import Estimate, apply_holm_correction, compute_mean_interval, run_permutation_test
from ..studies.claims import SIGNIFICANCE_LEVEL, Finding, evaluate_claim
from ..studies.results import Claim, Study, StudyRun
from .page import Page, format_cell
from .plots import add_legend, create_subplots, set_axes_labels

type Labels = tuple[str, ...]
type Groups = dict[Labels, list[StudyRun]]
type DrawFn = Callable[[Axes, list[StudyRun], str], None]

_MAX_SUBPLOTS_PER_FIGURE = 12
_SELF_DESCRIBING_KEYS = ("task", "variant", "condition", "per_tick.rule")
"""The study axes whose labels need no key in a subplot's title."""


def build_study_page(name: str, study: Study) -> Page:
    """Return the page for `study`: its claims, final scores, learning curves and failed runs."""
    page = Page(f"Study {name}")
    runs = [run for run in study.runs if not run.outcome.error]
    all_keys = [key for key in study.runs[0].labels if key != "seed"]
    varied_keys = [key for key in all_keys if len({run.labels[key] for run in study.runs}) > 1]
    rate_keys = [key for key in varied_keys if key in ("rate_hz", "rate_multiple")]
    compared_keys = _select_compared_keys(varied_keys, rate_keys)
    context_keys = [key for key in varied_keys if key not in compared_keys]
    page.add_text(
        f"{len(runs)} of {len(study.runs)} runs finished. Intervals are 95%, by bootstrap over the seeds."
    )
    if study.claims:
        _add_claims(page, study.claims, runs)
    if runs:
        _add_final_scores(page, runs, all_keys, context_keys)
        _add_figures(page, "Learning curves", runs, context_keys, compared_keys, _draw_curve)
        if rate_keys:
            subplot_keys = [key for key in context_keys if key not in rate_keys]
            line_keys = [key for key in compared_keys if key not in rate_keys]
            _add_figures(page, "Return against rate", runs, subplot_keys, line_keys, _draw_rates)
        _add_learning_metrics(page, runs, all_keys)
    if failed_runs := [run for run in study.runs if run.outcome.error]:
        page.add_heading("Runs that failed")
        rows = [(*run.labels.values(), run.outcome.error) for run in failed_runs]
        page.add_table([*failed_runs[0].labels, "error"], rows)
    return page


def _select_compared_keys(varied_keys: list[str], rate_keys: list[str]) -> list[str]:
    """Return the study axis to compare along. Scores on different tasks are not comparable."""
    for key in ("variant", "learner", *varied_keys):
        if key in varied_keys and key not in ("task", *rate_keys):
            return [key]
    return rate_keys


def _group_runs(runs: Iterable[StudyRun], keys: list[str]) -> Groups:
    groups: Groups = {}
    for run in runs:
        groups.setdefault(tuple(run.labels[key] for key in keys), []).append(run)
    return groups


def _get_final_scores(runs: list[StudyRun]) -> list[float]:
    return [run.outcome.get_measures()["final_score"] or 0.0 for run in runs]


def _format_estimate(estimate: Estimate) -> str:
    interval = f"{format_cell(estimate.interval)}; " if estimate.interval else ""
    return f"{format_cell(estimate.mean)} ({interval}n = {estimate.run_count})"


def _format_finding(finding: Finding) -> tuple[str, ...]:
    return (
        finding.group_label,
        _format_estimate(finding.more),
        _format_estimate(finding.less),
        f"{finding.win_fraction:.0%}",
        f"{finding.verdict} (p = {finding.p_value:.2g})",
    )


def _add_claims(page: Page, claims: Iterable[Claim], runs: list[StudyRun]) -> None:

    rows: list[tuple[object, ...]] = []
    for claim in claims:
        findings = [_format_finding(finding) for finding in evaluate_claim(claim, runs)]
        rows += [(claim.says, claim.measure, *cells) for cells in findings or [("", "", "", "", "no runs")]]
    page.add_heading("Claims")
    page.add_table(
        ["claim", "measure", "on", "claimed higher", "claimed lower", "pairs in that order", "verdict"],
        rows,
    )
    page.add_text(
        "Runs are paired with those that differ only in their seed and in what the claim compares. "
        "The test is on ranks, and is not corrected for the number of claims."
    )


def _add_final_scores(page: Page, runs: list[StudyRun], all_keys: list[str], context_keys: list[str]) -> None:
    rows: list[tuple[object, ...]] = []
    for comparable_runs in _group_runs(runs, context_keys).values():
        groups = _group_runs(comparable_runs, all_keys)
        scores = {labels: _get_final_scores(group) for labels, group in groups.items()}
        verdicts = _compare_with_best(scores)
        for labels, values in scores.items():
            interval = compute_mean_interval(values) if len(values) > 1 else None
            rows.append((*labels, len(values), float(np.mean(values)), interval, verdicts[labels]))
    page.add_heading("Final scores")
    page.add_table([*all_keys, "seeds", "mean", "interval", "against the best"], rows)
    page.add_text(
        "Each group is compared with the best comparable one by a permutation test, with Holm's correction. "
        "With fewer than four seeds, no difference can be significant."
    )


def _compare_with_best(scores: dict[Labels, list[float]]) -> dict[Labels, str]:
    """Return each group's verdict against the group with the highest mean score."""
    best_labels = max(scores, key=lambda labels: float(np.mean(scores[labels])))
    other_labels = [labels for labels in scores if labels != best_labels]
    p_values = [run_permutation_test(scores[best_labels], scores[labels]) for labels in other_labels]
    verdicts = {best_labels: "best" if other_labels else ""}
    for labels, p_value in zip(other_labels, apply_holm_correction(p_values), strict=True):
        verdict = "worse" if p_value < SIGNIFICANCE_LEVEL else "undecided"
        verdicts[labels] = f"{verdict} (p = {p_value:.2g})"
    return verdicts


def _add_learning_metrics(page: Page, runs: list[StudyRun], all_keys: list[str]) -> None:
    def format_mean(values: list[float | None]) -> str:
        defined_values = [value for value in values if value is not None]
        count_note = f" ({len(defined_values)} of {len(values)})" if len(defined_values) < len(values) else ""
        return f"{np.mean(defined_values):.4g}{count_note}" if defined_values else "-"

    measure_names = [name for name in runs[0].outcome.get_measures() if name != "final_score"]
    rows = [
        (
            *labels,
            *(format_mean([run.outcome.get_measures()[name] for run in group]) for name in measure_names),
        )
        for labels, group in _group_runs(runs, all_keys).items()
    ]
    page.add_heading("While learning")
    page.add_text("Means over the seeds that have a value: a curve may never rise, or never settle.")
    page.add_table([*all_keys, *measure_names], rows)


def _add_figures(
    page: Page,
    title: str,
    runs: list[StudyRun],
    subplot_keys: list[str],
    line_keys: list[str],
    draw_runs: DrawFn,
) -> None:
    """Add a subplot for each value of `subplot_keys`. Each value of `line_keys` has one style in all."""
    page.add_heading(title)
    available_styles = cycle(product(("-", "--", ":"), TABLEAU_COLORS))
    line_styles = dict(zip(_group_runs(runs, line_keys), available_styles, strict=False))
    batches = batched(_group_runs(runs, subplot_keys).items(), _MAX_SUBPLOTS_PER_FIGURE, strict=False)
    for figure_number, groups in enumerate(batches, 1):
        figure, subplots = create_subplots(len(groups))
        lines = {}
        for axes, (subplot_labels, subplot_runs) in zip(subplots, groups, strict=True):
            for line_labels, line_runs in _group_runs(subplot_runs, line_keys).items():
                dash_pattern, color = line_styles[line_labels]
                draw_runs(axes, line_runs, color)
                lines[line_labels] = axes.lines[-1]
                lines[line_labels].set(linestyle=dash_pattern)
            subplot_title = ", ".join(
                label if key in _SELF_DESCRIBING_KEYS else f"{key} {label}"
                for key, label in zip(subplot_keys, subplot_labels, strict=True)
            )
            set_axes_labels(axes, subplot_title, axes.get_xlabel(), "return")
        add_legend(figure, line_keys, lines)
        page.add_figure(f"{title.lower().replace(' ', '-')}-{figure_number}", figure, title)


def _draw_line(axes: Axes, x_values: list[float], samples: list[list[float]], color: str) -> None:
    axes.plot(x_values, [np.mean(sample) for sample in samples], ".-", color=color)
    low, high = np.transpose([compute_mean_interval(sample) for sample in samples])
    axes.fill_between(x_values, low, high, color=color, alpha=0.2, linewidth=0)


def _draw_curve(axes: Axes, runs: list[StudyRun], color: str) -> None:
    # Seeds may evaluate at different times, and one that finished early keeps its last score.
    longest_curve = max((run.outcome.curve for run in runs), key=lambda curve: curve[-1][0])
    times_s = [time_s for time_s, _ in longest_curve]
    curves = [np.interp(times_s, *np.transpose(run.outcome.curve)) for run in runs]
    _draw_line(axes, times_s, np.transpose(curves).tolist(), color)
    axes.set_xlabel("simulated seconds")


def _draw_rates(axes: Axes, runs: list[StudyRun], color: str) -> None:
    rates_hz = sorted({run.rate_hz for run in runs})
    scores = [_get_final_scores([run for run in runs if run.rate_hz == rate_hz]) for rate_hz in rates_hz]
    _draw_line(axes, rates_hz, scores, color)
    ticks = sorted({float(rate_hz) for line in axes.lines for rate_hz in np.ravel(line.get_xdata())})
    axes.set(xlabel="rate (Hz)", xscale="log")
    axes.set_xticks(ticks, [f"{rate_hz:.4g}" for rate_hz in ticks])
    axes.minorticks_off()
