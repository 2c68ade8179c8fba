"""The colors, layout and labels that all figures use."""

import math
import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

BLUE = "#3373bf"
ORANGE = "#f28c26"
GRAY = "#999999"
_WRAP_WIDTH = 36


def create_subplots(subplot_count: int, row_height_in: float = 3.2) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the page, and its subplots, up to three in a row."""
    column_count = 2 if subplot_count == 4 else min(subplot_count, 3)
    row_count = math.ceil(subplot_count / column_count)
    figure = Figure(figsize=(11 if subplot_count > 1 else 6, row_height_in * row_count), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(subplot_count)]


def set_axes_labels(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    """Set the title and the axis labels, which may be a user's text, and hide the top and right spines."""
    axes.set_title(escape_text(title), loc="left", fontsize=11)
    axes.set(xlabel=escape_text(x_label), ylabel=escape_text(y_label))
    axes.spines[["top", "right"]].set_visible(False)


def add_legend(figure: Figure, keys: Sequence[str], lines: Mapping[tuple[str, ...], Line2D]) -> None:
    """Name `lines` by their values for `keys`, below the subplots, so that no name hides a curve."""
    if not keys:
        return
    names = [escape_text(", ".join(values)) for values in lines]
    line_width = 12 * figure.get_figwidth()  # in characters
    column_width = min(max(map(len, names)), _WRAP_WIDTH) + 8
    column_count = max(1, int(line_width // column_width))
    figure.set_figheight(figure.get_figheight() + 0.2 * (2 + len(names) // column_count))
    figure.legend(
        list(lines.values()),
        names,
        title=escape_text(", ".join(keys)),
        loc="outside lower left",
        alignment="left",
        ncols=column_count,
        frameon=False,
        fontsize=9,
    )


def format_unit(unit: str) -> str:
    """Return a channel's unit as an axis label."""
    return "dimensionless" if unit == "1" else unit


def escape_text(text: str) -> str:
    """Truncate and wrap `text`, and escape the dollar signs that Matplotlib would parse as a formula."""
    return textwrap.fill(text[: 4 * _WRAP_WIDTH], _WRAP_WIDTH).replace("$", r"\$")
