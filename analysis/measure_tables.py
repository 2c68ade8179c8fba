"""The tables of `Measures`, which the terminal and the pages share. This module draws nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..core.policy.units import format_rate_unit
from ..sim_bridge.environment.measures import Measures


class Table(NamedTuple):
    """A title, and rows of text under `header`."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def create_measure_tables(measures: Measures, max_failure_count: int) -> Iterator[Table]:
    """Yield a table for each kind of measure that there is."""
    tracking_rows = [
        (
            command,
            error.signal,
            _format_quantity(error.mean, error.unit),
            _format_quantity(error.rms, error.unit),
        )
        for command, error in measures.tracking.items()
    ]
    failure_rows = [
        (str(failure.episode), f"{failure.time_s:.2f} s", failure.cause)
        for failure in measures.failures[:max_failure_count]
    ]
    if omitted_count := len(measures.failures) - len(failure_rows):
        failure_rows.append((f"and {omitted_count} more", "", ""))
    term_rows = [(label, f"{reward:.4g}") for label, reward in measures.reward_terms.items()]
    action_rows = [
        (
            name,
            _format_quantity(action.change_per_s, format_rate_unit(action.unit)),
            f"{action.reversals_per_s:.1f}",
            f"{action.fraction_at_bound:.0%}",
        )
        for name, action in measures.actions.items()
    ]
    tables: list[tuple[str, tuple[str, ...], Sequence[tuple[str, ...]]]] = [
        ("Tracking", ("command", "followed by", "mean error", "RMS"), tracking_rows),
        ("Failures", ("failed episode", "time", "cause"), failure_rows),
        ("Reward", ("reward term", "per episode"), term_rows),
        ("Actions", ("action", "rate of change", "reversals/s", "time at a bound"), action_rows),
    ]
    yield from (Table(title, header, list(rows)) for title, header, rows in tables if rows)


def _format_quantity(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return number if unit == "1" else f"{number} {unit}"
