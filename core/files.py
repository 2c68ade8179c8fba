"""Reading with a size limit, and writing so that a crash leaves the old file or the new one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import BadInput

type PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".partial-"


def read_limited(path: PathLike, limit_mib: int) -> bytes:
    """Return a file's content. Raise BadInput if it is larger than `limit_mib`."""
    limit = limit_mib << 20
    with Path(path).open("rb") as file:
        # A pipe or a device has no size, so the read is limited too.
        size = os.fstat(file.fileno()).st_size
        if size <= limit and len(data := file.read((size or limit) + 1)) <= limit:
            return data
    raise BadInput(f"the file is larger than the limit of {limit_mib} MiB")


def validate_new_path(path: PathLike) -> None:
    """Check, before any work is done, that `path` is free and that its directory exists."""
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists; remove it or choose another name")
    if not Path(path).absolute().parent.is_dir():
        raise BadInput(f"{path}: its directory does not exist")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once it is complete and on the disk.

    The caller must be the only writer of `path`. `write_new_file` ensures that.
    """
    temporary_path = _get_temporary_path(path)
    try:
        yield temporary_path
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename is None:  # a failed write does not say which file it was
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_new_file(path: PathLike) -> Iterator[Path]:
    """As `write_atomically`, but raise BadInput if `path` exists or another process is writing it."""
    validate_new_path(path)
    temporary_path = _get_temporary_path(path)
    busy_message = f"{path} is being written by another process; choose another name"
    with acquire_file_lock(temporary_path, busy_message) as locked_file:
        # The last holder of the lock may have renamed or removed the file after it was opened here.
        if not (
            temporary_path.exists()
            and os.path.samestat(os.fstat(locked_file.fileno()), temporary_path.stat())
        ):
            raise BadInput(busy_message)
        with write_atomically(path):
            validate_new_path(path)
            locked_file.truncate(0)
            yield temporary_path


def _get_temporary_path(path: PathLike) -> Path:
    return Path(path).with_name(TEMPORARY_PREFIX + Path(path).name)


def acquire_file_lock(path: PathLike, busy_message: str) -> IO[bytes]:
    """Lock `path` until the result is closed or the process dies. Raise BadInput if it is locked."""
    file = Path(path).open("ab")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise BadInput(busy_message) from None
    return file
