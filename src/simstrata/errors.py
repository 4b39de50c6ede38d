"""Errors that users are meant to read. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class SimstrataError(Exception):
    """A fault whose message names its cause."""

    exit_code = 1


class InputError(SimstrataError, ValueError):
    """An option, name or path cannot be used."""

    exit_code = 2


class DamagedDataError(SimstrataError):
    """A stored file is missing, cut short or unreadable."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`; it lists them and suggests the nearest."""
    choices = list(choices)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:40]) + (f" and {len(choices) - 40} more" if len(choices) > 40 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choices: {listed or 'none'}.")
