"""Reads YAML and `key=value` overrides into untyped mappings.

Scalars stay text until a schema gives them a type. So `1e-3` can be a number, and a joint called `no` a name.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import yaml

from ..errors import BadInput, error_context
from ..files import PathLike, read_limited

MAX_CONFIG_MIB = 1


def load_yaml(path: PathLike) -> dict[str, Any]:
    """Return the mapping in a YAML file."""
    with error_context(path):
        data = parse_yaml(read_limited(path, MAX_CONFIG_MIB))
        if not isinstance(data, dict):
            raise BadInput("expected lines of 'key: value'")
        return data


def parse_yaml(text: str | bytes) -> Any:
    """Return a YAML document as dicts, lists, strings and None."""
    try:
        node = yaml.compose(text, yaml.SafeLoader)
        return None if node is None else _AliasExpander().expand_node(node)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f"line {mark.line + 1}: " if mark else ""
        has_no_break_space = mark and "\xa0" in (mark.buffer or "")
        hint = "; retype its no-break spaces as plain ones" if has_no_break_space else ""
        raise BadInput(f"{location}not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise BadInput("not text in UTF-8; save it with that encoding") from None
    except RecursionError:
        raise BadInput("the YAML is nested too deeply, or contains itself") from None


def parse_overrides(
    overrides: Iterable[str], *, nested: bool = True, text_keys: Collection[str] = ()
) -> dict[str, Any]:
    """Return `key=value` arguments as a mapping. The values are YAML, except those of `text_keys`.

    If `nested`, a dotted key selects an entry of a mapping, as in `noise_std.angle=0.1`.
    """
    result: dict[str, Any] = {}
    seen_keys = set()
    for override in overrides:
        key, _, text = override.partition("=")
        if not key or not text:
            raise BadInput(f"expected key=value, got {override!r}")
        if key in seen_keys:
            raise BadInput(f"duplicate key {key!r}")
        seen_keys.add(key)
        with error_context(key):
            value = text if key in text_keys else parse_yaml(text)
        result = merge_mappings(result, nest_value(key, value) if nested else {key: value})
    return result


def nest_value(dotted_key: str, value: Any) -> dict[str, Any]:
    """Return {"a": {"b": value}} for the key "a.b"."""
    key, dot, inner_key = dotted_key.partition(".")
    return {key: nest_value(inner_key, value) if dot else value}


def merge_mappings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated recursively with `overrides`."""
    result = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merge_mappings(result[key], value) if is_nested else value
    return result


class _AliasExpander:
    """Expands aliases and merge keys, within the limit on a config's size."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_CONFIG_MIB << 20

    def expand_node(self, node: yaml.Node) -> Any:
        self._remaining_bytes -= 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 1)
        if self._remaining_bytes < 0:
            raise BadInput(f"its aliases expand past the limit of {MAX_CONFIG_MIB} MiB")
        if isinstance(node, yaml.SequenceNode):
            return [self.expand_node(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._expand_mapping(node)
        return None if node.tag.endswith(":null") else node.value

    def _expand_mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in node.value:
            line_number = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(f"line {line_number}: a key must be a name")
            if ":" in key.value and not key.style and value.value == "":
                raise BadInput(f"line {line_number}: put a space after the colon in {key.value!r}")
            if key.value in result:
                raise BadInput(f"line {line_number}: duplicate key {key.value!r}")
            result[key.value] = self.expand_node(value)
        parents = result.pop("<<", [])
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise BadInput(f"line {node.start_mark.line + 1}: '<<' needs a mapping, got {parent!r}")
            result = parent | result
        return result
