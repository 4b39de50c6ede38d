"""The guided flow's review step, which plays recorded episodes and samples of generated ones."""

import time
from pathlib import Path

from simstrata.teleop.previews import EpisodePreview
from simstrata.teleop.projects import episodes_of
from simstrata.teleop.snapshot import SceneSnapshot
from simstrata.web.sockets import Message

SAMPLES = 12


class ReviewStep:
    """A player for one run's episodes."""

    def __init__(self, run: Path, first: int = 0) -> None:
        self.run = run
        self._episodes = episodes_of(run)
        self.exported = ""
        self.watch(first)

    @property
    def sight(self) -> SceneSnapshot:
        """The scene, poses and cameras to render for the current row."""
        return self._film.sights[self._row]

    def watch(self, index: int) -> None:
        """Start playing the episode at `index`."""
        self._index = index % len(self._episodes)
        self._film = EpisodePreview(self._episodes[self._index])
        self._row = 0
        self._began: float | None = time.monotonic()

    def play(self) -> None:
        """Toggle between playing and paused. At the last row, playback restarts."""
        self._row %= max(len(self._film.sights) - 1, 1)
        self._began = time.monotonic() - self._row / self._film.fps if self._began is None else None

    def seek(self, row: int) -> None:
        """Pause at a row."""
        self._row = min(max(row, 0), len(self._film.sights) - 1)
        self._began = None

    def look(self) -> Message:
        """Advance playback to the current time, and return the player's state for the page."""
        rows = len(self._film.sights)
        count = len(self._episodes)
        if self._began is not None:
            self._row = min(int((time.monotonic() - self._began) * self._film.fps), rows - 1)
            self._began = None if self._row == rows - 1 else self._began
        return {
            "path": str(self.run),
            "count": count,
            "samples": sorted({self._index, *(i * count // SAMPLES for i in range(SAMPLES))}),
            "chosen": self._index,
            "row": self._row,
            "rows": rows,
            "fps": self._film.fps,
            "playing": self._began is not None,
            "exported": self.exported,
        }
