"""Convex hulls with few vertices, and their mass."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull

from simstrata.geometry.mesh import face_normals
from simstrata.geometry.poses import Array

MAX_VERTICES = 64


def hull_triangles(points: Array) -> Array:
    """(F, 3, 3): the hull's triangles, anticlockwise from outside."""
    hull = ConvexHull(points)
    corners = hull.points[hull.simplices]
    outward = (face_normals(corners) * hull.equations[:, :3]).sum(1) >= 0
    wound: Array = np.where(outward[:, None, None], corners, corners[:, ::-1])
    return wound


def small_hull(points: Array, limit: int = MAX_VERTICES, tolerance: float = 2e-4) -> Array:
    """At most `limit` of the points, whose hull leaves out as little as it can, or `tolerance` at most."""
    points = points[ConvexHull(points).vertices]
    offsets = points - points[0]
    chosen = [int(np.linalg.norm(offsets, axis=1).argmax())]
    offsets = points - points[chosen[0]]
    for _ in range(3):  # A large tetrahedron to start from.
        chosen.append(int(np.linalg.norm(offsets, axis=1).argmax()))
        axis = offsets[chosen[-1]] / np.linalg.norm(offsets[chosen[-1]])
        offsets = offsets - np.outer(offsets @ axis, axis)
    while len(chosen) < limit:
        planes = ConvexHull(points[chosen]).equations
        outside = (points @ planes[:, :3].T + planes[:, 3]).max(1)
        if outside.max() <= tolerance:
            break
        chosen.append(int(outside.argmax()))
    kept: Array = points[chosen]
    return kept


def mass_properties(parts: Sequence[Array]) -> tuple[float, Array, Array]:
    """The volume, centre of mass and inertia a kilogram of evenly dense convex parts."""
    origin = np.concatenate(parts).mean(0)
    corners = np.concatenate([hull_triangles(part - origin) for part in parts])
    volumes, sums = np.linalg.det(corners) / 6, corners.sum(1)
    volume = float(volumes.sum())
    centre = volumes @ sums / (4 * volume)
    spread = np.einsum("f,fki,fkj->ij", volumes, corners, corners) + (sums.T * volumes) @ sums
    spread = spread / (20 * volume) - np.outer(centre, centre)
    return volume, centre + origin, np.trace(spread) * np.eye(3) - spread
