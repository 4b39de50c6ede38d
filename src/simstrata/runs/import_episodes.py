"""`import`: converting demonstrations recorded elsewhere into a run."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Unpack

from simstrata.episodes import layout
from simstrata.episodes.meta import IMPORT_DRIVER, Provenance, read_meta
from simstrata.formats.importers.demonstration import ImportItem
from simstrata.formats.importers.importer import find_items, read_item, store_demonstration
from simstrata.formats.importers.options import ImportOptions
from simstrata.runs.ledger import write_derived_ledger
from simstrata.runs.progress import Progress, silent, tracked
from simstrata.runs.render_settings import RenderSettings
from simstrata.runs.storage.contact_sheet import write_contact_sheet
from simstrata.runs.storage.folder import RunFolder, Staging, read_job, run_path
from simstrata.runs.storage.integrity import scan_episodes
from simstrata.runs.storage.job import Job, versions
from simstrata.runs.workers.pool import run_in_workers, workers_without_timeout
from simstrata.utils.errors import DamagedDataError, InputError
from simstrata.utils.files import sha256
from simstrata.utils.keywords import ImportKeywords
from simstrata.utils.settings_files import deep_merge, validate_settings


@dataclass
class ImportedRun:
    """The result of `import_episodes`."""

    path: Path
    n_episodes: int = 0
    """The number of episodes that this call added."""
    n_skipped: int = 0
    """The number of demonstrations that the run already held."""
    notices: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """A message for each demonstration that could not be imported, and each episode that is still damaged."""

    @property
    def ok(self) -> bool:
        return not self.faults


@dataclass(frozen=True)
class _Outcome:
    staged: Path | None = None
    digest: str = ""
    prompt: str = ""
    notices: Sequence[str] = ()
    fault: str | None = None


def import_episodes(
    paths: str | Path | Sequence[str | Path],
    out: str | Path = "data",
    *,
    name: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
    **options: Unpack[ImportKeywords],
) -> ImportedRun:
    """Import demonstrations as the run `out/<name>`. Calling it again adds any missing or damaged ones.

    Args:
        paths: Captures of a real Franka (.npz), robosuite, robomimic, LIBERO or Isaac Lab files (.hdf5),
            MobilityGen recordings, folders of any of these, or LeRobot datasets.
        out: The parent folder of the run's folder.
        name: The run's name. By default that of the first path.
        workers: The number of worker processes: by default one per core; 0 works in this process.
        progress: A callback for progress reports.
        **options: The options of `ImportOptions`.

    Returns:
        The run's path and counts. A faulty demonstration is listed in `faults`; the others are imported.

    Raises:
        InputError: If every demonstration is faulty.
    """
    started = time.monotonic()
    settings = workers_without_timeout(workers)
    checked = validate_settings(ImportOptions, deep_merge({}, options))
    sources = [layout.absolute(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if not (items := find_items(sources, checked)):
        raise InputError("There is nothing to import.")
    first = sources[0].name if sources[0].is_dir() else sources[0].stem
    result = ImportedRun(run_path(Path(out), first if name is None else name))
    for source in sources:
        if result.path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{result.path} would lie in its own source. Choose another --out or --name.")
    job = _job(result.path, checked, items[0])
    with RunFolder.locked_if_used(result.path) as folder:
        if (result.path / layout.JOB).exists():
            folder.register_job(job)
        intact, damaged = scan_episodes(folder)
        metas = (read_meta(result.path / layout.episode_name(number)) for number in intact)
        known = {meta.imported.sha256: meta.prompt for meta in metas if meta.imported}
        reserved = _damaged_digests(result.path, damaged)
        call = partial(_import, checked, job, frozenset(known), folder.staging)
        calls = [partial(call, item) for item in items]
        free = (number for number in count() if number not in intact and number not in reserved.values())
        with run_in_workers(settings, calls) as outcomes:
            for _ in tracked(progress, "Importing", items):
                outcome = next(outcomes)
                result.notices += [notice for notice in outcome.notices if notice not in result.notices]
                if outcome.fault is not None:
                    result.faults.append(outcome.fault)
                elif outcome.staged is None or outcome.digest in known:
                    result.n_skipped += 1
                    _note_other_prompt(result, known[outcome.digest], outcome.prompt)
                else:
                    folder.register_job(job)
                    write_derived_ledger(folder, len(intact) + result.n_episodes, time.monotonic() - started)
                    number = reserved[outcome.digest] if outcome.digest in reserved else next(free)
                    folder.publish(outcome.staged, layout.episode_name(number), is_damaged=True)
                    if fault := damaged.pop(number, None):
                        result.notices.append(f"{fault} That episode is now in {layout.DAMAGED}/.")
                    known[outcome.digest] = outcome.prompt
                    result.n_episodes += 1
        if result.n_episodes or result.n_skipped:
            write_derived_ledger(
                folder, len(intact) + result.n_episodes + len(damaged), time.monotonic() - started
            )
            if not damaged:
                write_contact_sheet(folder)
    if len(result.faults) == len(items):
        others = f" None of the {len(items)} could be imported." if items[1:] else ""
        raise InputError(result.faults[0] + others)
    result.faults += [f"{fault} Import that episode's own source to mend it." for fault in damaged.values()]
    return result


def _damaged_digests(run: Path, numbers: Iterable[int]) -> dict[str, int]:
    """Map the source checksum of each damaged episode to its number, where its metadata is readable."""
    found = {}
    for number in numbers:
        with suppress(DamagedDataError):
            if imported := read_meta(run / layout.episode_name(number)).imported:
                found[imported.sha256] = number
    return found


def _note_other_prompt(result: ImportedRun, kept: str, new_prompt: str) -> None:
    notice = (
        f"Episodes that were already there keep the prompt {kept!r}, not {new_prompt!r}. "
        "To change it, import under another --name."
    )
    if kept != new_prompt and notice not in result.notices:
        result.notices.append(notice)


def _job(path: Path, options: ImportOptions, first: ImportItem) -> Job:
    """Return the `Job` of an imported run. It omits the prompt, which later imports may change."""
    earlier = read_job(path) if (path / layout.JOB).is_file() else None
    if earlier is not None and earlier.driver != IMPORT_DRIVER:
        raise InputError(f"{path} is a run that was not imported. Choose another --out or --name.")
    files = {name: Path(value) for name in ("robot", "scene") if (value := getattr(options, name))}
    scenes = {"scenes": True} if first.has_model else {}
    return Job(
        task=earlier.task if earlier else path.name,
        options=options.model_dump(mode="json", exclude={"prompt"}) | scenes,
        driver=IMPORT_DRIVER,
        seed=0,
        backend="none",
        render=earlier.render if earlier else False,
        render_settings=earlier.render_settings if earlier else RenderSettings(**first.render_settings),
        keep_failures=False,
        versions=earlier.versions if earlier else versions(),
        task_sha256="",
        assets_sha256="",
        inputs={name: sha256(file) for name, file in files.items() if file.is_file()},
    )


def _import(
    options: ImportOptions, job: Job, known: Collection[str], staging: Staging, item: ImportItem
) -> _Outcome:
    try:
        demonstration, imported = read_item(item, options, known)
        if imported.sha256 in known:
            return _Outcome(None, imported.sha256, demonstration.prompt)
        origin = Provenance(
            **job.model_dump(include={"task", "driver", "seed", "backend"}),
            attempt=0,
            prompt=demonstration.prompt,
            success=demonstration.success,
            versions=versions(),
            asset_sources={},
            imported=imported,
        )
        store_demonstration(demonstration, item, options, origin, staged := staging.new(), staging.assets)
    except InputError as error:
        return _Outcome(fault=str(error))
    is_failure = demonstration.success is False
    failed = ["Some are marked as failures, and have `success: false`."] if is_failure else []
    return _Outcome(staged, imported.sha256, demonstration.prompt, [*demonstration.notices, *failed])
