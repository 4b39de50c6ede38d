"""Errors that users are meant to read. Any other exception is a bug."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

FILE_NAME_PATTERN = r"^\w[\w.+-]*$"
"""The pattern for names that become part of a file name."""


class SimstrataError(Exception):
    """The base class of simstrata's errors. The message names the cause."""

    exit_code = 1


class InputError(SimstrataError, ValueError):
    """An option, name or path cannot be used."""

    exit_code = 2


class RowError(InputError, IndexError):
    """An episode has no such row, or a camera has no frame at that row."""


class DamagedDataError(SimstrataError):
    """A stored file is missing, truncated or unreadable."""


class Notice(UserWarning):
    """A warning that tells the user of a decision made on their behalf."""


@contextmanager
def errors_prefixed(where: object) -> Iterator[None]:
    """Start the message of any `InputError` in the block with `where`, such as the path of a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def unknown_name_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a name that is not in `choices`. It lists them and suggests the nearest."""
    choices = list(choices)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:40]) + (f" and {len(choices) - 40} more" if len(choices) > 40 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choices: {listed or 'none'}.")


def format_validation_error(error: "ValidationError") -> str:
    """Format a validation error as one line: up to three invalid keys, with the problem and the value."""
    parts = []
    for fault in error.errors()[:3]:
        key = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault.get("ctx", {}).get("pattern") == FILE_NAME_PATTERN:
            message = "a name has letters, digits and _, and after its start also . + -"
        plain = isinstance(fault["input"], str | int | float) and fault["type"] != "value_error"
        parts.append(
            (f"{key}: " if key else "") + message + (f", not {fault['input']!r:.60}" if plain else "")
        )
    return "; ".join(parts).rstrip(".") + "."
