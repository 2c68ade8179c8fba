"""Converts untyped mappings, from YAML or from keyword arguments, to frozen, typed settings."""

import math
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from ..errors import BadInput, error_context, make_unknown_name_error

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_get_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


def convert_settings[T](data: object, schema: type[T]) -> T:
    """Return `data` as an instance of `schema`. Raise BadInput, naming the key, if it does not fit."""
    try:
        return msgspec.convert(_coerce_value(data, _get_type_info(schema)), schema)
    except msgspec.ValidationError as error:
        problem, _, key_path = str(error).replace("`", "").partition(" - at $.")
        problem = problem.replace("Expected", "expected").replace("Object missing required field", "needs")
        raise BadInput(f"{key_path}: {problem}" if key_path else problem) from None


def validate_settings(data: Mapping[str, Any], schema: type) -> None:
    """Reject unknown keys and misspelt values in one layer of a config, before it is merged with others."""
    _coerce_value(data, _get_type_info(schema))


def project_fields[S: msgspec.Struct](source: msgspec.Struct, schema: type[S]) -> S:
    """Return an instance of `schema` with the fields that it shares with `source`."""
    return schema(**{key: getattr(source, key) for key in schema.__struct_fields__ if hasattr(source, key)})


def is_text_type(annotation: Any) -> bool:
    """Return whether a setting takes only text, or None."""
    member_types = {type(member) for member in _list_union_members(_get_type_info(annotation))}
    return member_types - {inspect.NoneType} == {inspect.StrType}


def _list_union_members(type_info: inspect.Type) -> list[inspect.Type]:
    if isinstance(type_info, inspect.Metadata):
        return _list_union_members(type_info.type)
    if isinstance(type_info, inspect.UnionType):
        return [member for nested_info in type_info.types for member in _list_union_members(nested_info)]
    return [type_info]


def _coerce_value(value: Any, type_info: inspect.Type) -> Any:
    """Parse the text in `value` as the type that `type_info` expects. msgspec validates the result."""
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    is_scalar = isinstance(value, str | int | float) and not isinstance(value, bool)
    for member in _list_union_members(type_info):
        match member, value:
            case inspect.StructType(fields=fields), Mapping():
                return _coerce_entries(value, {field.encode_name: field.type for field in fields})
            case inspect.DictType(value_type=value_type), Mapping():
                return _coerce_entries(value, dict.fromkeys(value, value_type))
            case inspect.VarTupleType(item_type=item_type), list() | tuple():
                return [_coerce_value(item, item_type) for item in value]
            case inspect.LiteralType(values=names), str():
                if value.lower() not in names:
                    raise make_unknown_name_error("value", value, map(str, names))
                return value.lower()
            case inspect.BoolType(), str():
                return _BOOLEANS.get(value.lower(), value)
            case inspect.FloatType() | inspect.IntType(), _ if is_scalar:
                return _parse_number(value, is_integer=isinstance(member, inspect.IntType))
    return value


def _coerce_entries(data: Mapping[str, Any], types: Mapping[str, inspect.Type]) -> dict[str, Any]:
    result = {}
    for key, value in data.items():
        if key not in types:
            raise make_unknown_name_error("key", key, types)
        with error_context(key):
            result[key] = _coerce_value(value, types[key])
    return result


def _parse_number(value: str | float, *, is_integer: bool) -> float:
    try:
        number = float(value)
    except ValueError, OverflowError:
        number = math.nan
    if not math.isfinite(number) or (is_integer and not number.is_integer()):
        raise BadInput(f"expected a {'whole' if is_integer else 'finite'} number, got {value!r}")
    return int(number) if is_integer else number
