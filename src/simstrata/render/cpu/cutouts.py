"""The tests that the pixels of a shape with alpha must pass when it is rasterised."""

from typing import Any, NamedTuple

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import Floats, Mask, bits, load, ramp, splat, to_float
from simstrata.render.cpu.maps import exact_alpha
from simstrata.render.cpu.tables import SceneTables
from simstrata.render.cpu.vectors import add_scaled, column, ray


class AlphaTest(NamedTuple):
    """The data for alpha-testing fragments. A kernel that gets None instead is compiled without the test."""

    tables: SceneTables
    placed: Array
    kinds: int
    """A bit for each kind of alpha that is drawn."""
    is_shadow: bool
    limit: Array
    """The inverse depth that each pixel must lie behind, when layers are peeled. Otherwise it is empty."""
    x0: int
    y0: int
    shape: Array
    """The index of the shape that is being drawn, (1,)."""


@inline
def passing(test: AlphaTest, closeness: Array, index: int, inside: Mask, value: Floats, surface: Any) -> Mask:
    """Return which of sixteen pixels are the nearest so far, behind the limit, and not in a hole."""
    inside = inside & (value > load(closeness, index))
    if test.limit.size:
        inside = inside & (value < load(test.limit, index))
    if not bits(inside):
        return inside
    shape = test.tables.shapes[test.shape[0]]
    detail = test.tables.details[shape.detail]
    rays = test.placed[test.shape[0]].rays
    row = index // closeness.shape[1]
    step = ray(rays, to_float(ramp(index - row * closeness.shape[1] + test.x0)), splat(float(row + test.y0)))
    p = add_scaled(column(rays, 3), step, 1.0 / value)
    alpha = exact_alpha(test.tables, shape, detail, splat(surface) - shape.first_id, p)
    return inside & (alpha >= (detail.shadow_cutoff if test.is_shadow else detail.cutoff))
