"""Route planning for a circular robot on an occupancy map."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from simstrata.geometry.poses import Array
from simstrata.scene.occupancy import OccupancyMap
from simstrata.utils.errors import InputError

EXTRA_CLEARANCE = 0.6
"""The extra clearance that routes keep where there is room, as a fraction of the robot's radius."""
CROWDING_COST = 3.0
"""The extra cost of a metre driven with no spare clearance, in metres."""


@lru_cache(maxsize=4)
def drivable_cells(occupancy: OccupancyMap, radius: float) -> Array:
    """Return the flat indices of the largest connected free region of the map, inflated by `radius`."""
    from scipy.ndimage import label

    regions, count = label(occupancy.clearance > np.float32(radius))
    if not count:
        counts = occupancy.counts()
        widest = f"its widest place is {2 * occupancy.clearance.max():.2f} m across"
        cells = ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)
        raise InputError(
            f"The map has no room for a robot of radius {radius:g} m: "
            f"{widest if counts['free'] else 'no cell is free'}. Its cells: {cells}."
        )
    return np.flatnonzero(regions == np.bincount(regions.ravel())[1:].argmax() + 1)


def random_place(occupancy: OccupancyMap, radius: float, rng: np.random.Generator) -> Array:
    """Sample a position uniformly from the largest connected area in which a robot fits.

    Args:
        occupancy: The map.
        radius: The robot's radius, in metres.
        rng: The random generator to sample with.

    Returns:
        The (x, y) position in the world, in metres.
    """
    return occupancy.to_world(divmod(rng.choice(drivable_cells(occupancy, radius)), occupancy.cells.shape[1]))


class RouteTree:
    """The cheapest routes from one start to every cell within `reach` metres of driving."""

    def __init__(
        self, occupancy: OccupancyMap, radius: float, start: ArrayLike, reach: float = math.inf
    ) -> None:
        self._map = occupancy
        self._radius = radius
        self._start = np.asarray(start, dtype=np.float64)
        if not occupancy.clearance_at(start) > np.float32(radius):
            raise InputError(
                f"There is no room for a robot of radius {radius:g} m at {self._start.tolist()}."
            )
        cell = occupancy.to_cells(start)
        limit = reach / occupancy.resolution
        cells = math.ceil(min(limit, 1e9)) + 1
        self._corner = np.maximum(cell - cells, 0) - 1
        top, left = self._corner + 1
        bottom, right = cell + cells
        spare = np.pad(occupancy.clearance[top:bottom, left:right], 1) - np.float32(radius)
        weights = np.where(
            spare > 0, 1 + CROWDING_COST * np.clip(1 - spare / (EXTRA_CLEARANCE * radius), 0, 1), 0
        )
        self._width = weights.shape[1]
        first = int(np.ravel_multi_index(cell - self._corner, weights.shape))
        costs, lengths = np.full((2, weights.size), np.inf, dtype=np.float32)
        self._parents, heap, slots = np.full((3, weights.size), -1, dtype=np.int32)
        from simstrata.motion.grid_dijkstra import grid_dijkstra  # Only a route loads Numba.

        grid_dijkstra(weights.ravel(), self._width, first, limit, costs, lengths, self._parents, heap, slots)
        self._lengths = np.where(lengths <= limit, lengths * occupancy.resolution, np.inf)

    def random_goal(self, rng: np.random.Generator, least: float = 0.0) -> Array:
        """Sample a goal (x, y) at least `least` metres' drive away.

        If there is none, sample among those at least nine tenths as far as the farthest.
        """
        reached = np.flatnonzero(np.isfinite(self._lengths))
        lengths = self._lengths[reached]
        far = reached[lengths >= (least if lengths.max() >= least else 0.9 * lengths.max())]
        return self._map.to_world(self._corner + divmod(rng.choice(far), self._width))

    def to(self, goal: ArrayLike) -> Array:
        """Return the (N, 2) corners of the route from the start to `goal`."""
        row, column = self._map.to_cells(goal) - self._corner
        cells = [row * self._width + column]
        inside = 0 <= column < self._width and 0 <= cells[0] < len(self._lengths)
        if not (inside and np.isfinite(self._lengths[cells[0]])):
            raise InputError(
                f"A robot of radius {self._radius:g} m cannot reach {np.asarray(goal).tolist()}."
            )
        while self._parents[cells[-1]] >= 0:
            cells.append(self._parents[cells[-1]])
        inner = self._map.to_world(self._corner + np.column_stack(divmod(np.array(cells), self._width)))
        return shortcut_route(
            self._map, np.vstack([self._start, inner[-2:0:-1], goal]), (1 + EXTRA_CLEARANCE) * self._radius
        )


def plan_route(occupancy: OccupancyMap, radius: float, start: ArrayLike, goal: ArrayLike) -> Array:
    """Plan a route on which a circular robot touches only free cells.

    Args:
        occupancy: The map.
        radius: The robot's radius, in metres.
        start: The (x, y) start in the world, in metres.
        goal: The (x, y) goal.

    Returns:
        The route's (N, 2) corners, from the start to the goal.

    Raises:
        InputError: The robot does not fit at the start, or cannot reach the goal.
    """
    return RouteTree(occupancy, radius, start).to(goal)


def shortcut_route(occupancy: OccupancyMap, route: Array, enough: float) -> Array:
    """Return a shortened route. A shortcut keeps the old clearance, or at least `enough` metres."""
    room = np.minimum(occupancy.clearance_at(route), np.float32(enough))

    def is_clear(first: int, last: int) -> bool:
        steps = math.ceil(4 * math.dist(route[first], route[last]) / occupancy.resolution) + 1
        had = np.interp(np.linspace(first, last, steps), np.arange(len(route)), room)
        least = np.maximum(had - occupancy.resolution, room[first : last + 1].min())
        return bool((occupancy.clearance_at(np.linspace(route[first], route[last], steps)) >= least).all())

    kept = [0]
    while kept[-1] < len(route) - 1:
        last = kept[-1] + 1
        step = len(route)
        while step := step // 2:
            while last < len(route) - 1 and is_clear(kept[-1], min(last + step, len(route) - 1)):
                last = min(last + step, len(route) - 1)
        kept.append(last)
    return route[kept]
