"""`make bench`, third part: a Carter's camera in the warehouse, beside MuJoCo's stripped passes."""

import os
import statistics
import tempfile
from contextlib import closing
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import tyro

from benchmarks.baseline import TWO_PASSES, MujocoLayers  # It must choose MuJoCo's GL.

# isort: split
import simstrata
from benchmarks.timing import cpu_seconds, machine
from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.runs.attempt import build_world
from simstrata.tasks import find_task

LAYERS = ("composite", "depth", "ids", "normals")


def spaced(episode: simstrata.Episode, count: int) -> list[int]:
    return ((np.arange(count) + 0.5) * len(episode) / count).astype(int).tolist()


def ours(episode: simstrata.Episode, frames: int) -> float:
    """CPU ms a frame. A new renderer and its first frame are charged, spread over the episode's rows."""
    scene = episode.scene
    poses = [episode.link_poses(t) for t in (0, *spaced(episode, frames))]
    renderers = []
    setting_up = cpu_seconds(lambda: renderers.append(CpuRenderer(scene)))
    first, *rest = (
        cpu_seconds(partial(renderers[0].render, p, scene.camera("front"), LAYERS)) for p in poses
    )
    return 1000 * (statistics.mean(rest) + (setting_up + first) / len(episode))


def theirs(episode: simstrata.Episode, frames: int) -> float:
    """Likewise, but loading, posing and the first frame are free."""
    meta = episode.meta
    spent = []
    world = build_world(find_task(meta["task"])(**meta["options"]), meta["seed"], meta["attempt"])
    with closing(MujocoLayers(world, episode.scene.camera("front"), stripped=True)) as layers:
        for row in (0, *spaced(episode, frames)):
            layers.pose(episode.engine_state(row))
            spent.append(cpu_seconds(partial(layers.draw, TWO_PASSES)))
    return 1000 * statistics.mean(spent[1:])


def main(racks: int = 100, episodes: int = 4, frames: int = 12) -> None:
    """Episodes take turns between the three measures, so that a noisy machine slows all."""
    with tempfile.TemporaryDirectory() as scratch:
        record = partial(simstrata.drive, "carter", episodes=episodes, out=scratch, render=False, workers=0)
        small, large = (
            simstrata.open_dataset(record(racks=n, name=str(n)).path) for n in (racks, 10 * racks)
        )
        for dataset in (small, large):
            ours(dataset[0], 1)
        times = [
            (theirs(a, frames), ours(a, frames), ours(b, frames)) for a, b in zip(small, large, strict=True)
        ]
        camera = small[0].scene.camera("front")
    baseline, few, many = np.mean(times, axis=0)
    print(f"{machine()}; {camera.width}×{camera.height}, CPU ms a frame")
    for label, value in {
        f"MuJoCo, stripped, colour, depth and ids, {racks} racks": baseline,
        f"simstrata, with shadows and normals, {racks} racks": few,
        f"simstrata, {10 * racks} racks": many,
        "stripped / simstrata": baseline / few,
        "cost of ten times the racks": many / few,
    }.items():
        print(f"  {label:56}{value:8.2f}")


if __name__ == "__main__":
    tyro.cli(main)
