"""`make bench-teleop`: the real command, with both views sent to a stand-in for the page, and then killed."""

import io
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tyro
from PIL import Image
from websockets.sync.client import ClientConnection, connect

from benchmarks.timing import machine

CASES = {
    "keyboard, pick_cube": "--task pick_cube",
    "likewise, while the last episode renders": "--task pick_cube",
    "keyboard, clutter_pickup": "--task clutter_pickup/task_0000",
    "mock leader, mirrored onto the SO-101": "--task cube_to_box --device so101",
    "mock leader, through IK onto the Panda": "--task pick_cube --device so101",
}
KEYS = ("ArrowLeft", "KeyH", "ArrowRight", "KeyY")


@contextmanager
def command(arguments: str, word: str) -> Iterator[tuple["subprocess.Popen[str]", str]]:
    """Gives the process, and the address on the line that starts with `word`."""
    line = [sys.executable, "-m", "simstrata", "teleop", *arguments.split(), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = next(text for text in process.stdout or () if text.startswith(word))
            yield process, next(part for part in said.split() if ":" in part)
        finally:
            process.kill()


def watch(socket: ClientConnection) -> tuple[dict[str, Any], bool]:
    """Do what the page does with one message, with some key held. Says whether it had both images."""
    data = socket.recv(120, decode=False)
    end = 4 + int.from_bytes(data[:4], "little")
    head = json.loads(data[4:end])
    for size in head["sizes"]:
        Image.open(io.BytesIO(data[end : (end := end + size)])).load()
    socket.send(json.dumps({"shown": True}))
    socket.send(json.dumps({"controls": {"keys": [KEYS[int(2 * time.monotonic()) % len(KEYS)]]}}))
    return head["message"], len(head["sizes"]) == 2


def record(socket: ClientConnection, pid: int, seconds: float, attempt: int) -> list[tuple[float, ...]]:
    """Start a take, and note each pair of images after its first second.

    Each has its time, its row, the CPU seconds of the loop's thread and of the rest, and the takes in store.
    """
    while (status := watch(socket)[0])["phase"] != "ready" or status["attempt"] != attempt:
        pass
    socket.send(json.dumps({"command": "start"}))
    began = math.inf
    seen = []
    while time.monotonic() < began + seconds:
        status, has_images = watch(socket)
        if status["row"] >= status["fps"] and has_images:
            began = min(began, time.monotonic())
            spent = {one.id: one.user_time + one.system_time for one in psutil.Process(pid).threads()}
            loop = spent[min(spent)]
            whole = sum(psutil.Process(pid).cpu_times()[:2])
            seen.append((time.monotonic(), status["row"], loop, whole - loop, status["saving"]))
    return seen


def measure(name: str, seconds: float) -> str:
    with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
        arguments = f"{CASES[name]} --out {out} --no-browser"
        if "so101" in arguments:
            arguments += f" --bridge {stack.enter_context(command('bridge --mock', 'Publishing'))[1]}"
        process, url = stack.enter_context(command(arguments, "Open"))
        socket = stack.enter_context(
            connect(url.replace("http", "ws").replace("/?", "/teleop?"), max_size=None)
        )
        seen = record(socket, process.pid, seconds, 0)
        if "renders" in name:
            for word in ("succeed", "keep"):
                socket.send(json.dumps({"command": word}))
            seen = [note for note in record(socket, process.pid, seconds, 1) if note[-1]]
        killed = time.time()
        process.kill()
        process.wait()
        lost = max(killed - max(Path(out).glob("*/.takes/*")).stat().st_mtime, 0)
    span, rows, loop, rest, _ = np.subtract(seen[-1], seen[0])
    frames = len(seen) - 1
    figures = (rows / span, frames / span, 1000 * loop / rows, 1000 * rest / frames, 1000 * lost)
    return f"{name:42}" + "".join(f"{figure:16.1f}" for figure in figures)


def main(seconds: float = 8.0) -> None:
    heads = ("rows/s", "frames/s", "CPU ms a row", "CPU ms a frame", "kill lost ms")
    print(f"{machine()}\n{'':42}" + "".join(f"{head:>16}" for head in heads))
    for name in CASES:
        print(measure(name, seconds), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
