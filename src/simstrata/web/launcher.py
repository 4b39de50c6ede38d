"""Opening a page in the user's browser without showing its token to the machine's other users."""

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
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys())


@contextmanager
def opened_in_browser(url: str) -> Iterator[None]:
    """Anyone can read a process's arguments, so the browser gets a private file that redirects to `url`."""
    with TemporaryDirectory(prefix="simstrata-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "open.html")
        file.touch(mode=0o600)
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()
        yield
