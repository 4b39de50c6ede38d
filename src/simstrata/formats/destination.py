"""Writing a dataset beside its destination, and moving it there once it is whole.

`.NAME.partial/` holds the dataset so far in `new`, and in `parts` the finished work for each episode, which
outlives an interruption. What is being replaced waits in `old` until its replacement has arrived.
"""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.files import cannot_write, sync
from simstrata.errors import InputError

MANIFEST, LEROBOT_INFO = "export.json", "meta/info.json"
"""A folder with one of these is a dataset, which `--overwrite` may replace."""
SYNCS_AT_ONCE = 32


@dataclass(frozen=True)
class Destination:
    path: Path
    staged: Path
    """Where to write what will be at `path`. It does not exist yet."""
    parts: Path
    grows: bool
    """Whether there is a dataset at `path` to append to."""

    def carry_over(self) -> None:
        """Start from the existing dataset. Its files are shared, so replace them, and never edit them."""
        shutil.copytree(self.path, self.staged, symlinks=True, copy_function=link_or_copy)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # FAT and many network file systems have no hard links.
        shutil.copy2(source, target)


def sync_tree(path: Path) -> None:
    """Many files at once, which a disk commits together. One by one, each would wait for the disk."""
    paths = (child for child in chain([path], path.rglob("*")) if not child.is_symlink())
    with ThreadPoolExecutor(SYNCS_AT_ONCE) as threads:
        while batch := list(islice(paths, 16 * SYNCS_AT_ONCE)):
            list(threads.map(sync, batch))


@contextmanager
def destination(
    out: str | Path,
    sources: Iterable[Path],
    advice: str,
    append: bool = False,
    overwrite: bool = False,
    is_file: bool = False,
) -> Iterator[Destination]:
    """What the block leaves at `staged` becomes `out`. If it leaves nothing, or raises, nothing changes.

    `advice` names the flags that allow an existing dataset.
    """
    path = Path(os.path.realpath(Path(out).expanduser()))
    _check_place(path, sources)
    work = path.with_name(f".{path.name}.partial")
    staged, old, parts = work / "new", work / "old", work / "parts"
    with _locked(work, path):
        resumable = False
        try:
            if old.exists() and not path.exists():
                old.rename(path)
            _remove(old)
            _remove(staged)
            taken = _is_taken(path, is_file)
            if taken and not (append or overwrite):
                raise InputError(f"{path} already exists. Choose another --out, or give {advice}.")
            parts.mkdir(exist_ok=True)
            resumable = True
            yield Destination(path, staged, parts, taken and append)
            if staged.exists():
                sync_tree(staged)
                if path.exists():
                    path.rename(old)
                staged.rename(path)
                sync(path.parent)
            resumable = False
        except OSError as error:
            raise cannot_write(path, error, "Nothing there has changed.") from error
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            _remove(staged if resumable and any(parts.iterdir()) else work)


def _check_place(path: Path, sources: Iterable[Path]) -> None:
    for source in map(Path.resolve, sources):
        if source.is_relative_to(path) or path.is_relative_to(source):
            where = "hold" if source.is_relative_to(path) else "lie inside"
            raise InputError(f"{path} would {where} its own source, {source}. Choose another --out.")
    if os.path.ismount(path) or Path.cwd().is_relative_to(path):
        raise InputError(
            f"{path} cannot be replaced, being a mount point or holding the current folder. "
            "Give a new folder inside it, or work from outside it."
        )


def _is_taken(path: Path, is_file: bool) -> bool:
    if not path.exists():
        return False
    if path.is_dir() == is_file:
        raise InputError(f"Cannot write to {path}: a {'folder' if is_file else 'file'} is in the way.")
    if is_file:
        return True
    if not any(path.iterdir()):
        return False
    if (path / layout.JOB).exists() or not any((path / name).exists() for name in (MANIFEST, LEROBOT_INFO)):
        raise InputError(f"{path} holds files but is not an exported dataset. Choose another --out.")
    return True


@contextmanager
def _locked(work: Path, path: Path) -> Iterator[None]:
    busy = InputError(f"Another simstrata is writing to {path}. Wait for it to finish.")
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock = (work / "lock").open("a")
    except OSError as error:
        raise cannot_write(path, error) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_current = os.path.samestat(os.fstat(lock.fileno()), (work / "lock").stat())
        except (BlockingIOError, FileNotFoundError) as error:
            raise busy from error
        except OSError as error:
            raise InputError(f"Cannot lock {work}: {error.strerror}.") from error
        if not is_current:  # Its last holder has just removed it.
            raise busy
        yield


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
