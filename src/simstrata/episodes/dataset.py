"""Finding runs and episodes, and reading many."""

import os
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import overload

from simstrata.episodes import layout
from simstrata.episodes.reader import Episode, open_episode
from simstrata.errors import InputError

KEPT_OPEN = 8
"""How many recently used episodes a dataset keeps, with their files."""


def find_runs(path: str | Path) -> dict[Path, list[Path]]:
    """The episodes at or below a path, by run folder. For an episode, that is its parent folder."""
    path = layout.absolute(path)
    if not path.is_dir():
        raise InputError(f"{path} {'is a file, not a folder' if path.exists() else 'does not exist'}.")
    if layout.is_episode(path):
        return {path.parent: [path]}
    if path.name == layout.REJECTED and (path.parent / layout.JOB).exists():
        return {path: sorted(path.glob("attempt_*"))}
    runs, seen = {}, set()
    for folder, children, files in os.walk(path, followlinks=True):
        is_new = Path(folder).resolve() not in seen
        seen.add(Path(folder).resolve())
        if is_new and layout.JOB in files:
            runs[Path(folder)] = list(layout.episodes_in(Path(folder)).values())
        descend = is_new and layout.JOB not in files
        children[:] = sorted(child for child in children if descend and not child.startswith("."))
    if not runs:
        raise InputError(
            f"{path} holds no episodes. Give an episode (with meta.json), a run (with job.json) "
            "or a folder above runs."
        )
    return runs


def open_dataset(path: str | Path) -> "Dataset":
    """All kept episodes of a run, or of every run below a folder, in order of their paths."""
    return Dataset([episode for episodes in find_runs(path).values() for episode in episodes])


class Dataset(Sequence[Episode]):
    """A sequence of episodes, each opened when it is asked for."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        self._recent: OrderedDict[Path, Episode] = OrderedDict()

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"

    def __reduce__(self) -> tuple[type["Dataset"], tuple[list[Path]]]:
        return Dataset, (self.paths,)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return Dataset(self.paths[index])
        path = self.paths[index]
        episode = self._recent.pop(path, None) or open_episode(path)
        self._recent[path] = episode
        if len(self._recent) > KEPT_OPEN:
            self._recent.popitem(last=False)
        return episode
