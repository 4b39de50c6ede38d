"""The guided UI's project folders. Each holds one set-up, its recordings, and all data made from them."""

from pathlib import Path
from typing import Any, Self

from simstrata.episodes import layout
from simstrata.teleop.journal import journals
from simstrata.utils.files import read_json, reading_from, writing_to
from simstrata.utils.outputs import OutputFolder

SETUP = "setup.json"
RECORDED = "recorded"
EXPORTS = "lerobot"


def _numbered(folder: Path, stem: str) -> dict[int, Path]:
    return layout.numbered_paths(folder, rf"{stem}_([0-9]+)")


def _next(folder: Path, stem: str) -> Path:
    return folder / f"{stem}_{max(_numbered(folder, stem), default=0) + 1:03d}"


class Project:
    """One `project_NNN` folder of the guided UI."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recorded = path / RECORDED
        with reading_from(path / SETUP):
            self.setup: dict[str, Any] = dict(read_json(path / SETUP))
            """The project's `teleop` settings."""

    @classmethod
    def create(cls, out: Path, setup: dict[str, Any]) -> Self:
        path = _next(out, "project")
        with writing_to(path):
            OutputFolder(path, "project").write_json(SETUP, setup)
        return cls(path)

    @classmethod
    def latest(cls, out: Path) -> Self | None:
        """Return the newest project in `out` that holds an episode or an unfinished take, if any."""
        paths = (path for path in reversed(_numbered(out, "project").values()) if (path / SETUP).exists())
        return next((found for found in map(cls, paths) if found.episodes or found.is_unfinished), None)

    @property
    def episodes(self) -> list[Path]:
        return episodes_of(self.recorded)

    @property
    def is_unfinished(self) -> bool:
        return bool(journals(self.recorded))

    def new_generated(self) -> Path:
        """Return the path for the next generated run."""
        return _next(self.path, "generated")

    def last_generated(self) -> Path | None:
        """Return the newest generated run that has episodes, if any."""
        return next(
            (run for run in reversed(_numbered(self.path, "generated").values()) if episodes_of(run)), None
        )

    def export_of(self, run: Path) -> Path:
        return self.path / EXPORTS / run.name


def episodes_of(run: Path) -> list[Path]:
    """Return a run's episode folders, or an empty list if the run does not exist."""
    return list(layout.episodes_in(run).values())
