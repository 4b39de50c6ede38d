"""Running workers on a Dask cluster.

Each thread of a Dask worker supervises one ordinary `Worker` subprocess. Crashes and hangs are therefore
handled as they are locally, and never take down the cluster's own processes.
"""

import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from simstrata.runs.workers.process import CallResult, Reply, Worker
from simstrata.utils.errors import InputError, SimstrataError

CONNECT_TIMEOUT = 10
RECOUNT_INTERVAL = 2.0
IDLE_LIMIT = 60.0
"""Idle seconds after which a worker process exits, in case its client was killed."""

_workers: dict[tuple[str, int], Worker] = {}
"""Inside a Dask worker: its `Worker` subprocesses, by client token and thread id."""


class Cluster:
    """Worker processes on a Dask cluster. It has the methods of the pool's local processes."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError(
                '--cluster needs Dask. In simstrata\'s folder, run: pip install ".[cluster]"'
            ) from error
        if not address.strip():  # Dask would start a cluster of its own, or use one from its settings.
            raise InputError("--cluster needs a scheduler's address, such as tcp://10.0.0.5:8786.")
        client: Any = distributed.Client
        try:
            self._client = client(address, timeout=CONNECT_TIMEOUT, set_as_default=False, name="simstrata")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
        self._address = address
        self._token = uuid.uuid4().hex
        self._futures: set[Any] = set()
        self._size = 0
        self._counted = -RECOUNT_INTERVAL

    @property
    def size(self) -> int:
        if time.monotonic() - self._counted >= RECOUNT_INTERVAL:
            self._size = sum(self._ask(self._client.nthreads).values())
            self._counted = time.monotonic()
        return self._size

    def submit(self, pickled: bytes, timeout: float) -> Callable[[], Reply]:
        from distributed import KilledWorker

        key = f"simstrata-{uuid.uuid4().hex}"
        future = self._ask(lambda: self._client.submit(_call, self._token, pickled, timeout, key=key))
        self._futures.add(future)

        def wait() -> Reply:
            try:
                reply: Reply = self._ask(future.result)
            except KilledWorker:  # Dask has already tried it on other workers.
                reply = CallResult(None, ("was lost with its Dask worker, again and again",))
            except ImportError as error:
                raise SimstrataError(f"The cluster's workers need simstrata installed: {error}") from error
            self._futures.discard(future)
            return reply

        return wait

    def abandon(self) -> None:
        token = self._token
        self._token = uuid.uuid4().hex
        futures = list(self._futures)
        self._futures = set()
        if self._client.status == "running":
            with suppress(OSError):  # Workers that cannot be reached exit after IDLE_LIMIT.
                self._client.cancel(futures)
                self._client.run(_stop, token, on_error="ignore")

    def close(self) -> None:
        self.abandon()
        self._client.close()

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            return question()
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise SimstrataError(
                f"Lost the Dask scheduler at {self._address}. "
                "Finished episodes are intact. Run the same command to resume."
            ) from error


def _call(token: str, pickled: bytes, timeout: float) -> Reply:
    key = (token, threading.get_ident())
    for old, worker in list(_workers.items()):
        if old[1] == key[1] and not worker.alive:
            _workers.pop(old, None)
    return _workers.setdefault(key, Worker(IDLE_LIMIT)).call(pickled, timeout)


def _stop(token: str) -> None:
    for key, worker in list(_workers.items()):
        if key[0] == token:
            _workers.pop(key, None)
            worker.stop()
