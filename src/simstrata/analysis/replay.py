"""`replay`: simulating stored actions again, to check that they reproduce the stored rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simstrata.episodes.dataset import open_dataset
from simstrata.episodes.reader import Episode
from simstrata.runs.progress import Progress, silent, tracked
from simstrata.runs.restart import TaskSource, restart, stored_actions
from simstrata.utils.errors import InputError

MAX_METRES, MAX_DEGREES = 0.001, 0.5
"""An episode has drifted once any link differs from its stored pose by more than either of these."""


@dataclass(frozen=True)
class Drift:
    """The largest position and rotation errors between an episode and its replay."""

    path: Path
    metres: float
    degrees: float
    link: str | None
    """The first link to drift, or None if none did."""
    row: int | None


def replay(path: str | Path, task: TaskSource = None, progress: Progress = silent) -> list[Drift]:
    """Simulate each episode again from its first row and its actions, and measure drift. Nothing is written.

    Args:
        path: An episode, a run or a folder of runs.
        task: As for `restart`: needed only for episodes that do not store their whole world.
        progress: A callback for progress reports.

    Returns:
        Each episode's largest deviation from its stored poses.
    """
    episodes = open_dataset(path)
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    return [_drift(episode, task) for episode in tracked(progress, "Replaying in physics", episodes)]


def _drift(episode: Episode, task: TaskSource) -> Drift:
    simulation = restart(episode, 0, task)
    worst = np.zeros(2)
    link = None
    first = None
    actions_at = stored_actions(episode)
    for row, stored in enumerate(episode.stored.recording().link_poses()):
        if row:
            simulation.step(actions_at(row - 1))
        poses = simulation.row.poses
        chords = np.minimum(
            *(np.linalg.norm(poses[:, 3:] + sign * stored[:, 3:], axis=1) for sign in (1, -1))
        )
        errors = np.column_stack(
            [np.linalg.norm(poses[:, :3] - stored[:, :3], axis=1), np.degrees(4 * np.arcsin(chords / 2))]
        )
        errors[~np.isfinite(errors)] = np.inf
        worst = np.maximum(worst, errors.max(axis=0))
        excess = (errors / (MAX_METRES, MAX_DEGREES)).max(axis=1)
        if first is None and excess.max() > 1:
            link = simulation.world.scene.links[int(excess.argmax())].name
            first = row
    return Drift(episode.path, float(worst[0]), float(worst[1]), link, first)
