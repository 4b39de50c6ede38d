"""Blending of transparent surfaces over a raster, in linear light, one layer at a time from the front."""

import math

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.colors import SRGB_TO_LINEAR, to_srgb
from simstrata.render.cpu.jit import kernel
from simstrata.render.cpu.visibility import Raster, Rect

MAX_LAYERS = 8
"""How many transparent surfaces are blended at one pixel. Any behind those are left out of its colour."""
LAYER_GAP = 1e-4
"""The fraction of their depth by which two layers must be apart. Neighbouring triangles overlap slightly."""

_STEPS = 4095
_LEVELS = (to_srgb((np.arange(_STEPS + 1) / _STEPS) ** 2) * 255 + 0.5).astype(np.int32)
"""sRGB levels by the square root of linear light."""


class Blender:
    """Sums the layers of transparent surfaces within a rectangle of a raster of opaque ones."""

    def __init__(self, opaque: Raster, rect: Rect) -> None:
        self._opaque = opaque
        self._rect = rect
        first = Raster.covering(rect)
        height, width = first.closeness.shape
        self._window = np.s_[first.y - opaque.y :, first.x - opaque.x :]
        self._behind = opaque.planes[0][self._window][:height, :width]
        self._sums = np.zeros((height, width, 4), dtype=np.float32)
        """Each pixel's light so far, and the fraction of it that is covered."""
        self._ids = np.zeros((height, width), dtype=np.int32)
        self.limit = np.full((height, width), np.inf, dtype=np.float32)
        """The inverse depth that the next layer must lie behind."""

    def new_layer(self) -> Raster:
        """Return a raster to draw the next layer into. It has the opaque surfaces' depths, and no ids."""
        layer = Raster.covering(self._rect)
        layer.planes[0] = self._behind
        return layer

    def add(self, layer: Raster, alphas: Array) -> None:
        """Add a shaded layer behind the others."""
        _add(layer.closeness, layer.planes[1], layer.planes[2], alphas, self._sums, self._ids, self.limit)

    def blended(self) -> Array:
        """Return the opaque raster's planes with the layers over them. Ids differ wherever any layer's do."""
        planes = self._opaque.planes.copy()
        rows, columns = self._window
        _finish(self._sums, self._ids, _LEVELS, columns.start, rows.start, planes)
        return planes


@kernel
def _add(
    closeness: Array, ids: Array, colors: Array, alphas: Array, sums: Array, mixed: Array, limit: Array
) -> None:
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            limit[y, x] = 0
            if ids[y, x]:
                share = alphas[y, x] * (1 - sums[y, x, 3])
                for channel in range(3):
                    sums[y, x, channel] += share * SRGB_TO_LINEAR[colors[y, x] >> 8 * channel & 255]
                sums[y, x, 3] += share
                mixed[y, x] += ids[y, x]
                if sums[y, x, 3] < 0.999:
                    limit[y, x] = closeness[y, x] * (1 - LAYER_GAP)


@kernel
def _finish(sums: Array, mixed: Array, levels: Array, x0: int, y0: int, planes: Array) -> None:
    for y in range(mixed.shape[0]):
        for x in range(mixed.shape[1]):
            if not mixed[y, x]:
                continue
            color = 0
            brightness = 0
            for channel in range(3):
                behind = SRGB_TO_LINEAR[planes[2, y + y0, x + x0] >> 8 * channel & 255]
                light = sums[y, x, channel] + (1 - sums[y, x, 3]) * behind
                level = levels[int(math.sqrt(min(light, 1.0) if light > 0 else 0.0) * _STEPS + 0.5)]
                color |= level << 8 * channel
                brightness += level << (channel & 1)
            planes[1, y + y0, x + x0] += mixed[y, x]
            planes[2, y + y0, x + x0] = color | brightness >> 2 << 24
