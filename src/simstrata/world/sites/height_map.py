"""A height map of a site, for cameras that fly through it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.world.sites.grid import Grid, slice_solids
from simstrata.world.sites.site import FLOOR_DEPTH, FLOOR_HEIGHT, Site

CELL = 0.2
LEVEL = 0.25
MAX_HEIGHT = 20.0
LOW = 2.5
"""The minimum camera height in metres, unless a roof is lower."""
HEADROOM = 0.6
"""Metres below a roof that are left for lamps and girders."""
CLEAR, SLOPE = 0.4, 3.0
"""A camera's clearance above obstacles in metres, and the steepest slope of its climb towards them."""


@dataclass(frozen=True, eq=False)
class HeightMap:
    """A site's obstacle heights, and the space in which cameras may fly."""

    grid: Grid
    heights: Array
    """The obstacle height in or next to each cell. It is infinite at walls and where there is no floor."""
    lift: Array
    """The minimum camera height in each cell. It changes gradually, and ignores walls."""
    ceiling: float
    """The maximum camera height."""
    inside: Array
    """The minimum and maximum x and y (2, 2) that are clear of the outer walls."""

    def height_at(self, points: Array) -> Array:
        """Return the obstacle height at points (..., 2)."""
        cells = ((points - self.grid.corner) / self.grid.resolution).astype(np.intp)
        heights: Array = self.heights.take(
            np.ravel_multi_index((cells[..., 1], cells[..., 0]), self.grid.shape, mode="clip")
        )
        return heights

    def lift_at(self, x: float, y: float) -> float:
        """Return the minimum camera height at a point, interpolated between cells."""
        from scipy.ndimage import map_coordinates

        cell = (
            np.array([[y], [x]]) - np.reshape(self.grid.corner[::-1], (2, 1))
        ) / self.grid.resolution - 0.5
        return float(map_coordinates(self.lift, cell, order=1, mode="nearest")[0])


@lru_cache(maxsize=2)
def site_height_map(site: Site) -> HeightMap:
    """Compute a site's height map."""
    from scipy.ndimage import distance_transform_edt, maximum_filter

    grid = site.grid(CELL)
    solids = [solid for _, solid in site.solids]
    floor = slice_solids(solids, grid, -FLOOR_DEPTH, FLOOR_HEIGHT) > 0
    solids = [solid for solid in solids if not solid.hollow]
    top = min(max((solid.bounds[1, 2] for solid in solids), default=0.0), MAX_HEIGHT)
    heights = np.zeros(grid.shape)
    ceiling = max(float(top) - HEADROOM, LOW)
    for level in np.arange(LEVEL / 2, top, LEVEL).tolist():
        filled = slice_solids(solids, grid, level, level + LEVEL) > 0
        if level > 1.8 and filled[floor].mean() > 0.7:  # A roof.
            ceiling = max(level - HEADROOM, min(LOW, level - 0.1))
            break
        heights[filled & (level < ceiling) & (heights > level - 2)] = level + LEVEL  # Skip hanging things.
    heights[~floor | (heights >= ceiling)] = np.inf
    heights = maximum_filter(heights, 3, mode="constant", cval=np.inf)
    lift = np.full(grid.shape, min(LOW, ceiling))
    for height in np.unique(heights[np.isfinite(heights) & (heights + CLEAR > LOW)]).tolist():
        lift = np.maximum(lift, height + CLEAR - SLOPE * CELL * distance_transform_edt(heights != height))
    cells = np.argwhere(np.isfinite(heights) if np.isfinite(heights).any() else floor)[:, ::-1]
    inside = (np.array([cells.min(0), cells.max(0)]) + 0.5) * CELL + grid.corner
    return HeightMap(grid, heights, np.minimum(lift, ceiling), ceiling, inside)
