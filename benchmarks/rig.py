"""`make bench`, second part: the five-camera rig beside five of MuJoCo's stripped colour passes."""

import os
import statistics
import tempfile
from contextlib import closing
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import tyro

from benchmarks.baseline import NINE_PASSES, MujocoLayers  # It must choose MuJoCo's GL.

# isort: split
import simstrata
from benchmarks.timing import cpu_seconds, machine
from simstrata.runs.attempt import build_world
from simstrata.tasks import find_task


def baseline(episode: simstrata.Episode, frames: int) -> float:
    """CPU seconds for one row of all cameras. Posing the model and the first frame are not charged."""
    world = build_world(find_task(episode.meta["task"])(), 0, episode.meta["attempt"])
    rows = ((np.arange(frames) + 0.5) * len(episode) / frames).astype(int)
    total = 0.0
    for shot in episode.stored.meta.cameras.values():
        with closing(MujocoLayers(world, shot.camera, stripped=True)) as layers:
            spent = []
            for row in (0, *rows):
                layers.pose(episode.engine_state(row))
                spent.append(cpu_seconds(partial(layers.draw, NINE_PASSES[:1])))
        total += statistics.mean(spent[1:])
    return total


def main(task: str = "clutter_pickup/task_0000", rounds: int = 3) -> None:
    """Each round collects two episodes, in a process that has collected before, and then times MuJoCo."""
    ours = []
    theirs = []
    with tempfile.TemporaryDirectory() as scratch:
        first = simstrata.open_dataset(simstrata.collect(task, 1, scratch, workers=0).path)[0]
        for i in range(rounds):
            spent = cpu_seconds(partial(simstrata.collect, task, 2, scratch, name=str(i), workers=0))
            ours.append(1000 * spent / sum(map(len, simstrata.open_dataset(f"{scratch}/{i}"))))
            theirs.append(1000 * baseline(first, 12))
    a = statistics.median(theirs)
    b = statistics.median(ours)
    print(f"{machine()}; {task}, {len(first.cameras)} cameras, CPU ms a row")
    print(f"  MuJoCo, a stripped colour pass each {a:8.2f}\n  simstrata, all of collect           {b:8.2f}")
    print(f"  ratio                               {a / b:8.2f}")


if __name__ == "__main__":
    tyro.cli(main)
