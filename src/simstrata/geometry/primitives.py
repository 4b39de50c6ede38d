"""Triangle meshes for primitive shapes: boxes, planes, spheres, cylinders, capsules and cones."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from simstrata.geometry.mesh import Mesh, make_mesh, unit_box, unit_square
from simstrata.geometry.poses import Array, Vector

SEGMENTS = 32

_BOX = unit_box()


def boxes_mesh(corners: ArrayLike, metric: bool = False) -> Mesh:
    """Build one mesh of axis-aligned boxes from their lowest and highest corners (N, 2, 3).

    Each face shows the whole texture. With `metric`, texture coordinates are in metres instead.
    """
    low, high = np.asarray(corners, dtype=np.float64).reshape(-1, 2, 1, 1, 3).swapaxes(0, 1)
    points = np.where(_BOX.vertices[_BOX.faces] > 0, high, low)
    assert _BOX.uvs is not None
    uvs = np.broadcast_to(_BOX.uvs, (*points.shape[:-1], 2))
    if metric:
        across = np.array([(1, 2), (0, 2), (0, 1)])[np.abs(_BOX.normals).argmax(2)]
        uvs = np.take_along_axis(points, across[None], axis=3) * (1, -1)
    faces = np.arange(points.size // 3).reshape(-1, 3)
    return make_mesh(points.reshape(-1, 3), faces, uvs=uvs.reshape(-1, 3, 2))


def primitive_mesh(kind: str, size: Vector, segments: int = SEGMENTS) -> tuple[Mesh, Vector]:
    """Return a unit mesh for a primitive shape, and the scale that brings it to `size`."""
    if kind == "capsule":
        return _unit_mesh("capsule", round(size[2] / size[0], 6), segments), (size[0],) * 3
    return _unit_mesh(kind, 0.0, segments), (size[0], size[1], size[2] or 1.0)


@cache
def _unit_mesh(kind: str, half_length: float, segments: int) -> Mesh:
    if kind in ("box", "plane"):
        return _BOX if kind == "box" else unit_square()
    if kind == "cone":
        return _lathe(np.array([(0, -1), (1, -1), (0, 1)]), segments).smoothed()
    if kind == "cylinder":
        return _lathe(np.array([(0, -1), (1, -1), (1, 1), (0, 1)]), segments).smoothed()
    angles = np.linspace(0, np.pi / 2, segments // 4 + 1)
    cap = np.column_stack([np.cos(angles).round(12), np.sin(angles) + half_length])
    return _lathe(np.concatenate([cap[::-1] * (1, -1), cap[0 if half_length else 1 :]]), segments).smoothed()


def _lathe(profile: Array, segments: int) -> Mesh:
    """Revolve a profile of (radius, height) points, ordered from the bottom up, about z."""
    angles = np.arange(segments) * 2 * np.pi / segments
    radii, heights = profile.T[:, :, None]
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    here = np.arange(points.size // 3).reshape(-1, segments)
    after = np.roll(here, -1, axis=1)
    lower = np.stack([here[:-1], after[:-1], after[1:]], axis=-1)[1:]  # Skips degenerate pole triangles.
    upper = np.stack([here[:-1], after[1:], here[1:]], axis=-1)[:-1]
    return make_mesh(points.reshape(-1, 3), np.concatenate([lower, upper]).reshape(-1, 3))
