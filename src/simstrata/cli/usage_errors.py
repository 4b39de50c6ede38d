"""One-line error messages for invalid command lines. The parser's own report fills a screen."""

from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from typing import Any, Literal, get_args, get_origin

from simstrata.utils.errors import InputError, unknown_name_error


def find_usage_error(kind: type, words: Sequence[str], usage: str) -> InputError | None:
    """Return an error for the arguments `words` of the command `usage`, or None if no usual mistake is
    found."""
    if (verbs := _verbs(kind)) and words:
        if words[0] not in verbs:
            return unknown_name_error(f"`{usage}` command", words[0], verbs)
        return find_usage_error(verbs[words[0]], words[1:], f"{usage} {words[0]}")
    if verbs:
        return InputError(f"`{usage}` needs one of: {', '.join(verbs)}.")
    places = [one for one in fields(kind) if "Positional" in repr(one.type)]
    flags = {_spelt(one): one for one in fields(kind) if one not in places}
    given = set()
    loose = list[str]()
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            loose.append(word)
            continue
        name, is_joined, value = word.partition("=")
        if (one := flags.get(name.replace("_", "-"))) is None:
            return unknown_name_error(f"`{usage}` flag", name, flags)
        given.add(one.name)
        if bool in _types(one.type):
            continue
        if not is_joined and (not rest or rest[0].startswith("--")):
            return InputError(f"{name} needs a value.")
        value = value if is_joined else rest.pop(0)
        choices = [get_args(part) for part in _types(one.type) if get_origin(part) is Literal]
        if choices and value not in choices[0]:
            return unknown_name_error(name, value, choices[0])
        for number, noun in ((int, "a whole number"), (float, "a number")):
            if number in _types(one.type) and str not in _types(one.type) and not _is(number, value):
                return InputError(f"{name} takes {noun}, not {value!r}.")
    takes_many = any(get_origin(part) in (list, tuple) for one in places for part in _types(one.type))
    if len(loose) > len(places) and not takes_many:
        return InputError(
            f"`{usage}` has no place for {loose[len(places)]!r}. Put its flag before it, join a list with "
            "commas, and quote a value that has spaces."
        )
    missing = [one.name.upper() for one in places[len(loose) :] if _is_required(one)]
    missing += [name for name, one in flags.items() if _is_required(one) and one.name not in given]
    return InputError(f"`{usage}` needs {' and '.join(missing)}. See its --help.") if missing else None


def _verbs(kind: type) -> dict[str, type]:
    """Return a command's subcommands by name. Each is named after its class."""
    parts = [part for one in fields(kind) if one.name == "command" for part in _types(one.type)]
    return {part.__name__.lower(): part for part in parts if isinstance(part, type)}


def _types(annotation: Any) -> list[Any]:
    """Return a type annotation and all the types nested in it."""
    inner = [annotation.__origin__] if hasattr(annotation, "__metadata__") else get_args(annotation)
    return [annotation, *(part for argument in inner for part in _types(argument))]


def _spelt(one: Field[Any]) -> str:
    return "--" + one.name.replace("_", "-")


def _is_required(one: Field[Any]) -> bool:
    return one.default is MISSING and one.default_factory is MISSING


def _is(number: type, text: str) -> bool:
    try:
        number(text)
    except ValueError:
        return False
    return True
