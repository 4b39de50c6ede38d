"""`--set` overrides, and laying settings over one another."""

from collections.abc import Mapping
from typing import Any

from simstrata.errors import InputError
from simstrata.settings_files import parse_settings


def parse_override(text: str) -> dict[str, Any]:
    """`a.b=value` as {"a": {"b": value}}."""
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"--set takes key=value, such as size=0.05, not {text!r}.")
    nested: Any = parse_settings(value, f"--set {text}")
    for part in reversed(key.strip().split(".")):
        nested = {part: nested}
    return dict(nested)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, level by level. A value of None changes nothing."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            result[key] = merged(result[key] if isinstance(result.get(key), Mapping) else {}, value)
        elif value is not None:
            result[key] = value
    return result
