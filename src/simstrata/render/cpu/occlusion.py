"""Ambient occlusion, from a raster's own depths.

Closeness is linear across a plane, so where two pixels on opposite sides of a third average nearer than it,
the surface is hollow there. All pixels use the same offsets, which makes each pair two plain loads.
"""

import math

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.lanes import LANES, Floats, load, maximum, ramp, select, splat
from simstrata.render.cpu.vectors import clamp

REACH = 0.06
"""How far from a pixel hollows are looked for, in radians."""
STRENGTH = 2.0
DARKEST = 0.25

PAIR = np.dtype([("x", "i4"), ("y", "i4"), ("per_angle", "f4")], align=True)


def pair_offsets(count: int, focal: float) -> Array:
    """Offsets in pixels, along a spiral."""
    pairs = np.zeros(count, dtype=PAIR)
    radii = np.maximum(REACH * focal * ((np.arange(count) + 1) / count) ** 1.3, 1.0)
    angles = np.arange(count) * math.pi * (math.sqrt(5) - 1) / 2
    pairs["x"], pairs["y"] = np.round(radii * np.cos(angles)), np.round(radii * np.sin(angles))
    pairs["per_angle"] = focal / np.hypot(pairs["x"], pairs["y"])
    return pairs


@inline
def openness(pairs: Array, closeness: Array, row: int, x: int, z: Floats, facing: Floats) -> Floats:
    """The share of ambient light that reaches eight pixels; `facing` is the cosine of their slant."""
    height, width = closeness.shape
    at, total = row * width + x, splat(0.0)
    for i in range(len(pairs)):
        pair = pairs[i]
        step, margin = pair.y * width + pair.x, abs(pair.x)
        if at - abs(step) < 0 or at + abs(step) + LANES > height * width:
            continue
        a, b = load(closeness, at + step) * z - 1.0, load(closeness, at - step) * z - 1.0
        # The tangent of the angle at which the sides rise. A side that is far in front shades nothing.
        rise = (a + b) * (facing * (0.5 * pair.per_angle))
        shade = clamp(rise - 0.04, 0.0, 0.5) * clamp(1.5 - maximum(a, b) * (0.5 / REACH), 0.0, 1.0)
        total += select((ramp(x) >= margin) & (ramp(x) < width - margin), shade, 0.0)
    return maximum(1.0 - total * (STRENGTH / len(pairs)), DARKEST)
