"""Kernels that extract labels from a raster: depth, link ids and normals."""

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import kernel
from simstrata.render.cpu.lanes import LANES, bits, load, ramp, select, splat, store, to_float
from simstrata.render.cpu.surfaces import next_shape, normals_at, own_triangles
from simstrata.render.cpu.tables import PLANE, SceneTables
from simstrata.render.cpu.vectors import add_scaled, choose, column, dot, ray, scaled, transformed, unit


@kernel
def fill_depth(closeness: Array, out: Array) -> None:
    """Convert inverse depth to depth in `out`, with 0 where there is no surface."""
    for at in range(0, closeness.size, LANES):
        value = load(closeness, at)
        store(out, at, select(value > 0.0, 1.0 / value, 0.0))


@kernel
def fill_link_ids(tables: SceneTables, ids: Array, out: Array) -> None:
    """Write each pixel's link id to `out`, copying it from the pixel above if the surface is the same."""
    width = ids.shape[1]
    for at in range(0, ids.size, LANES):
        surface = load(ids, at)
        link = splat(0)
        waiting = bits(surface > 0)
        if at >= width:
            link = select(surface > 0, load(out, at - width), 0)
            waiting &= bits(surface != load(ids, at - width))
        while waiting:
            index, mine = next_shape(tables, surface, waiting)
            waiting &= ~bits(mine)
            link = select(mine, tables.shapes[index].link + 1, link)
        store(out, at, link)


@kernel
def fill_normals(
    tables: SceneTables,
    placed: Array,
    camera_from_world: Array,
    closeness: Array,
    ids: Array,
    above: Array,
    out: Array,
) -> None:
    """Write geometric unit normals to `out` (3, h, w), in the camera's frame and facing the camera.

    A triangle has one normal, so `above` remembers the previous row's triangles. It must start as all -1.
    """
    height, width = ids.shape
    for row in range(height):
        for x in range(0, width, LANES):
            at = row * width + x
            plane = height * width
            surface = load(ids, at)
            normal = (splat(0.0), splat(0.0), splat(0.0))
            is_known = surface == load(above, x)
            flat = surface
            if row:
                known = (
                    load(out, at - width),
                    load(out, at - width + plane),
                    load(out, at - width + 2 * plane),
                )
                normal = choose(is_known, known, normal)
            waiting = bits(~is_known & (surface > 0))
            while waiting:
                index, mine = next_shape(tables, surface, waiting)
                waiting &= ~bits(mine)
                shape = tables.shapes[index]
                where = placed[index]
                mine = mine & ~is_known
                if shape.kind > PLANE:
                    flat = select(mine, -1, flat)
                step = ray(where.rays, to_float(ramp(x)), splat(float(row)))
                p = add_scaled(column(where.rays, 3), step, 1.0 / load(closeness, at))
                true, _ = normals_at(tables, shape, own_triangles(shape, surface, mine), p)
                true = scaled(true, select(dot(true, step) > 0.0, -1.0, 1.0))
                normal = choose(
                    mine, unit(transformed(camera_from_world, transformed(where.normals, true))), normal
                )
            store(above, x, flat)
            for axis in range(3):
                store(out, axis * plane + at, normal[axis])
