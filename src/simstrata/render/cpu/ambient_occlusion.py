"""Screen-space ambient occlusion, from a raster's depths.

Inverse depth (`closeness`) is linear across a plane. So where two pixels on opposite sides of a third are
nearer than it on average, the surface is concave. All pixels use the same offsets, which makes each pair two
plain loads.
"""

import math

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import LANES, Floats, load, maximum, ramp, select, splat
from simstrata.render.cpu.vectors import clamp

REACH = 0.06
"""The sampling radius around a pixel, in radians."""
STRENGTH = 2.0
DARKEST = 0.25

PAIR = np.dtype([("x", "i4"), ("y", "i4"), ("per_angle", "f4"), ("reach", "i4")], align=True)


def pair_offsets(count: int, focal: float) -> Array:
    """Return `count` sample offsets in pixels along a spiral. Each one's `reach` is the longest radius."""
    pairs = np.zeros(count, dtype=PAIR)
    radii = np.maximum(REACH * focal * ((np.arange(count) + 1) / count) ** 1.3, 1.0)
    angles = np.arange(count) * math.pi * (math.sqrt(5) - 1) / 2
    pairs["x"] = np.round(radii * np.cos(angles))
    pairs["y"] = np.round(radii * np.sin(angles))
    pairs["per_angle"] = 0.5 * focal / np.hypot(pairs["x"], pairs["y"])
    pairs["reach"] = math.ceil(radii[-1])
    return pairs


@inline
def _hollow(closeness: Array, at: int, step: int, z: Floats, slope: Floats) -> Floats:
    a = load(closeness, at + step)
    b = load(closeness, at - step)
    # The tangent of the angle at which the sides rise. A side that is far in front does not occlude.
    rise = ((a + b) * z - 2.0) * slope
    return clamp(rise - 0.04, 0.0, 0.5) * clamp(
        (1.5 + 0.5 / REACH) - maximum(a, b) * (z * (0.5 / REACH)), 0.0, 1.0
    )


@inline
def ambient_visibility(pairs: Array, closeness: Array, row: int, x: int, z: Floats, facing: Floats) -> Floats:
    """Return the fraction of ambient light that reaches sixteen pixels. `facing` is their slant's cosine."""
    height, width = closeness.shape
    at = row * width + x
    total = splat(0.0)
    reach = pairs[0].reach
    if reach <= row < height - reach and reach <= x <= width - reach - LANES:
        for pair in pairs:
            total += _hollow(closeness, at, pair.y * width + pair.x, z, facing * pair.per_angle)
        return maximum(1.0 - total * (STRENGTH / len(pairs)), DARKEST)
    for pair in pairs:
        step = pair.y * width + pair.x
        margin = abs(pair.x)
        if at - abs(step) < 0 or at + abs(step) + LANES > height * width:
            continue
        shade = _hollow(closeness, at, step, z, facing * pair.per_angle)
        total += select((ramp(x) >= margin) & (ramp(x) < width - margin), shade, 0.0)
    return maximum(1.0 - total * (STRENGTH / len(pairs)), DARKEST)
