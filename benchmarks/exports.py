"""`make bench-exports`: LeRobot export beside lerobot's own writer, its memory, and seeking in the loaders.

A frame is one row with the images of all five cameras. Everything runs on one core.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import numpy as np
import tyro

import simstrata
from benchmarks.timing import machine
from simstrata.episodes import layout
from simstrata.episodes.video_codec import GOP_SIZE
from simstrata.formats.common.video import encode
from tests.formats.loaders.asking import RELEASES, ask

SIDE = 256
DISTINCT = 3
CAMERAS = ["front", "side", "top", "wrist", "back"]
IMAGES = {
    "resolution": f"{SIDE}x{SIDE}",
    "layers": "rgb",
    "cameras": CAMERAS,
    "camera": {"back": {"position": [-0.5, 0.7, 1.5], "look_at": [0.4, 0, 0.9]}},
    "workers": 0,
}
INTERVALS = (2, 5, 10, 30)
_EXPORT = """
import pickle, sys, time
import simstrata
from simstrata.formats.lerobot import exporting

export, started, before = simstrata.export, time.perf_counter(), time.process_time()
frames = export(*sys.argv[1:], workers=0, overwrite=True).n_frames
times = time.process_time() - before, time.process_time(), time.perf_counter() - started
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
pickle.dump((frames, times, int(peak.split()[1]) / 1024), sys.stdout.buffer)
"""

Part = Literal["export", "writer", "seek"]


def repeated(run: Path, count: int) -> Path:
    """A run of `count` episodes, made of links to those of a short one. An export writes them all."""
    target = run.parent.with_name(f"{run.parent.name} x{count}")
    if not target.exists():
        episodes = list(layout.episodes_in(run).values())
        for number in range(count):
            shutil.copytree(
                episodes[number % len(episodes)], target / layout.episode_name(number), copy_function=os.link
            )
        shutil.copy(run / layout.JOB, target)
    return target


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.mp4")) / 1e6


def measure_export(run: Path, folder: Path, episodes: int) -> None:
    print("| Format | Episodes | Frames a CPU second | With Python's start | By the clock | Peak memory |")
    print("|---|---|---|---|---|---|")
    for format in RELEASES.values():
        for count in (episodes, 10 * episodes):
            command = [sys.executable, "-c", _EXPORT, repeated(run, count), format, folder / "timed"]
            frames, times, peak = pickle.loads(subprocess.check_output(command))
            rates = " | ".join(f"{frames / seconds:,.0f}" for seconds in times)
            print(f"| {format} | {count} | {rates} | {peak:.0f} MB |")
            shutil.rmtree(folder / "timed")


def measure_writer(run: Path, folder: Path, loaders: Path) -> None:
    episode = simstrata.open_dataset(run)[0]
    clips = {f"observation.images.{name}": episode.clip(name, 0, len(episode)) for name in CAMERAS}
    rows = {
        "observation.state": episode.state.astype(np.float32),
        "action": episode.actions.astype(np.float32),
    }
    rows["action_commanded"] = rows["action"]
    features = {key: {"dtype": "float32", "shape": (8,), "names": None} for key in rows}
    features |= {
        key: {"dtype": "video", "shape": (SIDE, SIDE, 3), "names": ["height", "width", "channels"]}
        for key in clips
    }
    request = {"fps": 30, "features": features, "episodes": [(episode.meta["prompt"], rows | clips)]}
    print(f"| Writer of the same {len(episode)} frames | Frames a CPU second | Videos |\n|---|---|---|")
    streaming = {"streaming_encoding": True, "encoder_drop_on_full": False}
    for release, name, options in (
        ("v2.1", "0.3.3", {}),
        ("v3", "0.7.1", {}),
        ("v3", "0.7.1, streaming", streaming),
    ):
        shutil.rmtree(root := folder / f"lerobot {name}", ignore_errors=True)
        (seconds,) = ask(loaders, release, "write", [request | options | {"root": str(root)}])
        print(f"| lerobot {name} | {len(episode) / seconds:,.0f} | {megabytes(root):.2f} MB |")
    (folder / "encoded").mkdir(exist_ok=True)
    started = time.process_time()
    for key, clip in clips.items():
        encode(clip, folder / f"encoded/{key}.mp4", (SIDE, SIDE), Fraction(30))
    rate = len(episode) / (time.process_time() - started)
    print(f"| simstrata, encoding again | {rate:,.0f} | {megabytes(folder / 'encoded'):.2f} MB |")


def measure_seeking(run: Path, folder: Path, loaders: Path, episodes: int, samples: int) -> None:
    sources = {}
    for interval in INTERVALS:
        with (
            patch("simstrata.episodes.video_codec.GOP_SIZE", interval),
            patch("simstrata.episodes.video_writer.GOP_SIZE", interval),
        ):
            (drawn,) = simstrata.rerender(
                run / layout.episode_name(0), folder / f"interval {interval}", workers=0
            )
        sources[f"keyframe every {interval}{' (the default)' * (interval == GOP_SIZE)}, 1 episode"] = (
            drawn.path
        )
    sources[f"the default, {10 * episodes} episodes"] = repeated(run, 10 * episodes)
    print("| Loader | Videos | Size | CPU ms for a random frame |\n|---|---|---|---|")
    for (release, format), version in zip(RELEASES.items(), ("0.3.3", "0.7.1"), strict=True):
        roots = {
            name: simstrata.export(path, format, folder / "seek" / name, overwrite=True).path
            for name, path in sources.items()
        }
        if (theirs := folder / f"lerobot {version}").exists():
            roots["lerobot's own AV1, 1 episode"] = theirs
        times = ask(loaders, release, "seek", {"roots": list(map(str, roots.values())), "samples": samples})
        for name, root in roots.items():
            each = ", ".join(
                f"{ms:.1f} {decoder}" for (own, decoder), ms in times.items() if own == str(root)
            )
            print(f"| {version} | {name} | {megabytes(root):.2f} MB | {each} |")
        shutil.rmtree(folder / "seek")


def main(
    loaders: Path = Path(".venv/loaders"),
    parts: tuple[Part, ...] = ("export", "writer", "seek"),
    episodes: int = 30,
    samples: int = 100,
    keep: Path | None = None,
) -> None:
    """Needs Linux.

    Args:
        loaders: The environments that `make test-all` builds.
        parts: What to measure.
        episodes: In the smaller export. The larger has ten times as many.
        samples: Random frames to load from each dataset.
        keep: A folder to work in, so that another call need not render again.
    """
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as temporary:
        folder = (keep or Path(temporary)).absolute()
        run = simstrata.collect("pick_cube", DISTINCT, folder / "runs", **IMAGES).path
        print(f"{machine()}. One core; a frame has {len(CAMERAS)} images of {SIDE}×{SIDE}.\n")
        measures = {
            "export": lambda: measure_export(run, folder, episodes),
            "writer": lambda: measure_writer(run, folder, loaders),
            "seek": lambda: measure_seeking(run, folder, loaders, episodes, samples),
        }
        for part in parts:
            measures[part]()
            print(flush=True)


if __name__ == "__main__":
    tyro.cli(main)
