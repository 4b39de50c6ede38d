"""Real headless Chromium, for the tests of pages. They are slow tests."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

PATIENCE = 120
"""Seconds. Without a GPU, on a busy machine, a 3D view takes its time."""
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def chromium():
    names = os.environ.get("SIMSTRATA_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, (name and shutil.which(name) for name in names)), None)
    if path is None:
        pytest.skip("No Chromium is on PATH, and SIMSTRATA_TEST_BROWSER names none.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A Playwright page. The test fails if a script raises, or if anything is asked of another site."""
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(1000 * PATIENCE)
    faults = []

    def check(url):
        parts = urlsplit(url)
        if parts.scheme not in ("data", "blob") and parts.hostname not in ("localhost", "127.0.0.1"):
            faults.append(f"asked for {url}")

    context.on("request", lambda request: check(request.url))
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield context.new_page()
    context.close()
    assert not faults


def until(condition, page=None):
    """Wait for a condition, and give its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never came about."
        page.wait_for_timeout(50) if page else time.sleep(0.05)
    return value


@contextmanager
def serving(*arguments, **options):
    """Runs a command that opens a page, and gives the page's address. Ctrl-C must end it cleanly."""
    command = [sys.executable, "-m", "simstrata", *map(str, arguments), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            line = next((line for line in process.stdout if line.startswith("Open ")), None)
            assert line, "It ended without opening a page."
            yield line.split()[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def image_of(element):
    """(H, W, 3) int: a screenshot of a page or an element."""
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)
