"""Builds a site by extruding an occupancy map into walls."""

import numpy as np

from simstrata.assets.textures import concrete, plaster
from simstrata.geometry.poses import to_matrix, upright
from simstrata.scene.occupancy import OCCUPIED, OccupancyMap
from simstrata.world.sites.grid import rectangles
from simstrata.world.sites.shapes import INDOOR_LIGHTS, INDOORS, box, boxes, ground, tiled_material
from simstrata.world.sites.site import Piece, Site

HEIGHT = 2.5
_BATCH = 8.0
"""Walls that start in the same square of this many metres share one mesh."""


def site_from_map(occupancy: OccupancyMap, name: str, source: str | None = None) -> Site:
    """Build a site in which each occupied cell is wall. Unknown cells are bare floor, which robots avoid."""
    cells = rectangles(occupancy.cells[::-1] == OCCUPIED)
    corners = np.zeros((len(cells), 2, 3))
    corners[:, :, 0] = cells[:, 2:4]
    corners[:, :, 1] = cells[:, :2]
    corners = corners * occupancy.resolution + [(0, 0, 0), (0, 0, HEIGHT)]
    pose = upright((*occupancy.origin[:2], 0), occupancy.origin[2])
    half = np.divide(occupancy.size, 2)
    middle = (to_matrix(pose) @ (*half, 0, 1))[:2]
    floor = tiled_material(concrete((0.56, 0.55, 0.53)), 2.0, roughness=0.6)
    pieces = [ground(middle - half, middle + half, floor, occupancy.origin[2])]
    if len(corners):
        paint = tiled_material(plaster((0.8, 0.8, 0.77)), 0.8, roughness=0.9, specular=0.2)
        batches = np.unique(corners[:, 0, :2] // _BATCH, axis=0, return_inverse=True)[1].ravel()
        shapes = tuple(boxes(corners[batches == batch], paint) for batch in range(batches.max() + 1))
        pieces.append(Piece("walls", "wall", shapes, tuple(box(*ends) for ends in corners), pose))
    return Site(name, tuple(pieces), INDOOR_LIGHTS, INDOORS, source, occupancy)
