"""A command's output directory, which only one process may write."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ontick.core.errors import BadInput, error_context
from ontick.core.files import acquire_file_lock


@contextmanager
def lock_output_directory(
    directory: Path, command: str, resumable_files: Collection[str] = ()
) -> Iterator[None]:
    """Lock `directory`, which may hold only `resumable_files`. A new one that stays empty is removed."""
    lock_path = directory / f".{command}.lock"

    def validate_empty() -> None:
        if any(path != lock_path and path.name not in resumable_files for path in directory.iterdir()):
            raise BadInput("not empty; choose another directory")

    is_new = not directory.exists()
    with ExitStack() as stack:
        with error_context(directory):
            directory.mkdir(parents=True, exist_ok=True)
            validate_empty()
            stack.enter_context(acquire_file_lock(lock_path, f"another {command} is writing to it"))
            if is_new:
                stack.callback(_remove_if_empty, directory)
            stack.callback(lock_path.unlink, missing_ok=True)
            validate_empty()  # the previous holder may have finished since the first check
        yield


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
