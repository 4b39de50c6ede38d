"""Finds the files that robot models name: by path, in ROS packages, or in MuJoCo Menagerie."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from simstrata.assets.downloads.menagerie import menagerie_folder
from simstrata.utils.errors import InputError
from simstrata.utils.file_caches import cached_for_command
from simstrata.utils.file_names import find_in_any_case

_WORKSPACE_DEPTH = 4
"""How many folders deep a package may lie in a workspace."""


def resolve_model_path(name: str, folder: Path) -> Path:
    """Resolve a path relative to `folder`, or a `file://`, `package://`, `model://` or `menagerie://` URI.

    The name may have backslashes, escapes such as `%20`, and any letter case.
    """
    name = name.strip().replace("\\", "/").removeprefix("file://")
    scheme, _, address = name.partition("://")
    package, _, inside = address.lstrip("/").partition("/")
    is_in_package = scheme in ("package", "model") and bool(address)
    if is_in_package:
        roots = _roots(package, folder)
    elif scheme == "menagerie" and address:
        folder = menagerie_folder(package)
        roots = iter([folder])
    else:
        inside = os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises on an unknown user.
        roots = iter([folder])
    for root in roots:
        if found := find_in_any_case(root, inside) or find_in_any_case(root, unquote(inside)):
            return found
    if not is_in_package:
        raise InputError(f"There is no file {folder / inside}.")
    if home := find_package(package, folder):
        raise InputError(f"Cannot find {name}: {home} has no file {inside}.")
    raise InputError(
        f"Cannot find {name}: the package {package} is not in or above {folder}, in its workspace, on "
        "AMENT_PREFIX_PATH or ROS_PACKAGE_PATH, or among Python's packages."
    )


def find_package(package: str, folder: Path) -> Path | None:
    """Return the folder of a ROS package that a file in `folder` names, or None."""
    return next(_package_folders(package, folder), None)


def _roots(package: str, folder: Path) -> Iterator[Path]:
    yield from _package_folders(package, folder)
    yield from _folder_and_above(folder)  # The package's folder may have been renamed.
    yield from _search_path("ROS_PACKAGE_PATH")


def _package_folders(package: str, folder: Path) -> Iterator[Path]:
    """Yield the folders that may be the package, the nearest first."""
    above = _folder_and_above(folder)
    yield from (parent for parent in above if _declared_name(parent) == package)
    ros = _search_path("ROS_PACKAGE_PATH")
    shares = [prefix / "share" for prefix in _search_path("AMENT_PREFIX_PATH")]
    yield from filter(os.path.isdir, (parent / package for parent in (*above, *shares, *ros)))
    if package.isidentifier() and (found := find_spec(package)):
        yield from map(Path, found.submodule_search_locations or ())
    wheels = (Path(path, "cmeel.prefix", "share", package) for path in sys.path)  # Of ROS packages.
    yield from filter(os.path.isdir, wheels)
    siblings = [(parent.parent, 1) for parent in above if _declared_name(parent)]
    workspaces = [(root, _WORKSPACE_DEPTH) for root in (*(p for p in above if p.name == "src"), *ros)]
    for root, depth in siblings + workspaces:
        yield from (home for name, home in _packages_in(root, depth) if name == package)
    yield from (parent for parent in above if parent.name.casefold() == package.casefold())


def _folder_and_above(folder: Path) -> list[Path]:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 - Path.resolve would follow a workspace's links.
    return [folder, *folder.parents]


def _search_path(variable: str) -> list[Path]:
    return [Path(path) for path in os.environ.get(variable, "").split(os.pathsep) if path]


def _declared_name(folder: Path) -> str | None:
    """Return the name in a folder's `package.xml`, or None if it has none."""
    try:
        found = re.search(rb"<name>\s*([\w-]+)", (folder / "package.xml").read_bytes())
    except OSError:
        return None
    return found[1].decode() if found else None


@cached_for_command()
def _packages_in(root: Path, depth: int) -> list[tuple[str, Path]]:
    """Return the name and folder of each package at most `depth` folders below `root`."""
    if name := _declared_name(root):
        return [(name, root)]
    below = sorted(filter(os.path.isdir, root.glob("[!.]*"))) if depth else []
    return [found for child in below for found in _packages_in(child, depth - 1)]
