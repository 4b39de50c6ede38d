"""Adds a site to a world's MuJoCo model and scene.

Its pieces are not bodies, and MuJoCo gets only the geoms that a robot can touch, so that a thousand racks add
little to a physics step.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.assets.mjcf.visuals import add_shape
from simstrata.geometry.poses import Array, from_matrix
from simstrata.scene import Entity, Link, Scene, Shape
from simstrata.scene.occupancy import OccupancyMap
from simstrata.utils.errors import InputError
from simstrata.world.sites.grid import Solid, rectangles, slice_solids
from simstrata.world.sites.site import FLOOR_HEIGHT, HeightBand, Site

MAX_IDS = 65535


@dataclass(frozen=True, eq=False)
class SiteLayout:
    """What a compiled world keeps of its site."""

    occupancy: OccupancyMap
    poses: Array
    """The pose of each piece, (pieces, 7)."""
    floor: int
    """The negative index, in the scene's links, of the link to which all floor contacts are assigned."""


@dataclass(frozen=True)
class PlacedSite:
    """A site in a world, with the height band in which its robots can collide."""

    site: Site
    band: HeightBand

    @cached_property
    def layout(self) -> SiteLayout:
        poses = np.array([piece.pose for piece in self.site.pieces])
        return SiteLayout(self.site.occupancy(self.band), poses, _colliders(self)[0][0] - len(poses))

    @property
    def owners(self) -> Array:
        """The piece index of each geom that `add_to` adds."""
        return np.array([owner for owner, _ in _colliders(self)], dtype=np.int32)

    def add_to(self, spec: mujoco.MjSpec, whole: bool) -> None:
        """Add the collision geoms to `spec`. With `whole`, also add each piece as a visual body."""
        for _, fields in _colliders(self):
            spec.worldbody.add_geom(group=COLLISION_GROUP, **fields)
        for piece in self.site.pieces if whole else ():
            body = spec.worldbody.add_body(name=piece.name, pos=piece.pose[:3], quat=piece.pose[3:])
            for shape in piece.shapes:
                add_shape(spec, body, shape)

    def extend_scene(self, scene: Scene) -> Scene:
        """Return the scene with the site's pieces appended. A piece whose name is taken gets a `_` suffix."""
        if len(scene.links) + len(self.site.pieces) > MAX_IDS:
            raise InputError(
                f"{self.site.name} has {len(self.site.pieces):,} parts, and ids end at {MAX_IDS:,}."
            )
        entities, links, shapes = _records(self.site, tuple(e.name for e in scene.entities), len(scene.links))
        return scene.changed(
            entities=scene.entities + entities,
            links=scene.links + links,
            shapes=scene.shapes + shapes,
            lights=tuple(light for light in scene.lights if light.kind != "headlight") + self.site.lights,
            environment=self.site.environment,
            map=self.layout.occupancy.stored,
        )


@lru_cache(maxsize=2)
def _records(
    site: Site, taken: tuple[str, ...], links: int
) -> tuple[tuple[Entity, ...], tuple[Link, ...], tuple[Shape, ...]]:
    pieces = [replace(p, name=f"{p.name}_") if p.name in taken else p for p in site.pieces]
    numbered = list(enumerate(pieces, 1))
    return (
        tuple(
            Entity.model_validate(
                {"id": len(taken) + i, "name": p.name, "class": p.category, "role": "background"}
            )
            for i, p in numbered
        ),
        tuple(
            Link(id=links + i, name=f"{p.name}/{p.name}", entity=p.name, pose=p.pose, moving=False)
            for i, p in numbered
        ),
        tuple(s.model_copy(update={"link": f"{p.name}/{p.name}"}) for p in pieces for s in p.shapes),
    )


def primitive_geom(shape: Shape) -> dict[str, Any]:
    """Return the type and size of the MuJoCo geom for a shape that is not a mesh."""
    x, y, z = shape.size
    sizes = {"cylinder": (x, z, 0), "capsule": (x, z, 0), "plane": (x, y, 1)}
    kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}")
    return {"type": kind, "size": sizes.get(shape.kind, shape.size)}


def _is_primitive(shape: Shape, solid: Solid) -> bool:
    return shape.kind not in ("mesh", "plane") and not solid.hollow


@lru_cache(maxsize=2)
def _colliders(placed: PlacedSite) -> list[tuple[int, dict[str, Any]]]:
    """Return (piece index, geom fields) for the floor, the primitives, and boxes that cover meshes' cells."""
    site = placed.site
    band = placed.band
    kinds = mujoco.mjtGeom
    floors = site.floors()
    if not floors:
        raise InputError(f"{site.name} has no floor at z = 0.")
    flat = [solid for solid in floors if solid.bounds[1, 2] < FLOOR_HEIGHT]
    floor = max(
        flat or [s for s in floors if not s.hollow] or floors,
        key=lambda s: np.ptp(s.bounds[:, :2], axis=0).prod(),
    )
    colliders: list[tuple[int, dict[str, Any]]] = [
        (floor.owner, {"type": kinds.mjGEOM_PLANE, "size": (0, 0, 1)})
    ]
    standing = [
        (shape, solid)
        for shape, solid in site.solids
        if solid.bounds[1, 2] > FLOOR_HEIGHT and solid.bounds[0, 2] < band.z_max
    ]
    primitives = [(shape, solid) for shape, solid in standing if _is_primitive(shape, solid)]
    frames = np.tile(np.eye(4), (len(primitives), 1, 1))
    frames[:, :3] = np.reshape([solid.world_from_mesh for _, solid in primitives], (-1, 3, 4))
    frames[:, :3, :3] /= np.linalg.norm(frames[:, :3, :3], axis=1, keepdims=True)
    for (shape, solid), pose in zip(primitives, from_matrix(frames), strict=True):
        colliders.append((solid.owner, primitive_geom(shape) | {"pos": pose[:3], "quat": pose[3:]}))
    if meshes := [solid for shape, solid in standing if not _is_primitive(shape, solid)]:
        grid = site.grid(band.resolution)
        for *cells, label in rectangles(slice_solids(meshes, grid, band.z_min, band.z_max)).tolist():
            y, x = np.reshape(cells, (2, 2)) * grid.resolution
            top = band.z_max / 2
            centre = (x.mean() + grid.corner[0], y.mean() + grid.corner[1], top)
            half = ((x[1] - x[0]) / 2, (y[1] - y[0]) / 2, top)
            colliders.append((label - 1, {"type": kinds.mjGEOM_BOX, "size": half, "pos": centre}))
    return colliders
