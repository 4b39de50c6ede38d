"""In-memory caches of loaded files. Each command clears them, since the user's files may have changed."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_clears: list[Callable[[], None]] = []


def cached_for_command(size: int | None = None) -> Callable[[F], F]:
    """Return an `lru_cache` decorator whose cache is cleared when the next command starts."""

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)
        _clears.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def clear_file_caches() -> None:
    """Clear every `cached_for_command` cache, so that files are read again."""
    for clear in _clears:
        clear()
