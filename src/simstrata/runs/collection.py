"""`collect`: from what the user asks for to a run of a task's scripted episodes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simstrata.engines import check_engine, choose_engine
from simstrata.episodes import layout
from simstrata.errors import InputError
from simstrata.formats.options import format_name
from simstrata.randomising.settings import extra_objects
from simstrata.render.registry import AUTO, resolve_renderer, usable_renderer
from simstrata.rollout import Task
from simstrata.runs.attempt import Driving
from simstrata.runs.exporting import export_run
from simstrata.runs.filling import Order, fill_run
from simstrata.runs.folder import read_job, run_path
from simstrata.runs.job import Collected, Job, task_digest, versions
from simstrata.runs.ledger import Summary
from simstrata.runs.pictures import Pictures
from simstrata.runs.pools import open_pool
from simstrata.runs.progress import Progress, silent
from simstrata.runs.settings import CollectSettings, gather_with_task, make_task, overlaid, parse
from simstrata.runs.supplies import (
    check_annotated,
    check_gates,
    first_randomised,
    first_world,
    supply,
    task_code,
    world_digests,
)
from simstrata.tasks import find_task, task_names
from simstrata.tasks.families import FAMILIES


@dataclass(frozen=True)
class Request:
    """Settings and a task that have been checked, as far as can be done without building a world."""

    settings: CollectSettings
    task: Task
    path: Path


def collect(
    task: str | Path | Task | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> Summary:
    """Record episodes of a task into `out/<name>`, and render those that are kept.

    Calling it again goes on from the episodes that are there. Falling short is not an exception: see
    `Summary.ok` and `Summary.problem`.

    Args:
        task: A task's name, the path of a Python or YAML task, or a `Task`.
        episodes: How many to keep.
        out: The folder in which the run's own folder is made.
        config: A YAML or JSON file of settings. Arguments win over it.
        overrides: "key=value" strings, as for `--set`. They win over arguments.
        progress: Called as work is done.
        **settings: Of the run: `seed`, `backend`, `max_attempts`, `name`, `keep_failures`, `randomise`, and
            `export`: a format to write in the run's `exports` folder.
            Of the task: `task_dir`, `options`, `assets`, `fetch`, `perturb`, `safety`, `grasping_mode` and
            `grasps`.
            Of its pictures: `render`, `renderer`, `resolution`, `cameras`, `camera`, `layers`, `stride`,
            `sensors`, `sensor`, `effects` and `pathtrace`.
            Of the work: `cluster`, `timeout` and `workers`: by default one process for each core, and with
            0 none but this one.
    """
    arguments = {"task": task, "episodes": episodes, "out": out} | settings
    given, kind = gather_with_task(CollectSettings, config, arguments, overrides)
    export = given.pop("export", None)
    return carry_out(make_request(given, kind), export, progress)


def carry_out(
    request: Request,
    export: str | None,
    progress: Progress,
    driving: Callable[[Task], Driving] = lambda task: Driving(),
) -> Summary:
    """Fill the run, and then export it if a format is given."""
    format = None if export is None else format_name(str(export))
    with open_pool(request.settings, request.settings.episodes) as pool:
        summary = fill_run(make_order(request, progress, driving), pool, progress)
    if format is None or not summary.n_success:
        return summary
    return replace(summary, export=export_run(summary.path, format, request.settings.workers, progress))


def make_request(given: Mapping[str, Any], kind: type[Task] | None = None, suffix: str = "") -> Request:
    """`suffix` goes after the task's name in that of the run's folder."""
    if "task_dir" in given:
        if "task" in given:
            raise InputError("Give --task or --task-dir, not both.")
        folder = Path(given["task_dir"]).expanduser().absolute()
        given = {key: value for key, value in given.items() if key != "task_dir"} | {"task": f"{folder}/"}
    if "task" not in given:
        raise InputError(f"Say which task to collect. Choices: {', '.join(task_names())}.")
    wanted = parse(CollectSettings, given)
    wanted = wanted.model_copy(update={"backend": choose_engine(wanted.backend)})
    if wanted.max_attempts is not None and wanted.max_attempts < wanted.episodes:
        raise InputError(
            f"{wanted.max_attempts} attempts cannot give {wanted.episodes} episodes. Raise --max-attempts."
        )
    kind = kind or find_task(wanted.task)
    if wanted.perturb and "perturb" not in kind.model_fields:
        raise InputError(f"{kind.name} has no perturbations. These families have: {', '.join(FAMILIES)}.")
    options = overlaid(
        wanted.options, {name: getattr(wanted, name) for name in (*Task.model_fields, "perturb")}
    )
    task = make_task(kind, options)
    path = run_path(wanted.out, task.run_name + suffix if wanted.name is None else wanted.name)
    return Request(wanted, task, path)


def _renderer(request: Request) -> str:
    """Unless one is named, a run keeps its own, and a new one that is drawn here gets the faster."""
    wanted = request.settings
    if "renderer" in wanted.model_fields_set and wanted.renderer != AUTO:
        return usable_renderer(wanted.renderer) if wanted.render and not wanted.cluster else wanted.renderer
    if os.path.isfile(request.path / layout.JOB):  # noqa: PTH113 - never raises
        job = read_job(request.path)
        return (job.collected or job).pictures.renderer
    workers = wanted.local_count(wanted.episodes)
    return resolve_renderer(AUTO, workers) if wanted.render and not wanted.cluster else "cpu"


def make_order(
    request: Request, progress: Progress = silent, driving: Callable[[Task], Driving] = lambda task: Driving()
) -> Order:
    """Check the settings against the task's first world, before anything is written.

    Loading a world takes seconds. So a run that already has these settings goes on at once, and leaves the
    check of its world to the workers, who load it anyway.
    """
    wanted, others = request.settings, extra_objects(request.settings.randomise)
    with task_code(request.task):
        task = supply(request.task, wanted.fetch, progress, others)
    pictures = Pictures(**{name: getattr(wanted, name) for name in Pictures.model_fields})
    if "layers" not in wanted.model_fields_set:
        pictures = pictures.changed(layers=task.layers)
    pictures, driver = pictures.changed(renderer=_renderer(request)), driving(task)
    if "stride" not in wanted.model_fields_set:
        pictures = pictures.changed(stride=task.stride)
    pictures = pictures.changed(sensors=pictures.sensors or task.sensors or None)
    settings = {
        "task": task.name,
        "options": task.model_dump(mode="json"),
        "driver": driver.name,
        "driver_settings": driver.settings,
        "seed": wanted.seed,
        "backend": wanted.backend,
        "render": wanted.render,
        "randomise": wanted.randomise,
        "keep_failures": wanted.keep_failures,
        "versions": versions(wanted.backend),
        "task_sha256": task_digest(task),
        "rendered_from": None,
    }
    limits = (wanted.episodes, wanted.max_attempts or 4 * wanted.episodes)
    if os.path.isfile(request.path / layout.JOB):  # noqa: PTH113 - never raises
        job = read_job(request.path)
        asked = Collected(
            render=wanted.render, pictures=pictures.changed(cameras=pictures.cameras or task.cameras)
        )
        if (
            asked == job.collected
        ):  # `render` has changed the run since, and new episodes must be like the rest.
            asked = Collected(render=job.render, pictures=job.pictures)
        if job == job.changed(**settings | dict(asked)):
            return Order(
                request.path, job, task, *limits, driver.make, world_checked=False, stage=driver.stage
            )
    world = first_world(task, wanted.seed)
    check_engine(wanted.backend, world)
    pictures = pictures.with_cameras(world.scene, task.cameras)
    pictures.shots(world.scene)
    pictures.readers(world.scene)
    pictures.check_environment()
    watched = world
    if wanted.randomise:
        watched = first_randomised(task, wanted.randomise, pictures, wanted.seed, wanted.backend, driver.make)
    check_gates(task, watched)
    if task.grasps == "annotated" and driver.name == "script":
        check_annotated(task, watched, wanted.seed, wanted.backend)
    job = Job.model_validate(settings | world_digests(task, world, others) | {"pictures": pictures})
    return Order(request.path, job, task, *limits, driver.make, stage=driver.stage)
