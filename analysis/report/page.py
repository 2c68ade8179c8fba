"""An HTML page. Everything that is put on it is escaped, so names from users' files stay text."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from ...core.errors import BadInput, error_context
from ...core.files import write_atomically
from ...sim_bridge.environment.measures import Measures
from ..measure_tables import create_measure_tables

_PAGE_PREFIX = '<!doctype html><html lang="en"><meta name="generator" content="ontick">'
_PAGE_FILE = "report.html"
_MAX_FAILURES_LISTED = 200
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 70rem; margin: 2rem auto }
html { padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere } h2 { font-size: 1.2rem; margin-top: 2rem }
h3 { font-size: 1rem; margin: 1.5rem 0 0 }
pre { background: #f5f5f5; padding: 1rem; overflow-x: auto; user-select: all }
img, video { max-width: 100% } div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0 }
th, td { padding: .25rem 1rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
"""


class Page:
    """Collects headings, paragraphs, tables and figures in order, and writes them as one page."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts: list[str] = []
        self._images: dict[str, bytes] = {}

    def add_heading(self, text: str) -> None:
        """Append a section heading."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def add_text(self, text: str) -> None:
        """Append a paragraph."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]], summary: str = "") -> None:
        """Append a table, collapsed under `summary` if there is one. `format_cell` formats each cell."""

        def format_row(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(format_cell(cell))}</{tag}>" for cell in cells) + "</tr>"

        lines = "\n".join([format_row("th", header), *(format_row("td", row) for row in rows)])
        table = f"<div><table>{lines}</table></div>"
        self._parts.append(
            f"<details><summary>{escape(summary)}</summary>{table}</details>" if summary else table
        )

    def add_measures(self, measures: Measures) -> None:
        """Append a table for each kind of measure."""
        for title, header, rows in create_measure_tables(measures, _MAX_FAILURES_LISTED):
            self._parts.append(f"<h3>{escape(title)}</h3>")
            self.add_table(header, rows)

    def add_code(self, text: str) -> None:
        """Append preformatted text, which one click selects."""
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def add_video(self, path: Path) -> None:
        """Append the MP4 file at `path`."""
        data = base64.b64encode(path.read_bytes()).decode()
        self._parts.append(f'<video src="data:video/mp4;base64,{data}" controls autoplay muted loop></video>')

    def add_figure(self, name: str, figure: Figure, description: str) -> None:
        """Append `figure` as a PNG. `name` becomes part of a file name, so it must not be a user's text."""
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        self._images[f"report-{name}.png"] = image.getvalue()
        data = base64.b64encode(image.getvalue()).decode()
        self._parts.append(f'<img src="data:image/png;base64,{data}" alt="{escape(description)}">')

    def write(self, directory: Path) -> Path:
        """Write the page and each figure into `directory`, and return the page's path."""
        head = f'{_PAGE_PREFIX}<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        title = f"<title>{self._title}</title><style>{_STYLE}</style><h1>{self._title}</h1>"
        page = "\n".join([head, title, *self._parts]).encode(errors="replace")
        with error_context(directory):
            directory.mkdir(parents=True, exist_ok=True)
            for name, data in ({_PAGE_FILE: page} | self._images).items():
                with write_atomically(directory / name) as temporary_path:
                    temporary_path.write_bytes(data)
        return directory / _PAGE_FILE


def validate_report_directory(directory: Path) -> None:
    """Raise BadInput if a report in `directory` would replace anything but an earlier report."""
    page_path = directory / _PAGE_FILE
    with error_context(directory):
        if page_path.exists() and page_path.read_bytes().startswith(_PAGE_PREFIX.encode()):
            return
        for path in [page_path, *directory.glob("report-*.png")]:
            if path.exists():
                raise BadInput(f"{path.name} exists, and ontick did not write it; choose another directory")


def format_cell(value: object) -> str:
    """Return `value` as text: a float to four digits, a tuple as a range, and None as a dash."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, tuple):
        return " to ".join(map(format_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
