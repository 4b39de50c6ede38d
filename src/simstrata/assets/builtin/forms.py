"""Smooth surfaces made of rings, and the convex parts that fill them."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from simstrata.geometry.mesh import Mesh, face_normals, make_mesh
from simstrata.geometry.poses import Array


def lengths(path: Array) -> Array:
    """The distance along a path to each of its points."""
    return np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())


def spline(points: ArrayLike, count: int) -> Array:
    """Evenly spaced points on a smooth curve through the given ones."""
    points = np.asarray(points, dtype=float)
    along = lengths(points)
    curve: Array = CubicSpline(along, points)(np.linspace(0, along[-1], count))
    curve[-1] = points[-1]
    return curve


def rounded(points: ArrayLike, radius: ArrayLike, steps: int = 4) -> Array:
    """A path with each corner cut by a curve that starts up to `radius` from it."""
    points = np.asarray(points, dtype=float)
    t, path = np.linspace(0, 1, steps)[:, None], [points[:1]]
    radii = np.broadcast_to(np.asarray(radius, dtype=float), len(points) - 2)
    for before, corner, after, r in zip(points, points[1:], points[2:], radii, strict=False):
        a, b = ((end - corner) * min(r / np.linalg.norm(end - corner), 0.48) for end in (before, after))
        path.append(corner + (1 - t) ** 2 * a + t**2 * b)
    return np.concatenate([*path, points[-1:]])


def revolve(profile: ArrayLike, sides: int = 48, core: tuple[float, float] = (0.0, 0.0)) -> Array:
    """Rings (n, sides, 3) about z through (radius, height) points, anticlockwise from the back at -x.

    With `core`, the half-sides of a rectangle, each ring is that rectangle grown by its radius.
    """
    radii, heights = np.asarray(profile, dtype=float).T
    angles = np.pi + 2 * np.pi * (np.arange(sides) + 0.5) / sides
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    flat = radii[:, None, None] * directions + (radii > 0)[:, None, None] * np.sign(directions) * core
    return np.dstack([flat, np.broadcast_to(heights[:, None], flat.shape[:2])])


def sweep(path: Array, radii: ArrayLike, sides: int = 16, across: ArrayLike = (1.0, 0.0, 0.0)) -> Array:
    """Rings around a path, closed at both ends. `radii` broadcasts to (points, 2): `across`, then not."""
    forward = np.gradient(path, axis=0)
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    second = np.cross(forward, np.asarray(across, dtype=float))
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    axes = np.stack([np.cross(second, forward), second], axis=1)
    axes *= np.broadcast_to(np.asarray(radii, dtype=float), (len(path), 2))[..., None]
    rings = path[:, None] + revolve([(1, 0)], sides)[0, :, :2] @ axes
    ends = np.broadcast_to(path[[0, -1], None], (2, sides, 3))
    return np.concatenate([ends[:1], rings, ends[1:]])


def skin(rings: Array) -> Mesh:
    """The surface through rings that run upwards on its outside.

    A texture wraps round once by arc length, its centre at the front, and its bottom row at the first ring.
    """
    rows, sides, _ = rings.shape
    closed = np.concatenate([rings, rings[:, :1]], axis=1)
    grid = np.arange(rows * (sides + 1)).reshape(rows, sides + 1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
    faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    around = max((lengths(ring) for ring in closed), key=lambda along: along[-1])
    u = (around + (around[-1] - around[-2]) / 2) / around[-1]
    up = np.append(0, np.linalg.norm(np.diff(rings, axis=0), axis=2).mean(1).cumsum())
    uvs = np.dstack(np.meshgrid(u, 1 - up / up[-1])).reshape(-1, 2)
    faces = faces[face_normals(closed.reshape(-1, 3)[faces].astype(np.float32)).any(1)]
    return make_mesh(closed.reshape(-1, 3), faces, uvs=uvs[faces]).smoothed()


def wall_parts(outer: ArrayLike, inner: ArrayLike, sectors: int) -> list[Array]:
    """A hollow wall: for each sector, a part between each two pairs of (radius, height) points."""
    outside, inside = (revolve(side, sectors) for side in (outer, inner))
    edges = np.concatenate([outside[:, :, None], inside[:, :, None]], axis=2)
    edges[..., :2] *= 2 / (1 + np.cos(np.pi / sectors))  # Flat parts then stray equally to both sides.
    return [
        np.concatenate([ring[[k - 1, k]].reshape(-1, 3) for ring in band])
        for band in pairwise(edges)
        for k in range(sectors)
    ]
