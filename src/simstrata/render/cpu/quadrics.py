"""Exact rendering of spheres, ellipsoids, cylinders and capsules, by a ray through each pixel."""

import math
from typing import Any

from simstrata.geometry.poses import Array
from simstrata.render.cpu.cutouts import AlphaTest
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import (
    LANES,
    Floats,
    Mask,
    maximum,
    minimum,
    ramp,
    select,
    splat,
    sqrt,
    to_float,
)
from simstrata.render.cpu.placement import apply
from simstrata.render.cpu.tables import CAPSULE, CYLINDER, SPHERE
from simstrata.render.cpu.triangles import write
from simstrata.render.cpu.vectors import Triple, add_scaled, column, dot, ray

MISS = 1e30
"""A ray that misses enters at MISS and leaves at -MISS."""


@inline
def _through_ball(origin: Triple, step: Triple) -> tuple[Floats, Floats]:
    """Return where a ray enters and leaves the unit sphere, solved from its closest point for precision."""
    per_length = 1.0 / (dot(step, step) + 1e-20)
    middle = -dot(origin, step) * per_length
    nearest = add_scaled(origin, step, middle)
    room = 1.0 - dot(nearest, nearest)
    half = sqrt(maximum(room, 0.0) * per_length)
    return select(room >= 0.0, middle - half, MISS), select(room >= 0.0, middle + half, -MISS)


@inline
def _through_shape(
    kind: int, half_length: float, origin: Triple, step: Triple
) -> tuple[Floats, Floats, Mask, Mask]:
    """Return where a ray enters and leaves the shape, and whether each point is on a flat end."""
    if kind == SPHERE:
        enter, leave = _through_ball(origin, step)
        return enter, leave, splat(False), splat(False)
    side_in, side_out = _through_ball((origin[0], origin[1], splat(0.0)), (step[0], step[1], splat(0.0)))
    per_z = 1.0 / select(abs(step[2]) < 1e-20, 1e-20, step[2])
    bottom = (-origin[2] - half_length) * per_z
    top = (half_length - origin[2]) * per_z
    enter = maximum(side_in, minimum(bottom, top))
    leave = minimum(side_out, maximum(bottom, top))
    hit = enter <= leave
    enter = select(hit, enter, MISS)
    leave = select(hit, leave, -MISS)
    if kind == CAPSULE:
        for end in (-half_length, half_length):
            ball_in, ball_out = _through_ball((origin[0], origin[1], origin[2] - end), step)
            enter = minimum(enter, ball_in)
            leave = maximum(leave, ball_out)
    flat = splat(kind == CYLINDER)
    return enter, leave, flat & (enter > side_in), flat & (leave < side_out)


@inline
def draw_quadric(
    shape: Any,
    placed: Any,
    near: float,
    x0: int,
    y0: int,
    closeness: Array,
    ids: Array,
    test: AlphaTest | None,
) -> None:
    """Rasterise one curved shape. The target starts at pixel (x0, y0) and must cover `placed.rect`."""
    rect = placed.rect
    m = placed.shape_from_clip
    first = math.ceil(rect[0])
    last = math.floor(rect[2])
    # Rays start at the depth of the shape's centre, so a distant eye costs no precision.
    depth = placed.clip_from_shape[2, 3]
    for y in range(math.ceil(rect[1]), math.floor(rect[3]) + 1):
        for x in range(first & -LANES, last + 1, LANES):
            start = apply(m, x * depth, y * depth, depth)
            origin = (splat(start[0]), splat(start[1]), splat(start[2]))
            origin = add_scaled(origin, column(m, 0), to_float(ramp(0)) * depth)
            step = ray(m, to_float(ramp(x)), splat(float(y)))
            enter, leave, end_in, end_out = _through_shape(shape.kind, shape.half_length, origin, step)
            outside = enter + depth >= near
            z = select(outside, enter, leave) + depth
            by_end = select(outside, end_in, end_out)
            inside = (enter <= leave) & (z >= near) & (ramp(x) <= last)
            index = (y - y0) * closeness.shape[1] + x - x0
            write(closeness, ids, index, inside, 1.0 / z, select(by_end, 1, 0) + shape.first_id, test)
