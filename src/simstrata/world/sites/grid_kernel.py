"""A Numba kernel that rasterises triangle meshes into occupancy grid cells."""

import math

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline, kernel

_INWARD, _MARGIN = 0.02, 0.01
"""Offsets in cells, so that a face on a cell border always counts for the cell behind it."""


@inline
def _clip(source: Array, count: int, target: Array, height: float, sign: float) -> int:
    """Clip a polygon to above a height (below, if `sign` is -1). Return the vertex count in `target`."""
    kept = 0
    for i in range(count):
        j = (i + 1) % count
        here = sign * (source[i, 2] - height)
        there = sign * (source[j, 2] - height)
        if here > 0:
            for axis in range(3):
                target[kept, axis] = source[i, axis]
            kept += 1
        if (here > 0) != (there > 0):
            for axis in range(3):
                target[kept, axis] = source[i, axis] + (source[j, axis] - source[i, axis]) * (
                    here / (here - there)
                )
            kept += 1
    return kept


@inline
def _span(polygon: Array, count: int, bottom: float, top: float) -> tuple[float, float]:
    """Return the minimum and maximum x of a convex polygon between two values of y."""
    left = math.inf
    right = -math.inf
    for i in range(count):
        x0 = polygon[i, 0]
        y0 = polygon[i, 1]
        x1 = polygon[(i + 1) % count, 0]
        y1 = polygon[(i + 1) % count, 1]
        if max(y0, y1) >= bottom and min(y0, y1) <= top:
            if y0 != y1:
                slope = (x1 - x0) / (y1 - y0)
                x0, x1 = (
                    x0 + slope * (min(max(y0, bottom), top) - y0),
                    x0 + slope * (min(max(y1, bottom), top) - y0),
                )
            left = min(left, x0, x1)
            right = max(right, x0, x1)
    return left, right


@inline
def _cells(low: float, high: float, count: int) -> tuple[int, int]:
    """Return the start and stop index of the cells that cover an interval."""
    return math.floor(min(max(low, 0.0), count)), math.floor(min(max(high + 1, 0.0), count))


@inline
def _extent(points: Array, count: int, axis: int) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for i in range(count):
        low, high = min(low, points[i, axis]), max(high, points[i, axis])
    return low, high


@inline
def _normal(t: Array) -> tuple[float, float, float]:
    ax = t[1, 0] - t[0, 0]
    ay = t[1, 1] - t[0, 1]
    az = t[1, 2] - t[0, 2]
    bx = t[2, 0] - t[0, 0]
    by = t[2, 1] - t[0, 1]
    bz = t[2, 2] - t[0, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


@inline
def _touch(triangle: Array, low: float, high: float, owner: int, owners: Array, polygon: Array) -> None:
    count = _clip(polygon[0], _clip(triangle, 3, polygon[0], low, 1.0), polygon[1], high, -1.0)
    nx, ny, _ = _normal(triangle)
    shift = _INWARD / max(math.hypot(nx, ny), 1e-12)
    for i in range(count):
        polygon[1, i, 0] -= nx * shift
        polygon[1, i, 1] -= ny * shift
    bottom, top = _extent(polygon[1], count, 1)
    first, end = _cells(bottom + _MARGIN, top - _MARGIN, owners.shape[0])
    for row in range(first, end):
        left, right = _span(polygon[1], count, row + _MARGIN, row + 1 - _MARGIN)
        start, stop = _cells(left + _MARGIN, right - _MARGIN, owners.shape[1])
        for column in range(start, stop):
            owners[row, column] = owner


@inline
def _cross(triangle: Array, height: float, crossings: Array) -> None:
    """Add a triangle to the counts of exits minus entries along rays up and down from each cell centre."""
    nx, ny, nz = _normal(triangle)
    bottom, top = _extent(triangle, 3, 1)
    first, end = _cells(bottom, top, crossings.shape[1])
    for row in range(first, end if nz else first):
        y = row + 0.500137  # Off the centre, where round numbers would put shared edges.
        left, right = _span(triangle, 3, y, y)
        start, stop = _cells(left + 0.499771, right - 0.500229, crossings.shape[2])
        for column in range(start, stop):
            z = triangle[0, 2] - (nx * (column + 0.5 - triangle[0, 0]) + ny * (y - triangle[0, 1])) / nz
            crossings[0 if z > height else 1, row, column] += 1 if (nz > 0) == (z > height) else -1


@kernel
def mark_cells(
    triangles: Array,
    starts: Array,
    low: float,
    high: float,
    owner: int,
    owners: Array,
    crossings: Array,
    polygon: Array,
) -> None:
    """Set `owners` to `owner` in the cells that a mesh touches or encloses between `low` and `high`.

    x and y are in cells. A cell is enclosed only if one connected part is closed above and below it, so the
    inside of a room stays free.
    """
    for part in range(len(starts) - 1):
        left = bottom = least = math.inf
        right = top = most = -math.inf
        for t in range(starts[part], starts[part + 1]):
            _touch(triangles[t], low, high, owner, owners, polygon)
            for i in range(3):
                x, y, z = triangles[t, i, 0], triangles[t, i, 1], triangles[t, i, 2]
                left = min(left, x)
                bottom = min(bottom, y)
                least = min(least, z)
                right = max(right, x)
                top = max(top, y)
                most = max(most, z)
        if not least <= low < most:
            continue
        for t in range(starts[part], starts[part + 1]):
            _cross(triangles[t], low, crossings)
        first, end = _cells(bottom, top, owners.shape[0])
        start, stop = _cells(left, right, owners.shape[1])
        for row in range(first, end):
            for column in range(start, stop):
                if crossings[0, row, column] > 0 and crossings[1, row, column] > 0:
                    owners[row, column] = owner
                crossings[0, row, column] = crossings[1, row, column] = 0
