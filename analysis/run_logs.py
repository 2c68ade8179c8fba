"""Reads the CSV files in a run directory."""

import csv
from pathlib import Path

from ..core.errors import BadInput, error_context


def read_columns(path: Path, *keys: str) -> list[list[float]]:
    """Return the columns `keys` of a CSV file. A truncated last line, as a killed run leaves, is ignored."""
    with error_context(path):
        try:
            complete_lines = path.read_text("utf-8").rpartition("\n")[0].splitlines()
            rows = list(csv.DictReader(complete_lines))
            return [[float(row[key]) for row in rows] for key in keys]
        except (KeyError, ValueError, TypeError, csv.Error) as error:
            raise BadInput(f"expected numeric columns {', '.join(keys)}, got {error!r}") from None
