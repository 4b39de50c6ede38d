"""Procedural modelling: meshes lofted through rings of points, and their convex collision parts."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
import scipy
from numpy.typing import ArrayLike

from simstrata.geometry.mesh import Mesh, face_normals, make_mesh
from simstrata.geometry.polylines import arc_lengths
from simstrata.geometry.poses import Array


def spline(points: ArrayLike, count: int) -> Array:
    """Return `count` evenly spaced points on a cubic spline through `points`."""
    points = np.asarray(points, dtype=float)
    along = arc_lengths(points)
    curve: Array = scipy.interpolate.CubicSpline(along, points)(np.linspace(0, along[-1], count))
    curve[-1] = points[-1]
    return curve


def round_corners(points: ArrayLike, radius: ArrayLike, steps: int = 4) -> Array:
    """Return the path with each corner rounded by a curve that starts up to `radius` from it."""
    points = np.asarray(points, dtype=float)
    t = np.linspace(0, 1, steps)[:, None]
    path = [points[:1]]
    radii = np.broadcast_to(np.asarray(radius, dtype=float), len(points) - 2)
    for before, corner, after, r in zip(points, points[1:], points[2:], radii, strict=False):
        a, b = ((end - corner) * min(r / np.linalg.norm(end - corner), 0.48) for end in (before, after))
        path.append(corner + (1 - t) ** 2 * a + t**2 * b)
    return np.concatenate([*path, points[-1:]])


def revolve(profile: ArrayLike, sides: int = 48, core: tuple[float, float] = (0.0, 0.0)) -> Array:
    """Revolve (radius, height) points about z into rings (n, sides, 3), anticlockwise from -x.

    With `core`, the half-sides of a rectangle, each ring is that rectangle grown by its radius.
    """
    radii, heights = np.asarray(profile, dtype=float).T
    angles = np.pi + 2 * np.pi * (np.arange(sides) + 0.5) / sides
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    flat = radii[:, None, None] * directions + (radii > 0)[:, None, None] * np.sign(directions) * core
    return np.dstack([flat, np.broadcast_to(heights[:, None], flat.shape[:2])])


def sweep(path: Array, radii: ArrayLike, sides: int = 16, across: ArrayLike = (1.0, 0.0, 0.0)) -> Array:
    """Return elliptical rings along a path, closed at both ends.

    `radii` broadcasts to (points, 2): the radius along `across`, and the one perpendicular to it.
    """
    forward = np.gradient(path, axis=0)
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    second = np.cross(forward, np.asarray(across, dtype=float))
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    axes = np.stack([np.cross(second, forward), second], axis=1)
    axes *= np.broadcast_to(np.asarray(radii, dtype=float), (len(path), 2))[..., None]
    rings = path[:, None] + revolve([(1, 0)], sides)[0, :, :2] @ axes
    ends = np.broadcast_to(path[[0, -1], None], (2, sides, 3))
    return np.concatenate([ends[:1], rings, ends[1:]])


def ring_coordinates(rings: Array) -> tuple[Array, Array]:
    """Return normalised arc lengths: around the longest ring back to its start, and from ring to ring."""
    around = max(
        (arc_lengths(np.concatenate([ring, ring[:1]])) for ring in rings), key=lambda along: along[-1]
    )
    up = np.append(0, np.linalg.norm(np.diff(rings, axis=0), axis=2).mean(1).cumsum())
    return (around + (around[-1] - around[-2]) / 2) / around[-1], up / up[-1]


def loft(rings: Array) -> Mesh:
    """Loft a mesh through rings that run upwards on its outside.

    A texture wraps round once by arc length, its centre at the front, and its bottom row at the first ring.
    """
    rows, sides, _ = rings.shape
    closed = np.concatenate([rings, rings[:, :1]], axis=1)
    grid = np.arange(rows * (sides + 1)).reshape(rows, sides + 1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
    faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    around, up = ring_coordinates(rings)
    uvs = np.dstack(np.meshgrid(around, 1 - up)).reshape(-1, 2)
    faces = faces[face_normals(closed.reshape(-1, 3)[faces].astype(np.float32)).any(1)]
    return make_mesh(closed.reshape(-1, 3), faces, uvs=uvs[faces]).smoothed(0.45)


def lathe(profile: ArrayLike, sides: int = 48, core: tuple[float, float] = (0.0, 0.0)) -> Mesh:
    """Return the mesh that `revolve` makes of a profile."""
    return loft(revolve(profile, sides, core))


def prism(profile: ArrayLike, sides: int, core: tuple[float, float] = (0.0, 0.0)) -> Array:
    """Return the points of a convex part made by revolving a profile."""
    return revolve(profile, sides, core).reshape(-1, 3)


def wall_parts(sections: Sequence[ArrayLike], sectors: int) -> list[Array]:
    """Return the convex parts of a hollow wall, from convex (radius, height) pieces of its cross-section."""
    stretch = 2 / (1 + np.cos(np.pi / sectors))  # Flat parts then stray equally to both sides.
    bands = [revolve(np.multiply(section, (stretch, 1)), sectors) for section in sections]
    return [band[:, [k - 1, k]].reshape(-1, 3) for band in bands for k in range(sectors)]


def tube_parts(rings: Array, count: int) -> list[Array]:
    """Split a bent tube into a chain of `count` convex parts."""
    cuts = np.linspace(0, len(rings) - 1, count + 1).round().astype(int)
    return [rings[first : last + 1].reshape(-1, 3) for first, last in pairwise(cuts)]


def rounded_box_rings(size: ArrayLike, radius: float, steps: int = 3) -> Array:
    """Return the rings of a box with rounded edges that stands on z = 0."""
    depth, width, height = np.asarray(size, dtype=float)
    outline = round_corners(
        [(1e-3, 0), (2.1 * radius, 0), (2.1 * radius, height), (1e-3, height)], radius, steps
    )
    profile = np.concatenate([[(0, 0)], outline[1:-1], [(0, height)]])
    return revolve(profile, 8 * steps, (depth / 2 - 2.1 * radius, width / 2 - 2.1 * radius))


def box_part(size: ArrayLike, offset: ArrayLike = (0.0, 0.0, 0.0)) -> Array:
    """Return the corners of a box that stands on z = 0."""
    corners: Array = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0)))) * size + offset
    return corners
