"""A command's arguments. Its flags come from its settings' schema, so that they cannot drift apart."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

import msgspec

from ontick.core.errors import BadInput, error_context, make_unknown_name_error


class Parser(argparse.ArgumentParser):
    """Parses one command's `arguments`, and prints its result as text or, with `--json`, as JSON."""

    def __init__(self, command: str, summary: str, arguments: Sequence[str]) -> None:
        super().__init__(prog=f"ontick {command}", description=summary, allow_abbrev=False)
        self._arguments = arguments
        self._text_keys: set[str] = set()
        self._keys: list[str] = []
        self._list_keys: list[str] = []
        self._is_json = False
        self._output = sys.stdout
        self.add_argument("--json", action="store_true", help="print one JSON object, and nothing else")

    def error(self, message: str) -> NoReturn:
        """Raise BadInput where argparse would exit."""
        raise BadInput(f"{message} (see '{self.prog} --help')")

    def add_settings(self, schema: type[msgspec.Struct], *, positional: bool = True) -> None:
        """Add a flag for each field of `schema`. With `positional`, KEY=VALUE arguments set them too."""
        from ontick.core.config.conversion import is_text_type

        group = self.add_argument_group("settings")
        for field in msgspec.structs.fields(schema):
            annotated_type = getattr(field.type, "__value__", field.type)  # resolves a type alias
            field_type, *annotations = get_args(annotated_type)
            descriptions = [annotation.description for annotation in annotations if annotation.description]
            help_text = " ".join(descriptions).replace("%", "%%")
            if field.default and not field.required and field.default is not msgspec.NODEFAULT:
                help_text += f" (default: {msgspec.json.encode(field.default).decode()})"
            flag = f"--{field.name.replace('_', '-')}"
            if field_type is bool:
                group.add_argument(flag, action=argparse.BooleanOptionalAction, help=help_text)
            elif field_type == tuple[str, ...]:
                group.add_argument(flag, metavar="FILE", nargs="+", action="extend", help=help_text)
                self._list_keys.append(field.name)
            elif any(annotation.extra and annotation.extra.get("repeatable") for annotation in annotations):
                group.add_argument(flag, metavar="NAME=VALUE", action="append", help=help_text)
            elif isinstance(field_type, type) and issubclass(field_type, msgspec.Struct):
                group.add_argument(flag, metavar="KEY=VALUE", action="append", help=help_text)
            else:
                group.add_argument(flag, metavar="X", action=_StoreOnce, help=help_text)
            if is_text_type(field_type):  # a path or a name is not YAML, in which ' #' starts a comment
                self._text_keys.add(field.name)
            self._keys.append(field.name)
        if positional:
            self.add_argument(
                "overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a setting, by its key"
            )

    def parse(self) -> argparse.Namespace:
        """Return the arguments. Their `settings` holds those from flags and from KEY=VALUE arguments."""
        for argument in self._arguments:
            flag = argument.partition("=")[0]
            if flag.startswith("--") and flag != "--" and flag not in self._option_string_actions:
                raise make_unknown_name_error("flag", flag, self._option_string_actions)
        arguments = self.parse_intermixed_args(self._arguments)
        config = getattr(arguments, "config", None)
        # If the optional config is left out, argparse takes the first KEY=VALUE for it.
        if config and hasattr(arguments, "overrides") and _is_override(config):
            arguments.overrides = [config, *arguments.overrides]
            arguments.config = None
        for key in self._list_keys:  # such a flag also takes each KEY=VALUE that follows it
            if values := getattr(arguments, key):
                arguments.overrides = [*filter(_is_override, values), *arguments.overrides]
                setattr(arguments, key, tuple(value for value in values if not _is_override(value)))
        arguments.settings = self._collect_settings(arguments)
        if arguments.json:
            # Whatever a simulator or a user's task prints, even from C, goes to standard error.
            self._is_json = True
            self._output = os.fdopen(os.dup(1), "w", encoding="utf-8")
            os.dup2(2, 1)
        return arguments

    def print_result[ResultT](self, result: ResultT, format_result: Callable[[ResultT], str]) -> None:
        """Print `result` as JSON if `--json` was passed, and otherwise as `format_result(result)`."""
        text = msgspec.json.encode(result).decode() if self._is_json else format_result(result)
        print(text, file=self._output, flush=True)

    def _collect_settings(self, arguments: argparse.Namespace) -> dict[str, Any]:
        from ontick.core.config.yaml_loader import merge_mappings, parse_overrides, parse_yaml

        overrides = parse_overrides(getattr(arguments, "overrides", []), text_keys=self._text_keys)
        flag_values = {}
        for key in self._keys:
            value = getattr(arguments, key)
            if value is None:
                continue
            if key in overrides and not isinstance(overrides[key], dict):
                raise BadInput(f"{key} is given twice: as {value!r} and as {overrides[key]!r}")
            with error_context(key):
                if isinstance(value, list):
                    value = parse_overrides(value, nested=False)
                elif isinstance(value, str) and key not in self._text_keys:
                    value = parse_yaml(value)
            flag_values[key] = value
        return merge_mappings(flag_values, overrides)


def _is_override(argument: str) -> bool:
    return "=" in argument and not Path(argument).exists()


class _StoreOnce(argparse.Action):
    """Rejects a repeated flag, where argparse would keep the last value."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        if (previous_value := getattr(namespace, self.dest)) is not None:
            raise BadInput(f"{flag} is given twice: as {previous_value!r} and as {values!r}")
        setattr(namespace, self.dest, values)
