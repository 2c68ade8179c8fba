"""ontick's exceptions. Each message is one line that names the cause."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class OntickError(Exception):
    """The job failed. The command exits with status 1."""


class BadInput(OntickError, ValueError):
    """A file, flag or peer is wrong, and nothing was done. The command exits with status 2."""


class HardwareFault(OntickError):
    """Raised by a robot's `read` or `apply`: the robot stops, and may be armed once the fault clears."""


class Diverged(OntickError):
    """Training diverged: the TD error exceeds what the rewards allow."""


def make_unknown_name_error(kind: str, name: object, valid: Iterable[str]) -> BadInput:
    """Return the error for a name that is not in `valid`. It suggests the nearest one, or lists them."""
    names = list(valid)
    if nearest := difflib.get_close_matches(str(name).lower(), names, n=1):
        return BadInput(f"unknown {kind} {name!r} (did you mean {nearest[0]!r}?)")
    listed = ", ".join(names[:50]) + (", ..." if len(names) > 50 else "")
    return BadInput(f"unknown {kind} {name!r} (choose from: {listed or 'none'})")


@contextmanager
def error_context(subject: object) -> Iterator[None]:
    """Prefix a BadInput with `subject`, a file or a key. An OSError becomes such a BadInput."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{subject}: {error}") from None
    except OSError as error:
        raise BadInput(f"{subject}: {error.strerror or error}") from None


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the line that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OntickError(
            f"{error.name} is not installed; in ontick's checkout, run: pip install '.[{extra}]'"
        ) from None


def validate_format_version(format_name: str, version: object, supported_version: int) -> None:
    """Raise BadInput unless a stored file's `version`, a number or its text, is `supported_version`."""
    if str(version) != str(supported_version):
        raise BadInput(
            f"{format_name} format {version}, but this ontick reads {supported_version}; upgrade ontick"
        )


def validate_range(name: str, low: float, high: float, *, allow_equal: bool = True) -> None:
    """Raise BadInput, naming the setting `name`, unless `low` and `high` are in order."""
    if not (low <= high if allow_equal else low < high):
        relation = "<=" if allow_equal else "<"
        raise BadInput(f"{name}: low must be {relation} high, got [{low:g}, {high:g}]")
