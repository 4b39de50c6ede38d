"""Converts USD's curves to tubes, and its NURBS patches to triangles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pxr import Usd
from scipy.interpolate import BSpline

from simstrata.geometry.mesh import Mesh, make_mesh
from simstrata.geometry.poses import Array

SPLINE_TYPES = ("BasisCurves", "NurbsCurves", "NurbsPatch")
STEPS = 8
"""The number of straight pieces for each span of a spline, and around a tube."""
MAX_CURVE_POINTS = 20_000

_TIME = Usd.TimeCode.EarliestTime()
_BASES = {
    "bezier": (3, np.array([(1, 0, 0, 0), (-3, 3, 0, 0), (3, -6, 3, 0), (-1, 3, -3, 1)])),
    "bspline": (1, np.array([(1, 4, 1, 0), (-3, 0, 3, 0), (3, -6, 3, 0), (-1, 3, -3, 1)]) / 6),
    "catmullRom": (1, np.array([(0, 2, 0, 0), (-1, 0, 1, 0), (2, -5, 4, -1), (-1, 3, -3, 1)]) / 2),
}
"""By cubic basis: the points from one span to the next, and the coefficients of a span's points."""


def spline_mesh(prim: Any) -> Mesh | None:
    """Return the surface of a prim of `SPLINE_TYPES`, or None for one without points or width.

    Raises:
        ValueError: If the prim cannot be converted.
    """
    points = _values(prim, "points").reshape(-1, 3)
    if not len(points):
        return None
    if prim.GetTypeName() == "NurbsPatch":
        if len(_values(prim, "trimCurve:counts")):
            raise ValueError("it is trimmed")
        return _grid_mesh([_patch(prim, points)])
    if not _values(prim, "widths").any():
        return None
    if len(points) > MAX_CURVE_POINTS:
        raise ValueError(f"it has over {MAX_CURVE_POINTS:,} points")
    tubes = [_tube(line, widths) for line, widths in _curves(prim, points) if np.ptp(line, axis=0).any()]
    return _grid_mesh(tubes) if tubes else None


def _get(prim: Any, name: str) -> Any:
    return prim.GetAttribute(name).Get(_TIME) if prim.HasAttribute(name) else None


def _values(prim: Any, name: str) -> Array:
    return np.array(_get(prim, name) or [], float)


def _curves(prim: Any, points: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each curve as points (n, 3) along it, and its width at each."""
    counts = _values(prim, "curveVertexCounts").astype(int)
    if counts.sum() != len(points):
        raise ValueError("its counts do not fit its points")
    widths = _values(prim, "widths")
    is_per_point = len(widths) == len(points)
    # Widths by curve or by span are shared out evenly.
    own_widths = (
        np.array_split(widths, len(counts)) if len(widths) >= len(counts) else [widths[:1]] * len(counts)
    )
    knots = _values(prim, "knots")
    controls = _weighted(prim, points)
    for index, (end, count) in enumerate(zip(np.cumsum(counts), counts, strict=True)):
        own = slice(end - count, end)
        if prim.GetTypeName() == "NurbsCurves":
            order = int(_values(prim, "order")[index])
            mine, knots = np.split(knots, [count + order])
            line = _projected(
                _nurbs(controls[own], mine, order, _values(prim, "ranges").reshape(-1, 2)[index])
            )
        else:
            line = _basis_curve(prim, points[own])
        given = widths[own] if is_per_point else own_widths[index]
        yield line, np.interp(np.linspace(0, 1, len(line)), np.linspace(0, 1, len(given)), given)


def _basis_curve(prim: Any, points: Array) -> Array:
    wrap = _get(prim, "wrap")
    if _get(prim, "type") == "linear":
        return np.vstack([points, points[:1]]) if wrap == "periodic" else points
    stride, basis = _BASES[_get(prim, "basis")]
    if wrap == "periodic":
        points = np.vstack([points, points[: 4 - stride]])
    elif wrap == "pinned" and stride == 1:
        points = np.vstack([2 * points[0] - points[1], points, 2 * points[-1] - points[-2]])
    spans = np.lib.stride_tricks.sliding_window_view(points, 4, axis=0)[::stride]
    weights = np.vander(np.linspace(0, 1, STEPS + 1), 4, increasing=True) @ basis
    along = weights @ spans.swapaxes(1, 2)
    return np.vstack([along[:, :-1].reshape(-1, 3), along[-1, -1]])


def _weighted(prim: Any, points: Array) -> Array:
    """Return control points in homogeneous coordinates."""
    weights = _values(prim, "pointWeights")
    homogeneous: Array = np.column_stack([points, np.ones(len(points))])
    return homogeneous * weights[:, None] if len(weights) else homogeneous


def _projected(homogeneous: Array) -> Array:
    points: Array = homogeneous[..., :3] / homogeneous[..., 3:]
    return points


def _nurbs(controls: Array, knots: Array, order: int, limits: Array) -> Array:
    """Evaluate a B-spline along the first axis of `controls`, with `STEPS` steps in each span."""
    whole = knots[[order - 1, len(controls)]]
    breaks = np.unique(knots.clip(*(limits.clip(*whole) if len(limits) and np.ptp(limits) else whole)))
    steps = STEPS if order > 2 else 1
    at = np.interp(np.arange(steps * (len(breaks) - 1) + 1) / steps, np.arange(len(breaks)), breaks)
    return np.asarray(BSpline(knots, controls, order - 1)(at))


def _patch(prim: Any, points: Array) -> Array:
    grid = _weighted(prim, points).reshape(_get(prim, "vVertexCount"), _get(prim, "uVertexCount"), 4)
    for axis in "vu":
        knots = _values(prim, f"{axis}Knots")
        grid = _nurbs(grid, knots, _get(prim, f"{axis}Order"), _values(prim, f"{axis}Range")).swapaxes(0, 1)
    return _projected(grid)[:, :: -1 if _get(prim, "orientation") == "leftHanded" else 1]


def _tube(line: Array, widths: Array) -> Array:
    """Return a closed tube around a line, as a grid of rings."""
    moves = np.append(True, np.diff(line, axis=0).any(1))
    line = line[moves]
    tangents = np.gradient(line, axis=0)
    tangents /= np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-300)
    turns = np.arange(STEPS + 1) % STEPS * 2 * np.pi / STEPS
    side = np.zeros(3)
    rings = []
    for centre, tangent, width in zip(line, tangents, widths[moves], strict=True):
        side = side - tangent * (side @ tangent)  # Carried along, so that the tube does not twist.
        if np.linalg.norm(side) < 1e-6:
            side = np.cross(tangent, np.eye(3)[np.abs(tangent).argmin()])
        side /= max(float(np.linalg.norm(side)), 1e-300)
        ring = np.outer(np.cos(turns), side) + np.outer(np.sin(turns), np.cross(tangent, side))
        rings.append(centre + width / 2 * ring)
    return np.array([np.tile(line[0], (STEPS + 1, 1)), *rings, np.tile(line[-1], (STEPS + 1, 1))])


def _grid_mesh(grids: list[Array]) -> Mesh:
    """Triangulate grids of points (rows, columns, 3)."""
    cells = [np.stack([g[:-1, :-1], g[:-1, 1:], g[1:, 1:], g[1:, :-1]], 2).reshape(-1, 4, 3) for g in grids]
    corners = np.concatenate(cells)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)
    corners = corners[np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any(1)]
    if not (len(corners) and np.isfinite(corners).all()):
        raise ValueError("it has no surface, or points that are not finite")
    return make_mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3)).smoothed()
