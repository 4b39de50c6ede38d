"""Caches of what was loaded from the user's files, which may change between two commands of a process."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clears: list[Callable[[], None]] = []


def cached_for_command(size: int | None = None) -> Callable[[F], F]:
    """`lru_cache`, until the next command starts."""

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)
        _clears.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def forget_files() -> None:
    """Make the command that is starting read its files again."""
    for clear in _clears:
        clear()
