"""An LRU cache that is limited in bytes as well as in entries."""

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

F = TypeVar("F", bound=Callable[..., Any])


def sized_lru_cache(count: int, megabytes: int, size: Callable[[Any], int]) -> Callable[[F], F]:
    """Return an LRU cache decorator. `size` returns a result's size in bytes.

    A result that is larger than the whole cache is still kept, as its only entry.
    """
    limit = megabytes * 10**6
    cache: LRUCache[Any, Any] = LRUCache(limit, lambda result: min(max(size(result), limit // count), limit))
    return cast(Callable[[F], F], cached(cache, lock=Lock()))
