"""Oriented bounding boxes of shapes, for clearance and line-of-sight tests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from simstrata.episodes.recording import Recording
from simstrata.geometry.poses import Array, to_matrix
from simstrata.scene import Scene, Shape

ENDLESS = 1e3
WORK_SURFACES = ("table", "counter")
MARKS = ("marker", "goal")
"""Classes of background entities that belong to the task."""

_SIGNS = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class Boxes:
    """A batch of oriented boxes."""

    frames: Array
    """The transform (n, 4, 4) of each box's centre."""
    halves: Array
    """The half-extents (n, 3)."""

    def __getitem__(self, which: Array) -> "Boxes":
        return Boxes(self.frames[which], self.halves[which])

    @staticmethod
    def joined(parts: Iterable["Boxes"]) -> "Boxes":
        """Concatenate several batches."""
        parts = list(parts)
        return Boxes(np.concatenate([p.frames for p in parts]), np.concatenate([p.halves for p in parts]))

    def transformed(self, frames: Array) -> "Boxes":
        """Return each box transformed by its own frame, or a single box transformed by every frame."""
        moved = frames @ self.frames
        return Boxes(moved, np.broadcast_to(self.halves, (len(moved), 3)))

    def corners(self) -> Array:
        """Return the corners (n, 8, 3)."""
        turned: Array = np.einsum("nij,nkj->nki", self.frames[:, :3, :3], _SIGNS * self.halves[:, None])
        return turned + self.frames[:, None, :3, 3]

    def spans(self) -> Array:
        """Return the lowest and highest z of each box, (n, 2)."""
        reach = (np.abs(self.frames[:, 2, :3]) * self.halves).sum(1)
        return np.column_stack([self.frames[:, 2, 3] - reach, self.frames[:, 2, 3] + reach])

    def local(self, points: Array) -> Array:
        """Transform points (..., 3) into each box's frame, (..., n, 3)."""
        offsets = points[..., None, :] - self.frames[:, :3, 3]
        result: Array = np.einsum("...ni,nij->...nj", offsets, self.frames[:, :3, :3])
        return result

    def distance(self, points: Array) -> float:
        """Return the minimum distance between any of the points and any box."""
        gaps = np.maximum(np.abs(self.local(points)) - self.halves, 0)
        return float(np.linalg.norm(gaps, axis=-1).min(initial=np.inf))

    def crossed(self, start: Array, ends: Array) -> Array:
        """Return a mask (ends, n) of the boxes that block the line to each end. Flat boxes are one-sided."""
        origin = self.local(start)
        step = self.local(ends) - origin
        step = np.where(np.abs(step) < 1e-12, 1e-12, step)
        near = (-self.halves - origin) / step
        far = (self.halves - origin) / step
        enter = np.minimum(near, far).max(-1)
        leave = np.maximum(near, far).min(-1)
        facing = (self.halves[:, 2] > 0) | (origin[:, 2] > 0)
        met: Array = (enter <= leave) & (leave > 0) & (enter < 0.995) & facing
        return met


def shape_boxes(shapes: Sequence[Shape]) -> Boxes:
    """Return the shapes' bounding boxes, in the frames of their links."""
    frames = to_matrix(np.reshape([shape.pose for shape in shapes], (-1, 7)))
    halves = np.reshape([shape.size for shape in shapes], (-1, 3)).astype(float)
    for shape, frame, half in zip(shapes, frames, halves, strict=True):
        if shape.mesh is not None:
            low, high = shape.mesh.vertices.min(0) * half, shape.mesh.vertices.max(0) * half
            frame[:3, 3] += frame[:3, :3] @ (low + high) / 2
            half[:] = (high - low) / 2
        elif shape.kind == "capsule":
            half[2] += half[0]
        elif shape.kind == "plane":
            half[:] = half[0] or ENDLESS, half[1] or ENDLESS, 0
    return Boxes(frames, halves)


def initial_shape_boxes(scene: Scene, shapes: Sequence[Shape]) -> Boxes:
    """Return the shapes' bounding boxes in the world frame, at the initial poses."""
    poses = np.reshape([scene.link(shape.link).pose for shape in shapes], (-1, 7))
    return shape_boxes(shapes).transformed(to_matrix(poses))


def is_scenery(scene: Scene, link: str) -> bool:
    """Return whether a link is static background, and not one of the task's markers."""
    entity = scene.entity(scene.link(link).entity)
    return entity.role == "background" and entity.category not in MARKS and not scene.link(link).moving


def task_entities(scene: Scene) -> list[str]:
    """Return the names of the task's objects and markers, without distractors."""
    return [
        e.name for e in scene.entities if (e.role == "object" and not e.distractor) or e.category in MARKS
    ]


def sampled_poses(recording: Recording, count: int) -> Array:
    """Return link poses (rows, links, 7) at up to `count` evenly spaced rows, from the first to the last."""
    rows = np.unique(np.linspace(0, len(recording) - 1, count).astype(int)).tolist()
    poses = np.tile(recording.scene.link_poses(), (len(rows), 1, 1))
    if moving := [link.id - 1 for link in recording.scene.moving_links]:
        poses[:, moving] = [recording.poses[row : row + 1][0] for row in rows]
    return poses


def points_of_interest(recording: Recording) -> Array:
    """Return positions (n, 3) of the task's objects and markers over a recording, or else of its robots."""
    scene = recording.scene
    names = task_entities(scene) or [robot.name for robot in scene.robots] or [scene.entities[0].name]
    points = sampled_poses(recording, 8)[:, [scene.link(name).id - 1 for name in names], :3].reshape(-1, 3)
    return np.unique(points[np.isfinite(points).all(1)].round(3), axis=0)
