"""Checks that a file can be replaced without loss, and backups or errors for files that cannot."""

import os
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from simstrata.utils.errors import InputError
from simstrata.utils.outputs.manifest import MANIFEST_FOLDER, Manifest

BACKUP_FOLDER = f"{MANIFEST_FOLDER}/replaced"
"""The subfolder for backups of files that were replaced without proof that the command wrote them."""
_BLOCK = 1 << 20


def is_replaceable(manifest: Manifest, name: str, successor: Path) -> bool:
    """Return whether `successor` can replace the file `name` without losing anything.

    It can if the command wrote the file, if the two are equal, or if a listed file is a truncated copy of it.
    """
    path = manifest.folder / name
    if os.path.lexists(successor) and os.path.samestat(path.lstat(), successor.lstat()):
        return True
    if path.is_symlink():
        return successor.is_symlink() and successor.readlink() == path.readlink()
    if manifest.is_unchanged(name):
        return True
    if not (path.is_file() and successor.is_file()) or successor.is_symlink():
        return False
    missing = successor.stat().st_size - path.stat().st_size
    return (missing == 0 or (missing > 0 and name in manifest)) and _starts_with(successor, path)


def _starts_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as first, start.open("rb") as second:
        return all(first.read(len(block)) == block for block in iter(lambda: second.read(_BLOCK), b""))


def overwrite_error(manifest: Manifest, names: Sequence[str]) -> InputError:
    """Return the error for files that a command refuses to replace."""
    path = manifest.folder / names[0]
    if names[0] in manifest:
        fault = f"{path} has changed since simstrata wrote it, so it is not replaced."
    else:
        fault = f"{path} is not replaced, since this command has no record of writing it."
    if len(names) == 1:
        return InputError(f"{fault} Move or delete it and run the command again, or choose another --out.")
    others = ", ".join(names[1:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")
    return InputError(
        f"{fault} Also in the way: {others}. Move or delete them and run the command again, "
        "or choose another --out."
    )


def free_name(path: Path) -> Path:
    """Return the first of `path`, `path.1`, `path.2` and so on that does not exist."""
    candidates = (path.with_name(f"{path.name}.{number}") if number else path for number in count())
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def back_up(path: Path, place: Path) -> Path:
    """Back up a file at `place`, or at the next free name, and return the backup's path."""
    place.parent.mkdir(parents=True, exist_ok=True)
    place = free_name(place)
    link_or_copy(path, place)
    return place


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link a file, or copy it if that fails. A symbolic link stays a link."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # FAT and many network file systems have no hard links.
        shutil.copy2(source, target, follow_symlinks=False)
