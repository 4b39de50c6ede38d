"""Converts a model's collision geoms to colliders, with their friction and collision filters."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import collision_mask, geom_kind
from simstrata.geometry.poses import Array, Pose, Vector, as_pose, as_vector, upright
from simstrata.world.compiled import CompiledWorld
from simstrata.world.mobile import Mobile

SIDES = 30
"""The number of sides of the prism that approximates a cylinder."""


@dataclass(frozen=True, eq=False)
class Collider:
    """A convex collision shape on a link."""

    link: int
    """The link id."""
    kind: str
    """plane, box, sphere, capsule, cylinder or hull."""
    size: Vector
    """The size, as for a `Shape`."""
    pose: Pose
    """link_from_collider."""
    corners: Array
    """The vertices (n, 3) of a hull, or of the prism that approximates a cylinder."""
    friction: float
    """The friction coefficient against the world's most common surface."""
    prevails: bool
    """Whether MuJoCo uses this collider's friction in that contact. If not, it counts as such a surface."""
    patch: float
    """The torsional friction radius, in metres."""
    masks: tuple[int, int]
    """MuJoCo's (contype, conaffinity) bit masks."""


def read_colliders(world: CompiledWorld) -> tuple[list[Collider], float]:
    """Return the world's colliders, and the friction of its most common surface."""
    model = world.model
    geoms = np.flatnonzero(collision_mask(model)).tolist()
    frictions = np.where(model.geom_condim == 1, 0.0, model.geom_friction[:, 0])
    surfaces = [(int(model.geom_priority[geom]), float(frictions[geom])) for geom in geoms]
    lowest = min(surfaces, default=(0, 1.0))[0]
    common = Counter([s for s in surfaces if s[0] == lowest] or [(0, 1.0)]).most_common(1)[0][0]
    link_poses = world.scene.link_poses()
    colliders = []
    for geom, surface in zip(geoms, surfaces, strict=True):
        link = int(world.geom_links[geom])
        pose = np.append(model.geom_pos[geom], model.geom_quat[geom])
        if model.geom_bodyid[geom] == 0:  # Its link may be a piece of a site, with a pose of its own.
            pose = _relative(link_poses[link - 1], pose)
        slide, twist, _ = model.geom_friction[geom]
        colliders.append(
            Collider(
                link,
                *_geometry(model, geom, as_pose(pose)),
                friction=max(surface, common)[1],
                prevails=surface > common,
                patch=float(twist / slide) if model.geom_condim[geom] > 3 and slide else 0.0,
                masks=(int(model.geom_contype[geom]), int(model.geom_conaffinity[geom])),
            )
        )
    return _with_tyres(world, colliders), common[1]


def _with_tyres(world: CompiledWorld, colliders: list[Collider]) -> list[Collider]:
    """Make each driven wheel collide with planes as a sphere, and with all else in its own shape.

    PhysX would hold a hull's rim at two points, which bumps, and can keep a light robot from turning.
    """
    radii = {
        world.scene.link(world.scene.joints[column].link).id: wheels.radius
        for robot in world.robots.values()
        if isinstance(robot, Mobile) and (wheels := robot.model.file.wheels)
        for column in robot.driven_columns
    }
    if not radii:
        return colliders
    roles = [(c, "wheel" if c.link in radii else "plane" if c.kind == "plane" else "") for c in colliders]
    for link, wheel in {c.link: c for c in colliders if c.link in radii}.items():
        hub = upright(world.model.body_ipos[world.link_bodies[link - 1]])
        roles.append((replace(wheel, kind="sphere", size=(radii[link],) * 3, pose=hub), "tyre"))
    bits = {kind: 1 << index for index, kind in enumerate(sorted({(c.masks, role) for c, role in roles}))}

    def partners(own: tuple[int, int], role: str) -> int:
        return sum(
            bit
            for (masks, other), bit in bits.items()
            if own[0] & masks[1] or own[1] & masks[0]
            if ("plane" in (role, other) if "tyre" in (role, other) else {role, other} != {"wheel", "plane"})
        )

    masks = {kind: (bit, partners(*kind)) for kind, bit in bits.items()}
    return [replace(collider, masks=masks[collider.masks, role]) for collider, role in roles]


def _relative(frame: Array, pose: Array) -> Array:
    inverse = np.empty(7)
    result = np.empty(7)
    mujoco.mju_negPose(inverse[:3], inverse[3:], frame[:3], frame[3:])
    mujoco.mju_mulPose(result[:3], result[3:], inverse[:3], inverse[3:], pose[:3], pose[3:])
    return result


def _geometry(model: mujoco.MjModel, geom: int, pose: Pose) -> tuple[str, Vector, Pose, Array]:
    kind = geom_kind(model, geom)
    x, y, z = model.geom_size[geom]
    corners = np.zeros((0, 3))
    size = {"sphere": (x, x, x), "capsule": (x, x, y), "cylinder": (x, x, y)}.get(kind, (x, y, z))
    if kind == "mesh":
        kind = "hull"
        corners = _hull(model, model.geom_dataid[geom])
    elif kind == "ellipsoid":
        heights = np.linspace(-1, 1, 64)
        turns = np.arange(64) * np.pi * (3 - np.sqrt(5))
        radii = np.sqrt(1 - heights**2)
        kind = "hull"
        corners = np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights]) * size
    elif kind == "cylinder":
        turns = np.arange(2 * SIDES) * 2 * np.pi / SIDES
        corners = np.column_stack([np.cos(turns), np.sin(turns), np.repeat((-1, 1), SIDES)]) * size
    return kind, as_vector(size), pose, corners


def _hull(model: mujoco.MjModel, mesh: int) -> Array:
    """Return a mesh's hull vertices. `mesh_graph` holds two counts, edge addresses, then vertex ids."""
    vertices: Array = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    if (start := model.mesh_graphadr[mesh]) < 0:
        return vertices
    count = model.mesh_graph[start]
    return np.asarray(vertices[model.mesh_graph[start + 2 + count :][:count]])


def filtered_pairs(world: CompiledWorld, colliders: list[Collider]) -> list[tuple[int, int]]:
    """Return the pairs of link ids that never collide: adjacent links, and the model's exclusions."""
    model = world.model
    solid = sorted({collider.link for collider in colliders})
    links = {int(body): link for link in solid if (body := world.link_bodies[link - 1])}
    groups = model.body_weldid
    trees = dict[int, list[int]]()
    pairs = {(int(signature >> 16), int(signature & 0xFFFF)) for signature in model.exclude_signature}
    for body in (body for body in links if groups[body]):
        trees.setdefault(model.body_rootid[body], []).append(body)
    for a, b in (pair for tree in trees.values() for pair in combinations(tree, 2)):
        if groups[a] in (groups[b], groups[model.body_parentid[groups[b]]]):  # Parents come first.
            pairs.add((a, b))
    return sorted((links[a], links[b]) for a, b in pairs if a in links and b in links)
