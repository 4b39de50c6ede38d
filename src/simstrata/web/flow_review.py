"""The guided flow's review step, which plays recorded episodes and samples of generated ones."""

import time
from pathlib import Path

from simstrata.episodes.reader import open_episode
from simstrata.teleop.projects import episodes_of
from simstrata.teleop.snapshot import SceneSnapshot, live_cameras
from simstrata.web.sockets import Message

SAMPLES = 12


class ReviewStep:
    """A player for one run's episodes. It draws their stored poses, so they need not have been rendered."""

    def __init__(self, run: Path, first: int = 0) -> None:
        self.run = run
        self._episodes = episodes_of(run)
        self.exported = ""
        self.watch(first)

    @property
    def snapshot(self) -> SceneSnapshot:
        """The scene, poses and cameras to render for the current row."""
        return SceneSnapshot(self._scene, self._cameras, self._poses[self._row])

    def watch(self, index: int) -> None:
        """Start playing the episode at `index`."""
        self._index = index % len(self._episodes)
        with open_episode(self._episodes[self._index]) as episode:
            self._scene = episode.scene
            self._fps = episode.stored.meta.fps
            self._cameras = live_cameras(list(episode.stored.meta.cameras.values()), self._scene)
            self._poses = list(episode.stored.recording().link_poses())
        self._row = 0
        self._began: float | None = time.monotonic()

    def play(self) -> None:
        """Toggle between playing and paused. At the last row, playback restarts."""
        self._row %= max(len(self._poses) - 1, 1)
        self._began = time.monotonic() - self._row / self._fps if self._began is None else None

    def seek(self, row: int) -> None:
        """Pause at a row."""
        self._row = min(max(row, 0), len(self._poses) - 1)
        self._began = None

    def poll(self) -> Message:
        """Advance playback to the current time, and return the player's state for the page."""
        rows = len(self._poses)
        count = len(self._episodes)
        if self._began is not None:
            self._row = min(int((time.monotonic() - self._began) * self._fps), rows - 1)
            self._began = None if self._row == rows - 1 else self._began
        return {
            "path": str(self.run),
            "count": count,
            "samples": sorted({self._index, *(i * count // SAMPLES for i in range(SAMPLES))}),
            "chosen": self._index,
            "row": self._row,
            "rows": rows,
            "fps": self._fps,
            "playing": self._began is not None,
            "exported": self.exported,
        }
