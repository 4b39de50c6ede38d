"""Rasterising triangles.

The target holds each pixel's closeness, 1 / z, and its surface id. Closeness is linear across a
triangle's picture, and 0 stands for nothing. Every triangle is grown by `SLACK` pixels, more than any
rounding error, so no pixel centre can fall between two that share an edge.
"""

import math
from typing import Any

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import (
    LANES,
    Floats,
    Mask,
    bits,
    ceil,
    first_bit,
    floor,
    load,
    maximum,
    minimum,
    ramp,
    select,
    splat,
    store,
    to_float,
)
from simstrata.render.cpu.placement import Point, apply
from simstrata.render.cpu.vectors import Triple, clamp, column, moved

SLACK = 1 / 1024

# Triangles within this many pixels are tested against every pixel of their box; others row by row.
SMALL_WIDTH, SMALL_HEIGHT = 20.0, 40.0

SETUP_ROWS = 19
"""The rows of `setup`, the scratch array in which a packet's triangles wait to be drawn."""


@inline
def write(closeness: Array, ids: Array, index: int, inside: Mask, value: Floats, surface: Any) -> None:
    """Eight pixels, through the depth test."""
    old = load(closeness, index)
    nearer = inside & (value > old)
    store(closeness, index, select(nearer, value, old))
    store(ids, index, select(nearer, surface, load(ids, index)))


@inline
def _clip_corner(packets: Array, at: int, columns: tuple[Triple, Triple, Triple, Triple]) -> Triple:
    x, y, z = load(packets, at), load(packets, at + LANES), load(packets, at + 2 * LANES)
    return moved(moved(moved(columns[3], columns[0], x), columns[1], y), columns[2], z)


@inline
def _all_outside(a: Triple, b: Triple, c: Triple, axis: int, low: float, high: float) -> Mask:
    below = (a[axis] < a[2] * low) & (b[axis] < b[2] * low) & (c[axis] < c[2] * low)
    return below | ((a[axis] > a[2] * high) & (b[axis] > b[2] * high) & (c[axis] > c[2] * high))


@inline
def _store_edge(setup: Array, row: int, sign: Floats, x: Floats, y: Floats, x2: Floats, y2: Floats) -> None:
    """a x + b y + c, which is positive inside the edge from (x, y) to (x2, y2)."""
    a, b = (y - y2) * sign, (x2 - x) * sign
    store(setup, row * LANES, a)
    store(setup, (row + 1) * LANES, b)
    store(setup, (row + 2) * LANES, (abs(a) + abs(b)) * SLACK - a * x - b * y)


@inline
def _fill_small(setup: Array, k: int, surface: int, closeness: Array, ids: Array) -> None:
    stride = closeness.shape[1]
    start = int(setup[15, k]) * stride + int(setup[14, k])
    low, high = splat(setup[12, k]), splat(setup[13, k])
    for offset in range(0, int(setup[16, k]), LANES):
        x = to_float(ramp(offset))
        e0, e1 = x * setup[0, k] + setup[2, k], x * setup[3, k] + setup[5, k]
        e2, value = x * setup[6, k] + setup[8, k], x * setup[9, k] + setup[11, k]
        e0 = select((x >= setup[18, k]) & (x < setup[16, k]), e0, -1e30)  # Slack lengthens a sharp tip.
        for row in range(int(setup[17, k])):
            inside = minimum(minimum(e0, e1), e2) >= 0.0
            write(closeness, ids, start + row * stride + offset, inside, clamp(value, low, high), surface)
            e0, e1, e2, value = e0 + setup[1, k], e1 + setup[4, k], e2 + setup[7, k], value + setup[10, k]


@inline
def _edge_plane(p: Point, q: Point, scale: float) -> Point:
    return (
        (p[1] * q[2] - p[2] * q[1]) * scale,
        (p[2] * q[0] - p[0] * q[2]) * scale,
        (p[0] * q[1] - p[1] * q[0]) * scale,
    )


@inline
def _narrow(edge: Point, y: int, left: float, right: float) -> tuple[float, float]:
    """The part of a row's span that lies inside one edge."""
    at_zero = edge[1] * y + edge[2] + (abs(edge[0]) + abs(edge[1])) * SLACK
    if edge[0] > 0:
        return max(left, -at_zero / edge[0]), right
    if edge[0] < 0:
        return left, min(right, -at_zero / edge[0])
    return left, (right if at_zero >= 0 else left - 1)


@inline
def _fill_large(
    packet: Array,
    k: int,
    surface: int,
    placed: Any,
    near: float,
    x0: int,
    y0: int,
    closeness: Array,
    ids: Array,
) -> None:
    """One triangle in float64 clip coordinates, which need no cutting where it passes behind the eye."""
    m, rect = placed.clip_from_shape, placed.rect
    a = apply(m, packet[0, k], packet[1, k], packet[2, k])
    b = apply(m, packet[3, k], packet[4, k], packet[5, k])
    c = apply(m, packet[6, k], packet[7, k], packet[8, k])
    e0 = _edge_plane(b, c, 1.0)
    volume = e0[0] * a[0] + e0[1] * a[1] + e0[2] * a[2]
    edge_on = abs(volume) <= 1e-13 * (abs(e0[0] * a[0]) + abs(e0[1] * a[1]) + abs(e0[2] * a[2]))
    if edge_on or (volume > 0 and placed.backs[0] > placed.backs[2]):
        return
    # Each is the weight of one corner in a pixel's ray, so their sum is the pixel's closeness.
    e0, e1, e2 = _edge_plane(b, c, 1 / volume), _edge_plane(c, a, 1 / volume), _edge_plane(a, b, 1 / volume)
    slope_x, slope_y, constant = e0[0] + e1[0] + e2[0], e0[1] + e1[1] + e2[1], e0[2] + e1[2] + e2[2]
    left, top, right, bottom = rect[0], rect[1], rect[2], rect[3]
    nearest, low, high = min(a[2], b[2], c[2]), 1 / max(a[2], b[2], c[2]), 2 / near
    if nearest >= near:
        xs, ys = (a[0] / a[2], b[0] / b[2], c[0] / c[2]), (a[1] / a[2], b[1] / b[2], c[1] / c[2])
        left, right = max(left, min(xs) - SLACK), min(right, max(xs) + SLACK)
        top, bottom, high = max(top, min(ys) - SLACK), min(bottom, max(ys) + SLACK), 1 / nearest
    if top > bottom:
        return
    for y in range(math.ceil(top), math.floor(bottom) + 1):
        start, stop = _narrow(e0, y, left, right)
        start, stop = _narrow(e1, y, start, stop)
        start, stop = _narrow(e2, y, start, stop)
        if start > stop:
            continue
        first, last = math.ceil(start), math.floor(stop)
        for x in range(first & -LANES, last + 1, LANES):
            value = clamp(to_float(ramp(0)) * slope_x + (slope_x * x + slope_y * y + constant), low, high)
            inside = (ramp(x) >= first) & (ramp(x) <= last) & (value <= 1 / near)
            write(closeness, ids, (y - y0) * closeness.shape[1] + x - x0, inside, value, surface)


@inline
def draw_triangles(
    packets: Array,
    start: int,
    stop: int,
    first_id: int,
    placed: Any,
    near: float,
    x0: int,
    y0: int,
    closeness: Array,
    ids: Array,
    setup: Array,
) -> None:
    """Draw one shape's packets. The target's top left is pixel (x0, y0), and it covers `placed.rect`."""
    m, rect, backs = placed.clip_from_shape, placed.rect, placed.backs
    columns = (column(m, 0), column(m, 1), column(m, 2), column(m, 3))
    min_x, min_y, max_x, max_y = ceil(rect[0]), ceil(rect[1]), floor(rect[2]), floor(rect[3])
    back_left, back_top = splat(backs[0] - 0.01), splat(backs[1] - 0.01)
    back_right, back_bottom = splat(backs[2] + 0.01), splat(backs[3] + 0.01)
    cut = placed.cut
    for packet in range(start, stop):
        a = _clip_corner(packets, packet * 9 * LANES, columns)
        b = _clip_corner(packets, (packet * 9 + 3) * LANES, columns)
        c = _clip_corner(packets, (packet * 9 + 6) * LANES, columns)
        ca, cb, cc = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
        xa, ya, xb, yb, xc, yc = a[0] * ca, a[1] * ca, b[0] * cb, b[1] * cb, c[0] * cc, c[1] * cc
        low_x, high_x = minimum(minimum(xa, xb), xc), maximum(maximum(xa, xb), xc)
        low_y, high_y = minimum(minimum(ya, yb), yc), maximum(maximum(ya, yb), yc)
        left, right = maximum(ceil(low_x - SLACK), min_x), minimum(floor(high_x + SLACK), max_x)
        top, bottom = maximum(ceil(low_y - SLACK), min_y), minimum(floor(high_y + SLACK), max_y)
        area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)  # Negative for a front face.
        through_hole = (
            (left <= back_right) & (right >= back_left) & (top <= back_bottom) & (bottom >= back_top)
        )
        shown = (left <= right) & (top <= bottom) & ((area < 0.0) | (through_hole & (area > 0.0)))
        small = (high_x - low_x <= SMALL_WIDTH) & (high_y - low_y <= SMALL_HEIGHT)
        if cut:
            whole = minimum(minimum(a[2], b[2]), c[2]) >= near
            crossing = ~whole & (maximum(maximum(a[2], b[2]), c[2]) >= near)
            outside = _all_outside(a, b, c, 0, rect[0] - 1, rect[2] + 1)
            outside |= _all_outside(a, b, c, 1, rect[1] - 1, rect[3] + 1)
            shown, small = (shown & whole) | (crossing & ~outside), small & whole
        if not bits(shown):
            continue
        surface = first_id + (packet - start) * LANES

        waiting = bits(shown & ~small)
        while waiting:
            k = first_bit(waiting)
            waiting &= waiting - 1
            _fill_large(packets[packet], k, surface + k, placed, near, x0, y0, closeness, ids)

        # From here on, coordinates count from the first group of eight pixels in each triangle's box.
        first, left = left, floor(left * (1 / LANES)) * LANES
        xa, ya, xb, yb, xc, yc = xa - left, ya - top, xb - left, yb - top, xc - left, yc - top
        sign = select(area < 0.0, -1.0, 1.0)
        _store_edge(setup, 0, sign, xa, ya, xb, yb)
        _store_edge(setup, 3, sign, xb, yb, xc, yc)
        _store_edge(setup, 6, sign, xc, yc, xa, ya)
        per_area = 1.0 / area
        slope_x = ((cb - ca) * (yc - ya) - (cc - ca) * (yb - ya)) * per_area
        slope_y = ((cc - ca) * (xb - xa) - (cb - ca) * (xc - xa)) * per_area
        store(setup, 9 * LANES, slope_x)
        store(setup, 10 * LANES, slope_y)
        store(setup, 11 * LANES, ca - slope_x * xa - slope_y * ya)
        # The slack reaches past a sliver's edge, where its plane may be anywhere: bound it by the corners.
        store(setup, 12 * LANES, minimum(minimum(ca, cb), cc))
        store(setup, 13 * LANES, maximum(maximum(ca, cb), cc))
        store(setup, 14 * LANES, left - x0)
        store(setup, 15 * LANES, top - y0)
        store(setup, 16 * LANES, right - left + 1.0)
        store(setup, 17 * LANES, bottom - top + 1.0)
        store(setup, 18 * LANES, first - left)
        waiting = bits(shown & small)
        while waiting:
            k = first_bit(waiting)
            waiting &= waiting - 1
            _fill_small(setup, k, surface + k, closeness, ids)
