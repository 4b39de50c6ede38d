"""Applying shadow maps to rasters."""

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline, kernel
from simstrata.render.cpu.lanes import (
    LANES,
    SQUARE,
    Floats,
    Ints,
    bits,
    gather2,
    gather4,
    greatest,
    least,
    load,
    load_square,
    maximum,
    minimum,
    ramp,
    select,
    splat,
    store_square,
    to_float,
    to_int,
)
from simstrata.render.cpu.lighting import TILE
from simstrata.render.cpu.shadow_maps import BLOCK, EMPTY, NEAR, ShadowMap
from simstrata.render.cpu.vectors import add_scaled, clamp, column, ray, square_at
from simstrata.render.cpu.visibility import Raster


class ShadowReceiver:
    """A view's raster, with the depth range of each tile, on which shadows are computed."""

    def __init__(self, raster: Raster, world_from_clip: Array) -> None:
        self._raster = raster
        self._world_from_clip = world_from_clip
        height, width = raster.closeness.shape
        self._spans = np.empty((-(-height // TILE), -(-width // TILE), 2), dtype=np.float32)
        _measure_tiles(raster.closeness, self._spans)

    @property
    def occupied(self) -> Array:
        """A mask of the tiles that show any surface."""
        return self._spans[..., 1] > 0

    def darken(self, maps: list[ShadowMap], terms: Array, lit: Array) -> Array:
        """Reduce `lit` (lights, h, w) where the maps block a light, and return a mask of changed tiles."""
        raster = self._raster
        changed = np.zeros(self._spans.shape[:2], dtype=bool)
        window = (raster.x, raster.y, raster.closeness, self._spans)
        views = np.array([shadow.view for shadow in maps]).reshape(-1, 3, 4)
        for shadow, matrix in zip(maps, (views @ self._world_from_clip).astype(np.float32), strict=True):
            light = terms[1 + shadow.light], lit[shadow.light]
            _darken(matrix, shadow.depth, shadow.limits, shadow.nearest, *window, *light, changed)
        return changed


@kernel
def _measure_tiles(closeness: Array, spans: Array) -> None:
    """Store each tile's minimum and maximum depth in `spans`. An empty tile's maximum is 0."""
    height, width = closeness.shape
    for i in range(spans.shape[0]):
        for j in range(spans.shape[1]):
            low, high = splat(EMPTY), splat(0.0)
            for row in range(i * TILE, min((i + 1) * TILE, height)):
                for x in range(j * TILE, min((j + 1) * TILE, width), LANES):
                    value = load(closeness, row * width + x)
                    low, high = minimum(low, select(value > 0.0, value, EMPTY)), maximum(high, value)
            spans[i, j, 0] = 1 / greatest(high)
            spans[i, j, 1] = 1 / least(low) if greatest(high) > 0 else 0.0


@inline
def _may_be_shadowed(matrix: Array, nearest: Array, x: int, y: int, near: float, far: float) -> bool:
    """Return whether a tile may be in shadow, testing the eight corners of the volume that it spans."""
    corner = ramp(0) & 7
    step = ray(
        matrix, to_float((corner & 1) * (TILE - 1) + x), to_float(((corner >> 1) & 1) * (TILE - 1) + y)
    )
    u, v, z = add_scaled(column(matrix, 3), step, select(corner < 4, near, far))
    farthest = greatest(z)
    if least(z) < NEAR:
        return bool(farthest >= NEAR)
    u, v = clamp(u / z, -99.0, 9999.0), clamp(v / z, -99.0, 9999.0)
    columns = range(
        max(int(least(u) - 2) // BLOCK, 0), min(int(greatest(u) + 3) // BLOCK + 1, nearest.shape[1])
    )
    for i in range(
        max(int(least(v) - 2) // BLOCK, 0), min(int(greatest(v) + 3) // BLOCK + 1, nearest.shape[0])
    ):
        for j in columns:
            if nearest[i, j] < farthest * 1.000001:
                return True
    return False


@inline
def _spline(t: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the four weights of a cubic B-spline."""
    s = 1.0 - t
    first = s * s * s * (1 / 6)
    last = t * t * t * (1 / 6)
    second = last * 3.0 - t * t + 2 / 3
    return first, second, 1.0 - first - second - last, last


@inline
def _blocked(
    depth: Array, start: int, index: Ints, z: Floats, weights: tuple[Floats, Floats, Floats, Floats]
) -> Floats:
    a, b, c, d = gather4(depth, start, index)
    left = select(a < z, weights[0], 0.0) + select(b < z, weights[1], 0.0)
    return left + (select(c < z, weights[2], 0.0) + select(d < z, weights[3], 0.0))


@inline
def _share(matrix: Array, depth: Array, limits: Array, x: int, y: int, closeness: Floats) -> Ints:
    """Return how much of the light, out of 255, reaches each pixel of a square."""
    stride = depth.shape[1]
    max_u = splat(stride - 2.01)
    max_v = splat(depth.shape[0] - 2.01)
    across, down = square_at(x, y)
    # The point in the map's clip coordinates, times its inverse depth from the camera.
    u, v, w = add_scaled(ray(matrix, across, down), column(matrix, 3), closeness)
    per_w = 1.0 / w
    u = u * per_w
    v = v * per_w
    z = w / closeness
    inside = (closeness > 0.0) & (z > NEAR) & (u >= 1.0) & (u <= max_u) & (v >= 1.0) & (v <= max_v)
    if not bits(inside):
        return splat(255)
    u, v = clamp(u, 1.0, max_u), clamp(v, 1.0, max_v)
    left = to_int(u)
    top = to_int(v)
    index = (top - 1) * stride + left - 1
    low, high = gather2(limits, 0, index << 1)
    if not bits(inside & (z > low) & (z <= high)):  # No shadow edge crosses this square.
        return select(inside & (z > high), 0, 255)
    columns = _spline(u - to_float(left))
    rows = _spline(v - to_float(top))
    blocked = _blocked(depth, 0, index, z, columns) * rows[0]
    blocked += _blocked(depth, stride, index, z, columns) * rows[1]
    blocked += _blocked(depth, 2 * stride, index, z, columns) * rows[2]
    blocked += _blocked(depth, 3 * stride, index, z, columns) * rows[3]
    return to_int(255.5 - select(inside, blocked, 0.0) * 255.0)


@kernel
def _darken(
    matrix: Array,
    depth: Array,
    limits: Array,
    nearest: Array,
    x0: int,
    y0: int,
    closeness: Array,
    spans: Array,
    term: Array,
    lit: Array,
    changed: Array,
) -> None:
    """Apply one shadow map to `lit`. Adjacent tiles are done together, row by row, for memory speed."""
    height, width = closeness.shape
    for i in range(spans.shape[0]):
        first = 0
        for j in range(spans.shape[1] + 1):
            near = 0.0
            far = 0.0
            if j < spans.shape[1]:
                near = spans[i, j, 0]
                far = spans[i, j, 1]
            if far > 0 and _may_be_shadowed(matrix, nearest, x0 + j * TILE, y0 + i * TILE, near, far):
                continue
            for top in range(i * TILE, min((i + 1) * TILE, height) if first < j else 0, SQUARE):
                row = min(top, height - SQUARE)
                for x in range(first * TILE, min(j * TILE, width), SQUARE):
                    at = row * width + x
                    if not bits(load_square(term, at, width) != 0):
                        continue
                    share = _share(matrix, depth, limits, x + x0, row + y0, load_square(closeness, at, width))
                    if bits(share < 255):
                        old = load_square(lit, at, width)
                        store_square(lit, at, width, minimum(share, old))
                        changed[i, x // TILE] |= bits(share < old) != 0
            first = j + 1
