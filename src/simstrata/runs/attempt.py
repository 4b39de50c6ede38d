"""One attempt, from its seed to a staged episode."""

import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from simstrata.drivers.scripted import ScriptedDriver
from simstrata.episodes import layout
from simstrata.episodes.meta import Origin
from simstrata.episodes.writer import write_episode
from simstrata.errors import SimstrataError
from simstrata.gates import Rejection
from simstrata.rollout import Rollout, Simulation, Task, roll_out
from simstrata.runs.job import Job
from simstrata.world import CompiledWorld, World

COLLECTION_STREAM = 0
"""Seeds for any other purpose, such as evaluation, must come from another stream."""
_WORLD, _DRIVER = 0, 1


@dataclass(frozen=True)
class Outcome:
    attempt: int
    rejection: Rejection | None
    staged: Path | None
    """Its episode, if one was written."""


def _generator(seed: int, attempt: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(COLLECTION_STREAM, attempt, purpose))
    )


def build_world(task: Task, seed: int, attempt: int) -> World:
    """An attempt's world, before it is compiled."""
    return task.build(_generator(seed, attempt, _WORLD))


def record(task: Task, world: CompiledWorld, seed: int, attempt: int, backend: str = "mujoco") -> Rollout:
    """Run an attempt's script and judge it, without writing anything."""
    simulation = Simulation(world, task.fps, backend)
    script = task.script(simulation, _generator(seed, attempt, _DRIVER))
    return roll_out(task, simulation, ScriptedDriver(simulation, script))


def run_attempt(job: Job, task: Task, attempt: int, stage: Path, assets: Path) -> Outcome:
    """Record an attempt and, if it is kept, render it into `stage`."""
    try:
        world = build_world(task, job.seed, attempt).compile()
        rollout, prompt = record(task, world, job.seed, attempt, job.backend), task.prompt(world)
    except (SimstrataError, OSError):
        raise
    except Exception as error:  # A fault in one attempt's task code need not end the run.
        place = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"{type(error).__name__}: {error} at {Path(place.filename).name}:{place.lineno}"
        return Outcome(attempt, Rejection("error", detail), None)
    rejection = rollout.rejection
    if rejection and not job.keep_failures:
        return Outcome(attempt, rejection, None)
    origin = Origin(
        task=job.task,
        options=job.options,
        driver=job.driver,
        seed=job.seed,
        attempt=attempt,
        backend=job.backend,
        prompt=prompt,
        success=rejection is None,
        rejection=asdict(rejection) if rejection else None,
        versions=job.versions,
        asset_sources=world.sources,
    )
    shots = job.pictures.shots(world.scene, render=job.render and not rejection)
    up = "../../" if rejection else "../"
    write_episode(stage, assets, rollout.recording, origin, shots, job.pictures.renderer, up + layout.ASSETS)
    return Outcome(attempt, rejection, stage)
