"""The choice of the renderer that `doctor` recommends for this machine."""

import json
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

PROBE_SECONDS = 180
"""The timeout of the GPU benchmark, which may have to compile the CPU renderer first."""


class RendererChoice(NamedTuple):
    """A recommended renderer and the reason for it."""

    renderer: str
    reason: str


def has_gpu(devices: Path = Path("/dev")) -> bool:
    """Return whether this machine has a GPU device file."""
    return any(any(devices.glob(pattern)) for pattern in ("nvidia[0-9]*", "dri/renderD*", "dxg"))


def choose_renderer(workers: int) -> RendererChoice:
    """Recommend `gl` if a hardware GPU serves this many workers faster than their cores do, else `cpu`."""
    if find_spec("moderngl") is None:
        return RendererChoice("cpu", 'the extra ".[gl]" is not installed')
    if not has_gpu():
        return RendererChoice("cpu", "this machine has no GPU")
    found = _probed()
    if "problem" in found:
        return RendererChoice("cpu", found["problem"].rstrip("."))
    times = f"{found['device']} takes {found['gl']:.1f} ms a frame, and a core {found['cpu']:.1f} ms"
    # Workers share the GPU, and spend about as long writing a frame as a core spends rendering it.
    if found["gl"] * max(workers / 2, 1) < found["cpu"]:
        return RendererChoice("gl", times)
    return RendererChoice("cpu", f"{times}, so with {workers} workers the cores are faster")


@cache
def _probed() -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "simstrata.render.gl.probe"]
    try:
        ran = subprocess.run(command, capture_output=True, text=True, timeout=PROBE_SECONDS, check=True)
        return dict(json.loads(ran.stdout.splitlines()[-1]))
    except (subprocess.SubprocessError, ValueError, IndexError) as error:
        return {
            "problem": f"trying the GPU failed ({type(error).__name__}); `{' '.join(command[2:])}` shows why"
        }
