"""`run_job`: a job's phases in turn, from the one at which it stopped."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simstrata.episodes.files import atomically, cannot_write, writing
from simstrata.errors import InputError, SimstrataError
from simstrata.jobs.files import JobFile, resolve_job
from simstrata.jobs.parts import conflicts, parts_of
from simstrata.jobs.phases import JOB, Phases
from simstrata.jobs.worklog import PHASES, PROGRESS, WORKLOG, Failure, Phase, Worklog
from simstrata.runs.config import parse_override
from simstrata.runs.progress import Progress, silent
from simstrata.settings_files import merged, read_settings

_INCIDENTAL = ("out", "request", "workers", "cluster", "timeout", "fetch")
"""A job that differs only in these goes on where it stopped."""


@dataclass(frozen=True)
class JobResult:
    path: Path
    """The job's folder."""
    job: dict[str, Any]
    phases: list[str]
    """Those that this call passed. Earlier ones had passed before."""
    deliverables: dict[str, Path]
    worklog: Path
    failure: Failure | None = None

    @property
    def ok(self) -> bool:
        return self.failure is None


def load_job(job: str | Path | Mapping[str, Any], overrides: Sequence[str] = (), **settings: Any) -> JobFile:
    """A job file or its mapping, under `settings` and then `overrides`, checked without building a world."""
    given = merged(job if isinstance(job, Mapping) else read_settings(job, "job file"), settings)
    for text in overrides:
        given = merged(given, parse_override(text))
    file = resolve_job(given, None if isinstance(job, Mapping) else Path(job).stem)
    parts_of(file)
    return file


def run_job(
    job: str | Path | Mapping[str, Any] | JobFile,
    out: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> JobResult:
    """Carry out a job in `out/<name>`. Calling it again goes on from the phase at which it stopped.

    A job that cannot be understood raises `InputError`. A phase that fails does not: see `JobResult.failure`.

    Args:
        job: A job file, or the mapping that one would hold.
        out: By default the job's own, `$WORKSPACE_DIR`, or `data`.
        overrides: "key=value" strings, as for `--set`. They win over arguments.
        progress: Called as work is done.
        **settings: Any keys of the job. They win over its own.
    """
    file = job if isinstance(job, JobFile) else load_job(job, overrides, out=out, **settings)
    folder, parts, passed, failure = file.folder, parts_of(file), [], None
    with _locked(folder):
        log = Worklog.read(folder) or Worklog(job=file.written)
        if _essence(log.job) != _essence(file.written):
            if found := list(conflicts(file, parts)):
                changes = "; ".join(found[:6])
                raise InputError(
                    f"{folder} holds a different job ({changes}). Choose another --out or --name."
                )
            log.forget_from("map")
        is_missing = not all((folder / name).exists() for name in log.deliverables.values())
        is_faulty = not log.has_passed("validate") and [f.phase for f in log.failures[-1:]] == ["validate"]
        if is_missing or is_faulty:
            log.forget_from("run")  # It makes again whatever is damaged or gone, and nothing else.
        log.job = file.written
        log.save(folder)
        _write_job(file)
        phases = Phases(file, parts, log, progress)
        for name in (name for name in PHASES if not log.has_passed(name)):
            if failure := _run_phase(name, phases, log, folder, progress):
                break
            passed.append(name)
    delivered = {} if failure else {key: folder / name for key, name in log.deliverables.items()}
    return JobResult(folder, file.written, passed, delivered, folder / WORKLOG, failure)


def _essence(written: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in written.items() if key not in _INCIDENTAL}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with writing(folder):
        others = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name != JOB]
        if others and not (folder / PROGRESS).exists():
            raise InputError(
                f"{folder} holds files but is not a job's folder. Choose another --out or --name."
            )
        try:
            lock = FileLock(folder / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise InputError(f"Another simstrata is writing to {folder}. Wait for it to finish.") from error
    with lock:
        try:
            yield
        except OSError as error:
            raise cannot_write(folder, error, "The same command goes on from here.") from error


def _write_job(file: JobFile) -> None:
    """A file that already says the same keeps its comments."""
    with suppress(InputError):
        if resolve_job(read_settings(file.folder / JOB), file.folder.name).job == file.job:
            return
    with atomically(file.folder / JOB) as temporary:
        temporary.write_text(file.text(), encoding="utf-8")


def _run_phase(name: str, phases: Phases, log: Worklog, folder: Path, progress: Progress) -> Failure | None:
    phase, started, capability = Phase(), time.monotonic(), "starting"
    log.phases[name] = phase
    progress(f"Phase {name}", 0, 1)
    try:
        with closing(getattr(phases, name)(phase)) as steps:
            for capability, step in steps:
                phase.found.append((capability, step()))
        phase.passed = True
        progress(f"Phase {name}", 1, 1)
        return None
    except SimstrataError as error:
        log.fail(Failure(phase=name, capability=capability, problem=str(error), exit_code=error.exit_code))
        return log.failures[-1]
    finally:
        phase.seconds = round(time.monotonic() - started, 2)
        log.save(folder)
