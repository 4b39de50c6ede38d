"""Morphological anti-aliasing (MLAA) of colour.

An edge lies between two pixels that show different surfaces and differ in brightness, so textures stay sharp.
A straight edge is a staircase of runs. The steps at a run's two ends determine the original line, and the
pixels on either side are blended by the areas that this line cuts off.
"""

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline, kernel
from simstrata.render.cpu.lanes import (
    LANES,
    Floats,
    Ints,
    bits,
    first_bit,
    get,
    lane,
    load,
    maximum,
    ramp,
    select,
    splat,
    sqrt,
    store,
    to_float,
    to_int,
)
from simstrata.render.cpu.vectors import Triple, add_scaled, scaled

CONTRAST = 12
"""The brightness difference, out of 255, above which two pixels form an edge."""
REACH = 24
"""How many pixels along a run are blended on account of a step at its end."""

# A pixel's flags have two bits for its edge with the pixel below, then two for the one to its right.
BELOW = 0
RIGHT = 2
BACK = 1
FORWARD = 2


class Antialiaser:
    """Anti-aliases images of up to a given size, reusing its scratch memory."""

    def __init__(self, width: int, height: int) -> None:
        size = (height + 4) * width + 2 * LANES
        self._flags = np.zeros(size, dtype=np.uint8)
        self._weights = np.zeros(size, dtype=np.int32)
        self._groups = np.zeros(size // LANES, dtype=np.int64)
        """The start offsets of the sixteen-pixel groups that contain an edge."""

    def smooth(self, planes: Array) -> Array:
        """Return the anti-aliased colours (h, w) of a raster's planes."""
        out: Array = planes[2].copy()
        _smooth(planes[1], planes[2], self._flags, self._weights, self._groups, out)
        return out


@inline
def _edge(ids: Array, colors: Array, at: int, other: int) -> Ints:
    """Return 0 where there is no edge, 1 where the pixel `at` is the brighter, and 2 where `other` is."""
    difference = (load(colors, at) >> 24) - (load(colors, other) >> 24)
    kind = select(difference > CONTRAST, 1, select(difference < -CONTRAST, 2, 0))
    return select(load(ids, at) != load(ids, other), kind, 0)


@inline
def _steps(flags: Array, at: int, across: int, shift: int, kind: Ints) -> Ints:
    """Return which way the edge steps at the end of a run: BACK, FORWARD, or 0 for no step or a corner.

    `at` is the pixel whose flags hold the edges that cross that end, and `kind` is the kind of crossing edge
    that leads back.
    """
    back = select((load(flags, at - across) >> shift) & 3 == kind, 0, BACK)
    forward = select((load(flags, at + 2 * across) >> shift) & 3 == 3 - kind, 0, FORWARD)
    forward = select((load(flags, at + across) >> shift) & 3 == 3 - kind, forward, 0)
    return select((load(flags, at) >> shift) & 3 == kind, back, forward)


@inline
def _weigh_end(weights: Array, step: int, at: int, along: int, across: int, shift: int, length: int) -> None:
    """Add one run end's blend weights. A weight's bytes are 128ths taken from below, above, right, left."""
    half = min(length / 2, REACH)
    target, byte = (at, 8 * shift) if step == BACK else (at + across, 8 * shift + 8)
    for i in range(int(half + 0.5) if step else 0):
        area = 0.5 * (1 - (i + 0.5) / half) if i + 1 <= half else 0.0625 / half
        weights[target + i * along] += int(area * 128 + 0.5) << byte


@inline
def _weigh_runs(flags: Array, weights: Array, at: int, along: int, across: int, shift: int) -> None:
    """Set the blend weights on both sides of the runs that start in these sixteen pixels."""
    kind = (load(flags, at) >> shift) & 3
    starts = (kind != 0) & (kind != (load(flags, at - along) >> shift) & 3)
    if not bits(starts):
        return
    first = _steps(flags, at - along, across, 2 - shift, 3 - kind)
    last = _steps(flags, at, across, 2 - shift, kind)
    # Most runs are one pixel long, and those are done all at once.
    single = starts & (kind != (load(flags, at + along) >> shift) & 3)
    for step, target, byte in ((BACK, at, 8 * shift), (FORWARD, at + across, 8 * shift + 8)):
        share = select(single & (first == step), 16, 0) + select(single & (last == step), 16, 0)
        store(weights, target, load(weights, target) + (share << byte))
    waiting = bits(starts & ~single)
    while waiting:
        k = first_bit(waiting)
        length = 2
        waiting &= waiting - 1
        while (get(flags, at + k + length * along) >> shift) & 3 == lane(kind, k):
            length += 1
        end = at + k + (length - 1) * along
        step = lane(_steps(flags, end, across, 2 - shift, splat(lane(kind, k))), 0)
        _weigh_end(weights, lane(first, k), at + k, along, across, shift, length)
        _weigh_end(weights, step, end, -along, across, shift, length)


@inline
def _squares(color: Ints) -> Triple:
    """Return the squared colour channels. They approximate linear light, in which blending is correct."""
    red = to_float(color & 255)
    green = to_float((color >> 8) & 255)
    blue = to_float((color >> 16) & 255)
    return red * red, green * green, blue * blue


@inline
def _level(square: Floats) -> Ints:
    return to_int(sqrt(maximum(square, 0.0)) + 0.5)


@inline
def _share(weight: Ints, shift: int) -> Floats:
    return to_float((weight >> shift) & 255) * (1 / 128)


@inline
def _blend(colors: Array, weights: Array, at: int, pad: int, out: Array) -> None:
    """Blend sixteen pixels with their neighbours, if they have weights, and clear the weights."""
    weight = load(weights, pad + at)
    width = colors.shape[1]
    if not bits(weight != 0):
        return
    store(weights, pad + at, 0)
    # A slanted edge is a staircase both ways. The way with the longer runs describes it better.
    upright = _share(weight, 16) + _share(weight, 24) > _share(weight, 0) + _share(weight, 8)
    weight = select(upright, weight >> 16, weight)
    after = _share(weight, 0)
    before = _share(weight, 8)
    mix = scaled(_squares(load(colors, at)), 1.0 - after - before)
    mix = add_scaled(mix, _squares(select(upright, load(colors, at + 1), load(colors, at + width))), after)
    mix = add_scaled(mix, _squares(select(upright, load(colors, at - 1), load(colors, at - width))), before)
    store(out, at, _level(mix[0]) | (_level(mix[1]) << 8) | (_level(mix[2]) << 16))


@kernel
def _smooth(ids: Array, colors: Array, flags: Array, weights: Array, groups: Array, out: Array) -> None:
    """Anti-alias `colors` into `out`, which must already hold a copy of them.

    `flags` and `weights` are zero before and after, and start two rows and one group before the image. The
    outermost pixels have no edges, so every run ends inside the image.
    """
    height, width = colors.shape
    pad = 2 * width + LANES
    count = 0
    for row in range(1, height - 2):
        for x in range(0, width, LANES):
            at = row * width + x
            here = load(ids, at)
            if not bits((here != load(ids, at + width)) | (here != load(ids, at + 1))):
                continue
            edges = (_edge(ids, colors, at, at + width) << BELOW) | (_edge(ids, colors, at, at + 1) << RIGHT)
            store(flags, pad + at, select((ramp(x) > 0) & (ramp(x) < width - 2), edges, 0))
            groups[count] = at
            count += bits(edges != 0) != 0

    for i in range(count):
        for shift, along, across in ((BELOW, 1, width), (RIGHT, width, 1)):
            _weigh_runs(flags, weights, pad + groups[i], along, across, shift)

    for i in range(count):
        store(flags, pad + groups[i], 0)
        for step in (0, LANES, width):  # An edge gives weights to the pixels on both its sides.
            _blend(colors, weights, groups[i] + step, pad, out)
