"""Writing single files into a folder that others may write to as well."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from simstrata.episodes.files import atomically, json_text, sha256, writing
from simstrata.errors import Notice
from simstrata.outputs.manifest import Manifest
from simstrata.outputs.proofs import COPIES, is_replaceable, keep_copy, refusal


class OutputFolder:
    """One command's files in a folder. Each appears whole or not at all.

    Args:
        path: The folder.
        command: The name of the manifest. One command never replaces another's files.
        aside: For files without which the command cannot go on: a subfolder that takes those that were
            changed. Without it, a changed file is refused.
    """

    def __init__(self, path: Path, command: str, aside: str | None = None) -> None:
        self.path = path
        self.manifest = Manifest.read(path, command)
        self._aside = aside

    def check(self, *names: str) -> None:
        """Refuse, before any work is done, names that are taken by files which the manifest does not list."""
        if taken := [n for n in names if n not in self.manifest and os.path.lexists(self.path / n)]:
            raise refusal(self.manifest, taken)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Gives a temporary path to write to, which becomes the file `name` if all goes well."""
        with self.writing_all(name) as (temporary,):
            yield temporary

    @contextmanager
    def writing_all(self, *names: str) -> Iterator[list[Path]]:
        """`writing`, for files that belong together. If one is refused, none is replaced."""
        with ExitStack() as stack:
            temporaries = [stack.enter_context(atomically(self.path / name)) for name in names]
            yield temporaries
            for name, temporary in zip(names, temporaries, strict=True):
                self._clear_way(name, temporary)
            for name, temporary in zip(names, temporaries, strict=True):
                self.manifest.add(name, sha256(temporary))
            self.manifest.save()

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace")

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json_text(value))

    def remove(self, name: str) -> None:
        """Delete a file if it is as the command wrote it. Any other stays."""
        if self.manifest.proves(name):
            (self.path / name).unlink()
            self.manifest.add(name, None)
            self.manifest.save()

    def _clear_way(self, name: str, successor: Path) -> None:
        path = self.path / name
        if not os.path.lexists(path) or is_replaceable(self.manifest, name, successor):
            return
        if self.manifest.is_adopted(name):
            keep_copy(path, self.path / COPIES / name)
        elif self._aside is not None and not path.is_dir():
            copy = keep_copy(path, self.path / self._aside / name)
            warnings.warn(
                f"{path} was not as simstrata wrote it. It is written again, and the old one is {copy}.",
                Notice,
                stacklevel=1,
            )
        else:
            raise refusal(self.manifest, [name])


def adopt(folder: Path, command: str, names: Iterable[str]) -> None:
    """Store that a command wrote these files without a manifest, unless the folder has one by now."""
    manifest = Manifest.read(folder, command)
    manifest.adopt(names)
    manifest.save()


@contextmanager
def output_file(path: Path, command: str) -> Iterator[Path]:
    """`OutputFolder.writing` for one file, whose folder is made if need be."""
    with writing(path.parent), OutputFolder(path.parent, command).writing(path.name) as temporary:
        yield temporary
