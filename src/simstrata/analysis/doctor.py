"""`doctor`: checking that this installation works."""

import platform
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from simstrata.runs.progress import Progress, prepare_renderer, silent


@dataclass(frozen=True)
class CheckResult:
    """The result of one installation check."""

    name: str
    ok: bool
    detail: str


def diagnose(progress: Progress = silent) -> list[CheckResult]:
    """Test each physics engine, the renderer and video encoding on this machine.

    Args:
        progress: A callback for progress reports.

    Returns:
        One result per check. A check that fails is reported here, not raised.
    """
    # Each check imports what it needs, so a broken package fails only its own.
    checks: dict[str, Callable[[], str]] = {
        "platform": _platform,
        "packages": _packages,
        "kernel cache": _kernel_cache,
        "renderer": lambda: _renderer(progress),
        "gpu": _gpu,
        "video": _video,
        "physics": _physics,
        "sapien": partial(_other_engine, "sapien"),
        "ovphysx": partial(_other_engine, "ovphysx"),
        "Isaac Sim": _isaac,
    }
    findings = []
    for name, check in checks.items():
        try:
            findings.append(CheckResult(name, True, check()))
        except Exception as error:
            findings.append(CheckResult(name, False, str(error) or type(error).__name__))
    return findings


def _platform() -> str:
    from simstrata.runs.workers.pool import usable_cores

    cores = usable_cores()
    return f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {cores} cores"


def _packages() -> str:
    from simstrata.runs.storage.job import versions

    return ", ".join(f"{name} {release}" for name, release in versions().items())


def _kernel_cache() -> str:
    from simstrata.render.cpu.jit import cache_folder

    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        advice = "Set SIMSTRATA_CACHE to a folder that is, or the renderer may be compiled at every start"
        raise RuntimeError(f"{cache_folder()} is not writable ({error.strerror}). {advice}.") from error
    return str(cache_folder())


def _renderer(progress: Progress) -> str:
    from llvmlite import binding

    from simstrata.render.cpu.warmup import render_ball

    prepare_renderer(progress)
    depth = render_ball().entity_depths["ball"]
    measured = depth.pixels[8 - depth.y, 8 - depth.x]
    if abs(measured - 2) > 1e-5:
        raise RuntimeError(f"A surface 2 m away was drawn at {measured} m.")
    features = binding.get_host_cpu_features()
    vectors = next((name for name in ("avx2", "avx", "neon", "sse4.2") if features.get(name)), "generic")
    return f"cpu, compiled for {binding.get_host_cpu_name()} ({vectors}); needs no GPU, GL or display"


def _gpu() -> str:
    from simstrata.render.recommendation import choose_renderer
    from simstrata.runs.workers.pool import usable_cores

    renderer, reason = choose_renderer(usable_cores())
    advice = "give --renderer gl to render faster" if renderer == "gl" else "keep the default renderer, cpu"
    return f"{advice}: {reason}"


def _video() -> str:
    import numpy as np

    from simstrata.episodes.video_reader import VideoReader
    from simstrata.episodes.video_writer import VideoWriter
    from simstrata.render import Patch

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "test.mp4"
        with closing(VideoWriter(path, 16, 16, Fraction(30))) as writer:
            writer.add(Patch(0, 0, np.full((16, 16), 0x3264C8, dtype=np.int32)))
        with closing(VideoReader(path)) as reader:
            color = reader.read(0)[8, 8].astype(int)
    if np.abs(color - (0xC8, 0x64, 0x32)).max() > 3:
        raise RuntimeError(f"The colour (200, 100, 50) came back as {tuple(color.tolist())}.")
    return "H.264 is written and read back"


def _physics(backend: str = "mujoco") -> str:
    from simstrata.assets.mjcf.version import can_build_worlds
    from simstrata.runs.attempt import build_world, simulate_attempt
    from simstrata.tasks.pick_cube import PickCube

    if not can_build_worlds():
        return "this MuJoCo can be drawn and recorded, but is too old for simstrata's own tasks"
    task = PickCube()
    rollout = simulate_attempt(task, build_world(task, 0, 0).compile(), 0, 0, backend)
    if rollout.rejection:
        raise RuntimeError(f"The Panda did not pick up the cube: {rollout.rejection}")
    return f"{backend}: the Panda picked up the cube in {len(rollout.recording)} rows"


def _other_engine(name: str) -> str:
    return _physics(name) if find_spec(name) else f'not installed; it is the extra ".[{name}]"'


def _isaac() -> str:
    from simstrata.formats.isaac_launcher import PYTHONS, find_python

    if python := find_python():
        return f"exported stages would be opened with {' '.join(python)}, which was not run"
    return f"neither {' nor '.join(PYTHONS)} is set; only the launcher of exported stages needs one"
