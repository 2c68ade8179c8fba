"""Imports what a user names as `module:attribute`, and imports it again once its source has changed."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..errors import BadInput, make_unknown_name_error


class _Source(NamedTuple):
    module_name: str
    path: Path
    content: bytes


_sources_by_module: dict[str, list[_Source]] = {}
"""For each user's module: its own source, and that of the modules beside it which it imported."""


def import_user_module(name: str, directory: Path | None = None) -> ModuleType:
    """Return the module `name` from `directory`, else from the installed ones or the working directory."""
    for search_directory in filter(None, (directory, Path.cwd())):
        if str(search_directory) not in sys.path:
            sys.path.append(str(search_directory))
    path = directory / f"{name}.py" if directory and (directory / f"{name}.py").is_file() else None
    # A file's module is named by its path, because two robots' directories may each hold a `rewards.py`.
    module_name = str(path or name)
    _unload_if_changed(module_name)
    if module_name in _sources_by_module and module_name in sys.modules:
        return sys.modules[module_name]
    earlier_names = set(sys.modules)
    try:
        module = _import_file(path) if path else importlib.import_module(name)
    except (ModuleNotFoundError, TypeError) as error:
        raise BadInput(str(error)) from None
    _sources_by_module[module_name] = _read_sources(module_name, sorted(sys.modules.keys() - earlier_names))
    return module


def resolve_callable(reference: str, directory: Path) -> tuple[Any, list[Path]]:
    """Return the function or class that `module:attribute` names, and the module's source files."""
    module_name, _, attribute = reference.rpartition(":")
    if not module_name:
        raise BadInput(f"expected module:name, got {reference!r}")
    module = import_user_module(module_name.removesuffix(".py"), directory)
    callables = {name: value for name, value in vars(module).items() if callable(value)}
    if attribute not in callables:
        raise make_unknown_name_error(f"name in {module_name}", attribute, callables)
    return callables[attribute], get_source_files(module)


def get_source_files(module: ModuleType | None) -> list[Path]:
    """Return the source files of a result of `import_user_module`."""
    return [source.path for source in _sources_by_module.get(module.__name__, [])] if module else []


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(str(path), path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _read_sources(module_name: str, imported_names: list[str]) -> list[_Source]:
    """A sibling is a module, or a package, in the directory of the user's own."""
    paths = {
        name: Path(file)
        for name in (module_name, *imported_names)
        if str(file := getattr(sys.modules[name], "__file__", None) or "").endswith(".py")
    }
    if module_name not in paths:
        return []
    directory = paths[module_name].parent
    is_installed = "site-packages" in directory.parts
    return [
        _Source(name, path, path.read_bytes())
        for name, path in paths.items()
        if name == module_name
        or (
            not is_installed
            and (path.parent == directory or path.is_relative_to(directory / name.partition(".")[0]))
        )
    ]


def _unload_if_changed(module_name: str) -> None:
    sources = _sources_by_module.get(module_name, [])
    if all(source.path.is_file() and source.path.read_bytes() == source.content for source in sources):
        return
    for source in _sources_by_module.pop(module_name):
        sys.modules.pop(source.module_name, None)
        # Bytecode is checked by size and by whole seconds, which a quick edit does not change.
        Path(importlib.util.cache_from_source(source.path)).unlink(missing_ok=True)
