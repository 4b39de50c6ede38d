"""Writing single files into a folder that others may write to as well."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from simstrata.utils.errors import Notice
from simstrata.utils.files import atomic_write, json_text, sha256, writing_to
from simstrata.utils.outputs.manifest import Manifest
from simstrata.utils.outputs.overwrite_checks import BACKUP_FOLDER, back_up, is_replaceable, overwrite_error


class OutputFolder:
    """Writes one command's files into a folder, each atomically, and records them in its manifest.

    Args:
        path: The folder.
        command: The name of the manifest. One command never replaces another's files.
        aside: A subfolder into which changed files are backed up before they are replaced, for files that the
            command cannot do without. If it is None, a changed file is refused.
    """

    def __init__(self, path: Path, command: str, aside: str | None = None) -> None:
        self.path = path
        self.manifest = Manifest.read(path, command)
        self._aside = aside

    def check(self, *names: str) -> None:
        """Raise `InputError`, before any work is done, if a name is taken by a file not in the manifest."""
        if taken := [n for n in names if n not in self.manifest and os.path.lexists(self.path / n)]:
            raise overwrite_error(self.manifest, taken)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a temporary path to write to, which becomes the file `name` if the block succeeds."""
        with self.writing_all(name) as (temporary,):
            yield temporary

    @contextmanager
    def writing_all(self, *names: str) -> Iterator[list[Path]]:
        """Yield temporary paths for files that belong together. If one is refused, none is replaced."""
        with ExitStack() as stack:
            temporaries = [stack.enter_context(atomic_write(self.path / name)) for name in names]
            yield temporaries
            for name, temporary in zip(names, temporaries, strict=True):
                self._clear_way(name, temporary)
            for name, temporary in zip(names, temporaries, strict=True):
                self.manifest.add(name, sha256(temporary))
            self.manifest.save()

    def write_text(self, name: str, text: str) -> None:
        self.write_texts({name: text})

    def write_texts(self, texts: Mapping[str, str]) -> None:
        """Write text files that belong together, by name. If one is refused, none is replaced."""
        with self.writing_all(*texts) as temporaries:
            for temporary, text in zip(temporaries, texts.values(), strict=True):
                temporary.write_text(text, encoding="utf-8", errors="backslashreplace")

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json_text(value))

    def remove(self, name: str) -> None:
        """Delete a file if it is exactly as the command wrote it, and otherwise leave it."""
        if self.manifest.is_unchanged(name):
            (self.path / name).unlink()
            self.manifest.add(name, None)
            self.manifest.save()

    def _clear_way(self, name: str, successor: Path) -> None:
        path = self.path / name
        if not os.path.lexists(path) or is_replaceable(self.manifest, name, successor):
            return
        if self.manifest.is_adopted(name):
            back_up(path, self.path / BACKUP_FOLDER / name)
        elif self._aside is not None and not path.is_dir():
            copy = back_up(path, self.path / self._aside / name)
            warnings.warn(
                f"{path} was not as simstrata wrote it. It is written again, and the old one is {copy}.",
                Notice,
                stacklevel=1,
            )
        else:
            raise overwrite_error(self.manifest, [name])


def adopt(folder: Path, command: str, names: Iterable[str]) -> None:
    """Record files that a command wrote before it kept a manifest, unless the folder has one by now."""
    manifest = Manifest.read(folder, command)
    manifest.adopt(names)
    manifest.save()


@contextmanager
def output_file(path: Path, command: str) -> Iterator[Path]:
    """Yield a temporary path for one output file, as `OutputFolder.writing` does, creating its folder."""
    with writing_to(path.parent), OutputFolder(path.parent, command).writing(path.name) as temporary:
        yield temporary
