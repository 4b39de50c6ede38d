"""The lattice roadmap that all robots of a fleet drive on."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from simstrata.geometry.poses import Array
from simstrata.scene.occupancy import OccupancyMap

GRID = 3.0
"""The spacing of robots that start on a grid, in metres. It is a whole number of lattice steps."""
MARGIN = 1.2
"""The ratio of a robot's planning size to its radius, which leaves room for steering errors."""
_DIRECTIONS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
"""Steps in rows and columns, anticlockwise from the map's x axis."""


class Roadmap:
    """A lattice over an occupancy map. Nodes are numbered row by row, and joined to eight neighbours."""

    def __init__(self, occupancy: OccupancyMap, radii: Iterable[float]) -> None:
        """Build the lattice for robots with these radii. The smaller the smallest, the finer it is."""
        self.pitch = GRID / max(9, math.ceil(GRID / (0.8 * max(min(radii, default=GRID), 0.1)) - 1e-9))
        self.heading = occupancy.origin[2]
        rows, columns = (np.arange(0, n, self.pitch / occupancy.resolution) for n in occupancy.cells.shape)
        points = occupancy.to_world(np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1))
        self.shape = points.shape[:2]
        self.points = points.reshape(-1, 2)
        self.room = np.zeros(len(self.points))
        """Metres from each node to the nearest cell that is not free. It is 0 along the edges."""
        self.room.reshape(self.shape)[1:-1, 1:-1] = occupancy.clearance_at(points[1:-1, 1:-1])
        self.steps = [(i * len(columns) + j, self.pitch * math.hypot(i, j)) for i, j in _DIRECTIONS]
        """For each direction, the offset to the neighbour's node number and the step's length in metres."""
        self._obstacle_gaps = np.full(len(self.points), np.inf)
        self._graphs: dict[float, csr_array] = {}

    def gaps(self, point: ArrayLike) -> Array:
        """Return the straight-line distance from a point to each node, in metres."""
        x, y = np.asarray(point).tolist()
        gaps: Array = np.sqrt((self.points[:, 0] - x) ** 2 + (self.points[:, 1] - y) ** 2)
        return gaps

    def within(self, nodes: ArrayLike, distance: float) -> Array:
        """Return the nodes that are nearer than `distance` to any of `nodes`, possibly with repeats."""
        span = np.arange(-math.floor(distance / self.pitch), math.floor(distance / self.pitch) + 1)
        i, j = (span[k] for k in np.nonzero(self.pitch * np.hypot(span[:, None], span) < distance))
        rows, columns = np.divmod(np.reshape(nodes, (-1, 1)), self.shape[1])
        found: Array = np.ravel_multi_index((rows + i, columns + j), self.shape, mode="clip").ravel()
        return found

    def block(self, points: Array, radius: float) -> None:
        """Add round obstacles that the map does not show."""
        for point in points:
            self._obstacle_gaps = np.minimum(self._obstacle_gaps, np.maximum(self.gaps(point) - radius, 0))
        self._graphs.clear()

    def fits(self, size: float) -> Array:
        """Return a mask of the nodes on which a robot of this size may stand."""
        fits: Array = np.minimum(self.room, self._obstacle_gaps) >= size
        return fits

    def graph(self, size: float) -> csr_array:
        """Return the sparse matrix of the lengths of the steps that a robot of this size may take.

        A robot that is already too near an added obstacle may step away from it.
        """
        if size not in self._graphs:
            starts = np.flatnonzero(self.room >= size)[:, None]
            fits = self.fits(size)
            steps, lengths = zip(*self.steps, strict=True)
            ends: Array = starts + np.array(steps)
            leaving = (self.room[ends] >= size) & (self._obstacle_gaps[ends] > self._obstacle_gaps[starts])
            i, j = np.nonzero(fits[ends] | leaving)
            edges = (starts[i, 0].astype(np.int32), ends[i, j].astype(np.int32))
            self._graphs[size] = csr_array((np.take(lengths, j), edges), shape=(len(self.room),) * 2)
        return self._graphs[size]

    def largest_area(self, size: float) -> Array:
        """Return a mask of the largest connected set of nodes that a robot of this size fits on."""
        fits = self.fits(size)
        regions = connected_components(self.graph(size), directed=False)[1]
        area: Array = fits & (regions == np.bincount(regions, fits).argmax())
        return area

    def shortest_paths(
        self, node: int, size: float, tolls: Array | None = None, inwards: bool = False
    ) -> tuple[Array, Array]:
        """Return each node's driving distance from `node` (to it, if `inwards`) and its next node towards it.

        `tolls` multiplies the length of the steps onto each node. An infinite toll closes the node.
        """
        graph = self.graph(size)
        if tolls is not None:
            graph = csr_array((graph.data * tolls[graph.indices], graph.indices, graph.indptr), graph.shape)
        metres, parents = dijkstra(graph.T if inwards else graph, indices=node, return_predecessors=True)
        return metres, parents
