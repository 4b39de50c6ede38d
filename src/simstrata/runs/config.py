"""Reading config files and `--set` overrides.

Every scalar is read as text, and the setting that it belongs to converts it. So `1e-3` is a number where
one is wanted, and `no` or `007` stay as typed where a name is.
"""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from simstrata.errors import InputError

MAX_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def _parse(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = (
            f", line {error.problem_mark.line + 1}" if error.problem_mark and isinstance(text, bytes) else ""
        )
        raise InputError(f"{source}{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply.") from error


def read_config(path: str | Path) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, which is too large for a config file.")
    settings = _parse(text, str(path))
    if not isinstance(settings, dict | None):
        raise InputError(f"{path} must hold settings as `key: value` lines.")
    return settings or {}


def parse_override(text: str) -> dict[str, Any]:
    """`a.b=value` as {"a": {"b": value}}."""
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"--set takes key=value, such as size=0.05, not {text!r}.")
    nested: Any = _parse(value, f"--set {text}")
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
