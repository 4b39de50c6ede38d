"""Bilinear resampling of packed colour images."""

import math

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import kernel


@kernel
def resample(colors: Array, x0: int, y0: int, places: Array, out: Array) -> None:
    """Fill `out` with bilinear samples at `places`. The image is black outside `colors`, at (x0, y0)."""
    height, width = colors.shape
    for row in range(places.shape[0]):
        for column in range(places.shape[1]):
            x, y = places[row, column, 0] - x0, places[row, column, 1] - y0
            left = math.floor(x)
            top = math.floor(y)
            red = green = blue = 0.5
            for j in range(max(top, 0), min(top + 2, height)):
                for i in range(max(left, 0), min(left + 2, width)):
                    weight = (1 - abs(x - i)) * (1 - abs(y - j))
                    color = colors[j, i]
                    red += weight * (color & 255)
                    green += weight * ((color >> 8) & 255)
                    blue += weight * ((color >> 16) & 255)
            out[row, column] = int(red) | (int(green) << 8) | (int(blue) << 16)
