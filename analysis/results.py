"""The versioned JSON files in which results are stored."""

from pathlib import Path

import msgspec

from ..core.errors import BadInput, error_context, validate_format_version
from ..core.files import write_atomically

FORMAT_VERSION = 1

type Interval = tuple[float, float]


class StoredResult(msgspec.Struct, frozen=True, kw_only=True):
    """The base of a result that is stored with its format's version."""

    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        """Replace `path` atomically."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(self))


def read_result[ResultT: StoredResult](path: Path, result_type: type[ResultT]) -> ResultT:
    """Return the result in `path`. Raise BadInput if it is damaged, or of another version."""
    with error_context(path):
        data = path.read_bytes()
        try:
            version = msgspec.json.decode(data, type=StoredResult).format_version
            validate_format_version("result", version, FORMAT_VERSION)
            return msgspec.json.decode(data, type=result_type)
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise BadInput(f"damaged: {error}") from None
