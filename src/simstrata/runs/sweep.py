"""`sweep`: collecting one run for each of many tasks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self, Unpack

from pydantic import BeforeValidator, ConfigDict, NonNegativeInt, PositiveInt, model_validator

from simstrata.episodes import layout
from simstrata.runs.collect import RunRequest, make_request, plan_run
from simstrata.runs.ledger import Summary, read_summary
from simstrata.runs.progress import Progress, silent, tracked
from simstrata.runs.scheduler import fill_run
from simstrata.runs.settings import (
    ArmRunSettings,
    gather_settings,
    merge_settings,
    validate_command_settings,
)
from simstrata.runs.storage.folder import RunFolder
from simstrata.runs.workers.pool import WorkerPool, WorkerSettings, open_pool
from simstrata.scene.base import Record
from simstrata.scene.fields import Flag, Names, split_names
from simstrata.tasks import task_names
from simstrata.tasks.families import find_family, numbered_names
from simstrata.tasks.randomising.settings import with_normalised_section
from simstrata.utils.errors import DamagedDataError, InputError, SimstrataError, unknown_name_error
from simstrata.utils.keywords import SweepKeywords
from simstrata.utils.settings_files import pop_fields


class TaskSelection(Record):
    """The settings that choose a sweep's tasks."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    tasks: Annotated[
        tuple[str | dict[str, Any], ...],
        BeforeValidator(split_names, list[str | dict[str, Any]] | str),
        Flag("A,B"),
    ] = ()
    """Names, patterns such as 'pick_*', or in a file mappings with a `task` and settings for it alone. With a
    family, numbers such as 0001 pick among its tasks."""
    family: Names | None = None
    """Collect all the numbered tasks of these families."""
    limit_tasks: PositiveInt | None = None
    """Take only the first N tasks."""
    shard: Annotated[NonNegativeInt | None, Flag("I")] = None
    """Take tasks I, I + N, I + 2N and so on, counting from 0, where N is the number of shards."""
    num_shards: PositiveInt | None = None
    """How many shards share the tasks."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.shard is None) != (self.num_shards is None):
            raise InputError("--shard and --num-shards go together.")
        if self.shard is not None and self.num_shards is not None and self.shard >= self.num_shards:
            raise InputError(f"With {self.num_shards} shards, --shard is from 0 to {self.num_shards - 1}.")
        return self


class SweepPlan(TaskSelection):
    """The settings that belong to a whole sweep, and not to its runs."""

    skip_existing: bool = False
    """Skip runs that have their episodes, without checking their jobs or files."""
    dry_run: bool = False
    """Say what would be done, and write nothing."""


class SweepSettings(ArmRunSettings, SweepPlan):
    """The settings of `sweep`."""


@dataclass(frozen=True)
class SweepResult:
    """The result of `sweep` for one task."""

    task: str
    path: Path
    episodes: int
    status: Literal["planned", "skipped", "done", "failed"]
    summary: Summary | None = None
    """The run's summary, or None if there is no run."""
    problem: str | None = None


def sweep(
    tasks: str | Sequence[str | Mapping[str, Any]] | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Unpack[SweepKeywords],
) -> list[SweepResult]:
    """Collect several tasks in turn on one worker pool. A task that fails does not stop the rest.

    Args:
        tasks: Names, patterns such as "pick_*", or mappings with a `task` and settings for it alone.
        episodes: How many episodes to keep of each task.
        out: The parent folder of the runs' folders.
        config: A YAML or JSON job file. A task's own settings override the file's; arguments override both.
        overrides: "key=value" strings, as for `--set`. They override arguments.
        progress: A callback for progress reports.
        **settings: The other settings of `SweepSettings`.

    Returns:
        One result for each task, with its status and its run's summary.
    """
    arguments = {"tasks": tasks, "episodes": episodes, "out": out} | settings
    plan, requests = sweep_requests(
        gather_settings(SweepSettings, config, {}, ()),
        gather_settings(SweepSettings, None, arguments, overrides),
    )
    results = [_plan(request, plan.skip_existing) for request in requests]
    todo = [i for i, result in enumerate(results) if result.status == "planned"]
    if todo and not plan.dry_run:
        with open_pool(requests[0].settings, max(requests[i].settings.episodes for i in todo)) as pool:
            for i in tracked(progress, "Tasks", todo):
                results[i] = _collect_task(requests[i], pool, progress)
    return results


def sweep_requests(shared: Mapping[str, Any], later: Mapping[str, Any]) -> tuple[SweepPlan, list[RunRequest]]:
    """Return the sweep's own settings, and a `RunRequest` for each run in the sweep or its shard.

    A task's own settings override `shared`, and `later` overrides both.
    """
    values = merge_settings(shared, later)
    if families := values.get("family"):
        tasks = split_names(values["tasks"]) if values.get("tasks") else ()
        numbers = [task for task in tasks if str(task).isdecimal()]  # These pick among the families' tasks.
        ends = [f"task_{number:0>4}" for number in numbers] or ["*"]
        patterns = [f"{find_family(name).name}/{end}" for name in split_names(families) for end in ends]
        values["tasks"] = [*(task for task in tasks if task not in numbers), *patterns]
    if "tasks" not in values or "task" in values:
        raise InputError(
            f"A sweep needs `tasks`: names or patterns, such as 'pick_*'. Choices: {', '.join(task_names())}."
        )
    plan = validate_command_settings(SweepPlan, pop_fields(values, SweepPlan))
    return plan, _requests(plan, shared, later)[: plan.limit_tasks][plan.shard :: plan.num_shards]


def _requests(plan: SweepPlan, shared: Mapping[str, Any], later: Mapping[str, Any]) -> list[RunRequest]:
    """Return one request per run. A task named explicitly replaces the same task matched by a pattern."""
    requests: dict[Path, RunRequest] = {}
    named = set()
    for entry in plan.tasks:
        per_task = {"task": entry} if isinstance(entry, str) else entry
        if not isinstance(pattern := per_task.get("task"), str):
            raise InputError(f"Each entry of `tasks` is a name, or has a `task`. This has none: {per_task}")
        if misplaced := per_task.keys() & {*WorkerSettings.model_fields, *SweepPlan.model_fields}:
            raise InputError(f"`{min(misplaced)}` belongs to the whole sweep, not to the task {pattern!r}.")
        is_pattern = any(sign in pattern for sign in "*?[") and not Path(pattern).is_file()
        offered = [*task_names(), *(numbered_names() if "/" in pattern or "task_" in pattern else ())]
        names = sorted(name for name in offered if fnmatchcase(name, pattern)) if is_pattern else [pattern]
        if not names:
            raise unknown_name_error("task", pattern, task_names())
        values = merge_settings(merge_settings(shared, with_normalised_section(per_task)), later)
        pop_fields(values, SweepPlan)
        for name in names:
            request = make_request(values | {"task": name})
            if request.settings.export:
                raise unknown_name_error("setting", "export", SweepSettings.model_fields)
            earlier = requests.setdefault(request.path, request)
            clash = earlier.settings.task != name or (request.path in named and not is_pattern)
            if clash and earlier != request:
                raise InputError(f"Two tasks would write to {request.path}. Give each its own `name`.")
            if not is_pattern:
                requests[request.path] = request
                named.add(request.path)
    return list(requests.values())


def _summary_so_far(run: Path) -> Summary | None:
    with suppress(DamagedDataError):
        return read_summary(run)
    return None


def _plan(request: RunRequest, skip_existing: bool) -> SweepResult:
    summary = _summary_so_far(request.path)
    episodes = request.settings.episodes
    skip = skip_existing and summary is not None and len(layout.episodes_in(request.path)) >= episodes
    return SweepResult(request.task.name, request.path, episodes, "skipped" if skip else "planned", summary)


def _collect_task(request: RunRequest, pool: WorkerPool, progress: Progress) -> SweepResult:
    about = (request.task.name, request.path, request.settings.episodes)
    try:
        summary = fill_run(plan_run(request, progress, check_world=False), pool, progress)
    except SimstrataError as error:
        if not (request.path / layout.JOB).exists():  # A run that began has logged it.
            with suppress(SimstrataError), RunFolder.locked(request.path) as folder:
                folder.log(f"Could not start: {error}")
        return SweepResult(*about, "failed", _summary_so_far(request.path), str(error))
    return SweepResult(*about, "done" if summary.ok else "failed", summary, summary.problem)
