"""Occupancy maps, in the conventions of ROS."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AliasChoices, ConfigDict, Field, PositiveFloat

from simstrata.geometry.poses import Array
from simstrata.scene.appearance import StoredTexture, Texture
from simstrata.scene.base import Record

FREE = 0
OCCUPIED = 100
UNKNOWN = -1
FREE_GREY, OCCUPIED_GREY, UNKNOWN_GREY = 254, 0, 205
"""The grey levels that ROS's map savers write."""
MAX_CELLS = 36_000_000
"""The largest map: 300 m square at 5 cm. Planning on it takes about 1 GB per worker."""


@dataclass(frozen=True, eq=False)
class OccupancyMap:
    """A 2D occupancy grid and its pose in the world."""

    cells: Array
    """Occupancy, (H, W) int8, top row first: 0 free, 100 occupied, -1 unknown. 1 to 99 are not free."""
    resolution: float
    """The side of a cell, in metres."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """x and y of the outer corner of the bottom left cell, and the yaw of the bottom edge."""

    @property
    def size(self) -> tuple[float, float]:
        """The map's width and height, in metres."""
        return self.cells.shape[1] * self.resolution, self.cells.shape[0] * self.resolution

    def counts(self) -> dict[str, int]:
        """Count the cells that are free, occupied, unknown and graded (1 to 99)."""
        values = {"free": FREE, "occupied": OCCUPIED, "unknown": UNKNOWN}
        counts = {name: int(np.count_nonzero(self.cells == value)) for name, value in values.items()}
        return counts | {"graded": self.cells.size - sum(counts.values())}

    def to_world(self, cells: ArrayLike) -> Array:
        """Convert (row, column) indices (..., 2) to the world x and y of the cells' centres."""
        rows, columns = np.moveaxis(np.asarray(cells), -1, 0)
        local = np.stack([columns + 0.5, len(self.cells) - rows - 0.5], axis=-1) * self.resolution
        points: Array = local @ self._rotation.T + self.origin[:2]
        return points

    def to_cells(self, points: ArrayLike) -> Array:
        """Convert world points (..., 2) to (row, column) indices, which may lie outside the map."""
        linear, offset = self._cell_from_world
        cells: Array = np.floor(np.dot(points, linear) + offset).astype(np.int64)
        return cells

    def at(self, points: ArrayLike) -> Array:
        """Return the occupancy at world points (..., 2). Outside the map it is `UNKNOWN`."""
        return self._look_up(self.cells, points, UNKNOWN)

    @cached_property
    def clearance(self) -> Array:
        """Each cell's distance in metres to the nearest non-free or off-map cell, (H, W) float32."""
        from scipy.ndimage import distance_transform_edt

        cells = distance_transform_edt(np.pad(self.cells == FREE, 1))[1:-1, 1:-1]
        clearance: Array = (cells * self.resolution).astype(np.float32)
        return clearance

    def clearance_at(self, points: ArrayLike) -> Array:
        """Return the clearance in metres at world points (..., 2). Outside the map it is 0."""
        return self._look_up(self.clearance, points, 0)

    def inflated(self, radius: float) -> "OccupancyMap":
        """Return a copy in which free cells within `radius` metres of a non-free cell are occupied."""
        near = (self.cells == FREE) & (self.clearance <= np.float32(radius))
        return OccupancyMap(np.where(near, np.int8(OCCUPIED), self.cells), self.resolution, self.origin)

    def image(self) -> Array:
        """Return the map as a greyscale image, (H, W) uint8. Graded cells appear as unknown."""
        greys = np.full(self.cells.shape, UNKNOWN_GREY, dtype=np.uint8)
        greys[self.cells == FREE] = FREE_GREY
        greys[self.cells == OCCUPIED] = OCCUPIED_GREY
        return greys

    @cached_property
    def stored(self) -> "StoredMap":
        """The map in the form that a scene stores."""
        image = Texture(np.repeat(self.image()[..., None], 3, axis=2))
        return StoredMap(image=image, resolution=self.resolution, origin=self.origin)

    @cached_property
    def _rotation(self) -> Array:
        cosine = math.cos(self.origin[2])
        sine = math.sin(self.origin[2])
        return np.array([[cosine, -sine], [sine, cosine]])

    @cached_property
    def _cell_from_world(self) -> tuple[Array, Array]:
        linear = self._rotation[:, ::-1] * (-1, 1) / self.resolution
        return linear, (len(self.cells), 0) - self.origin[:2] @ linear

    def _look_up(self, values: Array, points: ArrayLike, outside: Any) -> Array:
        cells = self.to_cells(points)
        rows = cells[..., 0]
        columns = cells[..., 1]
        inside = (np.minimum(rows, columns) >= 0) & (rows < values.shape[0]) & (columns < values.shape[1])
        found: Array = np.where(inside, values[rows * inside, columns * inside], outside)
        return found


class StoredMap(Record):
    """An occupancy map as a scene stores it. Like a texture, its image is stored once per run."""

    model_config = ConfigDict(serialize_by_alias=True)

    image: StoredTexture = Field(
        validation_alias=AliasChoices("picture", "image"), serialization_alias="picture"
    )
    resolution: PositiveFloat
    origin: tuple[float, float, float]

    def load(self) -> OccupancyMap:
        """Decode the image into an `OccupancyMap`."""
        greys = self.image.pixels[..., 0]
        cells = np.full(greys.shape, UNKNOWN, dtype=np.int8)
        cells[greys == FREE_GREY] = FREE
        cells[greys == OCCUPIED_GREY] = OCCUPIED
        return OccupancyMap(cells, self.resolution, self.origin)
