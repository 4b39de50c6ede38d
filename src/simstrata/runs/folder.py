"""A run's folder: its lock, its staging area, and moving finished episodes into place."""

import errno
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.files import read_json, reading, sync, write_json
from simstrata.episodes.meta import check_version
from simstrata.errors import InputError, SimstrataError
from simstrata.runs.job import Job, differences

_LOCK, _STAGING, _REPLACED = ".lock", ".staging", ".replaced"


def run_path(out: Path, name: str) -> Path:
    if not name.strip() or name.startswith(".") or any(c in name for c in "/\\\0"):
        raise InputError(f"A run's name is one folder's name, with no '/' and no leading '.', not {name!r}.")
    return Path(os.path.abspath(out.expanduser() / name))  # noqa: PTH100 - drops "..", keeps links


def read_job(run: Path) -> Job:
    stored = read_json(run / layout.JOB)
    check_version(stored, run / layout.JOB)
    with reading(run / layout.JOB):
        return Job.model_validate(stored)


class RunFolder:
    """A run folder that this process alone is writing to. Get one from `locked`."""

    def __init__(self, path: Path) -> None:
        self.path, self.assets = path, path / layout.ASSETS

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["RunFolder"]:
        """Create or open a run folder, and clear up after any run that was killed in it."""
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not (path / layout.JOB).exists() and any(not p.name.startswith(".") for p in path.iterdir()):
                raise InputError(f"{path} holds files but is not a run. Choose another --out or --name.")
            lock = (path / _LOCK).open("a")
        except OSError as error:
            reason = (
                "a file is in the way" if error.errno in (errno.EEXIST, errno.ENOTDIR) else error.strerror
            )
            raise InputError(f"Cannot write to {path}: {reason}.") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"Another simstrata is writing to {path}. Wait for it to finish.") from error
            folder = cls(path)
            try:
                folder._recover()
                yield folder
            except OSError as error:
                reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
                raise SimstrataError(
                    f"Cannot write to {path}: {reason}. "
                    "Finished episodes are whole; the same command goes on from them."
                ) from error
            finally:
                shutil.rmtree(path / _STAGING, ignore_errors=True)

    def claim(self, job: Job) -> None:
        """Record the job, or make sure that it is the one already recorded."""
        if not (self.path / layout.JOB).exists():
            self.write_job(job)
        elif changes := differences(read_job(self.path).model_dump(mode="json"), job.model_dump(mode="json")):
            raise InputError(
                f"{self.path} holds a different job ({'; '.join(changes[:6])}). "
                "Choose another --out or --name."
            )

    def write_job(self, job: Job) -> None:
        write_json(self.path / layout.JOB, job.model_dump(mode="json"))

    def new_stage(self) -> Path:
        """A name under which an episode can be written without being seen."""
        return self.path / _STAGING / uuid.uuid4().hex

    def publish(self, staged: Path, name: str) -> None:
        """Move a finished episode into place. One that was there goes only once the new one has arrived."""
        target, old = self.path / name, self.path / _REPLACED / name
        target.parent.mkdir(exist_ok=True)
        try:
            if target.exists():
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
        shutil.rmtree(self.path / _STAGING, ignore_errors=True)
        for leftover in (*self.path.glob(".*.json.*.tmp"), *self.assets.glob(".*.tmp")):
            leftover.unlink()
