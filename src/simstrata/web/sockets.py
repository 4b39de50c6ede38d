"""A blocking interface to a page's WebSocket. The other end is `connect` in static/page.js."""

import asyncio
import json
import threading
import traceback
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python
from websockets import CloseCode, ConnectionClosed
from websockets.asyncio.server import ServerConnection

Message: TypeAlias = dict[str, Any]


class Socket:
    """A page's WebSocket. Iterating over it yields the page's messages until either end closes."""

    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[Message]:
        while (text := self._wait(self._connection.recv())) is not None:
            try:
                message = json.loads(text)
            except (ValueError, RecursionError):
                message = None
            if not isinstance(message, dict):
                self._wait(self._connection.close(CloseCode.UNSUPPORTED_DATA, "Send JSON objects."))
                return
            yield message

    def send(self, message: Message, files: Sequence[bytes] = ()) -> None:
        """Send a JSON message and binary files such as images, from any thread. A closed page is skipped.

        It blocks while the page is behind, so a real-time loop should leave sending to another thread.
        """
        plain = to_jsonable_python(message, inf_nan_mode="null")
        head = json.dumps({"message": plain, "sizes": [len(file) for file in files]}).encode()
        self._wait(self._connection.send(b"".join([len(head).to_bytes(4, "little"), head, *files])))

    def _wait(self, step: Coroutine[Any, Any, Any]) -> Any:
        loop = self._connection.loop
        try:
            future = asyncio.run_coroutine_threadsafe(step, loop)
        except RuntimeError:  # The server has stopped.
            step.close()
            return None
        with suppress(ConnectionClosed, CancelledError):
            while not loop.is_closed():
                with suppress(TimeoutError):
                    return future.result(1.0)
            step.close()  # The server stopped before it began.
        return None


async def serve_connection(connection: ServerConnection, handler: Callable[[Socket], None]) -> None:
    """Run a handler for a connection on its own thread, and wait until the connection closes."""
    socket = Socket(connection)

    def run() -> None:
        code = CloseCode.NORMAL_CLOSURE
        try:
            handler(socket)
        except Exception:
            traceback.print_exc()
            code = CloseCode.INTERNAL_ERROR
        socket._wait(connection.close(code))

    threading.Thread(target=run, name="page", daemon=True).start()
    await connection.wait_closed()
