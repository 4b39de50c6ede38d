"""`collect`: attempts until a run has its episodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from simstrata.engines import ENGINES
from simstrata.episodes import layout
from simstrata.errors import InputError, SimstrataError, unknown
from simstrata.rollout import Task
from simstrata.runs.attempt import Outcome, build_world, run_attempt
from simstrata.runs.config import merged
from simstrata.runs.contact_sheet import write_contact_sheet
from simstrata.runs.folder import RunFolder, run_path
from simstrata.runs.job import CollectSettings, Job, assets_digest, gather, parse, task_digest, versions
from simstrata.runs.ledger import Ledger, Summary
from simstrata.runs.pictures import Pictures
from simstrata.runs.progress import Progress, prepare_renderer, silent
from simstrata.runs.workers import Workers, start_workers
from simstrata.tasks import TASKS, find_task


def collect(
    task: str | Task | None = None,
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
    `Summary.ok`.

    Args:
        task: A task's name, or a `Task`.
        episodes: How many to keep.
        out: The folder in which the run's own folder is made.
        config: A YAML or JSON file of settings. Arguments win over it.
        overrides: "key=value" strings, as for `--set`. They win over arguments.
        progress: Called as work is done.
        **settings: `seed`, `workers`, `backend`, `max_attempts`, `resolution`, `cameras`, `camera`, `layers`,
            `stride`, `render`, `renderer`, `name`, `keep_failures` and the task's `options`.
    """
    arguments = {"task": task, "episodes": episodes, "out": out} | settings
    if isinstance(task, Task):
        arguments = merged({"options": task.model_dump()}, arguments | {"task": task.name})
    given = gather(CollectSettings, config, arguments, overrides)
    if "task" not in given:
        raise InputError(f"Say which task to collect. Choices: {', '.join(TASKS)}.")
    wanted = parse(CollectSettings, given)
    kind = type(task) if isinstance(task, Task) else find_task(wanted.task)
    chosen = parse(kind, wanted.options, f"{kind.name} option")
    path = run_path(wanted.out, kind.name.replace("/", "_") if wanted.name is None else wanted.name)
    job = _resolve(wanted, chosen)

    with RunFolder.locked(path) as folder:
        folder.claim(job)
        ledger = Ledger(path, job.seed)
        try:
            _fill(folder, ledger, job, chosen, wanted, progress)
        finally:
            summary = ledger.write_summary(wanted.episodes)
        return replace(summary, contact_sheet=write_contact_sheet(path))


def _resolve(wanted: CollectSettings, task: Task) -> Job:
    """Check the settings against the task's first world, before anything is written."""
    if wanted.backend not in ENGINES:
        raise unknown("backend", wanted.backend, ENGINES)
    if wanted.max_attempts is not None and wanted.max_attempts < wanted.episodes:
        raise InputError(
            f"{wanted.max_attempts} attempts cannot give {wanted.episodes} episodes. Raise --max-attempts."
        )
    scene = build_world(task, wanted.seed, 0).compile().scene
    pictures = Pictures(**{name: getattr(wanted, name) for name in Pictures.model_fields})
    pictures = pictures.with_cameras(scene, task.cameras)
    pictures.shots(scene)
    return Job(
        task=task.name,
        options=task.model_dump(mode="json"),
        seed=wanted.seed,
        backend=wanted.backend,
        render=wanted.render,
        pictures=pictures,
        keep_failures=wanted.keep_failures,
        versions=versions(),
        task_sha256=task_digest(task),
        assets_sha256=assets_digest(scene),
    )


def _fill(
    folder: RunFolder, ledger: Ledger, job: Job, task: Task, wanted: CollectSettings, progress: Progress
) -> None:
    missing = wanted.episodes - sum(number < wanted.episodes for number in ledger.kept)
    if not missing:
        return
    if job.render:
        prepare_renderer(progress)
    attempts = ledger.open_attempts(wanted.max_attempts or 4 * wanted.episodes)
    workers: Workers[Outcome]
    with start_workers(min(wanted.workers, missing)) as workers:
        while True:
            progress("Collecting episodes", wanted.episodes - missing, wanted.episodes)
            while (
                workers.has_room and len(workers) < missing and (attempt := next(attempts, None)) is not None
            ):
                workers.put(partial(run_attempt, job, task, attempt, folder.new_stage(), folder.assets))
            if not workers:
                return
            missing -= _settle(folder, ledger, workers.take())


def _settle(folder: RunFolder, ledger: Ledger, outcome: Outcome) -> bool:
    """Commit an attempt's outcome, and say whether it was kept."""
    number = ledger.number(outcome.attempt)
    if outcome.rejection is None:
        assert outcome.staged is not None
        folder.publish(outcome.staged, layout.episode_name(number))
        ledger.kept.add(number)
        return True
    if number < max(ledger.kept, default=0):
        raise SimstrataError(
            f"{layout.episode_name(number)} is missing from {folder.path} and cannot be made again here: "
            f"its attempt now fails ({outcome.rejection})."
        )
    if outcome.staged is not None:
        folder.publish(outcome.staged, f"{layout.REJECTED}/attempt_{outcome.attempt:06d}")
    ledger.reject(outcome.attempt, outcome.rejection)
    return False
