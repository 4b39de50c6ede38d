"""Checking an episode's pictures against each other, and against its scene at the stored poses."""

from collections.abc import Iterator

import numpy as np

from simstrata.episodes.meta import Shot
from simstrata.episodes.reader import Episode
from simstrata.geometry.poses import Array
from simstrata.render import COLOR_LAYERS, Frame
from simstrata.render.frames import ROLE_LAYERS
from simstrata.render.registry import make_renderer

DEPTH_TOLERANCE = 1e-4
"""Metres, plus a millionth of the depth."""
NORMAL_TOLERANCE = 1e-3
STRAY_SHARE = 1e-3
"""The share of a label's pixels that may differ, as processors round differently at edges."""
ENOUGH_PIXELS = 40
"""Fewer say nothing reliable about a compressed video."""
DARK = 3
"""Levels, of 255, up to which a picture is black or unchanged."""


def check_pictures(episode: Episode) -> Iterator[str]:
    """The first fault of each kind in each camera's frames."""
    shots = [shot for shot in episode.stored.meta.cameras.values() if shot.layers]
    renderer = make_renderer("cpu", episode.scene) if shots else None
    for shot in shots:
        assert renderer is not None
        videos = [_VideoCheck(episode, shot, layer) for layer in shot.layers if layer in COLOR_LAYERS]
        labels = {"ids", "depth", *({"normals"} & set(shot.layers))}
        found: dict[str, int] = {}
        for row in episode.rows(shot.name):
            truth = renderer.render(episode.link_poses(row), shot, labels)
            faults = [
                *_check_labels(episode, shot, row, truth),
                *(f for v in videos for f in v.check(row, truth)),
            ]
            for fault in faults:
                found.setdefault(fault, row)
        yield from (f"Camera {shot.name!r}, from row {row}: {fault}." for fault, row in found.items())


def _check_labels(episode: Episode, shot: Shot, row: int, truth: Frame) -> Iterator[str]:
    assert truth.link_ids is not None and truth.background_depth is not None
    visible = None
    if "ids" in shot.layers:
        link_ids = episode.link_ids(shot.name, row)
        if (link_ids != truth.link_ids.whole(shot)).mean() > STRAY_SHARE:
            yield "the ids do not agree with the poses"
        if link_ids.max() > len(episode.links):
            yield "an id belongs to no link"
        else:
            visible = episode.instances(shot.name, row)
    if truth.normals is not None:
        errors = np.abs(episode.normals(shot.name, row) - truth.normals.whole(shot)).max(2)
        if (~(errors <= NORMAL_TOLERANCE)).mean() > STRAY_SHARE:
            yield "the normals do not agree with the poses"
    if "depth" not in shot.layers:
        return
    for name, patch in (truth.entity_depths | {"background": truth.background_depth}).items():
        stored, expected = episode.depth(shot.name, row, name), patch.whole(shot)
        if not np.array_equal(stored, expected):
            wrong = ~(np.abs(stored - expected) <= DEPTH_TOLERANCE + 1e-6 * expected)
            if wrong.sum() > 2 + STRAY_SHARE * np.count_nonzero(expected):
                yield f"the depth of {name!r} does not agree with the poses"
        if visible is None or name not in truth.entity_depths:
            continue
        if ((visible == episode.entities[name].id) & (stored <= 0)).any():
            yield f"the visible mask of {name!r} is not inside its amodal mask"


class _VideoCheck:
    """A video must show something where there is something, and change where outlines have moved."""

    def __init__(self, episode: Episode, shot: Shot, layer: str) -> None:
        self._episode, self._shot, self._layer = episode, shot, layer
        self._role = next((role for role, name in ROLE_LAYERS.items() if name == layer), None)
        roles = ["", *(entity.role for entity in episode.entities.values())]
        self._entities = episode.scene.link_entities()
        self._in_background = np.array(roles)[self._entities] == "background"
        self._earlier: tuple[Array, Array] | None = None

    def check(self, row: int, truth: Frame) -> Iterator[str]:
        picture, regions = self._episode.rgb(self._shot.name, row, self._layer), self._regions(truth)
        if picture.shape[:2] != regions.shape:
            yield f"the {self._layer} video has the wrong size"
            return
        if picture.max() <= DARK and np.count_nonzero(regions) >= ENOUGH_PIXELS:
            yield f"the {self._layer} video is black"
            return
        if self._earlier is not None:
            moved = regions != self._earlier[1]
            if self._role == "background":  # Not where a mover hid it.
                moved &= (regions > 0) & (self._earlier[1] > 0)
            if np.count_nonzero(moved) < ENOUGH_PIXELS:
                return
            pixels = np.flatnonzero(moved)
            now, before = picture.reshape(-1, 3)[pixels], self._earlier[0].reshape(-1, 3)[pixels]
            if np.abs(now.astype(np.int16) - before).max() <= DARK:
                yield f"the {self._layer} video is frozen while the scene moves"
        self._earlier = picture, regions

    def _regions(self, truth: Frame) -> Array:
        """A number for each pixel that changes where an outline in this layer passes; 0 for nothing."""
        assert truth.link_ids is not None
        if self._role in (None, "background"):
            entities = self._entities if self._role is None else self._entities * self._in_background
            return entities.take(truth.link_ids.whole(self._shot))
        covered = np.zeros((self._shot.height, self._shot.width), dtype=bool)
        for name, patch in truth.entity_depths.items():
            if self._episode.entities[name].role == self._role:
                covered |= patch.whole(self._shot) > 0
        return covered
