"""Heartbeats, by which a worker tells its parent process that a long call has not hung."""

import time
from collections.abc import Callable

INTERVAL = 0.1

_send: Callable[[], None] | None = None
_last = 0.0


def set_heartbeat_sender(send: Callable[[], None]) -> None:
    """Set the function that `heartbeat` calls to send this process's heartbeats."""
    global _send
    _send = send


def heartbeat() -> None:
    """Send a heartbeat, at most once every `INTERVAL` seconds. Outside a worker this does nothing."""
    global _last
    if _send is not None and time.monotonic() - _last > INTERVAL:
        _last = time.monotonic()
        _send()
