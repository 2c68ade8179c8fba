"""Results as text for people."""

import sys
from collections.abc import Iterable, Sequence


def format_table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Return `rows` as left-aligned columns, with `indent` before each line."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def get_clear_screen_code() -> str:
    """Return the escape code that clears the screen, or nothing if standard output is not a terminal."""
    return "\x1b[H\x1b[J" if sys.stdout.isatty() else ""


def format_duration(duration_s: float | None) -> str:
    """Return a duration in s, ms or us, or a dash for None."""
    if duration_s is None:
        return "-"
    if duration_s >= 1:
        return f"{duration_s:.4g} s"
    if duration_s >= 1e-3:
        return f"{duration_s * 1e3:.4g} ms"
    return f"{duration_s * 1e6:.0f} us"


def format_rate(rate_hz: float | None) -> str:
    """Return a rate to two decimals, or a dash for None."""
    return "-" if rate_hz is None else f"{rate_hz:.2f} Hz"


def format_returns(returns: Sequence[float], failure_count: int) -> str:
    """Return the mean and the range of the episodes' `returns`, and how many failed."""
    if not returns:
        return "no episode was finished"
    mean_return = sum(returns) / len(returns)
    if len(returns) == 1:
        return f"{mean_return:.1f} over 1 episode, {failure_count} failed"
    return_range = f"from {min(returns):.1f} to {max(returns):.1f}"
    return f"{mean_return:.1f} ({return_range}) over {len(returns)} episodes, {failure_count} failed"
