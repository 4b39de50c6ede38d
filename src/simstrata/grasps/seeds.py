"""Initial guesses at grasps. Each is then fitted to the object, and most are discarded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from simstrata.geometry.poses import Array, to_matrix
from simstrata.grasps.surface import Surface, spread_directions

MAX_POSES = 24
"""How many resting poses get their own seeds. An object with more is round, and is tried from all sides."""
MAX_WEDGE = math.radians(50)
"""The largest angle between two surfaces that still count as antipodal."""


@dataclass(frozen=True)
class GraspSeed:
    """An initial guess at a grasp: a point, and closing and approach directions, in the object's frame."""

    point: Array
    """A point near where the pads should meet."""
    closing: Array
    approach: Array
    up: Array | None = None
    """The up direction of the resting pose in which the gripper must clear the table."""


def all_seeds(surface: Surface, max_opening: float, rng: np.random.Generator) -> Iterator[GraspSeed]:
    """Yield the seeds of every strategy: for each resting pose, and then from all directions."""
    poses = surface.model.resting[:MAX_POSES]
    if surface.model.upright not in poses:
        poses += (surface.model.upright,)
    fraction = min(1.0, 6 / len(poses))
    outer = np.flatnonzero(surface.outer)
    middles, axes = _antipodal_pairs(surface, rng.permutation(outer)[:1500], max_opening)
    for resting in poses:
        frame = to_matrix(resting.pose)[:3, :3]
        yield from _fan(surface, frame, fraction)
        yield from _downward(middles, axes, resting.up, round(60 * fraction))
        yield from _rim(surface, resting.up, max_opening, round(48 * fraction), rng)
        yield from _sideways(middles, axes, resting.up, round(12 * fraction))
    yield from _around_pairs(middles[:50], axes[:50], rng)
    yield from _through_centre(surface)


def _unit(vector: Array) -> Array:
    unit: Array = vector / np.linalg.norm(vector, axis=-1, keepdims=True)
    return unit


def _across(axis: Array) -> tuple[Array, Array]:
    """Return two unit vectors that are perpendicular to `axis` and to each other."""
    first = _unit(np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))
    return first, np.cross(axis, first)


def _antipodal_pairs(surface: Surface, starts: Array, max_width: float) -> tuple[Array, Array]:
    """Return the midpoints and axes of pairs of points whose surfaces face away from each other."""
    points = surface.points[starts]
    normals = surface.normals[starts]
    widths, far = surface.through(points, -normals)
    good = (widths > 0) & (widths < max_width) & ((normals * far).sum(1) < -math.cos(MAX_WEDGE))
    return (points - normals * widths[:, None] / 2)[good], _unit((normals - far)[good])


def _fan(surface: Surface, frame: Array, fraction: float) -> Iterator[GraspSeed]:
    """Yield top-down seeds for a resting object: at every yaw, and normal to its outline's long sides."""
    centre = surface.model.centre_of_mass
    up = frame[2]
    outline = ConvexHull(surface.hull @ frame[:2].T)
    lengths = np.linalg.norm(np.diff(outline.points[outline.simplices], axis=1)[:, 0], axis=1)
    sides = outline.equations[np.argsort(-lengths, kind="stable")[:4], :2]
    for yaw in np.arange(12) * math.pi / 12:
        yield GraspSeed(centre, np.array([math.cos(yaw), math.sin(yaw)]) @ frame[:2], -up, up)
    for closing in sides @ frame[:2]:
        along = np.cross(closing, up)
        extent = (surface.hull - centre) @ along
        for step in (0.0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75)[: 7 if fraction > 0.5 else 3]:
            yield GraspSeed(
                centre + along * step * abs(extent.max() if step > 0 else extent.min()), closing, -up, up
            )


def _downward(middles: Array, axes: Array, up: Array, count: int) -> Iterator[GraspSeed]:
    """Yield seeds for pairs from above: straight down if nearly level, or else as steeply as possible."""
    for index in np.flatnonzero(np.abs(axes @ up) < math.sin(math.radians(55)))[:count]:
        axis = axes[index]
        slope = axis @ up
        if abs(slope) < math.sin(math.radians(12)):
            yield GraspSeed(middles[index], _unit(axis - slope * up), -up, up)
        if abs(slope) > math.sin(math.radians(3)):
            yield GraspSeed(middles[index], axis, _unit(slope * axis - up), up)


def _rim(
    surface: Surface, up: Array, max_opening: float, count: int, rng: np.random.Generator
) -> Iterator[GraspSeed]:
    """Yield seeds on thin walls just below the top of a resting object, such as a bowl's or a mug's."""
    heights = surface.points @ up
    below = heights.max() - heights
    band = np.flatnonzero(
        surface.outer & (below > 0.004) & (below < 0.025) & (np.abs(surface.normals @ up) < 0.8)
    )
    middles, axes = _antipodal_pairs(surface, rng.permutation(band)[: 3 * count], max_opening / 3)
    yield from _downward(middles, axes, up, count)


def _sideways(middles: Array, axes: Array, up: Array, count: int) -> Iterator[GraspSeed]:
    """Yield seeds for level pairs, approached from the side and from 45° above."""
    for index in np.flatnonzero(np.abs(axes @ up) < math.sin(math.radians(10)))[:count]:
        closing = _unit(axes[index] - (axes[index] @ up) * up)
        level = np.cross(closing, up)
        for approach in (level, -level, _unit(level - up), _unit(-level - up)):
            yield GraspSeed(middles[index], closing, approach, up)


def _around_pairs(middles: Array, axes: Array, rng: np.random.Generator) -> Iterator[GraspSeed]:
    """Yield seeds for pairs, approached from eight directions around each axis."""
    for middle, axis in zip(middles, axes, strict=True):
        first, second = _across(axis)
        for angle in (np.arange(8) + rng.random()) * math.tau / 8:
            yield GraspSeed(middle, axis, math.cos(angle) * first + math.sin(angle) * second)


def _through_centre(surface: Surface) -> Iterator[GraspSeed]:
    """Yield seeds at the centre of mass from all sides, at even turns from the narrowest width."""
    angles = np.arange(36) * math.pi / 36
    for approach in spread_directions(160):
        first, second = _across(approach)
        closings = np.outer(np.cos(angles), first) + np.outer(np.sin(angles), second)
        narrowest = np.ptp(surface.hull @ closings.T, axis=0).argmin()
        for closing in np.roll(closings, -narrowest, axis=0)[::6]:
            yield GraspSeed(surface.model.centre_of_mass, closing, approach)
