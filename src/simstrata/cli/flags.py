"""The base classes of commands, and the flags that they get from their settings models.

`make interfaces` writes the models' flags into `flags.json`, so that parsing and `--help` import no model.
"""

import json
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from tyro.conf import Positional, arg
from tyro.constructors import PrimitiveConstructorSpec

T = TypeVar("T")

_FLAGS = json.loads(Path(__file__).with_name("flags.json").read_bytes())
_WORDS = PrimitiveConstructorSpec[str](
    "*", "N", ",".join, lambda text: isinstance(text, str), lambda text: [text]
)
_TYPES: dict[str, Any] = {
    "on": bool,
    "off": bool,
    "int": int | None,
    "float": float | None,
    "str": str | None,
    "repeated": tuple[str, ...],
    "several": tuple[str, ...],
    "words": Annotated[str | None, _WORDS],
}
_NOT_GIVEN = {"on": False, "off": False, "repeated": (), "several": ()}


def flag(metavar: str, default: str | None = None) -> Any:
    """Annotate a flag that only the command line has with its metavar, and the default to show."""
    return arg(metavar=metavar or None, help_behavior_hint="" if default is None else f"(default: {default})")


@dataclass(kw_only=True)
class Command:
    """A command. Its fields are the flags that are not settings, and `with_settings` adds the others."""

    def settings(self) -> dict[str, Any]:
        """Return the settings that were given as flags, as arguments for the Python API."""
        return {
            one.metadata["key"]: False if one.metadata["type"] == "off" else getattr(self, one.name)
            for one in fields(self)
            if one.metadata and getattr(self, one.name) != one.default
        }


@dataclass(kw_only=True)
class JsonCommand(Command):
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""


@dataclass(kw_only=True)
class ConfigCommand(JsonCommand):
    config: Annotated[Path | None, flag("FILE")] = None
    """A YAML or JSON file of settings. Flags win over it."""
    set: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Set a task option or a setting, such as size=0.05 or camera.wrist.layers=rgb. May be repeated."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"config": self.config, "overrides": self.set}


def with_settings(name: str) -> Callable[[type[T]], type[T]]:
    """Return a decorator that gives a command's class a field for each flag of the command `name`."""

    def add_fields(command: type[T]) -> type[T]:
        settings = make_dataclass("Settings", map(_field, _FLAGS[name]), kw_only=True)
        namespace = {"__doc__": command.__doc__}
        return make_dataclass(command.__name__, [], bases=(command, settings), namespace=namespace)

    return add_fields


def _field(spec: dict[str, Any]) -> tuple[str, Any, Any]:
    hint = "(required)" if spec.get("required") else ""
    described = arg(metavar=spec.get("metavar"), help=spec["help"], help_behavior_hint=hint)
    kind = _TYPES[spec["type"]]
    if "choices" in spec:
        kind = Literal[*spec["choices"]] | None
    annotation: Any = Annotated[kind, described]
    if spec.get("positional"):
        annotation = Positional[annotation]  # type: ignore[misc]
    default = MISSING if spec.get("required") else _NOT_GIVEN.get(spec["type"])
    return spec["name"], annotation, field(default=default, metadata=spec)
