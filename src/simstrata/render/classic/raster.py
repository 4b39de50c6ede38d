"""Multisample rasterisation, into buffers (height, width × samples) of closeness and triangle ids.

Sixteen neighbouring samples of a pixel row are tested at once. `pattern` (2, 16) holds their offsets from the
first one's pixel. The higher id wins between two equally close triangles.

`touched` has a byte for each tile: four rows of sixteen samples. It is set where a triangle is drawn.
"""

import math
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic.layout import kernel
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import (
    LANES,
    Floats,
    Mask,
    bits,
    ceil,
    first_bit,
    float_bits,
    floor,
    get,
    greatest,
    least,
    load,
    maximum,
    minimum,
    ramp,
    select,
    splat,
    sqrt,
    store,
)
from simstrata.render.cpu.vectors import Triple, add_scaled, clamp, cross, dot, scaled, splat3

SLACK = 1 / 8192
"""Triangle growth in pixels, so that rounding leaves no sample between two neighbours."""
SMALL = 24.0
"""The side of the largest box whose samples are all tested. A larger triangle is cut into spans."""

# `setup` is the scratch array for one packet. Each row holds one number for all sixteen triangles.
_CLOSENESS = 9
_HIGH, _LEFT, _RIGHT, _TOP, _BOTTOM, _ORIGIN_X, _ORIGIN_Y = range(12, 19)
SETUP_SIZE = 19 * LANES

Clip = tuple[Any, Any, Any, Any]
Target = tuple[Array, Array, Array]
"""`closeness`, `ids` and `touched`."""


@inline
def _row(m: Array, i: int, x: Floats, y: Floats, z: Floats) -> Floats:
    return x * get(m, 4 * i) + (y * get(m, 4 * i + 1) + (z * get(m, 4 * i + 2) + get(m, 4 * i + 3)))


@inline
def _clip(m: Array, x: Floats, y: Floats, z: Floats) -> Clip:
    return _row(m, 0, x, y, z), _row(m, 1, x, y, z), _row(m, 2, x, y, z), _row(m, 3, x, y, z)


@inline
def _corner(m: Array, packets: Array, at: int) -> Clip:
    return _clip(m, load(packets, at), load(packets, at + LANES), load(packets, at + 2 * LANES))


@inline
def _is_clipped(p: Clip, ceiling: Array) -> Mask:
    return p[0] * ceiling[0] + p[1] * ceiling[1] + p[2] * ceiling[2] < p[3]


@inline
def _outcode(p: Clip, ceiling: Array, rect: Array) -> Any:
    """Return a bit for each side of the view that a point lies beyond."""
    code = select(p[0] < p[2] * (rect[0] - 0.5), 1, 0) | select(p[1] < p[2] * (rect[1] - 0.5), 2, 0)
    code |= select(p[0] > p[2] * (rect[2] + 0.5), 4, 0) | select(p[1] > p[2] * (rect[3] + 0.5), 8, 0)
    return code | select(_is_clipped(p, ceiling), 16, 0)


@inline
def _squared_distance(part: Any, eye: Array) -> float:
    """Return the squared distance from the eye to a part's bounding box."""
    m = part.world_from_mesh
    total = 0.0
    for j in range(3):
        squared_scale = m[0, j] ** 2 + m[1, j] ** 2 + m[2, j] ** 2 + 1e-30
        along = (
            m[0, j] * (eye[0] - m[0, 3]) + m[1, j] * (eye[1] - m[1, 3]) + m[2, j] * (eye[2] - m[2, 3])
        ) / squared_scale
        total += max(part.bounds[0, j] - along, along - part.bounds[1, j], 0.0) ** 2 * squared_scale
    return total


@kernel
def place(parts: Array, view: Array, eye: Array, ceiling: Array, rect: Array, placed: Array) -> None:
    """Fill `placed`. A part outside `rect`, or closer than the plane `ceiling`, gets an inverted one."""
    for index in range(len(parts)):
        part = parts[index]
        out = placed[index]
        for i in range(4):
            for j in range(4):
                total = view[i, 3] * (j == 3)
                for k in range(3):
                    total += view[i, k] * part.world_from_mesh[k, j]
                out.clip_from_mesh[i, j] = total
        x = select((ramp(0) & 1) == 0, part.bounds[0, 0], part.bounds[1, 0])
        y = select((ramp(0) & 2) == 0, part.bounds[0, 1], part.bounds[1, 1])
        z = select((ramp(0) & 4) == 0, part.bounds[0, 2], part.bounds[1, 2])
        p = _clip(out.clip_from_mesh, x, y, z)
        code = _outcode(p, ceiling, rect)
        for i in range(4):
            out.rect[i] = rect[i]
        out.closest = np.inf
        out.rank = _squared_distance(part, eye)
        if not bits(p[2] <= 0.0):
            out.rect[0] = least(clamp(ceil(p[0] / p[2] - 0.5), rect[0], rect[2] + 1))
            out.rect[1] = least(clamp(ceil(p[1] / p[2] - 0.5), rect[1], rect[3] + 1))
            out.rect[2] = greatest(clamp(floor(p[0] / p[2] + 0.5), rect[0] - 1, rect[2]))
            out.rect[3] = greatest(clamp(floor(p[1] / p[2] + 0.5), rect[1] - 1, rect[3]))
            out.closest = greatest(p[3] / p[2]) * 1.0001
        for side in range(5):
            if not bits((code & (1 << side)) == 0) or out.rect[1] > out.rect[3]:
                out.rect[2] = -1


@inline
def _is_hidden(placed: Any, samples: int, closeness: Array) -> bool:
    for y in range(placed.rect[1], placed.rect[3] + 1):
        for x in range(placed.rect[0] * samples & -LANES, (placed.rect[2] + 1) * samples, LANES):
            if bits(load(closeness, y * closeness.shape[1] + x) <= placed.closest):
                return False
    return True


@inline
def _write(target: Target, row: int, column: int, inside: Mask, value: Floats, surface: int) -> None:
    closeness, ids, touched = target
    at = row * closeness.shape[1] + column
    old = load(closeness, at)
    value = select(inside, value, -1.0)
    if ids.size:
        old_ids = load(ids, at)
        wins = (value > old) | ((value == old) & (old_ids < surface))
        store(ids, at, select(wins, surface, old_ids))
        touched.flat[np.uint64((row >> 2) * touched.shape[1] + (column >> 4))] |= bits(wins) != 0
    store(closeness, at, maximum(value, old))


@inline
def _store_plane(setup: Array, row: int, plane: Triple) -> None:
    store(setup, row * LANES, plane[0])
    store(setup, (row + 1) * LANES, plane[1])
    store(setup, (row + 2) * LANES, plane[2])


@inline
def _edge(sign: Floats, x: Floats, y: Floats, x2: Floats, y2: Floats) -> Triple:
    a = (y - y2) * sign
    b = (x2 - x) * sign
    return a, b, (abs(a) + abs(b)) * SLACK - a * x - b * y


@inline
def _plane_at(setup: Array, at: int, x: Floats, y: Floats) -> Floats:
    return x * get(setup, at) + (y * get(setup, at + LANES) + get(setup, at + 2 * LANES))


@inline
def _fill_small(setup: Array, k: int, surface: int, pattern: Array, samples: int, target: Target) -> None:
    first = int(get(setup, _LEFT * LANES + k)) * samples & -LANES
    last = int(get(setup, _RIGHT * LANES + k)) * samples
    bottom = int(get(setup, _BOTTOM * LANES + k))
    per_sample = np.float32(1 / samples)
    across = load(pattern, 0) - get(setup, _ORIGIN_X * LANES + k)
    down = load(pattern, LANES) - get(setup, _ORIGIN_Y * LANES + k)
    column = first
    row = int(get(setup, _TOP * LANES + k))
    while row <= bottom:  # One loop over both directions, since its end is hard to predict.
        x = across + np.float32(column) * per_sample
        y = down + np.float32(row)
        signs = float_bits(_plane_at(setup, k, x, y)) | float_bits(_plane_at(setup, 3 * LANES + k, x, y))
        inside = (signs | float_bits(_plane_at(setup, 6 * LANES + k, x, y))) >= 0
        value = minimum(_plane_at(setup, _CLOSENESS * LANES + k, x, y), get(setup, _HIGH * LANES + k))
        _write(target, row, column, inside, value, surface)
        ends = column + LANES > last
        row += ends
        column = first if ends else column + LANES


@inline
def _covers_a_sample(a: Triple, b: Triple, c: Triple, pattern: Array, samples: int) -> Mask:
    """Return which triangles, given by their edges, cover a sample of the 2×2 pixels at their origin."""
    misses = splat(-1)
    for sample in range(samples):
        x = get(pattern, sample)
        y = get(pattern, LANES + sample)
        p = a[0] * x + (a[1] * y + a[2])
        q = b[0] * x + (b[1] * y + b[2])
        r = c[0] * x + (c[1] * y + c[2])
        for _ in range(2):
            misses &= float_bits(p) | float_bits(q) | float_bits(r)
            misses &= float_bits(p + a[0]) | float_bits(q + b[0]) | float_bits(r + c[0])
            p += a[1]
            q += b[1]
            r += c[1]
    return misses >= 0


@inline
def _may_show(spheres: Array, first: int, m: Array, rect: Array, faces: int) -> Mask:
    """Return which of sixteen packets may reach into `rect` with a triangle that faces the right way."""
    stride = spheres.shape[1]
    centre = (load(spheres, first), load(spheres, stride + first), load(spheres, 2 * stride + first))
    radius = load(spheres, 3 * stride + first)
    axis = (
        load(spheres, 4 * stride + first),
        load(spheres, 5 * stride + first),
        load(spheres, 6 * stride + first),
    )
    p = _clip(m, centre[0], centre[1], centre[2])
    rows = (splat3(m[0]), splat3(m[1]), splat3(m[2]))
    shown = radius >= 0.0
    for side in range(4):
        sign = -1.0 if side >> 1 else 1.0
        edge = rect[side] - sign
        normal = add_scaled(rows[side & 1], rows[2], splat(-edge))
        shown &= (p[side & 1] - p[2] * edge) * sign + radius * sqrt(dot(normal, normal)) >= 0.0
    # The direction from the eye, times the determinant, which is 0 if the view is orthographic.
    away = add_scaled(scaled(cross(rows[1], rows[2]), p[0]), cross(rows[2], rows[0]), p[1])
    away = add_scaled(away, cross(rows[0], rows[1]), p[2])
    margin = radius * abs(dot(cross(rows[1], rows[2]), rows[0]))
    return shown & ~(
        dot(axis, away) * faces > load(spheres, 7 * stride + first) * sqrt(dot(away, away)) + margin
    )


@inline
def _point(m: Array, packets: Array, at: int) -> Clip:
    x = np.float64(get(packets, at))
    y = np.float64(get(packets, at + LANES))
    z = np.float64(get(packets, at + 2 * LANES))
    return _clip(m, x, y, z)


@inline
def _cross(p: Clip, q: Clip, scale: float) -> Triple:
    return (
        (p[1] * q[2] - p[2] * q[1]) * scale,
        (p[2] * q[0] - p[0] * q[2]) * scale,
        (p[0] * q[1] - p[1] * q[0]) * scale,
    )


@inline
def _span(edge: Triple) -> Clip:
    """Return an edge's lower and upper bounds on a row's pixels, each as a slope in y and a constant."""
    constant = edge[2] + (abs(edge[0]) + abs(edge[1])) * 0.4
    across = math.copysign(max(abs(edge[0]), abs(edge[1]) * 1e-12, 1e-200), edge[0])
    if across > 0:
        return -edge[1] / across, -constant / across, 0.0, 1e9
    return 0.0, -1e9, -edge[1] / across, -constant / across


@inline
def _along_row(plane: Triple, pattern: Array, y: int, slack: float) -> Floats:
    constant = plane[1] * y + plane[2] + (abs(plane[0]) + abs(plane[1])) * slack
    return load(pattern, 0) * plane[0] + (load(pattern, LANES) * plane[1] + constant)


@inline
def _rows_ahead(corners: tuple[Clip, Clip, Clip], near: float) -> tuple[float, float]:
    """Return the top and bottom of the part of a triangle whose W is at least `near`."""
    top = 1e9
    bottom = -1e9
    for k in range(3):
        p = corners[k]
        q = corners[(k + 1) % 3]
        if p[2] >= near:
            top = min(top, p[1] / p[2])
            bottom = max(bottom, p[1] / p[2])
        if (p[2] >= near) != (q[2] >= near):
            y = (p[1] + (q[1] - p[1]) * (near - p[2]) / (q[2] - p[2])) / near
            top = min(top, y)
            bottom = max(bottom, y)
    return top, bottom


@inline
def _fill_large(
    corners: tuple[Clip, Clip, Clip],
    box: Clip,
    faces: int,
    surface: int,
    ceiling: Array,
    bias: Array,
    pattern: Array,
    samples: int,
    target: Target,
) -> None:
    """Rasterise one triangle in clip coordinates, which need no clipping behind the camera."""
    a, b, c = corners
    e0 = _cross(b, c, 1.0)
    volume = e0[0] * a[0] + e0[1] * a[1] + e0[2] * a[2]
    if not abs(volume) > 1e-13 * (abs(e0[0] * a[0]) + abs(e0[1] * a[1]) + abs(e0[2] * a[2])):
        return
    if volume * faces > 0:
        return
    e0 = _cross(b, c, 1 / volume)
    e1 = _cross(c, a, 1 / volume)
    e2 = _cross(a, b, 1 / volume)
    slope_x = e0[0] * a[3] + e1[0] * b[3] + e2[0] * c[3]
    slope_y = e0[1] * a[3] + e1[1] * b[3] + e2[1] * c[3]
    offset = bias[0] * max(abs(slope_x), abs(slope_y)) + bias[1]
    plane = (slope_x, slope_y, e0[2] * a[3] + e1[2] * b[3] + e2[2] * c[3] - offset)
    limit = (np.float64(ceiling[0]), np.float64(ceiling[1]), np.float64(ceiling[2]))
    p = _span(e0)
    q = _span(e1)
    r = _span(e2)
    step = LANES / samples
    closeness = target[0]
    slack = SLACK * (2 + closeness.shape[1] / samples / 256)
    top, bottom = _rows_ahead(corners, 1e-6)
    for y in range(int(min(max(box[1], top - 1), 1e9)), int(max(min(box[3], bottom + 1), -1.0)) + 1):
        start = max(box[0], p[0] * y + p[1], q[0] * y + q[1], r[0] * y + r[1])
        stop = min(box[2], p[2] * y + p[3], q[2] * y + q[3], r[2] * y + r[3])
        if not start <= stop:
            continue
        column = math.ceil(start) * samples & -LANES
        w0 = _along_row(e0, pattern, y, slack)
        w1 = _along_row(e1, pattern, y, slack)
        w2 = _along_row(e2, pattern, y, slack)
        row_value = _along_row(plane, pattern, y, 0.0)
        row_limit = _along_row(limit, pattern, y, 0.0)
        x = splat(column * step / LANES)
        while column <= int(stop) * samples:
            signs = float_bits(x * e0[0] + w0) | float_bits(x * e1[0] + w1) | float_bits(x * e2[0] + w2)
            value = x * slope_x + row_value
            inside = (signs >= 0) & (value <= x * limit[0] + row_limit)
            if bits(inside & (value >= load(closeness, y * closeness.shape[1] + column))):
                _write(target, y, column, inside, value, surface)
            x += step
            column += LANES


@kernel
def draw(
    parts: Array,
    placed: Array,
    chosen: Array,
    packets: Array,
    spheres: Array,
    ceiling: Array,
    winding: int,
    bias: Array,
    pattern: Array,
    samples: int,
    closeness: Array,
    ids: Array,
    touched: Array,
    setup: Array,
) -> None:
    """Rasterise the chosen parts. `ids` may be empty, and then `touched` is not set.

    `winding` is -1 for a mirrored view, 0 to draw all faces, and otherwise 1. Closeness is lowered by `bias`:
    a multiple of its slope, and a constant.
    """
    reach = 0.375 * (samples > 1) + SLACK
    phase = 0.5 * (samples > 1)  # All samples lie on a grid of lines, `samples` to a pixel.
    target = (closeness, ids, touched)
    for index in chosen:
        part = parts[index]
        rect = placed[index].rect
        if rect[0] > rect[2] or _is_hidden(placed[index], samples, closeness):
            continue
        m = placed[index].clip_from_mesh
        faces = part.faces * winding
        group = -LANES
        pending = 0
        while pending or group + LANES < part.packet_count:
            if not pending:
                group += LANES
                pending = bits(
                    _may_show(spheres, part.first_packet + group, m, rect, faces)
                    & (ramp(group) < part.packet_count)
                )
                continue
            packet = group + first_bit(pending)
            pending &= pending - 1
            at = (part.first_packet + packet) * 9 * LANES
            a = _corner(m, packets, at)
            b = _corner(m, packets, at + 3 * LANES)
            c = _corner(m, packets, at + 6 * LANES)
            per_a = 1.0 / a[2]
            per_b = 1.0 / b[2]
            per_c = 1.0 / c[2]
            xa = a[0] * per_a
            ya = a[1] * per_a
            xb = b[0] * per_b
            yb = b[1] * per_b
            xc = c[0] * per_c
            yc = c[1] * per_c
            low_x = minimum(minimum(xa, xb), xc)
            high_x = maximum(maximum(xa, xb), xc)
            low_y = minimum(minimum(ya, yb), yc)
            high_y = maximum(maximum(ya, yb), yc)
            origin_x = ceil(low_x - reach)
            origin_y = ceil(low_y - reach)
            left = maximum(origin_x, rect[0])
            right = minimum(floor(high_x + reach), rect[2])
            top = maximum(origin_y, rect[1])
            bottom = minimum(floor(high_y + reach), rect[3])
            area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)  # Negative for a front face.
            shown = (left <= right) & (top <= bottom) & (area * faces <= 0.0) & (area != 0.0)
            ahead = minimum(minimum(a[2], b[2]), c[2]) > 0.0
            if not bits(shown | ~ahead):
                continue
            shown &= ceil(low_x * samples - (phase + SLACK * samples)) <= high_x * samples - (
                phase - SLACK * samples
            )
            shown &= ceil(low_y * samples - (phase + SLACK * samples)) <= high_y * samples - (
                phase - SLACK * samples
            )
            cut = ~ahead | _is_clipped(a, ceiling) | _is_clipped(b, ceiling) | _is_clipped(c, ceiling)
            if bits(cut):
                codes = _outcode(a, ceiling, rect) & _outcode(b, ceiling, rect) & _outcode(c, ceiling, rect)
                shown = (shown | ~ahead) & (codes == 0)
            small = ~cut & (maximum(high_x - low_x, high_y - low_y) <= SMALL)
            store(setup, _LEFT * LANES, select(ahead, left, rect[0]))
            store(setup, _TOP * LANES, select(ahead, top, rect[1]))
            store(setup, _RIGHT * LANES, select(ahead, right, rect[2]))
            store(setup, _BOTTOM * LANES, select(ahead, bottom, rect[3]))

            ca = a[3] * per_a
            cb = b[3] * per_b
            cc = c[3] * per_c
            slope_x = ((cb - ca) * (yc - ya) - (cc - ca) * (yb - ya)) / area
            slope_y = ((cc - ca) * (xb - xa) - (cb - ca) * (xc - xa)) / area
            offset = maximum(abs(slope_x), abs(slope_y)) * bias[0] + bias[1]
            xa = xa - origin_x
            ya = ya - origin_y
            xb = xb - origin_x
            yb = yb - origin_y
            xc = xc - origin_x
            yc = yc - origin_y
            sign = select(area < 0.0, -1.0, 1.0)
            first = _edge(sign, xa, ya, xb, yb)
            second = _edge(sign, xb, yb, xc, yc)
            third = _edge(sign, xc, yc, xa, ya)
            tiny = small & (maximum(high_x - origin_x, high_y - origin_y) < 2.0 - reach)
            if bits(shown & tiny):
                shown &= ~tiny | _covers_a_sample(first, second, third, pattern, samples)
            _store_plane(setup, 0, first)
            _store_plane(setup, 3, second)
            _store_plane(setup, 6, third)
            store(setup, _ORIGIN_X * LANES, origin_x)
            store(setup, _ORIGIN_Y * LANES, origin_y)
            _store_plane(setup, _CLOSENESS, (slope_x, slope_y, ca - slope_x * xa - slope_y * ya - offset))
            store(setup, _HIGH * LANES, maximum(maximum(ca, cb), cc))

            surface = part.first_id + packet * LANES
            waiting = bits(shown & small)
            while waiting:
                k = first_bit(waiting)
                waiting &= waiting - 1
                _fill_small(setup, k, surface + k, pattern, samples, target)
            waiting = bits(shown & ~small)
            while waiting:
                k = first_bit(waiting)
                waiting &= waiting - 1
                corners = (
                    _point(m, packets, at + k),
                    _point(m, packets, at + 3 * LANES + k),
                    _point(m, packets, at + 6 * LANES + k),
                )
                box = (
                    get(setup, _LEFT * LANES + k),
                    get(setup, _TOP * LANES + k),
                    get(setup, _RIGHT * LANES + k),
                    get(setup, _BOTTOM * LANES + k),
                )
                _fill_large(corners, box, faces, surface + k, ceiling, bias, pattern, samples, target)
