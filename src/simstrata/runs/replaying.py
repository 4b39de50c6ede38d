"""Stepping stored actions through physics again, to see whether they lead to the stored rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simstrata.episodes.dataset import open_dataset
from simstrata.episodes.reader import Episode
from simstrata.errors import InputError
from simstrata.rollout import Task
from simstrata.runs.progress import Progress, silent
from simstrata.runs.restarting import restart

MAX_METRES, MAX_DEGREES = 0.001, 0.5
"""An episode has drifted once a link is further than either from its stored pose."""


@dataclass(frozen=True)
class Drift:
    """The most by which an episode's replay differs from it."""

    path: Path
    metres: float
    degrees: float
    link: str | None
    """The first to drift, or None."""
    row: int | None


def replay(
    path: str | Path, task: Task | str | Path | None = None, progress: Progress = silent
) -> list[Drift]:
    """Simulate each episode at or below `path` from its first row and its actions. Nothing is written.

    Give `task`, or its file, if it is not a built-in or installed one.
    """
    episodes, found = open_dataset(path), []
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    for done, episode in enumerate(episodes):
        progress("Replaying in physics", done, len(episodes))
        found.append(_drift(episode, task))
    progress("Replaying in physics", len(episodes), len(episodes))
    return found


def _drift(episode: Episode, task: Task | str | Path | None) -> Drift:
    simulation, worst, link, first = restart(episode, 0, task), np.zeros(2), None, None
    actions = {name: episode.robot(name).actions for name in simulation.world.robots}
    for row, stored in enumerate(episode.stored.recording().link_poses()):
        if row:
            simulation.step({name: values[row - 1] for name, values in actions.items()})
        poses = simulation.row.poses
        chords = np.minimum(
            *(np.linalg.norm(poses[:, 3:] + sign * stored[:, 3:], axis=1) for sign in (1, -1))
        )
        errors = np.column_stack(
            [np.linalg.norm(poses[:, :3] - stored[:, :3], axis=1), np.degrees(4 * np.arcsin(chords / 2))]
        )
        errors[~np.isfinite(errors)] = np.inf
        worst, excess = (
            np.maximum(worst, errors.max(axis=0)),
            (errors / (MAX_METRES, MAX_DEGREES)).max(axis=1),
        )
        if first is None and excess.max() > 1:
            link, first = simulation.world.scene.links[int(excess.argmax())].name, row
    return Drift(episode.path, float(worst[0]), float(worst[1]), link, first)
