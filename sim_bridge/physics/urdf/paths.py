"""Resolves file references as ROS and CAD exporters write them."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

import pybullet_data

from ....core.errors import BadInput


def resolve_path(reference: str, directory: Path, packages: Mapping[str, Path]) -> Path:
    """Return the file that `reference` names in a file in `directory`."""
    normalized = reference.strip().replace("\\", "/")
    for text in (normalized, unquote(normalized)):
        for candidate in _list_candidates(text, directory, packages):
            if candidate.is_file():
                return candidate.resolve()
    hint = "; give its package's directory under packages" if normalized.startswith("package://") else ""
    raise BadInput(f"cannot find {reference}{hint}")


def _list_candidates(reference: str, directory: Path, packages: Mapping[str, Path]) -> Iterator[Path]:
    scheme, _, path = reference.rpartition("://")
    if scheme not in ("package", "model"):
        yield directory / Path(path).expanduser()
        return
    package, _, relative_path = path.partition("/")
    if package in packages or package == "pybullet_data":
        yield packages.get(package, Path(pybullet_data.getDataPath())) / relative_path
        return
    ancestors = [directory, *directory.parents]
    # Onshape's exporter writes package://part.stl, for a file beside the URDF.
    yield from (ancestor / path.lstrip("/") for ancestor in ancestors)
    for variable, subdirectory in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        for prefix in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            yield Path(prefix, subdirectory, path)
    # A package whose directory was renamed.
    yield from (ancestor / relative_path for ancestor in ancestors)
