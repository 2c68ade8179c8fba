"""Settings from a YAML file, with keyword overrides."""

from typing import Any

from ontick.core.config.conversion import convert_settings, validate_settings
from ontick.core.config.yaml_loader import load_yaml, merge_mappings
from ontick.core.errors import error_context
from ontick.core.files import PathLike


def load_config[ConfigT](path: PathLike | None, overrides: dict[str, Any], schema: type[ConfigT]) -> ConfigT:
    """Return the file `path`, if any, merged with `overrides`. Only its own errors name the file."""
    if path is None:
        return convert_settings(overrides, schema)
    validate_settings(overrides, schema)
    data = merge_mappings(load_yaml(path), overrides)
    with error_context(path):
        return convert_settings(data, schema)
