"""Convex hulls with few vertices, and their mass."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import ConvexHull

from simstrata.assets.resting import most_upright, resting_poses
from simstrata.geometry.mesh import face_normals
from simstrata.geometry.poses import Array

MAX_VERTICES = 64
TOLERANCE = 2e-4
"""A hull gets no more vertices once it leaves out less than this, in metres."""
FOOT_DEPTH = 7e-4


def hull_triangles(points: Array) -> Array:
    """(F, 3, 3): the hull's triangles, anticlockwise from outside."""
    hull = ConvexHull(points)
    corners = hull.points[hull.simplices]
    outward = (face_normals(corners) * hull.equations[:, :3]).sum(1) >= 0
    wound: Array = np.where(outward[:, None, None], corners, corners[:, ::-1])
    return wound


def small_hull(points: Array, floor: tuple[Array, float] | None = None) -> Array:
    """At most `MAX_VERTICES` points whose hull comes as near as it can to that of all the points.

    `floor` is an up direction and a height along it. What is within `FOOT_DEPTH` of that plane is pressed
    onto it, so that a rough or round underside becomes one flat face, which does not rock.
    """
    chosen = points[:0]
    if floor is not None:
        up, heights = floor[0], points @ floor[0] - floor[1]
        low = heights < FOOT_DEPTH
        points = points - np.outer(heights * low, up)
        if low.any():
            turns = np.arange(6) * np.pi / 3
            around = null_space(up[None]) @ np.stack([np.cos(turns), np.sin(turns)])
            chosen = points[low][np.unique((points[low] @ around).argmax(0))]
    points = points[ConvexHull(points).vertices]
    chosen = np.concatenate([chosen, _tetrahedron(points)])
    while len(vertices := (hull := ConvexHull(chosen)).vertices) < MAX_VERTICES:
        outside = (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1)
        if outside.max() <= TOLERANCE:
            break
        chosen = np.concatenate([chosen, points[None, outside.argmax()]])
    kept: Array = chosen[vertices]
    return kept


def footed_hulls(pieces: Sequence[Array]) -> list[Array]:
    """Small hulls of an object's pieces, with a flat foot where it stands most nearly upright."""
    outlines = [piece[ConvexHull(piece).vertices] for piece in pieces]
    points = np.concatenate(outlines)
    up = most_upright(resting_poses(points, mass_properties(outlines)[1])).up
    return [small_hull(outline, (up, (points @ up).min())) for outline in outlines]


def _tetrahedron(points: Array) -> Array:
    """Four of the points that are far from lying in a plane."""
    chosen = [int(np.linalg.norm(points - points[0], axis=1).argmax())]
    offsets = points - points[chosen[0]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(offsets, axis=1).argmax()))
        axis = offsets[chosen[-1]] / np.linalg.norm(offsets[chosen[-1]])
        offsets = offsets - np.outer(offsets @ axis, axis)
    corners: Array = points[chosen]
    return corners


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
