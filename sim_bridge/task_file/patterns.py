"""Glob patterns, such as `*_calf_joint`, wherever a task file names a joint, a link or a signal."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from ...core.errors import BadInput, make_unknown_name_error


def match_names(pattern: str, names: Collection[str], kind: str) -> list[str]:
    """Return the `names` that match, in their order. A name that exists is never read as a pattern."""
    if pattern in names:
        return [pattern]
    if not set(pattern) & set("*?["):
        raise make_unknown_name_error(kind, pattern, names)
    if matches := [name for name in names if fnmatchcase(name, pattern)]:
        return matches
    raise BadInput(f"the pattern {pattern!r} matches no {kind} (choose from: {', '.join(list(names)[:50])})")


def expand_names(patterns: Iterable[str], names: Collection[str], kind: str) -> list[str]:
    """Return the matches of each pattern in turn."""
    return [name for pattern in patterns for name in match_names(pattern, names, kind)]


def expand_keys[T](entries: Mapping[str, T], names: Collection[str], kind: str) -> dict[str, T]:
    """Return `entries` by name. An exact name overrides any pattern, and a pattern the earlier ones."""
    expanded = {
        name: value for pattern, value in entries.items() for name in match_names(pattern, names, kind)
    }
    return expanded | {name: value for name, value in entries.items() if name in names}
