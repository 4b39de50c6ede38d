"""Finds and fills the holes of an open mesh."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from simstrata.geometry.poses import Array


def triangle_areas(triangles: Array) -> Array:
    """Return the area of each triangle in an array (n, 3, 3)."""
    sides = triangles[:, 1:] - triangles[:, :1]
    doubled: Array = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    return doubled / 2


def hole_covers(triangles: Array) -> Array:
    """Return triangles (n, 3, 3) that close a surface: a fan from the centre of each boundary loop.

    Cracks between patches that merely fail to share their vertices enclose no area, and get no cover.
    """
    grid = np.round(triangles.reshape(-1, 3) / (1e-5 * np.ptp(triangles, axis=(0, 1)).max())).astype(np.int64)
    _, first, corners = np.unique(grid.view("V24").ravel(), return_index=True, return_inverse=True)
    vertices = triangles.reshape(-1, 3)[first]
    faces = corners.reshape(-1, 3)
    ends = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
    ends = ends[ends[:, 0] != ends[:, 1]]
    _, edges, uses = np.unique(
        np.sort(ends, axis=1) @ (len(vertices), 1), return_index=True, return_counts=True
    )
    start, end = ends[edges[uses % 2 == 1]].T
    _, loops = connected_components(
        coo_array((np.ones(len(start)), (start, end)), (len(vertices),) * 2), False
    )
    loop = loops[start]
    sums = np.zeros_like(vertices)
    spans = np.zeros_like(vertices)
    np.add.at(sums, loop, vertices[start] + vertices[end])
    centres = sums[loop] / (2 * np.bincount(loop)[loop, None])
    fans: Array = np.stack([vertices[start], vertices[end], centres], axis=1)
    np.add.at(spans, loop, np.cross(vertices[start] - centres, vertices[end] - centres) / 2)
    covers: Array = fans[
        np.linalg.norm(spans[loop], axis=1) > 0.2 * np.bincount(loop, triangle_areas(fans))[loop]
    ]
    return covers
