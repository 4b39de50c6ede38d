"""Cuts polygons into triangles."""

from collections.abc import Sequence

import mapbox_earcut
import numpy as np

from simstrata.geometry.poses import Array


def triangulate(points: Array, counts: Array) -> tuple[Array, Array]:
    """Triangulate polygons, which may be concave, keeping their winding.

    Args:
        points: The corners (n, 3) of all the polygons, one polygon after another.
        counts: Each polygon's number of corners.

    Returns:
        Each triangle's polygon (F,), and its corners (F, 3) as indices into `points`.
    """
    starts = np.cumsum(counts) - counts
    fans = np.maximum(counts - 2, 0)
    polygons = np.repeat(np.arange(len(counts)), fans)
    steps = np.arange(len(polygons)) - (np.cumsum(fans) - fans)[polygons]
    corners = starts[polygons, None] + np.column_stack([0 * steps, steps + 1, steps + 2])
    if not (counts > 3).any():
        return polygons, corners
    # The order of the triangles is part of an object's key, under which users have saved grasps.
    second_halves = (counts[polygons] == 4) & (steps == 1)
    corners[second_halves] = np.roll(corners[second_halves], -1, axis=1)
    if (counts == 4).all():
        order = np.argsort(steps, kind="stable")
        polygons, corners = polygons[order], corners[order]
    areas = _area_vectors(points[corners])
    normals = np.zeros((len(counts), 3))
    np.add.at(normals, polygons, areas)
    concave = np.unique(polygons[(areas * normals[polygons]).sum(1) < 0])
    cut = [
        starts[k] + triangulate_rings(points[starts[k] :][: counts[k]], counts[k : k + 1]) for k in concave
    ]
    fanned = ~np.isin(polygons, concave)
    polygons = np.concatenate([polygons[fanned], np.repeat(concave, [len(each) for each in cut])])
    return polygons, np.concatenate([corners[fanned], *cut])


def triangulate_rings(points: Array, counts: Sequence[int] | Array) -> Array:
    """Triangulate one polygon, given the corners (n, 3) of its outline and then of each hole.

    Returns:
        The triangles (F, 3) as indices into `points`, wound as the outline is.
    """
    points = points.astype(float) - points[0]
    outline = points[: counts[0]]
    normal = np.cross(outline, np.roll(outline, -1, axis=0)).sum(0)
    flat = np.ascontiguousarray(np.delete(points, np.abs(normal).argmax(), axis=1))
    ends = np.cumsum(counts, dtype=np.uint32)
    triangles: Array = mapbox_earcut.triangulate_float64(flat, ends).reshape(-1, 3).astype(int)
    return triangles if _area_vectors(points[triangles]).sum(0) @ normal >= 0 else triangles[:, ::-1]


def strip_triangles(count: int) -> Array:
    """Return the triangles (F, 3) of a strip of `count` corners, all wound as the first is."""
    first = np.arange(max(count - 2, 0))
    return np.column_stack([first, first + 1 + first % 2, first + 2 - first % 2])


def fan_triangles(count: int) -> Array:
    """Return the triangles (F, 3) of a fan of `count` corners."""
    step = np.arange(max(count - 2, 0))
    return np.column_stack([step + 1, step + 2, 0 * step])


def _area_vectors(triangles: Array) -> Array:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
