"""Formats the entries of a generated task file."""

import math
import os
from pathlib import Path
from typing import Any

import yaml

_MAX_LINE_LENGTH = 100


def format_entry(key: str, value: Any, comment: str = "") -> str:
    """Return `key: value` as lines of YAML: one line if it is short, else one for each item."""
    prefix = "".join(f"# {line}\n" for line in comment.splitlines())
    line = f"{key}: {_format_inline(value)}\n"
    is_nested = isinstance(value, dict) and all(
        item is None or isinstance(item, dict) for item in value.values()
    )
    if not isinstance(value, dict | list) or (len(line) <= _MAX_LINE_LENGTH and not is_nested):
        return prefix + line
    if isinstance(value, dict):
        items = [f"  {_format_inline(name)}: {_format_inline(item)}\n" for name, item in value.items()]
    else:
        items = [f"  - {_format_inline(item)}\n" for item in value]
    return "".join([prefix, f"{key}:\n", *items])


def format_model_path(reference: str, task_path: Path) -> str:
    """Return a model's path, given from the working directory, as a task file at `task_path` names it."""
    if "://" in reference:
        return reference
    model_path = Path(reference).expanduser().resolve()
    directory = task_path.resolve().parent
    shares_only_root = Path(os.path.commonpath([model_path, directory])) == Path(model_path.anchor)
    return str(model_path if shares_only_root else model_path.relative_to(directory, walk_up=True))


def round_significant(value: float, digits: int = 4) -> float:
    """Round to a number of significant digits."""
    return float(f"{value:.{digits}g}")


def _format_inline(value: Any) -> str:
    # Inside a list, a scalar is quoted as a flow collection needs, and gets no document marker.
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]
