"""Labels from a raster: depth, link ids and normals."""

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import kernel
from simstrata.render.cpu.lanes import LANES, bits, load, ramp, select, splat, store, to_float
from simstrata.render.cpu.surfaces import next_shape, normals_at, own_triangles
from simstrata.render.cpu.tables import PLANE, Tables
from simstrata.render.cpu.vectors import choose, column, dot, moved, ray, scaled, transformed, unit


@kernel
def fill_depth(closeness: Array, out: Array) -> None:
    for at in range(0, closeness.size, LANES):
        value = load(closeness, at)
        store(out, at, select(value > 0.0, 1.0 / value, 0.0))


@kernel
def fill_link_ids(tables: Tables, ids: Array, out: Array) -> None:
    last, link = splat(0), splat(0)
    for at in range(0, ids.size, LANES):
        surface = load(ids, at)
        if bits(surface != last):
            last, link, waiting = surface, splat(0), bits(surface > 0)
            while waiting:
                index, mine = next_shape(tables, surface, waiting)
                waiting &= ~bits(mine)
                link = select(mine, tables.shapes[index].link + 1, link)
        store(out, at, link)


@kernel
def fill_normals(
    tables: Tables, placed: Array, camera_from_world: Array, closeness: Array, ids: Array, out: Array
) -> None:
    """`out` is (3, h, w): the true unit normals in the camera's frame, turned towards it."""
    height, width = ids.shape
    for row in range(height):
        last, normal = splat(-1), (splat(0.0), splat(0.0), splat(0.0))
        for x in range(0, width, LANES):
            at = row * width + x
            surface = load(ids, at)
            waiting, last = bits(surface != last), surface  # A triangle has one normal.
            normal = choose(surface > 0, normal, (splat(0.0), splat(0.0), splat(0.0)))
            waiting &= bits(surface > 0)
            while waiting:
                index, mine = next_shape(tables, surface, waiting)
                waiting &= ~bits(mine)
                shape, where = tables.shapes[index], placed[index]
                if shape.kind > PLANE:
                    last = splat(-1)
                step = ray(where.rays, to_float(ramp(x)), splat(float(row)))
                p = moved(column(where.rays, 3), step, 1.0 / load(closeness, at))
                true, _ = normals_at(tables, shape, own_triangles(shape, surface, mine), p)
                true = scaled(true, select(dot(true, step) > 0.0, -1.0, 1.0))
                normal = choose(
                    mine, unit(transformed(camera_from_world, transformed(where.normals, true))), normal
                )
            for axis in range(3):
                store(out, axis * height * width + at, normal[axis])
