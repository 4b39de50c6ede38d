"""OpenGL's lighting, at the corners of the visible triangles, and the planes that interpolate it."""

import math
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.classic.layout import (
    ALPHA,
    CLOSENESS,
    COLOR,
    CORNER_SIZE,
    FIRST_LEVEL,
    INVERSE_W,
    IS_CUBE,
    LAST_LEVEL,
    MIRROR,
    REFERENCE_X,
    REFERENCE_Y,
    SHADOWED,
    TEXTURE,
    kernel,
)
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import (
    LANES,
    Floats,
    bits,
    first_bit,
    float_bits,
    floor,
    from_bits,
    gather4,
    get,
    load,
    maximum,
    prefetch,
    ramp,
    select,
    splat,
    sqrt,
    store,
    store_square,
    to_float,
    to_int,
    zip_first,
    zip_second,
)
from simstrata.render.cpu.vectors import Triple, add_scaled, clamp, cross, dot, product, scaled, splat3, unit


@inline
def _power(base: Floats, exponent: float) -> Floats:
    """Return a power of a base from 0 to 1, to about four digits."""
    word = float_bits(maximum(base, 1e-30))
    whole = to_float((word + 0x004AFB0D) >> 23) - 127.0  # Leaves a mantissa from 0.707 to 1.414.
    mantissa = from_bits(word - (to_int(whole) << 23))
    t = (mantissa - 1.0) / (mantissa + 1.0)
    power = maximum((whole + t * (2.885390 + t * t * (0.961797 + t * t * 0.577078))) * exponent, -60.0)
    whole = floor(power)
    t = power - whole
    return from_bits((to_int(whole) + 127) << 23) * (1.0 + t * (0.695833 + t * (0.226067 + t * 0.078024)))


@inline
def _shine(
    light: Any, part: Any, color: Triple, eye: Array, p: Triple, normal: Triple, view: Triple
) -> Triple:
    """Return the colour that a light adds at the point `p`, which is measured from the eye."""
    towards = scaled(splat3(light.direction), splat(-1.0))
    strength = splat(1.0)
    if not light.is_directional:
        source = light.position
        offset = (source[0] - eye[0] - p[0], source[1] - eye[1] - p[1], source[2] - eye[2] - p[2])
        distance = sqrt(dot(offset, offset))
        cosine = dot(offset, towards) / distance
        towards = scaled(offset, 1.0 / distance)
        falloff = light.attenuation
        strength = 1.0 / ((distance * falloff[2] + falloff[1]) * distance + falloff[0])
        if light.cutoff < 3:
            spot = _power(cosine, light.exponent)
            strength = select(cosine >= math.cos(light.cutoff), strength * spot, 0.0)
    facing = maximum(dot(normal, towards), 0.0)
    halfway = unit(add_scaled(towards, view, splat(1.0)))
    highlight = select(facing > 0.0, _power(dot(normal, halfway), part.shininess) * part.specular, 0.0)
    total = product(color, add_scaled(splat3(light.ambient), splat3(light.diffuse), facing))
    return scaled(add_scaled(total, splat3(light.specular), highlight), strength)


@inline
def _affine(m: Array, at: int, p: Triple) -> Floats:
    return p[0] * get(m, at) + (p[1] * get(m, at + 1) + (p[2] * get(m, at + 2) + get(m, at + 3)))


@inline
def _axis(m: Array, j: int) -> Triple:
    return splat(m[0, j]), splat(m[1, j]), splat(m[2, j])


@inline
def _store_color(values: Array, plane: int, corner: int, color: Triple) -> None:
    store(values, (3 * plane + corner) * LANES, clamp(color[0], 0.0, 1.0))
    store(values, (3 * plane + 3 + corner) * LANES, clamp(color[1], 0.0, 1.0))
    store(values, (3 * plane + 6 + corner) * LANES, clamp(color[2], 0.0, 1.0))


@inline
def _centred(clip: Array, corner: int, x: Floats, y: Floats) -> Triple:
    w = load(clip, (3 * corner + 2) * LANES)
    return load(clip, 3 * corner * LANES) - x * w, load(clip, (3 * corner + 1) * LANES) - y * w, w


@inline
def _store_planes(
    clip: Array, values: Array, constants: Array, start: int, count: int, planes: Array
) -> None:
    """Fit `count` planes through the corners' `values`, and store them triangle by triangle."""
    x = clamp(load(clip, 0) / load(clip, 2 * LANES), -4096.0, 8192.0)
    y = clamp(load(clip, LANES) / load(clip, 2 * LANES), -4096.0, 8192.0)
    store(constants, REFERENCE_X * LANES, x)
    store(constants, REFERENCE_Y * LANES, y)
    a = _centred(clip, 0, x, y)
    b = _centred(clip, 1, x, y)
    c = _centred(clip, 2, x, y)
    volume = dot(cross(b, c), a)
    per_volume = select(volume != 0.0, 1.0 / volume, 0.0)
    of_a = scaled(cross(b, c), per_volume)
    of_b = scaled(cross(c, a), per_volume)
    of_c = scaled(cross(a, b), per_volume)
    total = add_scaled(add_scaled(of_a, of_b, splat(1.0)), of_c, splat(1.0))
    total = (total[0], total[1], select(volume != 0.0, total[2], 1.0 / a[2]))
    for index in range(count):
        first = load(values, 3 * index * LANES)
        plane = add_scaled(scaled(total, first), of_b, load(values, (3 * index + 1) * LANES) - first)
        plane = add_scaled(plane, of_c, load(values, (3 * index + 2) * LANES) - first)
        spare = load(constants, index * LANES)
        at = start + 4 * index
        low = (zip_first(plane[0], plane[2]), zip_first(plane[1], spare))
        high = (zip_second(plane[0], plane[2]), zip_second(plane[1], spare))
        store_square(planes, at, 4 * count, zip_first(low[0], low[1]))
        store_square(planes, at + 16 * count, 4 * count, zip_second(low[0], low[1]))
        store_square(planes, at + 32 * count, 4 * count, zip_first(high[0], high[1]))
        store_square(planes, at + 48 * count, 4 * count, zip_second(high[0], high[1]))


@kernel
def light_triangles(
    parts: Array,
    placed: Array,
    chosen: Array,
    corners: Array,
    lights: Array,
    eye: Array,
    wanted: int,
    seen: Array,
    starts: Array,
    planes: Array,
    listed: Array,
    clip: Array,
    values: Array,
    constants: Array,
) -> None:
    """Write the planes of each triangle whose id is marked in `seen`, and clear the marks.

    `starts` gets each such id's offset in `planes`. The last four arrays are scratch space. `values`,
    has a row (3, 16) for each of the `wanted` planes, and at least `SHADOWED` rows.
    """
    start = 0
    for index in chosen:
        part = parts[index]
        if placed[index].rect[0] > placed[index].rect[2]:
            continue
        plane_count = TEXTURE if wanted == CLOSENESS and part.levels[0] < 0 else wanted
        count = 0
        for first in range(0, part.packet_count * LANES, LANES):
            waiting = bits(load(seen, part.first_id + first) > 0)
            if waiting:
                store(seen, part.first_id + first, splat(0))
            while waiting:
                triangle = first + first_bit(waiting)
                waiting &= waiting - 1
                listed[count] = triangle
                starts[part.first_id + triangle] = start + count * plane_count * 4
                count += 1
        world = part.world_from_mesh
        m = placed[index].clip_from_mesh
        x_axis = _axis(world, 0)
        y_axis = _axis(world, 1)
        z_axis = _axis(world, 2)
        origin = (splat(world[0, 3] - eye[0]), splat(world[1, 3] - eye[1]), splat(world[2, 3] - eye[2]))
        color = splat3(part.rgba)
        glow = 1.0 if part.is_unlit else part.emission + 0.3 * (len(lights) == 0)
        store(constants, FIRST_LEVEL * LANES, splat(np.float32(part.levels[0])))
        store(constants, LAST_LEVEL * LANES, splat(np.float32(part.levels[1])))
        store(constants, IS_CUBE * LANES, splat(np.float32(part.is_cube)))
        for first in range(0, count, LANES):
            rows = select(ramp(first) < count, load(listed, first), 0) * (3 * CORNER_SIZE)
            for k in range(first + LANES, min(first + 2 * LANES, count)):
                ahead = (part.first_packet * LANES + listed[k]) * 3 * CORNER_SIZE
                prefetch(corners, ahead)
                prefetch(corners, ahead + 3 * CORNER_SIZE - 1)
            for corner in range(3):
                at = (part.first_packet * 3 * LANES + corner) * CORNER_SIZE
                x, y, z, nx = gather4(corners, at, rows)
                ny, nz, u, v = gather4(corners, at + 4, rows)
                for i in range(3):
                    store(clip, (3 * corner + i) * LANES, _affine(m, 4 * i, (x, y, z)))
                for i in range(3 * (part.levels[0] >= 0)):
                    mapping = part.mapping[i]
                    mapped = dot((x, y, z), splat3(mapping)) + u * mapping[3] + v * mapping[4] + mapping[5]
                    store(values, (3 * (TEXTURE + i) + corner) * LANES, mapped)
                store(values, (3 * INVERSE_W + corner) * LANES, splat(1.0))
                store(values, (3 * CLOSENESS + corner) * LANES, _affine(m, 12, (x, y, z)))
                store(values, (3 * ALPHA + corner) * LANES, (u if part.fades else splat(1.0)) * part.rgba[3])
                store(constants, MIRROR * LANES, select(nz > 0.5, np.float32(part.is_mirror), 0.0))

                p = add_scaled(add_scaled(add_scaled(origin, x_axis, x), y_axis, y), z_axis, z)
                normal = add_scaled(scaled(cross(y_axis, z_axis), nx), cross(z_axis, x_axis), ny)
                normal = unit(add_scaled(normal, cross(x_axis, y_axis), nz))
                view = scaled(unit(p), splat(-1.0))
                total = scaled(color, splat(glow))
                plane = SHADOWED
                for i in range(len(lights)):
                    added = scaled(color, splat(0.0))
                    if not part.is_unlit:
                        added = _shine(lights[i], part, color, eye, p, normal, view)
                    if lights[i].casts_shadow and plane < len(values):
                        _store_color(values, plane, corner, added)
                        plane += 3
                    else:
                        total = add_scaled(total, added, splat(1.0))
                _store_color(values, COLOR, corner, total)
            _store_planes(clip, values, constants, start, plane_count, planes)
            start += plane_count * 4 * LANES
