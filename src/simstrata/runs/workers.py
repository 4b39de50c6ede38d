"""Running calls in this process or in others, with results in the order of the calls."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from simstrata.errors import SimstrataError

T = TypeVar("T")


class Workers(Generic[T]):
    """A queue of calls. With one worker, each runs here when its result is taken."""

    def __init__(self, pool: ProcessPoolExecutor | None, capacity: int) -> None:
        self._pool, self._capacity = pool, capacity
        self._queue: deque[Callable[[], T]] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def has_room(self) -> bool:
        return len(self._queue) < self._capacity

    def put(self, call: Callable[[], T]) -> None:
        if self._pool is not None:
            future: Future[T] = self._pool.submit(_on_one_thread, call)
            self._queue.append(future.result)
        else:
            self._queue.append(lambda: _on_one_thread(call))

    def take(self) -> T:
        """The result of the oldest call."""
        return self._queue.popleft()()


@contextmanager
def start_workers(count: int) -> Iterator[Workers[Any]]:
    """Workers that end with the block, or with this process however it ends."""
    if count == 1:
        yield Workers(None, 1)
        return
    context = multiprocessing.get_context("spawn")
    watched, lifeline = context.Pipe(duplex=False)
    with watched, ProcessPoolExecutor(count, context, _start_worker, (watched,)) as pool, lifeline:
        try:
            yield Workers(pool, 2 * count)
        except BrokenProcessPool as error:
            raise SimstrataError(
                "A worker process died. Finished episodes are whole; the same command goes on from them. "
                "In a script, call simstrata under `if __name__ == '__main__':`."
            ) from error


def _start_worker(watched: Connection) -> None:
    def watch() -> None:
        wait([watched])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    threading.Thread(target=watch, daemon=True).start()


def _on_one_thread(call: Callable[[], T]) -> T:
    with threadpool_limits(1):
        return call()
