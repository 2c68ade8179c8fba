"""Tests the claims of a study's config: hypotheses that some runs do better than others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..statistics import Estimate, compute_stratified_mean, run_van_elteren_test
from .results import Claim, Selection, StudyRun

SIGNIFICANCE_LEVEL = 0.05


class Finding(NamedTuple):
    """A claim's test on one group of runs. `win_fraction` is of comparable pairs in the claimed order."""

    group_label: str
    more: Estimate
    less: Estimate
    win_fraction: float
    p_value: float

    @property
    def verdict(self) -> Literal["holds", "fails", "undecided"]:
        """The test's result at `SIGNIFICANCE_LEVEL`."""
        if self.p_value >= SIGNIFICANCE_LEVEL:
            return "undecided"
        return "holds" if self.win_fraction > 0.5 else "fails"


def to_label_tuple(labels: str | tuple[str, ...]) -> tuple[str, ...]:
    """Return one label or several as a tuple."""
    return (labels,) if isinstance(labels, str) else labels


def matches_selection(selection: Selection, labels: Mapping[str, str]) -> bool:
    """Return whether a run's `labels` are among those that `selection` lists on each of its axes."""
    return all(labels[axis] in to_label_tuple(expected_labels) for axis, expected_labels in selection.items())


def evaluate_claim(claim: Claim, runs: list[StudyRun]) -> Iterator[Finding]:
    """Yield a finding for each combination of the axes in `claim.for_each` that has runs on both sides."""
    groups = defaultdict(list)
    for run in runs:
        if matches_selection(claim.where, run.labels):
            group_label = ", ".join(run.labels[axis] for axis in to_label_tuple(claim.for_each))
            groups[group_label].append(run)
    for group_label, group in groups.items():
        if strata := _split_into_strata(claim, group):
            more, less = zip(*strata, strict=True)
            thresholds = [[value - claim.slack * abs(value) for value in values] for values in less]
            win_fraction, p_value = run_van_elteren_test(more, thresholds)
            yield Finding(
                group_label,
                compute_stratified_mean(more),
                compute_stratified_mean(less),
                win_fraction,
                p_value,
            )


def _split_into_strata(claim: Claim, runs: list[StudyRun]) -> list[tuple[list[float], list[float]]]:
    """Return both sides' values for each set of runs that differ only in seed and in the claim's axes."""
    ignored_axes = {"seed", *claim.more, *claim.less}
    strata: dict[tuple[str, ...], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for run in runs:
        stratum_key = tuple(label for axis, label in run.labels.items() if axis not in ignored_axes)
        value = run.outcome.get_measures()[claim.measure]
        for values, selection in zip(strata[stratum_key], (claim.more, claim.less), strict=True):
            if value is not None and matches_selection(selection, run.labels):
                values.append(value)
    return [sides for sides in strata.values() if all(sides)]
