"""`make bench-policies`: whether the data trains a policy. It needs torch."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Literal

os.environ["MUJOCO_GL"] = "disable"
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import tyro

import simstrata
from benchmarks.sources import imperfect_sources
from benchmarks.timing import machine
from examples.behaviour_cloning import Policy, train

NOISE = 0.05
"""MimicGen's."""
Experiment = Literal["sources", "generated", "images"]


def sources(folder: Path) -> Path:
    return imperfect_sources("stack_d0", folder)


def generated(folder: Path) -> Path:
    return simstrata.mimic(sources(folder), 1000, folder, noise=NOISE, render=False, workers=0).path


def images(folder: Path) -> Path:
    settings = {"cameras": "wrist", "resolution": "64x64", "layers": "rgb", "stride": 3}
    return simstrata.collect("pick_cube", 200, folder, workers=0, **settings).path


EXPERIMENTS: dict[Experiment, tuple[Callable[[Path], Path], str, int, float]] = {
    "sources": (sources, "stack_d0", 5_000, 20.0),
    "generated": (generated, "stack_d0", 5_000, 20.0),
    "images": (images, "pick_cube", 2_500, 10.0),
}
"""How the episodes are made, the task, the steps of training, and the seconds that a trial may last."""


def run(name: Experiment, folder: Path, trials: int, seed: int) -> None:
    make, task, steps, seconds = EXPERIMENTS[name]
    times = [time.process_time()]
    dataset = folder / f"{name}_lerobot"
    checkpoint = folder / f"{name}.pt"
    options = {"controller": "eef", "fps": 10, "object_poses": name != "images", "overwrite": True}
    exported = simstrata.export(make(folder), "lerobot", dataset, workers=0, **options)
    times.append(time.process_time())
    train(dataset, checkpoint, steps)
    times.append(time.process_time())
    result = simstrata.evaluate(
        Policy(checkpoint), task, trials, seed=seed, like=dataset, max_seconds=seconds
    )
    times.append(time.process_time())
    data, training, evaluation = (after - before for before, after in pairwise(times))
    print(f"{task}, {name}: {exported.n_episodes} episodes, {exported.n_frames} frames, {steps} steps")
    print(f"  success {result.success}; {dict(Counter(trial.stage for trial in result.trials))}")
    print(f"  CPU seconds: data {data:.0f}, training {training:.0f}, evaluation {evaluation:.0f}", flush=True)


def main(
    experiments: tuple[Experiment, ...] = tuple(EXPERIMENTS),
    trials: int = 100,
    seed: int = 0,
    folder: Path | None = None,
) -> None:
    """All on one core. A `folder` keeps the episodes for the next time, and the checkpoints."""
    print(f"{machine()}; trials 0 to {trials - 1} of seed {seed}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in experiments:
            run(name, folder or Path(temporary), trials, seed)


if __name__ == "__main__":
    tyro.cli(main)
