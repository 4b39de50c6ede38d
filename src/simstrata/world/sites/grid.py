"""Slices solids between two heights into the cells of a grid."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import Array


@dataclass(frozen=True)
class Solid:
    """A collision mesh placed in the world."""

    mesh: Mesh
    world_from_mesh: Array
    """The transform (3, 4), including scale."""
    bounds: Array
    """The lowest and highest corner (2, 3) of its bounding box."""
    owner: int
    hollow: bool = False
    """Whether only its surface counts, even where it is closed."""


@dataclass(frozen=True)
class Grid:
    """A horizontal grid of square cells. Row 0 has the lowest y."""

    corner: tuple[float, float]
    resolution: float
    shape: tuple[int, int]


def slice_solids(solids: list[Solid], grid: Grid, low: float, high: float) -> Array:
    """Return an int32 grid: 1 + the owner of a solid that touches or encloses each cell, or 0 for none."""
    from simstrata.world.sites.grid_kernel import mark_cells  # Only worlds with a site load Numba.

    owners = np.zeros(grid.shape, dtype=np.int32)
    crossings = np.zeros((2, *grid.shape), dtype=np.int16)
    polygon = np.zeros((2, 8, 3))
    to_cells = np.array([1 / grid.resolution, 1 / grid.resolution, 1.0])
    for solid in solids:
        if solid.bounds[0, 2] < high and solid.bounds[1, 2] > low:
            linear = solid.world_from_mesh[:, :3]
            offset = solid.world_from_mesh[:, 3] - (*grid.corner, 0)
            points = (solid.mesh.vertices @ linear.T + offset) * to_cells
            faces, starts = _parts(solid.mesh)
            starts = np.arange(len(faces) + 1) if solid.hollow else starts  # One triangle encloses nothing.
            mark_cells(points[faces], starts, low, high, solid.owner + 1, owners, crossings, polygon)
    return owners


def rectangles(labels: Array) -> Array:
    """Cover the non-zero cells with rectangles (N, 5): start and stop row, start and stop column, label."""
    padded = np.pad(labels, ((0, 0), (1, 1)))
    rows, edges = np.nonzero(padded[:, 1:] != padded[:, :-1])
    values = padded[rows, edges + 1]
    starts = np.flatnonzero(values)
    runs = np.column_stack([rows[starts], rows[starts] + 1, edges[starts], edges[starts + 1], values[starts]])
    runs = runs[np.lexsort(runs.T[[0, 2, 3, 4]])]
    is_first = np.ones(len(runs), dtype=bool)
    is_first[1:] = (runs[1:, 2:] != runs[:-1, 2:]).any(1) | (runs[1:, 0] != runs[:-1, 1])
    merged: Array = runs[is_first]
    merged[:, 1] = runs[np.roll(is_first, -1), 1]
    return merged


@lru_cache(maxsize=64)
def _parts(mesh: Mesh) -> tuple[Array, Array]:
    """Return a mesh's faces sorted by connected component, and the index at which each component starts."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = (mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel())
    graph = coo_array((np.ones(len(edges[0]), dtype=bool), edges), shape=(len(mesh.vertices),) * 2)
    parts = connected_components(graph, directed=False)[1][mesh.faces[:, 0]]
    return mesh.faces[np.argsort(parts, kind="stable")], np.append(0, np.bincount(parts).cumsum())
