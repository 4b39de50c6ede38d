"""Procedural textures, painted by each texel's 3D position so that they have no seams or poles."""

from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from simstrata.assets.objects.builtin.design import rgb
from simstrata.assets.objects.builtin.geometry import ring_coordinates
from simstrata.geometry.poses import Array
from simstrata.scene import Texture


def smoothstep(values: Array, start: float, end: float) -> Array:
    """Return a smoothstep that goes from 0 at `start` to 1 at `end`."""
    t: Array = np.clip((values - start) / (end - start), 0, 1)
    step: Array = t * t * (3 - 2 * t)
    return step


class SurfacePainter:
    """A texture for `loft(rings)`, built up in layers of colour."""

    def __init__(self, rings: Array, color: str, size: tuple[int, int] = (512, 256)) -> None:
        around, up = ring_coordinates(rings)
        u, v = ((np.arange(count) + 0.5) / count for count in size)
        self.along, self.around = np.meshgrid(1 - v, u, indexing="ij")
        """Each texel's coordinates from 0 to 1: from the first ring to the last, and around a ring."""
        rows = np.interp(self.along, up, np.arange(len(up)))
        columns = np.interp((self.around - around[0]) % 1, around - around[0], np.arange(len(around)))
        self.x, self.y, self.z = (
            scipy.ndimage.map_coordinates(rings[..., axis], [rows, columns], order=1, mode="grid-wrap")
            for axis in range(3)
        )
        self.points = np.dstack([self.x, self.y, self.z])
        self._rng = np.random.default_rng(0)
        self._field = scipy.ndimage.gaussian_filter(self._rng.standard_normal((48,) * 3), 1.2, mode="wrap")
        self._field /= self._field.std()
        self._pixels = np.full(self.points.shape, rgb(color))

    def noise(self, scale: ArrayLike, points: Array | None = None) -> Array:
        """Return fresh noise of about unit variance, with feature size `scale` along x, y and z."""
        places = (self.points if points is None else points) * 3 / scale + self._rng.uniform(0, 48, 3)
        noise: Array = scipy.ndimage.map_coordinates(
            self._field, np.moveaxis(places, 2, 0), order=1, mode="grid-wrap"
        )
        return noise

    def streaks(self, count: float, length: float) -> Array:
        """Return noise that is stretched into streaks from pole to pole."""
        turn = 2 * np.pi * self.around
        return self.noise((6 / count, 6 / count, length), np.dstack([np.cos(turn), np.sin(turn), self.along]))

    def distance(self, points: Array, limit: float) -> Array:
        """Return each texel's distance to the nearest of `points`, capped at `limit`."""
        distances: Array = np.minimum(KDTree(points).query(self.points, distance_upper_bound=limit)[0], limit)
        return distances

    def paint(self, color: str, cover: Array) -> Self:
        """Blend a colour over the texture, with per-texel opacity `cover`."""
        self._pixels += np.clip(cover, 0, 1)[..., None] * (rgb(color) - self._pixels)
        return self

    def texture(self) -> Texture:
        return Texture((self._pixels * 255 + 0.5).astype(np.uint8))
