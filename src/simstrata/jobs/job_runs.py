"""Expanding a job into the runs that it consists of."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from simstrata.episodes import layout
from simstrata.jobs.job_file import JobFile
from simstrata.rollout import Task
from simstrata.runs.attempt import DriverSpec
from simstrata.runs.collect import RunRequest, make_request, plan_run
from simstrata.runs.drive import drive_settings, scenario_class
from simstrata.runs.fleet import FleetSettings, fleet_request
from simstrata.runs.mimic import mimic_request
from simstrata.runs.progress import Progress, silent
from simstrata.runs.scheduler import RunPlan
from simstrata.runs.settings import CollectSettings, gather_settings
from simstrata.runs.storage.folder import read_job
from simstrata.runs.sweep import sweep_requests
from simstrata.tasks.driving import Scenario
from simstrata.tasks.driving.manual import ManualScenario
from simstrata.tasks.fleet import Fleet
from simstrata.tasks.fleet.options import is_mobile
from simstrata.utils.errors import InputError
from simstrata.utils.files import sha256

RUNS = "runs"
RENDERS = "renders"
EXPORTS = "exports"


@dataclass(frozen=True)
class JobRun:
    """One run of a job."""

    request: RunRequest
    driving: Callable[[Task], DriverSpec] = lambda task: DriverSpec()

    @property
    def name(self) -> str:
        return self.request.path.name

    def order(self, progress: Progress = silent) -> RunPlan:
        """Validate the run against its first world, and return the `RunPlan` to fill."""
        return plan_run(self.request, progress, self.driving)

    def changed(self, folder: Path | None = None, task: Task | None = None, **settings: Any) -> "JobRun":
        """Return a copy with a different parent folder, task or settings."""
        old = self.request
        path = folder / self.name if folder else old.path
        return replace(
            self, request=RunRequest(old.settings.model_copy(update=settings), task or old.task, path)
        )


def job_runs_of(file: JobFile) -> list[JobRun]:
    """Return a job's runs, validated as far as is possible without building a world."""
    given = file.settings | {"out": file.folder / RUNS}
    kind = file.job.kind
    if kind == "sweep":
        return [JobRun(request) for request in sweep_requests(given)[1]]
    if kind == "mimic":
        return [JobRun(*mimic_request(given))]
    if kind == "fleet":
        return [JobRun(fleet_request(gather_settings(FleetSettings, None, given, ())))]
    if kind == "drive":
        given = drive_settings(given)
        if issubclass(scenario := scenario_class(given["task"]), ManualScenario):
            raise scenario.needs_a_person()
        if not is_mobile(robot := str(given["options"]["robot"])):
            raise InputError(f"{robot} is an arm, and cannot drive. A fleet can have arms at work.")
        return [JobRun(make_request(given))]
    request = make_request(gather_settings(CollectSettings, None, given, ()))
    if isinstance(request.task, Fleet | Scenario):
        right = "fleet" if isinstance(request.task, Fleet) else "drive"
        raise InputError(f"{request.task.name} is no arm's task. Write `kind: {right}`.")
    return [JobRun(request)]


def check_matches_folder(file: JobFile, parts: list[JobRun], earlier: Mapping[str, Any]) -> None:
    """Raise if the job's folder holds episodes or renders that this job could not have produced."""
    if changes := "; ".join(islice(_conflicts(file, parts), 6)):
        raise InputError(f"{file.folder} holds a different job ({changes}). Choose another --out or --name.")
    drawn = {render["name"]: render for render in earlier.get("renders", ())}
    for render in file.written.get("renders", ()):
        if (
            drawn.get(render["name"], render) != render
            and (path := file.folder / RENDERS / render["name"]).exists()
        ):
            raise InputError(
                f"{path} was drawn with other settings. Give the render another name, or delete that folder."
            )
    for stored in sorted((file.folder / RENDERS).glob(f"*/*/{layout.JOB}")):
        _check_panorama(stored.parent)


def _check_panorama(run: Path) -> None:
    settings = read_job(run).render_settings.pathtrace
    panorama = Path(settings.environment or "") if settings else Path()
    if settings and panorama.is_file() and sha256(panorama) != settings.environment_sha256:
        raise InputError(
            f"{run.parent} was lit by {panorama}, which has changed since. "
            "Give the render another name, or delete that folder."
        )


def _conflicts(file: JobFile, parts: list[JobRun]) -> Iterator[str]:
    """Yield each reason why the episodes in the job's folder cannot belong to this job."""
    by_path = {part.request.path: part for part in parts}
    for run in sorted(path.parent for path in (file.folder / RUNS).glob(f"*/{layout.JOB}")):
        if not (count := len(layout.episodes_in(run))):
            continue
        if run not in by_path:
            yield f"it has a run {run.name}"
        elif count > by_path[run].request.settings.episodes:
            yield f"{run.name} already has {count:,} episodes"
        else:
            yield from read_job(run).changes_to(by_path[run].order().job)
