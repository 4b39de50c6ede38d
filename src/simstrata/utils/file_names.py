"""Finds the files that other files name, also if their names were typed on Windows or macOS."""

import os
import unicodedata
from pathlib import Path


def named_file(folder: Path, name: str) -> Path:
    """Return the file that a file in `folder` names, or where it would be if there is none."""
    name = os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises on an unknown user.
    return (
        find_in_any_case(folder, name) or find_in_any_case(folder, name.replace("\\", "/")) or folder / name
    )


def find_in_any_case(folder: Path, name: str) -> Path | None:
    """Return the file `folder / name`, matching names as Windows and macOS do if none matches exactly."""
    if os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises on a name that is too long.
        return folder / name
    for step in Path(name).parts:
        if os.path.exists(folder / step):  # noqa: PTH110
            folder /= step
            continue
        matches = sorted(entry for entry in folder.glob("*") if folded(entry.name) == folded(step))
        if not matches:
            return None
        folder = matches[0]
    return folder if folder.is_file() else None


def folded(name: str) -> str:
    """Return a name without what tools and file systems change: its case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
