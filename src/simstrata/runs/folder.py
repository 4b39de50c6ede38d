"""A run's folder: its lock, its staging area, and moving finished episodes into place."""

import fcntl
import os
import platform
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from simstrata.episodes import layout
from simstrata.episodes.files import cannot_write, read_json, reading, sync, write_json, writing
from simstrata.episodes.meta import check_version
from simstrata.errors import InputError, SimstrataError
from simstrata.runs.comparing import differences
from simstrata.runs.job import Job, versions

_LOCK, _STAGING, _REPLACED = ".lock", ".staging", ".replaced"
RESUMABLE = "Finished episodes are whole; the same command goes on from them."
ROOM = 1 << 20
"""A disk that cannot take this many bytes is full."""


def run_path(out: Path, name: str) -> Path:
    if not name.strip() or name.startswith(".") or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(
            f"A run's name is one folder's name, with no '/' or leading '.', on one line, not {name!r}."
        )
    path = layout.absolute(out / name)
    for outer in path.parents:
        if all(os.path.isfile(outer / file) for file in (layout.JOB, layout.SUMMARY)):  # noqa: PTH113 - never raises
            raise InputError(
                f"{path} would lie inside the run {outer}, where it would not be found. "
                f"Give the folder above runs: --out {outer.parent}"
            )
    return path


def read_job(run: Path) -> Job:
    stored = read_json(run / layout.JOB)
    check_version(stored, run / layout.JOB)
    with reading(run / layout.JOB):
        return Job.model_validate(stored)


@dataclass(frozen=True)
class Staging:
    """Where one command's workers write episodes without being seen."""

    path: Path
    assets: Path
    versions: dict[str, str]
    """The command's own."""

    def new(self) -> Path:
        """A name for an episode."""
        return self.path / uuid.uuid4().hex

    def check(self) -> None:
        """Make sure that this process can stand in for the command's."""
        if not self.path.is_dir():
            raise SimstrataError(
                f"The worker on {platform.node()} cannot see {self.assets.parent}. "
                "Workers need the run's folder under the same path, on a shared file system."
            )
        if changes := list(differences(self.versions, versions())):
            raise SimstrataError(
                f"The worker on {platform.node()} runs other releases ({'; '.join(changes)})."
            )


def _check_is_run(path: Path) -> None:
    others = (p for p in path.iterdir() if not p.name.startswith(".") and p.name != layout.LOG)
    if not (path / layout.JOB).exists() and any(others):
        raise InputError(f"{path} holds files but is not a run. Choose another --out or --name.")


def _take_lock(lock: IO[str], path: Path) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(f"Another simstrata is writing to {path}. Wait for it to finish.") from error
    except OSError as error:
        advice = "A run needs a file system with locks; mount Lustre with -o flock"
        raise InputError(f"Cannot lock {path}: {error.strerror}. {advice}.") from error


class RunFolder:
    """A run folder that this process alone is writing to. Get one from `locked`."""

    def __init__(self, path: Path) -> None:
        self.path, self.assets = path, path / layout.ASSETS
        self.staging = Staging(path / _STAGING / uuid.uuid4().hex, self.assets, versions())

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["RunFolder"]:
        """Create or open a run folder, and clear up after any run that was killed in it."""
        with writing(path):
            _check_is_run(path)
            lock = (path / _LOCK).open("a")
        with lock:
            _take_lock(lock, path)
            folder = cls(path)
            try:
                folder._recover()
                yield folder
            except OSError as error:
                raise cannot_write(path, error, RESUMABLE) from error
            finally:
                folder.clear_staging()

    def claim(self, job: Job) -> None:
        """Record the job, or make sure that it is the one already recorded.

        A run that kept nothing gives way to another job, which is usually the same one put right.
        """
        if self._kept_nothing() and read_job(self.path) != job:
            for name in (layout.FAILURES, layout.SUMMARY):
                (self.path / name).unlink(missing_ok=True)
            self.write_job(job)
        if not (self.path / layout.JOB).exists():
            self.write_job(job)
            return
        self._check_job(job)

    def check_claim(self, job: Job) -> None:
        """Raise what `locked` and `claim` would, and write nothing."""
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write to {self.path}: {nearest} is not a folder that you may write to.")
        if nearest == self.path:
            _check_is_run(self.path)
        if (self.path / _LOCK).exists():
            with (self.path / _LOCK).open("a") as lock:
                _take_lock(lock, self.path)
        if (self.path / layout.JOB).exists() and not self._kept_nothing():
            self._check_job(job)

    def _check_job(self, job: Job) -> None:
        if changes := read_job(self.path).changes_to(job):
            raise InputError(
                f"{self.path} holds a different job ({'; '.join(changes[:6])}). "
                "Choose another --out or --name."
            )

    def _kept_nothing(self) -> bool:
        has = {name: (self.path / name).exists() for name in (layout.JOB, layout.SUMMARY, layout.REJECTED)}
        if (
            not (has[layout.JOB] and has[layout.SUMMARY])
            or has[layout.REJECTED]
            or layout.episodes_in(self.path)
        ):
            return False
        with reading(self.path / layout.SUMMARY):
            return not read_json(self.path / layout.SUMMARY)["n_success"]

    def write_job(self, job: Job) -> None:
        write_json(self.path / layout.JOB, job.model_dump(mode="json"))

    def log(self, text: str) -> None:
        with (self.path / layout.LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")

    def check_room(self) -> None:
        """Raise if the disk is full, which libraries report in many ways, and some by crashing."""
        probe = self.staging.path / "room"
        probe.write_bytes(os.urandom(ROOM))
        sync(probe)
        probe.unlink()

    def clear_staging(self) -> None:
        shutil.rmtree(self.path / _STAGING, ignore_errors=True)

    def publish(self, staged: Path, name: str, set_aside: bool = False) -> None:
        """Move a finished episode into place.

        One that was there goes only once the new one has arrived, or with `set_aside` moves to `damaged/`.
        """
        target, old = self.path / name, self.path / _REPLACED / name
        if set_aside:
            places = (self.path / layout.DAMAGED / (f"{name}.{i}" if i else name) for i in count())
            old = next(place for place in places if not os.path.lexists(place))
        target.parent.mkdir(exist_ok=True)
        try:
            if os.path.lexists(target):
                old.parent.mkdir(parents=True, exist_ok=True)
                target.rename(old)
            staged.rename(target)
            sync(target.parent)
        finally:
            self._restore_replaced()

    def _restore_replaced(self) -> None:
        replaced = self.path / _REPLACED
        if replaced.exists():
            for old in (*replaced.glob("episode_*"), *replaced.glob(f"{layout.REJECTED}/*")):
                if not (target := self.path / old.relative_to(replaced)).exists():
                    old.rename(target)
            shutil.rmtree(replaced)

    def _recover(self) -> None:
        self._restore_replaced()
        self.clear_staging()
        for leftover in (*self.path.glob(".*.*.????????.tmp"), *self.assets.glob(".*.tmp")):
            leftover.unlink(missing_ok=True)
        self.staging.path.mkdir(parents=True)
