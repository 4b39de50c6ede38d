"""One attempt, from its seed to a staged episode."""

import errno
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from simstrata.drivers.scripted import ScriptedDriver, variations
from simstrata.episodes import layout
from simstrata.episodes.meta import Origin
from simstrata.episodes.recording import Recording
from simstrata.episodes.writer import write_episode
from simstrata.errors import SimstrataError
from simstrata.gates import Rejection
from simstrata.motion.annotated import GRASPS
from simstrata.pulse import pulse
from simstrata.randomising.distractors import NoRoomError
from simstrata.randomising.settings import Randomise
from simstrata.randomising.wording import reworded
from simstrata.randomising.worlds import draw_world
from simstrata.rollout import Command, Driver, Rollout, Simulation, Task, roll_out
from simstrata.runs.folder import Staging
from simstrata.runs.job import Job
from simstrata.runs.starts import Starts, start_poses
from simstrata.runs.varying import in_look, keep_plain_scene, randomising_key, with_values
from simstrata.world import CompiledWorld, World
from simstrata.world.assisted_grasp import assist_grasps

COLLECTION_STREAM, EVALUATION_STREAM = 0, 1
"""No seed gives a world of one stream in the other."""
_WORLD, _DRIVER = 0, 1

ERROR = "error"
"""The cause of an attempt that raised, or that lost its workers, as against one that a gate rejected."""

DriverMaker: TypeAlias = Callable[[Task, Simulation, np.random.Generator, int], Driver]
"""Makes the driver of the attempt with that number. It is pickled for workers, and takes all its randomness
from the generator."""
Roller: TypeAlias = Callable[[Task, Simulation, Driver], Rollout]
"""`roll_out`, or something that calls it and has more to say."""


@dataclass(frozen=True)
class Outcome:
    rejection: Rejection | None
    staged: Path | None = None
    """Its episode, if one was written."""
    starts: Starts = field(default_factory=dict)
    trace: str = ""
    """The traceback of an error."""
    read: frozenset[Path] = frozenset()
    """The user's files that the task has read."""


def _generator(
    task: Task, seed: int, attempt: int, purpose: int, stream: int = COLLECTION_STREAM
) -> np.random.Generator:
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(stream, attempt, purpose + 256 * task.stream))
    )


def driver_generator(task: Task, seed: int, attempt: int) -> np.random.Generator:
    return _generator(task, seed, attempt, _DRIVER)


def build_world(task: Task, seed: int, attempt: int, stream: int = COLLECTION_STREAM) -> World:
    """An attempt's world, before it is compiled."""
    world = task.build(_generator(task, seed, attempt, _WORLD, stream))
    if task.grasping_mode != "physical":
        assist_grasps(world, sticky=task.grasping_mode == "sticky")
    if task.grasps != "all":
        world.details[GRASPS] = task.grasps
    return world


def scripted(task: Task, simulation: Simulation, rng: np.random.Generator, attempt: int) -> Driver:
    """The task's own expert."""
    return task.driver(simulation, rng) or ScriptedDriver(
        simulation, task.script(simulation, rng), rng, attempt
    )


@dataclass(frozen=True)
class Driving:
    """What drives a run."""

    name: str = "script"
    make: DriverMaker = scripted
    settings: dict[str, Any] | None = None
    """All that its actions depend on besides the task, as plain data for the job."""
    stage: str | None = None
    """What to call its attempts in progress reports."""


@dataclass(frozen=True)
class _Pulsing:
    driver: Driver

    def act(self) -> Command | None:
        pulse()
        return self.driver.act()


def record(
    task: Task,
    world: CompiledWorld,
    seed: int,
    attempt: int,
    backend: str = "mujoco",
    make_driver: DriverMaker = scripted,
    roll: Roller = roll_out,
) -> Rollout:
    """Run an attempt and judge it, without writing anything."""
    simulation = Simulation(world, task.fps, backend)
    driver = make_driver(task, simulation, _generator(task, seed, attempt, _DRIVER), attempt)
    return roll(task, simulation, _Pulsing(driver))


def draw_attempt(
    task: Task,
    settings: Randomise | None,
    seed: int,
    attempt: int,
    backend: str = "mujoco",
    stream: int = COLLECTION_STREAM,
    make_driver: DriverMaker = scripted,
) -> tuple[CompiledWorld, str, dict[str, Any]]:
    """An attempt's world and prompt under all but the visual settings, and by kind what was drawn."""
    built, key = build_world(task, seed, attempt, stream), randomising_key(task.name, seed, attempt, stream)

    def rehearse(world: CompiledWorld) -> Recording:
        # The user's clauses may name the distractors, which are not there yet.
        return record(
            task.model_copy(update={"safety": ()}), world, seed, attempt, backend, make_driver
        ).recording

    world, values = draw_world(task, built, settings, key, rehearse) if settings else (built.compile(), {})
    prompt = task.prompt(world)
    if settings and settings.prompt:
        values["prompt"] = {"original": prompt}
        prompt = reworded(prompt, world, settings.prompt, settings.generator(key, "prompt"))
    return world, prompt, values


def run_attempt(
    job: Job, task: Task, make_driver: DriverMaker, staging: Staging, attempt: int, roll: Roller = roll_out
) -> Outcome:
    """Record an attempt and, if it is kept, render it into a new stage.

    A fault of the attempt's own is its outcome. A fault of the disk is raised, since it must not change which
    attempts a dataset is made of.
    """
    stage, starts, writing = staging.new(), {}, False
    try:
        world, prompt, values = draw_attempt(
            task, job.randomise, job.seed, attempt, job.backend, make_driver=make_driver
        )
        starts = start_poses(world.scene)
        rollout = record(task, world, job.seed, attempt, job.backend, make_driver, roll)
        rejection = rollout.rejection
        if rejection and not job.keep_failures:
            return Outcome(rejection, None, starts)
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
            safety=tuple(rollout.verdicts),
            details=world.details | rollout.details | {"variation": variations(rollout.recording)},
        )
        shots = job.pictures.shots(world.scene, render=job.render and not rejection)
        shown, origin, seen = in_look(rollout.recording, with_values(origin, values), shots, job.randomise)
        assets, writing = ("../../" if rejection else "../") + layout.ASSETS, True
        sensors = job.pictures.readers(world.scene) if job.render and not rejection else []
        keep_plain_scene(rollout.recording, shown, stage, staging.assets)
        write_episode(
            stage, staging.assets, shown, origin, seen, job.pictures.renderer, assets, pulse, sensors
        )
    except NoRoomError as error:
        return Outcome(Rejection("no room", str(error)))
    except Exception as error:
        if isinstance(error, OSError) and (writing or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise
        return Outcome(Rejection(ERROR, describe_error(error)), None, starts, traceback.format_exc())
    return Outcome(rejection, stage, starts)


def describe_error(error: Exception) -> str:
    """An exception in one line, with the place that raised it unless it was worded for users."""
    if isinstance(error, SimstrataError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} at {Path(place.filename).name}:{place.lineno}"
