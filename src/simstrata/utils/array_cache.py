"""A disk cache for arrays that are slow to compute, shared between processes."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from simstrata.utils.folders import cache_root

MAX_BYTES = 1 << 30
"""The cache's size limit. Above it, the least recently used files are removed."""


def cached_arrays(module: str, key: str, make: Callable[[], Sequence[Any]]) -> list[Any]:
    """Return the arrays that `make` computes, from the disk cache if they are there.

    They must depend only on `key` and on the source file `module`. If a cache file is damaged or cannot be
    written, the arrays are simply computed again.
    """
    name = hashlib.sha256(_digest(module) + key.encode()).hexdigest()[:32]
    path = cache_root() / "arrays" / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        arrays = list(np.load(file, allow_pickle=False).values())
        with suppress(OSError):
            path.touch()
        return arrays
    arrays = list(make())
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent)
        with NamedTemporaryFile(dir=path.parent, delete=False) as temporary:
            np.savez(temporary, *arrays)
        Path(temporary.name).replace(path)
    return arrays


@cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(Path(module).read_bytes() + np.__version__.encode()).digest()


def _make_room(folder: Path) -> None:
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_BYTES:
            Path(entry).unlink()
