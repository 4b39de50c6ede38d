"""Opening a page in the user's browser without exposing its token to the machine's other users."""

import html
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def has_desktop() -> bool:
    """Return whether a graphical browser can open. A text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys())


@contextmanager
def opened_in_browser(url: str) -> Iterator[None]:
    """Open `url` in the browser through a private redirect file, which lasts as long as the context.

    The URL is not passed as an argument, because any user can read a process's arguments.
    """
    with TemporaryDirectory(prefix="simstrata-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "open.html")
        file.touch(mode=0o600)
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()
        yield
