"""`make bench-mobility`: how often each robot reaches its goal, and how fast that is recorded."""

import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ["MUJOCO_GL"] = "disable"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import tyro
from scipy.stats import binomtest

import simstrata
from benchmarks.timing import machine
from simstrata.assets.mobile.loader import BUILTIN_ROBOTS

_FIGURES = (
    "{reached:7}  {interval[0]:4.0%} to {interval[1]:4.0%}"
    "{metres:9.1f}{worst_miss:15.2f}{cpu:18.1f}{wall:6.1f}"
)


def measure(robot: str, attempts: int, out: Path, **settings: Any) -> dict[str, Any]:
    """Times are of the whole of `drive`, with its planning and its files, once the robot has been loaded."""
    settings |= {"robot": robot, "render": False, "workers": 0, "out": out}
    simstrata.drive(**settings, name="warm_up", distance=1)
    wall = time.monotonic()
    cpu = time.process_time()
    run = simstrata.drive(**settings, episodes=attempts, max_attempts=attempts, keep_failures=True).path
    wall = time.monotonic() - wall
    cpu = time.process_time() - cpu
    seconds = 0.0
    metres = 0.0
    misses = []
    for episode in map(simstrata.open_episode, [*run.glob("episode_*"), *run.glob("rejected/*")]):
        path = episode.meta["details"]["path"]
        seconds = seconds + episode.time[-1]
        metres += sum(map(math.dist, path, path[1:]))
        if episode.meta["success"] and set(episode.contacts()["entity_b"].to_pylist()) == {"floor"}:
            misses.append(math.dist(episode.pose(robot)[-1, :2], path[-1]))
    interval = binomtest(len(misses), attempts).proportion_ci(0.95, "wilson")
    return {
        "reached": len(misses),
        "interval": (interval.low, interval.high),
        "metres": metres / attempts,
        "worst_miss": max(misses, default=0.0),
        "cpu": seconds / cpu,
        "wall": seconds / wall,
        "failures": [failure["error"] for failure in json.loads((run / "failures.json").read_text())],
    }


def main(
    robots: tuple[str, ...] = BUILTIN_ROBOTS,
    scene: str = "warehouse",
    racks: int | None = None,
    attempts: int = 100,
    seed: int = 0,
) -> None:
    """Spot and H1 need their policies: `simstrata assets fetch spot-policy h1-policy`."""
    print(f"{machine()}; {scene}; attempts 0 to {attempts - 1} of seed {seed}")
    print("robot   reached  95% interval  path, m  worst miss, m  × real time: CPU  wall")
    for robot in robots:
        with tempfile.TemporaryDirectory() as out:
            try:
                result = measure(robot, attempts, Path(out), scene=scene, racks=racks, seed=seed)
            except simstrata.InputError as error:
                print(f"{robot}: not measured. {error}", file=sys.stderr)
                continue
        print(f"{robot:8}{_FIGURES.format(**result)}", *result["failures"], sep="\n    ", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
