"""Loads the user's mesh and MJCF scenes as sites. Everything in a site is static."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from simstrata.assets.meshes.files import read_named_surfaces
from simstrata.assets.mjcf.couplings import place_followers, read_couplings
from simstrata.assets.mjcf.geoms import GeomReader, collision_mask
from simstrata.assets.mjcf.model_files import model_errors, read_model_file
from simstrata.geometry.mesh import join_meshes
from simstrata.geometry.poses import Array, as_pose, as_vector, from_matrix, to_matrix
from simstrata.scene import ROLES, Environment, Light, Material, Shape
from simstrata.utils.errors import InputError, Notice
from simstrata.world.mujoco_scene import scene_from_mujoco
from simstrata.world.sites.grid import slice_solids
from simstrata.world.sites.shapes import INDOOR_LIGHTS, INDOORS, ground
from simstrata.world.sites.site import FLOOR_DEPTH, FLOOR_HEIGHT, Piece, Site

MAX_TEXELS = 4096 * 4096
"""The texel budget for all of a scene's textures."""
OVERHEAD, ROOF_AREA = 2.0, 9.0
"""The height in metres and area in m² above which a shape counts as a roof.

Under the default lights a roof casts no shadow, so that they reach the interior.
"""

Z_UP = {"x": np.array([(0, 1, 0), (0, 0, 1), (1, 0, 0)]), "y": np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])}
"""The rotation that takes each up axis to +z."""


def read_mesh_scene(path: Path) -> list[Piece]:
    """Read a piece for each node or object of a mesh file, as `read_named_surfaces` gives them."""
    nodes: dict[str, list[Shape]] = {}
    for name, (mesh, material) in read_named_surfaces(path, max_texels=MAX_TEXELS, split=True):
        nodes.setdefault(name, []).append(Shape(link="", kind="mesh", mesh=mesh, material=material))
    return [Piece(name, "", tuple(shapes), (_joined(shapes),)) for name, shapes in nodes.items()]


def _joined(shapes: list[Shape]) -> Shape:
    """Return a node's shapes as one, since a solid with several materials is closed only as a whole."""
    if len(shapes) == 1:
        return shapes[0]
    return Shape(link="", kind="mesh", mesh=join_meshes([shape.mesh for shape in shapes if shape.mesh]))


def read_mjcf_scene(path: Path) -> tuple[list[Piece], tuple[Light, ...], Environment]:
    """Read an MJCF or URDF scene's lights, environment, and a piece for each top-level body and world geom.

    Only collision geoms become solids, unless the model has none, in which case all geoms do.
    """
    with model_errors(path):
        model = read_model_file(path).spec().compile()
    data = mujoco.MjData(model)
    place_followers(data, read_couplings(model).values())
    reader = GeomReader(model)
    mujoco.mj_forward(model, data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Camera ")  # A scene's cameras are not used.
        found = scene_from_mujoco(model, data, {})
    scene = found.scene
    colliding = collision_mask(model)
    frames = np.tile(np.eye(4), (model.ngeom, 1, 1))
    frames[:, :3, :3] = data.geom_xmat.reshape(-1, 3, 3)
    frames[:, :3, 3] = data.geom_xpos
    parts: dict[str, tuple[list[Shape], list[Shape]]] = {}
    for geom, pose in enumerate(from_matrix(frames)):
        shape = reader.shape(geom, "").changed(pose=as_pose(pose))
        shapes, solids = parts.setdefault(scene.links[found.geom_links[geom] - 1].entity, ([], []))
        shapes += [shape] * reader.is_visible(geom)
        solids += [shape] * bool(colliding[geom] or not colliding.any())
    lights = tuple(
        _in_world(light, scene.link(light.link).pose) if light.link else light for light in scene.lights
    )
    pieces = [Piece(name, "", tuple(shapes), tuple(solids)) for name, (shapes, solids) in parts.items()]
    return pieces, lights if model.nlight else (), scene.environment


def _in_world(light: Light, pose: Iterable[float]) -> Light:
    frame = to_matrix(tuple(pose))
    position = frame[:3] @ (*light.position, 1)
    direction = frame[:3, :3] @ light.direction
    return light.changed(link=None, position=as_vector(position), direction=as_vector(direction))


def make_site(
    path: Path,
    pieces: list[Piece],
    scale: float,
    up: str,
    floor: float,
    lights: tuple[Light, ...] = (),
    environment: Environment = INDOORS,
) -> Site:
    """Build a site from a file's pieces, converted to metres with z up and the floor at 0.

    Without `lights` it gets the default indoor lighting.
    """
    turn = np.eye(4)
    turn[:3, :3] = Z_UP.get(up, np.eye(3))
    turn[2, 3] = -floor
    poses = from_matrix(
        turn @ to_matrix(np.reshape([p.pose for p in pieces], (-1, 7)) * ([scale] * 3 + [1] * 4))
    )
    names = _unique_names(piece.name for piece in pieces)
    placed = [
        Piece(
            name,
            p.category or _category(name),
            _scaled(p.shapes, scale),
            _scaled(p.solids, scale),
            as_pose(pose),
        )
        for p, name, pose in zip(pieces, names, poses, strict=True)
    ]
    if not any(piece.solids for piece in placed):
        raise InputError(f"{path} has nothing solid in it.")
    lights = tuple(
        _in_world(light.changed(position=as_vector(np.multiply(light.position, scale))), from_matrix(turn))
        for light in lights
    )
    if not lights:
        placed = _without_roof_shadows(placed)
        lights = INDOOR_LIGHTS
        environment = INDOORS
    return Site(path.name, tuple(placed), lights, environment, path.name)


def with_floor(site: Site) -> Site:
    """Return the site with a floor at z = 0, adding one with a notice if it has none."""
    coarse = site.grid(max(_width(site) / 200, 0.05))
    solids = [solid for _, solid in site.solids]
    for wide in [s for s in solids if s.hollow and s.bounds[1, 2] > FLOOR_HEIGHT and not site.bounds][:1]:
        words = "is taken for a backdrop, and the map is sized without it. To map more, give `bounds`"
        warnings.warn(f"{site.name}: {site.pieces[wide.owner].name!r} {words}.", Notice, stacklevel=2)
    level = slice_solids(solids, coarse, -FLOOR_DEPTH, FLOOR_HEIGHT) > 0
    if (level & (slice_solids(solids, coarse, FLOOR_HEIGHT, 0.1) == 0)).mean() > 0.02:
        return site
    words = "If it has a floor, give its height as `floor`, and check `up` and `scale`."
    warnings.warn(f"{site.name} has no floor at z = 0, so one is laid there. {words}", Notice, stacklevel=2)
    high = np.add(coarse.corner, np.multiply(coarse.shape[::-1], coarse.resolution))
    name = list(_unique_names([*(piece.name for piece in site.pieces), "floor"]))[-1]
    laid = replace(ground(coarse.corner, high, Material(color=(0.55, 0.55, 0.54))), name=name)
    return replace(site, pieces=(*site.pieces, laid))


def _width(site: Site) -> float:
    if site.bounds:
        return max(site.bounds[2] - site.bounds[0], site.bounds[3] - site.bounds[1])
    return float(np.ptp(site.extent(), axis=0).max())


def _scaled(shapes: tuple[Shape, ...], scale: float) -> tuple[Shape, ...]:
    def scaled(shape: Shape) -> Shape:
        pose: Array = np.multiply(shape.pose, [scale] * 3 + [1] * 4)
        return shape.changed(size=as_vector(np.multiply(shape.size, scale)), pose=as_pose(pose))

    return shapes if scale == 1 else tuple(map(scaled, shapes))


def _without_roof_shadows(pieces: list[Piece]) -> list[Piece]:
    drawn = Site("", tuple(replace(piece, solids=piece.shapes) for piece in pieces))
    roofs = (
        s.bounds[1, 2] > OVERHEAD and np.ptp(s.bounds[:, :2], axis=0).prod() > ROOF_AREA
        for _, s in drawn.solids
    )
    return [
        replace(p, shapes=tuple(s.changed(casts_shadow=False) if next(roofs) else s for s in p.shapes))
        for p in pieces
    ]


def _unique_names(names: Iterable[str]) -> Iterator[str]:
    counts = dict.fromkeys(ROLES, 1) | {"": 1}
    for name in names:
        stem = name = name.replace("/", "_")
        while name in counts:
            counts[stem] += 1
            name = f"{stem or 'part'}_{counts[stem]}"
        counts[name] = 1
        yield name


def _category(name: str) -> str:
    """Derive a class from a node's name: `Chair.003` becomes `chair`."""
    return re.sub(r"[\W\d_]+$", "", name).lower() or name
