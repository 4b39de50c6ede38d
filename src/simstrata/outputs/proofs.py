"""Deciding whether a file can go without loss, and keeping or naming those that cannot."""

import os
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from simstrata.errors import InputError
from simstrata.outputs.manifest import HIDDEN, Manifest

COPIES = f"{HIDDEN}/replaced"
"""Where an output folder keeps what was replaced without proof."""
_BLOCK = 1 << 20


def is_replaceable(manifest: Manifest, name: str, successor: Path) -> bool:
    """Whether nothing is lost if `successor` takes the place of a file.

    That holds if the command wrote the file, if the two are equal, or if a listed file is only cut short.
    """
    path = manifest.folder / name
    if os.path.lexists(successor) and os.path.samestat(path.lstat(), successor.lstat()):
        return True
    if path.is_symlink():
        return successor.is_symlink() and successor.readlink() == path.readlink()
    if manifest.proves(name):
        return True
    if not (path.is_file() and successor.is_file()) or successor.is_symlink():
        return False
    missing = successor.stat().st_size - path.stat().st_size
    return (missing == 0 or (missing > 0 and name in manifest)) and _starts_with(successor, path)


def _starts_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as first, start.open("rb") as second:
        return all(first.read(len(block)) == block for block in iter(lambda: second.read(_BLOCK), b""))


def refusal(manifest: Manifest, names: Sequence[str]) -> InputError:
    """The error for files that are in a command's way."""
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
    """`path`, or else the first of `path.1`, `path.2` and so on that does not exist."""
    candidates = (path.with_name(f"{path.name}.{number}") if number else path for number in count())
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def keep_copy(path: Path, place: Path) -> Path:
    """Keep a file that is about to be replaced, at `place` or the next free name."""
    place.parent.mkdir(parents=True, exist_ok=True)
    place = free_name(place)
    link_or_copy(path, place)
    return place


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file a second name. A symbolic link stays a link."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # FAT and many network file systems have no hard links.
        shutil.copy2(source, target, follow_symlinks=False)
