"""Checking stored episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.episodes.files import read_json, reading, sha256
from simstrata.episodes.labels import LabelsReader
from simstrata.episodes.meta import Shot, check_version
from simstrata.episodes.picture_checks import check_pictures
from simstrata.episodes.reader import Episode, open_episode
from simstrata.episodes.recording import SERIES, slabs
from simstrata.episodes.video_reader import VideoReader
from simstrata.errors import SimstrataError
from simstrata.render import COLOR_LAYERS


@dataclass(frozen=True)
class Fault:
    path: Path
    """The episode or run."""
    message: str


@dataclass(frozen=True)
class Validation:
    n_episodes: int
    faults: list[Fault]

    @property
    def ok(self) -> bool:
        return not self.faults


def validate(
    path: str | Path, quick: bool = False, progress: Callable[[int, int], None] = lambda done, total: None
) -> Validation:
    """Check every episode at or below a path. `quick` checks files and frame counts, but no pictures."""
    runs = find_runs(path)
    total, done, faults = sum(map(len, runs.values())), 0, []
    for run, episodes in runs.items():
        if (run / layout.JOB).exists() and not (Path(path).expanduser() / layout.META).exists():
            faults += [Fault(run, message) for message in _caught(_check_run(run, episodes))]
        for episode in episodes:
            progress(done, total)
            faults += [Fault(episode, message) for message in _caught(_check_episode(episode, quick))]
            done += 1
    progress(done, total)
    return Validation(total, faults)


def _caught(messages: Iterator[str]) -> Iterator[str]:
    try:
        yield from messages
    except SimstrataError as error:
        yield str(error)


def _check_run(run: Path, episodes: list[Path]) -> Iterator[str]:
    check_version(read_json(run / layout.JOB), run / layout.JOB)
    if not (run / layout.SUMMARY).exists():
        yield "The run has no summary.json: it has not finished. Run its command again."
        return
    with reading(run / layout.SUMMARY):
        kept = int(read_json(run / layout.SUMMARY)["n_success"])
    if len(episodes) < kept:
        yield f"The run kept {kept} episodes, but only {len(episodes)} are there."
    elif not episodes:
        yield "The run has no episodes."


def _check_episode(path: Path, quick: bool) -> Iterator[str]:
    """Each stage runs only if those before it found nothing, so one fault gives one message."""
    with open_episode(path) as episode:
        stages = [_check_files, _check_rows, _check_frame_counts, *([] if quick else [check_pictures])]
        for stage in stages:
            messages = list(stage(episode))
            yield from messages
            if messages:
                return


def _check_files(episode: Episode) -> Iterator[str]:
    def check(name: str) -> Iterator[str]:
        path = episode.stored.file(name)
        with reading(path):
            if sha256(path) != episode.stored.meta.files[name].sha256:
                yield f"{path} has changed since it was written: its checksum differs."

    for name in episode.stored.meta.files:
        yield from _caught(check(name))


def _check_rows(episode: Episode) -> Iterator[str]:
    recording = episode.stored.recording()
    scene, rows = recording.scene, len(episode)
    if scene.entities != episode.stored.meta.entities:
        yield "meta.json and scene.json list different entities."
    series = {name: getattr(recording, name) for name in SERIES}
    series |= {f"{robot}'s state": values for robot, values in recording.states.items()}
    series |= {f"{robot}'s actions": values for robot, values in recording.actions.items()}
    with reading(episode.path / layout.TRAJECTORY):
        for name, values in (series | recording.channels).items():
            if values.shape[0] != rows:
                yield f"trajectory.h5 has {values.shape[0]} rows of {name}, but the episode has {rows}."
            elif (
                name in series
                and episode.meta["success"]
                and not all(np.isfinite(s).all() for _, s in slabs(values))
            ):
                yield f"trajectory.h5 has numbers that are not finite in {name}."
        if recording.poses.shape[1:] != (len(scene.moving_links), 7):
            yield f"trajectory.h5 lacks the poses of the scene's {len(scene.moving_links)} moving links."
        if not (np.diff(recording.time[:]) > 0).all():
            yield "The timestamps do not rise."
    frames = recording.contacts[:]["frame"]
    if len(frames) and not 0 <= frames.min() <= frames.max() < rows:
        yield f"The contacts name frames from {frames.min()} to {frames.max()}, but the episode has {rows}."


def _check_frame_counts(episode: Episode) -> Iterator[str]:
    for camera, shot in episode.stored.meta.cameras.items():
        expected = len(episode.rows(camera))
        for name, count in _frame_counts(episode, shot):
            if count != expected:
                yield f"{name} has {count} frames, but camera {camera!r} took {expected}."


def _frame_counts(episode: Episode, shot: Shot) -> Iterator[tuple[str, int]]:
    for layer in (layer for layer in shot.layers if layer in COLOR_LAYERS):
        name = layout.video_file(shot.name, layer)
        with episode.stored.opened(name, VideoReader) as video:
            yield name, len(video)
    if not set(shot.layers) <= set(COLOR_LAYERS):
        name = layout.labels_file(shot.name)
        with episode.stored.opened(name, LabelsReader) as labels:
            yield from ((f"{name} ({label})", count) for label, count in labels.frame_counts().items())
