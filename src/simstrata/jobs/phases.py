"""The steps of each phase of a job."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from simstrata.analysis.report.run_statistics import measure_run
from simstrata.episodes import layout
from simstrata.episodes.reader import open_episode
from simstrata.formats.common.options import ExportOptions
from simstrata.jobs import output_checks, preflight_checks, resources
from simstrata.jobs.job_file import JobFile
from simstrata.jobs.job_runs import EXPORTS, RENDERS, RUNS, JobRun
from simstrata.jobs.kinds import Export
from simstrata.jobs.scene_export import has_usd, write_scene
from simstrata.jobs.worklog import Phase, Worklog
from simstrata.rollout import Simulation
from simstrata.runs.export import update_export
from simstrata.runs.film import film
from simstrata.runs.fleet import robot_reports
from simstrata.runs.ledger import Summary
from simstrata.runs.progress import Progress, prepare_renderer
from simstrata.runs.rerender import rerender
from simstrata.runs.scheduler import fill_run
from simstrata.runs.task_setup import first_world, resolve_assets, wrap_task_errors
from simstrata.runs.workers.pool import WorkerPool, WorkerSettings, open_pool
from simstrata.tasks.fleet import Fleet
from simstrata.tasks.randomising.settings import extra_objects
from simstrata.utils.errors import SimstrataError
from simstrata.utils.outputs import MANIFEST_FOLDER
from simstrata.world import CompiledWorld

Step: TypeAlias = tuple[str, Callable[[], str]]
"""One step of a phase: its title, and a function that runs it and returns what it found."""

JOB = "job.yaml"
VIDEO = "video.mp4"
SCENE = "scene"
TRIAL = f"{MANIFEST_FOLDER}/trial"
TRIAL_RUNS, TRIAL_ATTEMPTS, TRIAL_SECONDS = 3, 20, 2.0
"""A trial's limits: the runs that get one episode, the attempts for each, and a fleet's seconds."""


class Phases:
    """A job's phases. Each public method yields one phase's steps; run each step before taking the next."""

    def __init__(self, file: JobFile, parts: list[JobRun], log: Worklog, progress: Progress) -> None:
        self._file = file
        self._job = file.job
        self._folder = file.folder
        self._parts = parts
        self._log = log
        self._progress = progress

    def map(self, phase: Phase) -> Iterator[Step]:
        """List what the job needs: its tasks, physics engines, renders, exports and scene format."""
        job = self._job
        names = [part.request.task.name for part in self._parts]
        needs = {
            f"{job.kind}": ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12),
            "physics": ", ".join(dict.fromkeys(part.request.settings.backend for part in self._parts)),
            "renders": ", ".join(render.name for render in job.renders),
            "exports": ", ".join(export.format for export in job.exports),
            "scene": "USD" if has_usd() else "MJCF",
        }
        yield from ((capability, partial(str, found)) for capability, found in needs.items() if found)

    def check(self, phase: Phase) -> Iterator[Step]:
        """Run the preflight checks on each run's first world."""
        prepare_renderer(self._progress)
        for part in self._parts:
            yield from ((self._title(part, title), step) for title, step in self._checks(part))

    def trial(self, phase: Phase) -> Iterator[Step]:
        """Rehearse the job at small scale in a temporary folder, measuring its memory and disk needs."""
        job = self._job
        folder = self._folder / TRIAL
        tried = self._parts[:TRIAL_RUNS]
        shutil.rmtree(folder, ignore_errors=True)
        pool = WorkerSettings(cluster=job.cluster, timeout=job.timeout, workers=None if job.cluster else 1)
        with open_pool(pool, 1) as workers:
            for part in tried:
                attempts = min(part.request.settings.max_attempts or TRIAL_ATTEMPTS, TRIAL_ATTEMPTS)
                task = part.request.task
                short = (
                    task.changed(duration=min(task.duration, TRIAL_SECONDS))
                    if isinstance(task, Fleet)
                    else None
                )
                small = part.changed(folder / RUNS, short, episodes=1, max_attempts=attempts)
                yield self._title(part, "one episode"), partial(self._try, small, workers)
        self._log.worker_bytes = resources.worker_memory()
        yield from self._renders(folder, {"workers": 0})
        yield from ((f"export {e.folder}", partial(self._export, folder, e, 0, Phase())) for e in job.exports)
        if "disk" not in job.skip_checks:
            yield "room on the disk", partial(self._check_disk, folder, len(tried))
        shutil.rmtree(folder)

    def run(self, phase: Phase) -> Iterator[Step]:
        """Record all the episodes, then make the renders and the video."""
        job = self._job
        if job.workers is None and job.cluster is None:
            yield "workers", lambda: resources.workers_for(self._log.worker_bytes)[1]
        where = {"cluster": job.cluster} if job.cluster else {"workers": self._workers}
        summaries: list[Summary] = []
        with open_pool(
            WorkerSettings(**where, timeout=job.timeout),
            max(p.request.settings.episodes for p in self._parts),
        ) as pool:
            for part in self._parts:  # One that falls short does not stop the rest.
                yield self._title(part, "episodes"), partial(self._fill, part, pool, summaries, phase)
        for part, summary in zip(self._parts, summaries, strict=True):
            if not summary.ok:
                yield self._title(part, "episodes"), partial(_fell_short, summary)
        yield from self._renders(self._folder, where)
        if job.video:
            yield "video", partial(self._film, dict(job.video))

    def validate(self, phase: Phase) -> Iterator[Step]:
        """Validate the episodes, the renders and the video."""
        for part in self._parts:
            succeeds = partial(output_checks.task_succeeds, part.request.path, part.request.settings.episodes)
            yield self._title(part, "task success"), succeeds
        for folder in (self._folder / RUNS, *(self._folder / RENDERS / r.name for r in self._job.renders)):
            name = folder.relative_to(self._folder)
            yield f"files of {name}", partial(output_checks.files_are_intact, folder)
            if folder.name != RUNS or any(part.request.settings.render for part in self._parts):
                yield f"videos of {name}", partial(output_checks.videos_are_exposed, folder)
                most = self._job.inspect
                workers = self._workers
                yield (
                    f"images of {name}",
                    partial(output_checks.frames_match_labels, folder, most, workers, self._progress),
                )
        if self._job.video:
            yield VIDEO, partial(output_checks.film_plays, self._folder / VIDEO)

    def deliver(self, phase: Phase) -> Iterator[Step]:
        """Write the exports and the scene, and list the deliverables."""
        job = self._job
        delivered = {"data": RUNS}
        for each in job.exports:
            yield f"export {each.folder}", partial(self._export, self._folder, each, self._workers, phase)
        delivered |= {f"render {render.name}": f"{RENDERS}/{render.name}" for render in job.renders}
        delivered |= {f"export {each.folder}": f"{EXPORTS}/{each.folder}" for each in job.exports}

        def scene() -> str:
            request = self._parts[0].request
            path = write_scene(self._first_episode, request.task, request.settings.task, self._folder / SCENE)
            delivered[SCENE] = path.relative_to(self._folder).as_posix()
            return f"{delivered[SCENE]}, of the first episode"

        yield SCENE, scene
        if not has_usd():
            phase.advice.append(
                'For the scene as USD, with its motion, install the extra: pip install ".[usd]"'
            )
        self._log.deliverables = delivered | ({"video": VIDEO} if job.video else {}) | {"job": JOB}

    @property
    def _workers(self) -> int:
        return (
            resources.workers_for(self._log.worker_bytes)[0]
            if self._job.workers is None
            else self._job.workers
        )

    @property
    def _first_episode(self) -> Path:
        return self._parts[0].request.path / layout.episode_name(0)

    def _title(self, part: JobRun, title: str) -> str:
        return f"{part.name}: {title}" if self._parts[1:] else title

    def _checks(self, part: JobRun) -> Iterator[Step]:
        settings = part.request.settings
        skipped = self._job.skip_checks

        @cache
        def world() -> CompiledWorld:
            with wrap_task_errors(part.request.task):
                task = resolve_assets(
                    part.request.task, settings.fetch, self._progress, extra_objects(settings.randomise)
                )
            return first_world(task, settings.seed)

        def simulation() -> Simulation:
            return Simulation(world(), part.request.task.fps, settings.backend)

        cameras = {}

        def settings_apply() -> str:
            render_settings = part.order(self._progress).job.render_settings
            cameras.update({shot.name: shot.camera for shot in render_settings.shots(world().scene)})
            sensors = [sensor.name for sensor in render_settings.resolve_sensors(world().scene)]
            shown = ", ".join(cameras)
            if part is self._parts[0] and self._job.video:
                first = self._job.video.check(world().scene, cameras, part.request.task.fps)[0]
                cameras.setdefault(first.name, first)
            found = (
                f"{render_settings.renderer} draws {', '.join(render_settings.layers)} of {shown}"
                if settings.render
                else "state only"
            )
            return found + f"; sensors: {', '.join(sensors)}" * bool(sensors)

        yield "assets load", lambda: preflight_checks.assets_load(world())
        yield "the settings apply", settings_apply
        if "settles" not in skipped:
            yield "the scene settles", lambda: preflight_checks.scene_settles(simulation())
        if "responds" not in skipped:
            yield "the robots respond", lambda: preflight_checks.robots_respond(simulation())
        if "sees" not in skipped:
            yield (
                "cameras see the subject",
                lambda: preflight_checks.cameras_see(simulation(), list(cameras.values())),
            )

    def _try(self, part: JobRun, pool: WorkerPool) -> str:
        summary = fill_run(part.order(self._progress), pool, self._progress)
        return (
            f"kept at attempt {summary.n_attempts}, in {summary.elapsed_s:.1f} s"
            if summary.ok
            else _fell_short(summary)
        )

    def _check_disk(self, trial: Path, tried: int) -> str:
        """Extrapolate disk use from the trial. All but the shared meshes and textures grows with the rows."""
        shared = sum(map(resources.bytes_in, trial.rglob(layout.ASSETS)))
        episodes = sum(
            p.request.settings.episodes * max(p.request.task.duration / TRIAL_SECONDS, 1)
            if isinstance(p.request.task, Fleet)
            else p.request.settings.episodes
            for p in self._parts
        )
        needed = ((resources.bytes_in(trial) - shared) * episodes + shared * len(self._parts)) / tried
        there = sum(resources.bytes_in(self._folder / name) for name in (RUNS, RENDERS))
        return resources.check_disk(self._folder, max(round(needed) - there, 0))

    def _fill(self, part: JobRun, pool: WorkerPool, summaries: list[Summary], phase: Phase) -> str:
        summary = fill_run(part.order(self._progress), pool, self._progress)
        summaries.append(summary)
        found = f"kept {summary.n_success:,} of {summary.n_attempts:,} tried, in {summary.elapsed_s:.0f} s"
        if summary.rejections:
            report = measure_run(summary.path, self._progress)[0]
            for entry in report.rejections.values():
                phase.failures.append(
                    self._title(part, f"{entry.count:,} rejected, such as: {entry.example}")
                )
            phase.advice += [self._title(part, text) for text in report.advice]
            phase.advice.append(f"To see why attempts failed: simstrata report {RUNS}/{part.name}")
        return found + (
            self._review_fleet(summary.path, phase) if isinstance(part.request.task, Fleet) else ""
        )

    def _review_fleet(self, run: Path, phase: Phase) -> str:
        totals = Counter[str]()
        for path in layout.episodes_in(run).values():
            with open_episode(path) as episode:
                for robot in robot_reports(episode):
                    totals.update(
                        goals=robot.goals,
                        metres=round(robot.metres),
                        idle=not robot.goals,
                        abandoned=robot.abandoned,
                    )
                    if robot.dead:
                        phase.failures.append(
                            f"{robot.robot} is dead from {robot.died_at:g} s of {path.name}: {robot.dead}."
                        )
        if totals["idle"]:
            phase.advice.append(
                f"{totals['idle']} of the robots reached no goal. Trips take up to 25 s: raise the duration."
            )
        if totals["abandoned"]:
            phase.advice.append(
                f"No way opened to {totals['abandoned']} of the goals. Use fewer robots or a larger scene."
            )
        return f"; the robots reached {totals['goals']:,} goals and drove {totals['metres']:,} m"

    def _renders(self, folder: Path, where: dict[str, Any]) -> Iterator[Step]:
        def draw(name: str, settings: dict[str, Any]) -> str:
            runs = rerender(
                folder / RUNS, folder / RENDERS / name, **settings, **where, progress=self._progress
            )
            return f"episodes drawn: {sum(run.n_episodes for run in runs):,}"

        for written in map(dict, self._file.written.get("renders", ())):
            yield f"render {written['name']}", partial(draw, written.pop("name"), written)

    def _film(self, settings: dict[str, Any]) -> str:
        settings |= {"workers": self._workers, "overwrite": True}
        made = film(self._first_episode, self._folder / VIDEO, **settings, progress=self._progress)
        return f"{made.n_frames:,} frames from {', '.join(made.cameras)}"

    def _export(self, folder: Path, wanted: Export, workers: int, phase: Phase) -> str:
        options = wanted.model_dump(include=set(ExportOptions.model_fields), exclude_unset=True)
        if wanted.format == "usd" and not self._parts[1:]:
            options["task"] = self._parts[0].request.settings.task
        options |= {"workers": workers, "out": folder / EXPORTS / wanted.folder}
        source = folder / RENDERS / wanted.render if wanted.render else folder / RUNS
        made = update_export(source, **options, progress=self._progress)
        phase.advice += [f"Export {wanted.folder}: {notice}" for notice in made.notices]
        return f"episodes: {made.n_episodes:,}; frames: {made.n_frames:,}"


def _fell_short(summary: Summary) -> str:
    raise SimstrataError(summary.problem)
