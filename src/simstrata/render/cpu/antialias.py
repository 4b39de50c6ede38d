"""Morphological anti-aliasing of colour.

An edge lies between two pixels that show different surfaces and differ in brightness, so textures stay
sharp. A straight edge is a staircase of runs. The steps at a run's two ends give the line that it came
from, and the pixels on either side are mixed by the areas that this line cuts off.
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
    load,
    maximum,
    ramp,
    select,
    sqrt,
    store,
    to_float,
    to_int,
)
from simstrata.render.cpu.vectors import Triple, moved, scaled

CONTRAST = 12
"""The least difference in brightness, of 255, that makes an edge."""
REACH = 24
"""How many pixels along a run a step is felt."""

# A pixel's flags have two bits for its edge with the pixel below, then two for the one to its right.
BELOW, RIGHT = 0, 2


class Smoother:
    """Smooths pictures of up to a given size, reusing its scratch memory."""

    def __init__(self, width: int, height: int) -> None:
        size = (height + 4) * width + 2 * LANES
        self._flags, self._weights = np.zeros(size, dtype=np.uint8), np.zeros(size, dtype=np.int32)

    def smooth(self, planes: Array) -> Array:
        """The anti-aliased colours (h, w) of a raster's planes."""
        out: Array = np.empty_like(planes[2])
        _smooth(planes[1], planes[2], self._flags, self._weights, out)
        return out


@inline
def _edge(ids: Array, colors: Array, at: int, other: int) -> Ints:
    """0 for no edge, 1 if this side is the brighter, otherwise 2."""
    difference = (load(colors, at) >> 24) - (load(colors, other) >> 24)
    kind = select(difference > CONTRAST, 1, select(difference < -CONTRAST, 2, 0))
    return select(load(ids, at) != load(ids, other), kind, 0)


@inline
def _step(flags: Array, at: int, across: int, shift: int, kind: int) -> float:
    """Where the edge goes at the end of a run: 0.5 back, -0.5 forward, 0 nowhere or round a corner.

    `at` is the pixel whose flags hold the edges that cross that end, and `kind` the kind of crossing
    edge that leads back.
    """
    if (flags[at] >> shift) & 3 == kind:
        return 0.0 if (flags[at - across] >> shift) & 3 == kind else 0.5
    if (flags[at + across] >> shift) & 3 == 3 - kind:
        return 0.0 if (flags[at + 2 * across] >> shift) & 3 == 3 - kind else -0.5
    return 0.0


@inline
def _weigh_run(flags: Array, weights: Array, at: int, along: int, across: int, shift: int) -> None:
    """Set the weights on both sides of the run that starts at `at`."""
    kind, length = (flags[at] >> shift) & 3, 1
    while (flags[at + length * along] >> shift) & 3 == kind:
        length += 1
    start = _step(flags, at - along, across, 2 - shift, 3 - kind)
    end = _step(flags, at + (length - 1) * along, across, 2 - shift, kind)
    half = min(length / 2, REACH)
    for side, first, direction in ((start, at, along), (end, at + (length - 1) * along, -along)):
        if side == 0:
            continue
        # A weight's four bytes are the shares, of 128, taken from below, above, the right and the left.
        target, byte = (first, 8 * shift) if side > 0 else (first + across, 8 * shift + 8)
        for i in range(int(half + 0.5)):
            area = 0.5 * (1 - (i + 0.5) / half) if i + 1 <= half else 0.0625 / half
            weights[target + i * direction] += int(area * 128 + 0.5) << byte


@inline
def _squares(color: Ints) -> Triple:
    """Nearly linear light, in which mixing is right."""
    red, green, blue = to_float(color & 255), to_float((color >> 8) & 255), to_float((color >> 16) & 255)
    return red * red, green * green, blue * blue


@inline
def _level(square: Floats) -> Ints:
    return to_int(sqrt(maximum(square, 0.0)) + 0.5)


@inline
def _share(weight: Ints, shift: int) -> Floats:
    return to_float((weight >> shift) & 255) * (1 / 128)


@kernel
def _smooth(ids: Array, colors: Array, flags: Array, weights: Array, out: Array) -> None:
    """`flags` and `weights` are zero before and after. They start two rows and a group before the picture.

    The outermost pixels have no edges, so every run ends inside the picture.
    """
    height, width = colors.shape
    pad = 2 * width + LANES
    for row in range(1, height - 2):
        for x in range(0, width, LANES):
            at = row * width + x
            edges = (_edge(ids, colors, at, at + width) << BELOW) | (_edge(ids, colors, at, at + 1) << RIGHT)
            if bits(edges != 0):
                store(flags, pad + at, select((ramp(x) > 0) & (ramp(x) < width - 2), edges, 0))

    for at in range(pad, pad + height * width, LANES):
        edges = load(flags, at)
        if not bits(edges != 0):
            continue
        for shift, along, across in ((BELOW, 1, width), (RIGHT, width, 1)):
            kind = (edges >> shift) & 3
            starts = bits((kind != 0) & (kind != ((load(flags, at - along) >> shift) & 3)))
            while starts:
                _weigh_run(flags, weights, at + first_bit(starts), along, across, shift)
                starts &= starts - 1

    for at in range(0, height * width, LANES):
        color, weight = load(colors, at), load(weights, pad + at)
        store(flags, pad + at, 0)
        if bits(weight != 0):
            store(weights, pad + at, 0)
            # A slanted edge is a staircase both ways. The way with the longer runs describes it better.
            upright = _share(weight, 16) + _share(weight, 24) > _share(weight, 0) + _share(weight, 8)
            weight = select(upright, weight >> 16, weight)
            after, before = _share(weight, 0), _share(weight, 8)
            mix = scaled(_squares(color), 1.0 - after - before)
            mix = moved(mix, _squares(select(upright, load(colors, at + 1), load(colors, at + width))), after)
            mix = moved(
                mix, _squares(select(upright, load(colors, at - 1), load(colors, at - width))), before
            )
            color = _level(mix[0]) | (_level(mix[1]) << 8) | (_level(mix[2]) << 16)
        store(out, at, color)
