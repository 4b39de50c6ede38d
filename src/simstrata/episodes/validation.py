"""Validation of stored episodes and runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs, missing_episodes
from simstrata.episodes.image_checks import check_images
from simstrata.episodes.labels import (
    BACKGROUND_DEPTH,
    LINK_IDS,
    NOISY_DEPTH,
    NORMALS,
    LabelsReader,
    depth_label,
)
from simstrata.episodes.meta import EpisodeCamera, check_version, read_meta
from simstrata.episodes.reader import Episode, open_episode
from simstrata.episodes.recording import SERIES, iter_chunks
from simstrata.episodes.scene_files import check_asset, is_scene_asset
from simstrata.episodes.video_reader import VideoReader
from simstrata.geometry.poses import to_matrix
from simstrata.render import COLOR_LAYERS
from simstrata.utils.errors import SimstrataError
from simstrata.utils.files import read_json, reading_from


@dataclass(frozen=True)
class Fault:
    """One problem that validation found."""

    path: Path
    """The episode or run that has the problem."""
    message: str


@dataclass(frozen=True)
class Validation:
    """The result of validation: the number of episodes checked, and the faults found."""

    n_episodes: int
    faults: list[Fault]

    @property
    def ok(self) -> bool:
        """Whether no faults were found."""
        return not self.faults


def validate(
    path: str | Path, quick: bool = False, progress: Callable[[int, int], None] = lambda done, total: None
) -> Validation:
    """Validate every episode at or below a path.

    Args:
        path: An episode, a run, or a folder above runs.
        quick: Check files and frame counts, but not the content of images.
        progress: Called with the number of episodes done and the total.

    Returns:
        The number of episodes and their faults.
    """
    runs = find_runs(path)
    total = sum(map(len, runs.values()))
    done = 0
    faults = []
    for run, episodes in runs.items():
        if layout.run_of(run) == run and not layout.is_episode(layout.absolute(path)):
            faults += [Fault(run, message) for message in _with_error_as_message(_check_run(run, episodes))]
        for episode in episodes:
            progress(done, total)
            faults += [
                Fault(episode, message) for message in _with_error_as_message(_check_episode(episode, quick))
            ]
            done += 1
    progress(done, total)
    return Validation(total, faults)


def _with_error_as_message(messages: Iterator[str]) -> Iterator[str]:
    try:
        yield from messages
    except SimstrataError as error:
        yield str(error)


def _check_run(run: Path, episodes: list[Path]) -> Iterator[str]:
    job = read_json(run / layout.JOB)
    check_version(job, run / layout.JOB)
    if not episodes:
        yield "The run has no episodes."
        return
    read_json(run / layout.FAILURES)
    with reading_from(run / layout.SUMMARY):
        int(read_json(run / layout.SUMMARY)["n_success"])
    if shortfall := missing_episodes(run):
        yield shortfall
    yield from _check_membership(job, episodes)


def _check_membership(job: dict[str, Any], episodes: list[Path]) -> Iterator[str]:
    """Yield a message for each episode that is from another job, or is a copy of another episode."""
    seen: dict[int | str, Path] = {}
    for path in episodes:
        try:
            meta = read_meta(path)
        except SimstrataError:  # It is reported with its episode.
            continue
        if differing := [key for key in ("task", "driver", "seed") if getattr(meta, key) != job.get(key)]:
            yield f"{path.name} is from another run: its {differing[0]} is not that of job.json."
        elif (
            first := seen.setdefault(meta.imported.sha256 if meta.imported else meta.attempt, path)
        ) != path:
            yield f"{path.name} is a copy of {first.name}."


def _check_episode(path: Path, quick: bool) -> Iterator[str]:
    """Yield an episode's faults. It stops after the first stage that fails, so a fault is reported once."""
    with open_episode(path) as episode:
        stages = [_check_files, _check_rows, _check_cameras, _check_frame_counts]
        images = check_images if episode.stored.meta.has_scene else _check_decoding
        for stage in stages if quick else [*stages, images]:
            messages = list(stage(episode))
            yield from messages
            if messages:
                return


def _check_files(episode: Episode) -> Iterator[str]:
    for name in episode.stored.meta.files:
        try:
            episode.stored.verify(name)
        except SimstrataError as error:
            yield str(error)
    for name in episode.stored.meta.asset_files:
        if not is_scene_asset(name):
            check_asset(episode.stored.assets / name)


def _check_rows(episode: Episode) -> Iterator[str]:
    recording = episode.stored.recording()
    scene = recording.scene
    rows = len(episode)
    if scene.entities != episode.stored.meta.entities:
        yield "meta.json and scene.json list different entities."
    series = {name: getattr(recording, name) for name in SERIES}
    series |= {f"{robot}'s state": values for robot, values in recording.states.items()}
    series |= {f"{robot}'s actions": values for robot, values in recording.actions.items()}
    if recording.step_counts is not None:
        series["steps/counts"] = recording.step_counts
    with reading_from(episode.path / layout.TRAJECTORY):
        for name, values in (series | recording.channels).items():
            if values.shape[0] != rows:
                yield f"trajectory.h5 has {values.shape[0]} rows of {name}, but the episode has {rows}."
            elif (
                name in series
                and episode.meta["success"] is not False
                and not all(np.isfinite(s).all() for _, s in iter_chunks(values))
            ):
                yield f"trajectory.h5 has numbers that are not finite in {name}."
        if recording.poses.shape[1:] != (len(scene.moving_links), 7):
            yield f"trajectory.h5 lacks the poses of the scene's {len(scene.moving_links)} moving links."
        if not (np.diff(recording.time[:]) > 0).all():
            yield "The timestamps do not rise."
    episode.stored.verify_rate()
    frames = recording.contacts[:]["frame"]
    if len(frames) and not 0 <= frames.min() <= frames.max() < rows:
        yield f"The contacts name frames from {frames.min()} to {frames.max()}, but the episode has {rows}."


def _check_cameras(episode: Episode) -> Iterator[str]:
    """Compare the camera data in `trajectory.h5`, which other tools read, with what the reader derives."""
    for camera in (name for name, shot in episode.stored.meta.cameras.items() if shot.calibrated):
        with episode.stored.trajectory() as file:
            stored = file[f"cameras/{camera}"]
            rows = sorted({0, len(episode) // 2, len(episode) - 1})
            if not np.array_equal(stored["intrinsics"], episode.intrinsics(camera)):
                yield f"trajectory.h5 and meta.json differ on the intrinsics of camera {camera!r}."
            poses = [episode.camera_pose(camera, row) for row in rows]
            if len(stored["poses"]) != len(episode) or not np.allclose(
                to_matrix(stored["poses"][rows]), poses
            ):
                yield f"The poses of camera {camera!r} do not agree with those of the links."


def _check_frame_counts(episode: Episode) -> Iterator[str]:
    for camera, shot in episode.stored.meta.cameras.items():
        expected = len(episode.rows(camera))
        for name, count in _frame_counts(episode, shot):
            if count != expected:
                yield f"{name} has {count} frames, but camera {camera!r} took {expected}."


def _check_decoding(episode: Episode) -> Iterator[str]:
    """Check that every frame decodes at the right size. An import has no scene to compare images with."""
    for camera, shot in episode.stored.meta.cameras.items():
        if {episode.rgb(camera, row).shape for row in episode.rows(camera)} != {(shot.height, shot.width, 3)}:
            yield f"The video of camera {camera!r} has the wrong size."


def _frame_counts(episode: Episode, shot: EpisodeCamera) -> Iterator[tuple[str, int]]:
    for layer in (layer for layer in shot.layers if layer in COLOR_LAYERS):
        name = layout.video_file(shot.name, layer)
        with episode.stored.opened(name, VideoReader) as video:
            yield name, len(video)
    movers = (depth_label(e.name) for e in episode.entities.values() if e.role != "background")
    needed = {"ids": [LINK_IDS], "depth": [BACKGROUND_DEPTH, *movers], "normals": [NORMALS]}
    needed["depth"] += [NOISY_DEPTH] * shot.has_noisy_depth
    name = layout.labels_file(shot.name)
    for label in (label for layer in shot.layers for label in needed.get(layer, ())):
        with episode.stored.opened(name, LabelsReader) as labels:
            yield f"{name} ({label})", labels.frame_count(label)
