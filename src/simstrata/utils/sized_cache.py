"""An LRU cache limited in bytes as well as entries, for results as small as a number or as large as a
mesh.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def sized_lru_cache(count: int, megabytes: float, size: Callable[[Any], int]) -> Callable[[F], F]:
    """Return an LRU cache decorator for positional arguments. `size` returns a result's size in bytes."""

    def decorate(function: F) -> F:
        kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        lock = threading.Lock()
        total = 0

        @wraps(function)
        def cached(*arguments: Hashable) -> Any:
            nonlocal total
            with lock:
                if arguments in kept:
                    kept.move_to_end(arguments)
                    return kept[arguments][0]
            result = function(*arguments)
            with lock:
                if arguments not in kept:
                    kept[arguments] = result, size(result)
                    total += kept[arguments][1]
                while len(kept) > (count if total <= 1e6 * megabytes else 1):
                    total -= kept.popitem(last=False)[1][1]
            return result

        return cast(F, cached)

    return decorate
