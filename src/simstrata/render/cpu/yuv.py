"""Conversion of colour to the video encoder's format: planar YUV 4:2:0, BT.601, limited range."""

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import inline, kernel
from simstrata.render.cpu.lanes import LANES, Ints, evens, lane, load, odds, store, to_float, to_int
from simstrata.render.frames import Patch

_RED = 0.299
_BLUE = 0.114
_GREEN = 1 - _RED - _BLUE
_LUMA = 219 / 255
_CHROMA = 224 / 255 / 4


def pad_for_yuv(patch: Patch, height: int) -> Patch:
    """Pad a patch to whole groups of `LANES` pixels and crop it to `height`, as `fill_yuv` requires."""
    pixels = patch.pixels[: height - patch.y]
    before = patch.x % LANES
    if (after := -(patch.x + pixels.shape[1]) % LANES) or before:
        pixels = np.pad(pixels, ((0, 0), (before, after)))
    return Patch(patch.x - before, patch.y, pixels)


@inline
def _luma(color: Ints) -> Ints:
    red = to_float(color & 255)
    green = to_float((color >> 8) & 255)
    blue = to_float((color >> 16) & 255)
    return to_int(16.5 + red * (_RED * _LUMA) + green * (_GREEN * _LUMA) + blue * (_BLUE * _LUMA))


@inline
def _square_sums(a: Ints, b: Ints, c: Ints, d: Ints, mask: int) -> Ints:
    """Sum the 2×2 blocks formed by the pixels `a`, `b` and the pixels `c`, `d` below them."""
    left = (a & mask) + (c & mask)
    right = (b & mask) + (d & mask)
    return evens(left, right) + odds(left, right)


@inline
def _store_chroma(plane: Array, row: int, x: int, values: Ints, whole: bool) -> None:
    if whole:
        store(plane, row * plane.shape[1] + x, values)
    else:
        for i in range(LANES // 2):
            plane[row, x + i] = lane(values, i)


@kernel
def fill_yuv(colors: Array, x0: int, y0: int, luma: Array, blue_chroma: Array, red_chroma: Array) -> None:
    """Convert packed colours into the YUV planes at (x0, y0). Their height and `y0` must be even."""
    height, width = colors.shape
    for row in range(0, height, 2):
        for x in range(0, width, 2 * LANES):
            at = row * width + x
            to = (row + y0) * luma.shape[1] + x + x0
            whole = x + LANES < width
            a = b = load(colors, at)
            c = d = load(colors, at + width)
            store(luma, to, _luma(a))
            store(luma, to + luma.shape[1], _luma(c))
            if whole:
                b = load(colors, at + LANES)
                d = load(colors, at + width + LANES)
                store(luma, to + LANES, _luma(b))
                store(luma, to + luma.shape[1] + LANES, _luma(d))
            outer = _square_sums(a, b, c, d, 0xFF00FF)
            green = to_float(_square_sums(a, b, c, d, 0xFF00) >> 8)
            red = to_float(outer & 0xFFFF)
            blue = to_float(outer >> 16)
            grey = red * _RED + green * _GREEN + blue * _BLUE
            bluer = to_int(128.5 + (blue - grey) * (_CHROMA / (2 - 2 * _BLUE)))
            redder = to_int(128.5 + (red - grey) * (_CHROMA / (2 - 2 * _RED)))
            _store_chroma(blue_chroma, (row + y0) // 2, (x + x0) // 2, bluer, whole)
            _store_chroma(red_chroma, (row + y0) // 2, (x + x0) // 2, redder, whole)


@kernel
def count_levels(colors: Array, x0: int, y0: int, width: int, spacing: int, counts: Array) -> None:
    """Add to the histograms `counts` (3, 256) the pixels whose coordinates are multiples of `spacing`."""
    for row in range(-y0 % spacing, colors.shape[0], spacing):
        for x in range(-x0 % spacing, min(colors.shape[1], width - x0), spacing):
            color = colors[row, x]
            for channel in range(3):
                counts[channel, (color >> (8 * channel)) & 255] += 1
