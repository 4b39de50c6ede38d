"""`--set` overrides."""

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
