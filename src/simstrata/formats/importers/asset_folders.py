"""Finding on this machine the meshes and textures that a recorded model names by another machine's paths."""

import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from os.path import isfile
from pathlib import Path
from typing import Self

from simstrata.utils.errors import InputError

_ASSETS = "assets"
_MAX_DEPTH = 4
"""How many folders may lie between a root and a folder of assets."""
_PACKAGES = (
    *("robosuite", "robosuite_models", "robosuite_task_zoo", "robocasa"),
    *("libero", "mimicgen", "mimicgen_envs", "dexmimicgen"),
)
_LIBERO_DOWNLOAD = "~/.cache/libero/assets"
_MOVED = {"mounts": "bases"}
"""The folders that robosuite 1.5 renamed."""


@dataclass(frozen=True)
class AssetFolders:
    """The folders in which to look for a model's files: the user's, and those of installed packages."""

    given: tuple[Path, ...]
    installed: tuple[Path, ...]

    @classmethod
    def below(cls, roots: Sequence[Path]) -> Self:
        """List the roots, and the folders named `assets` in them and in the packages, which are not run."""
        for root in roots:
            if not root.is_dir():
                raise InputError(f"--asset-root {root} is not a folder.")
        specs = filter(None, map(find_spec, _PACKAGES))
        packages = [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
        installed = (*_asset_folders(packages), Path(_LIBERO_DOWNLOAD).expanduser())
        return cls((*roots, *_asset_folders(roots)), installed)

    def locate(self, paths: Iterable[str], beside: Path) -> dict[str, Path]:
        """Return the file for each recorded path. Relative ones may also start from the folder `beside`.

        Packages use the same names for different files, so those of one recorded folder are taken from the
        folder that has the most of them.
        """
        groups: dict[str, dict[str, list[str]]] = {}
        for path in paths:
            folder, tails = _split(path)
            groups.setdefault(folder, {})[path] = tails
        found: dict[str, Path] = {}
        for recorded, group in groups.items():
            given = sorted(self.given, key=lambda folder: -_shared_ending(folder, recorded))
            installed = sorted(self.installed, key=lambda folder: -_shared_ending(folder, recorded))
            folders = (*given, beside / recorded, *installed)
            offers = [_files_in(folder, group) for folder in folders]
            for offer in sorted(offers, key=len, reverse=True):
                found = offer | found
        if missing := [path for group in groups.values() for path in group if path not in found]:
            raise InputError(_missing_message(missing, bool(self.given)))
        return found


def _asset_folders(roots: Sequence[Path]) -> list[Path]:
    patterns = ["*/" * depth + _ASSETS for depth in range(_MAX_DEPTH + 1)]
    return [folder for root in roots for pattern in patterns for folder in sorted(root.glob(pattern))]


def _split(path: str) -> tuple[str, list[str]]:
    """Return a recorded path's folder of assets, or else its own, and the endings under which to look."""
    parts = posixpath.normpath(path.replace("\\", "/")).split("/")
    starts = [index + 1 for index, part in enumerate(parts[:-1]) if part == _ASSETS]
    starts = starts or [index for index, part in enumerate(parts) if part not in ("", "..")]
    tails = [parts[start:] for start in starts]
    tails += [[_MOVED[first], *rest] for first, *rest in tails if first in _MOVED]
    return "/".join(parts[: max(starts, default=0)]), ["/".join(tail) for tail in tails]


def _files_in(folder: Path, tails: dict[str, list[str]]) -> dict[str, Path]:
    """Return the file in a folder, by its first ending that exists, of each path that has one."""
    pairs = ((path, folder / tail) for path, own in tails.items() for tail in reversed(own))
    return {path: file for path, file in pairs if isfile(file)}  # noqa: PTH113 - a folder may be closed


def _shared_ending(folder: Path, recorded: str) -> int:
    pairs = zip(reversed(folder.parts), reversed(recorded.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _missing_message(missing: Collection[str], has_roots: bool) -> str:
    first, *others = missing
    named = posixpath.normpath(first) + (f" and {len(others)} more" if others else "")
    where = "under --asset-root or in an installed package" if has_roots else "in an installed package"
    return (
        f"its model's files are not {where}: {named}. Give --asset-root with the assets of each package "
        "that recorded it, in the release that did"
    )
