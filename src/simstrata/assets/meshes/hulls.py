"""Simplified convex hulls for collision, and their mass properties."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import ConvexHull

from simstrata.assets.meshes.stable_poses import MIN_TIPPING_ANGLE, most_upright, resting_poses
from simstrata.geometry.mesh import face_normals
from simstrata.geometry.poses import Array

MAX_VERTICES = 64
TOLERANCE = 2e-4
"""Simplification stops adding vertices once no point lies further outside the hull than this, in metres."""
FOOT_DEPTH = 7e-4
"""Points within this many metres of the floor count as touching it."""

_STUD = np.array([(1.2, 0, 1), (-0.6, 1, 1), (-0.6, -1, 1)]) / 1000
"""The three upper vertices of a separate tetrahedral foot, relative to its tip."""


def hull_triangles(points: Array) -> Array:
    """Return the convex hull's triangles (F, 3, 3), wound anticlockwise as seen from outside."""
    hull = ConvexHull(points)
    corners = hull.points[hull.simplices]
    outward = (face_normals(corners) * hull.equations[:, :3]).sum(1) >= 0
    wound: Array = np.where(outward[:, None, None], corners, corners[:, ::-1])
    return wound


def hull_vertices(points: Array) -> Array:
    """Return the vertices of the points' convex hull."""
    corners: Array = points[ConvexHull(points).vertices]
    return corners


def simplify_hull(points: Array, keep: Array | None = None) -> Array:
    """Return at most `MAX_VERTICES` points that approximate the convex hull, starting from `keep`."""
    points = hull_vertices(points)
    if len(points) <= MAX_VERTICES:
        return points
    chosen = _tetrahedron(points) if keep is None else np.concatenate([keep, _tetrahedron(points)])
    while len(vertices := (hull := ConvexHull(chosen)).vertices) < MAX_VERTICES:
        outside = (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1)
        if outside.max() <= TOLERANCE:
            break
        chosen = np.concatenate([chosen, points[None, outside.argmax()]])
    kept: Array = chosen[vertices]
    return kept


def hulls_with_flat_foot(pieces: Sequence[Array]) -> list[Array]:
    """Return simplified hulls of an object's pieces, with a flat foot under its most upright stable pose.

    A rough or round underside rocks. So does a flat one with many vertices, of which MuJoCo picks a different
    four at every step. Four low points are therefore moved onto the floor, and the rest are lifted clear of
    it.
    """
    outlines = [hull_vertices(piece) for piece in pieces]
    for tipping_angle in (0.0, MIN_TIPPING_ANGLE):  # A ball is stable nowhere until it has its foot.
        up = _upright_axis(outlines, tipping_angle)
        parts = _with_foot(outlines, up)
        if _upright_axis(parts, MIN_TIPPING_ANGLE) @ up > 1 - 1e-9:
            break
    return parts


def _upright_axis(parts: list[Array], tipping_angle: float) -> Array:
    return most_upright(resting_poses(np.concatenate(parts), mass_properties(parts)[1], tipping_angle)).up


def _with_foot(outlines: list[Array], up: Array) -> list[Array]:
    points = np.concatenate(outlines)
    heights = points @ up - (points @ up).min()
    depth = min(FOOT_DEPTH, heights.max() / 4)
    low = np.flatnonzero(heights < depth)
    level = null_space(up[None])
    feet = low[_largest_quadrilateral(points[low] @ level)] if len(low) > 4 else low
    starts = np.cumsum([len(corners) for corners in outlines])[:-1]
    studs = []
    _, firsts = np.unique(np.searchsorted(starts, feet, side="right"), return_index=True)
    if len(firsts) > 1:  # Two feet of one part would be an edge, whose second contact comes and goes.
        stud = np.concatenate([np.zeros((1, 3)), _STUD[:, :2] @ level.T + _STUD[:, 2:] * up])
        studs = [stud + points[foot] - heights[foot] * up for foot in np.delete(feet, firsts)]
        feet = feet[firsts]
    wanted = np.maximum(heights, 0.4 * depth)
    wanted[feet] = 0
    pressed = np.split(points + np.outer(wanted - heights, up), starts)
    standing = np.split(wanted == 0, starts)
    return [simplify_hull(part, part[kept]) for part, kept in zip(pressed, standing, strict=True)] + studs


def _largest_quadrilateral(points: Array) -> Array:
    """Return the indices of the points (n, 2) that span the largest quadrilateral."""
    turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    outer = np.unique((points @ np.stack([np.cos(turns), np.sin(turns)])).argmax(0))
    x, y = np.moveaxis(points[outer][None] - points[outer][:, None], 2, 0)
    areas = x[:, :, None] * y[:, None] - y[:, :, None] * x[:, None]  # Of each diagonal with each point.
    first, second = np.unravel_index(np.ptp(areas, axis=2).argmax(), x.shape)
    return np.unique(outer[[first, second, areas[first, second].argmax(), areas[first, second].argmin()]])


def _tetrahedron(points: Array) -> Array:
    """Return four of the points that are far from coplanar."""
    chosen = [int(np.linalg.norm(points - points[0], axis=1).argmax())]
    offsets = points - points[chosen[0]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(offsets, axis=1).argmax()))
        axis = offsets[chosen[-1]] / np.linalg.norm(offsets[chosen[-1]])
        offsets = offsets - np.outer(offsets @ axis, axis)
    corners: Array = points[chosen]
    return corners


def mass_properties(parts: Sequence[Array]) -> tuple[float, Array, Array]:
    """Return the volume, centre of mass and inertia per kilogram of uniformly dense convex parts."""
    origin = np.concatenate(parts).mean(0)
    corners = np.concatenate([hull_triangles(part - origin) for part in parts])
    volumes = np.linalg.det(corners) / 6
    sums = corners.sum(1)
    volume = float(volumes.sum())
    centre = volumes @ sums / (4 * volume)
    spread = np.einsum("f,fki,fkj->ij", volumes, corners, corners) + (sums.T * volumes) @ sums
    spread = spread / (20 * volume) - np.outer(centre, centre)
    return volume, centre + origin, np.trace(spread) * np.eye(3) - spread
