"""The checksums of the files that one command has written in one folder."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from simstrata.utils.files import atomic_write, sha256

MANIFEST_FOLDER = ".simstrata"
"""The subfolder of each output folder that holds the manifests."""
UNKNOWN = "unknown"
"""The placeholder checksum of an adopted file."""
_SPARE_LINES = 1000
"""The number of outdated lines beyond which a manifest is compacted."""


class Manifest:
    """A log of the checksums of the files that a command wrote, in `.simstrata/COMMAND.jsonl`.

    A line is appended before a file is replaced, and after one is deleted. A file's last two checksums both
    count, so a crash between the line and the replacement loses no proof. Unreadable lines are ignored, so
    damage to a manifest can only prevent deletions.
    """

    def __init__(self, folder: Path, name: str, checksums: Mapping[str, str]) -> None:
        """Wrap checksums that the file `name` holds in its own format. For a command's log, use `read`."""
        self.folder = folder
        self.name = name
        self.exists = (folder / name).is_file()
        self.checksums = {file: [checksum] for file, checksum in checksums.items()}
        self._found: dict[str, tuple[tuple[int, ...], str]] = {}
        self._unsaved: list[str] = []
        self._n_lines = 0

    @classmethod
    def read(cls, folder: Path, command: str) -> Self:
        """Read a command's manifest in a folder, or return an empty one if there is none."""
        manifest = cls(folder, f"{MANIFEST_FOLDER}/{command}.jsonl", {})
        for line in (folder / manifest.name).read_bytes().splitlines() if manifest.exists else ():
            manifest._n_lines += 1
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                manifest._note(str(entry["file"]), entry["sha256"])
        return manifest

    def __contains__(self, name: str) -> bool:
        return name in self.checksums

    def adopt(self, names: Iterable[str]) -> None:
        """Add existing files that look like the command's, if the folder has no manifest yet.

        They may then be replaced, but a copy of each is kept. The next `save` stores the list.
        """
        for name in names if not self.exists else ():
            if os.path.lexists(self.folder / name):
                self.add(name, UNKNOWN)

    def is_adopted(self, name: str) -> bool:
        """Return whether a file was listed by `adopt`, without a checksum."""
        return UNKNOWN in self.checksums.get(name, ())

    def is_unchanged(self, name: str) -> bool:
        """Return whether a file is byte for byte as the command wrote it."""
        path = self.folder / name
        if self.checksums.get(name, [UNKNOWN]) == [UNKNOWN] or path.is_symlink() or not path.is_file():
            return False
        status = path.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if name not in self._found or self._found[name][0] != version:
            self._found[name] = (version, sha256(path))
        return self._found[name][1] in self.checksums[name]

    def wrote_last(self, name: str, text: str) -> bool:
        """Return whether `text` is what the command last wrote into the file `name`."""
        return self.checksums.get(name, [])[-1:] == [hashlib.sha256(text.encode()).hexdigest()]

    def changed(self) -> list[str]:
        """Return the listed files that are missing, or that differ from what was written."""
        return [
            name
            for name in self.checksums
            if not (self.is_unchanged(name) or (self.is_adopted(name) and (self.folder / name).exists()))
        ]

    def add(self, name: str, checksum: str | None) -> None:
        """Record the checksum of a file that is about to be written, or None for one that was deleted."""
        self._note(name, checksum)
        self._unsaved.append(_line(name, checksum))

    def save(self) -> None:
        """Write the added entries to the disk."""
        if not self._unsaved:
            return
        path = self.folder / self.name
        path.parent.mkdir(exist_ok=True)
        self._n_lines += len(self._unsaved)
        if self._n_lines > 2 * len(self.checksums) + _SPARE_LINES:
            lines = [_line(name, each) for name, checksums in self.checksums.items() for each in checksums]
            with atomic_write(path) as temporary:
                temporary.write_text("".join(lines), encoding="ascii")
            self._n_lines = len(lines)
        else:
            _append(path, "".join(self._unsaved))
        self._unsaved.clear()
        self.exists = True

    def _note(self, name: str, checksum: str | None) -> None:
        if checksum is None:
            self.checksums.pop(name, None)
        else:
            self.checksums[name] = [*self.checksums.get(name, ())[-1:], checksum]


def _append(path: Path, lines: str) -> None:
    with path.open("a+b") as file:
        size = file.tell()
        is_cut_short = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"  # As after a full disk.
        file.write(b"\n" * is_cut_short + lines.encode())
        file.flush()
        os.fsync(file.fileno())


def _line(name: str, checksum: str | None) -> str:
    return json.dumps({"file": name, "sha256": checksum}) + "\n"
