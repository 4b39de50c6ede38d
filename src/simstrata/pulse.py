"""How long work tells a worker's parent that it has not hung."""

import time
from collections.abc import Callable

INTERVAL = 0.1

_send: Callable[[], None] | None = None
_last = 0.0


def send_pulses(send: Callable[[], None]) -> None:
    global _send
    _send = send


def pulse() -> None:
    """Say that the present call is getting on. Outside a worker it does nothing."""
    global _last
    if _send is not None and time.monotonic() - _last > INTERVAL:
        _last = time.monotonic()
        _send()
