"""Adds a user's scene to a world as the setting of an arm."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.geometry.poses import Array, from_matrix, invert, to_matrix, upright
from simstrata.scene import Material, Shape
from simstrata.world.sites.grid import Grid, rectangles, slice_solids
from simstrata.world.sites.placed_site import primitive_geom
from simstrata.world.sites.work_surface import BASE_RADIUS, CELL, FLATNESS, Workplace
from simstrata.world.world import World

REACH = 1.5
"""The metres from the arm's base, along each axis, within which the scene collides."""
LAYER = 0.04
"""The height in metres of the boxes that a mesh collides as."""
STAND = "arm_stand"


def surface_name(place: Workplace, taken: Collection[str]) -> str:
    """Return the name that `add_workplace` gives to the entity of the work surface."""
    return _entity_names(place, taken)[place.surface]


def add_workplace(world: World, place: Workplace, taken: Collection[str]) -> None:
    """Add a site's pieces as background entities, and its lights. A name in `taken` gets a `_` suffix."""
    colliders = _colliders(place)
    *names, stand = _entity_names(place, taken)
    for index, (name, piece) in enumerate(zip(names, place.site.pieces, strict=True)):
        is_table = index == place.surface and piece.category not in ("counter", "floor")
        body = world.add_entity(name, "background", piece.pose, "table" if is_table else piece.category)
        world.add_shapes(name, piece.shapes)
        for fields in colliders.get(index, ()):
            body.add_geom(group=COLLISION_GROUP, **fields)
    if not place.is_base_on_surface and place.height > FLATNESS:
        half = (place.height - FLATNESS) / 2
        world.add_entity(stand, "background", upright((0, 0, half)))
        size = (BASE_RADIUS, BASE_RADIUS, half)
        steel = Material(color=(0.16, 0.17, 0.19))
        world.add_shapes(stand, [Shape(link="", kind="cylinder", size=size, material=steel)])
    world.set_lighting(place.site.lights, place.site.environment)
    world.details["arm_in_setting"] = dict(zip(("x", "y", "yaw"), place.base, strict=True))


def _entity_names(place: Workplace, taken: Collection[str]) -> list[str]:
    """Return a name for each piece, then one for the stand."""
    used = set(taken)
    names = []
    for name in (*(piece.name for piece in place.site.pieces), STAND):
        while name in used:
            name += "_"
        used.add(name)
        names.append(name)
    return names


@lru_cache(maxsize=4)
def _colliders(place: Workplace) -> dict[int, list[dict[str, Any]]]:
    """Return the geoms within reach, by piece and in its frame.

    A mesh may be a whole room, so it becomes boxes, in layers of which one ends at the work surface.
    """
    site = place.site
    base = np.array([0, 0, place.height])
    geoms = []
    meshes = []
    for shape, solid in site.solids:
        if (solid.bounds[0] > base + REACH).any() or (solid.bounds[1] < base - REACH).any():
            continue
        if shape.kind == "mesh" or (solid.hollow and shape.kind != "plane"):
            meshes.append(solid)
        else:
            frame = to_matrix(site.pieces[solid.owner].pose) @ to_matrix(shape.pose)
            geoms.append((solid.owner, frame, primitive_geom(shape)))
    grid = Grid((-REACH, -REACH), CELL, (round(2 * REACH / CELL),) * 2)
    spans: dict[tuple[int, ...], list[list[float]]] = {}
    for layer in range(-round(place.height / LAYER), round(REACH / LAYER)) if meshes else ():
        top = place.height + layer * LAYER
        # Under the surface a layer is solid only where a mesh reaches its top, so nothing rests on air.
        low = top - LAYER + FLATNESS if layer > 0 else top - FLATNESS
        for cells in map(tuple, rectangles(slice_solids(meshes, grid, low, top + FLATNESS)).tolist()):
            own = spans.setdefault(cells, [])
            if not own or not np.isclose(own[-1][1], top - LAYER):
                own.append([top - LAYER, top])
            own[-1][1] = top
    for (*corners, label), own in spans.items():
        y, x = np.reshape(corners, (2, 2)) * CELL - REACH
        for z in own:
            box: Array = np.array([x, y, z])
            fields = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": np.ptp(box, axis=1) / 2}
            geoms.append((label - 1, to_matrix(upright(box.mean(1))), fields))
    found: dict[int, list[dict[str, Any]]] = {}
    for owner, frame, fields in geoms:
        pose = from_matrix(invert(to_matrix(site.pieces[owner].pose)) @ frame)
        found.setdefault(owner, []).append(fields | {"pos": pose[:3], "quat": pose[3:]})
    return found
