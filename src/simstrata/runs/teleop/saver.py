"""Storing takes in the background, while the person records the next."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from simstrata.runs.ledger import Summary
from simstrata.runs.pools import Pool, WorkerSettings, open_pool
from simstrata.runs.teleop.shelf import Shelf


class Saver:
    """Get one from `open_saver`. Its length is how many takes are not yet known to be stored."""

    def __init__(self, thread: ThreadPoolExecutor, pool: Pool) -> None:
        self._thread, self._pool, self._saves = thread, pool, deque[Future[None]]()

    def __len__(self) -> int:
        return len(self._saves)

    def store(self, shelf: Shelf, attempt: int) -> None:
        """In order, and none after one that failed, since an episode's number depends on those before it."""
        earlier = self._saves[-1] if self._saves else None

        def save() -> None:
            if earlier is not None:
                earlier.result()
            shelf.store(attempt, self._pool)

        self._saves.append(self._thread.submit(save))

    def close_later(self, shelf: Shelf) -> Future[Summary | None]:
        """Close a shelf once the takes that are waiting have had their turn."""
        return self._thread.submit(shelf.close)

    def check(self) -> int:
        """Raise what kept a take from being stored, or say how many are still on their way."""
        while self._saves and self._saves[0].done():
            self._saves.popleft().result()
        return len(self._saves)

    def abandon(self) -> None:
        """The journals of the takes that were waiting stay."""
        for save in self._saves:
            save.cancel()
        self._pool.abandon()


@contextmanager
def open_saver(settings: WorkerSettings) -> Iterator[Saver]:
    with ThreadPoolExecutor(1) as thread, open_pool(settings, 1) as pool:
        saver = Saver(thread, pool)
        try:
            yield saver
        except BaseException:
            saver.abandon()
            raise
