"""The collision geometry and grasps of any entity, whether loaded as an object or built from geoms."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simstrata.assets.arms import ArmModel
from simstrata.assets.meshes.hulls import hull_triangles
from simstrata.assets.meshes.stable_poses import RestingPose, resting_poses
from simstrata.assets.mjcf.geoms import collision_mask, geom_points
from simstrata.assets.objects.model import ObjectModel, make_model
from simstrata.geometry.mesh import make_mesh
from simstrata.geometry.poses import Array, Vector, make_transform, to_matrix, upright
from simstrata.grasps import Grasp, NoGraspError, grasps_for
from simstrata.grasps.gripper import gripper_of
from simstrata.scene import Material
from simstrata.utils.errors import InputError
from simstrata.world import CompiledWorld

SPARE_OPENING = 0.004
"""How much wider than a box the gripper must open to grasp it, in metres."""


def link_collision_geoms(world: CompiledWorld, name: str) -> list[int]:
    """Return the ids of the collision geoms of a link, or of an entity's root link."""
    solid = collision_mask(world.model)
    return [int(geom) for geom in np.flatnonzero(solid & (world.geom_links == world.scene.link(name).id))]


def collision_points(world: CompiledWorld, name: str) -> Array:
    """Return (n, 3) hull points of an entity's root link, in its frame, or the origin if nothing collides."""
    parts = [geom_points(world.model, geom) for geom in link_collision_geoms(world, name)]
    return np.concatenate(parts) if parts else np.zeros((1, 3))


def stable_poses(world: CompiledWorld, name: str) -> tuple[RestingPose, ...]:
    """Return the poses in which an entity can rest on a plane."""
    if name in world.objects:
        return world.objects[name].resting
    body = world.link_bodies[world.scene.link(name).id - 1]
    return resting_poses(collision_points(world, name), world.model.body_ipos[body])


def entity_grasps(world: CompiledWorld, name: str, arm: ArmModel) -> tuple[Grasp, ...]:
    """Return an entity's grasps, in its own frame.

    A plain box needs no grasp search, so its size may change at every attempt.
    """
    if name in world.objects:
        return grasps_for(world.objects[name], arm)
    model = world.model
    geoms = link_collision_geoms(world, name)
    if not geoms or world.scene.entity(name).role != "object":
        raise InputError(f"{name!r} cannot be picked: it must be an object, with geoms that collide.")
    if len(geoms) == 1 and model.geom_type[geoms[0]] == mujoco.mjtGeom.mjGEOM_BOX:
        frame = to_matrix([*model.geom_pos[geoms[0]], *model.geom_quat[geoms[0]]])
        grasps = box_grasps(name, model.geom_size[geoms[0]], arm)
    else:
        parts = [geom_points(model, geom) for geom in geoms]
        points = np.concatenate(parts)
        frame = to_matrix(upright((points.min(0) + points.max(0)) / 2))
        mass = float(world.built_masses[model.geom_bodyid[geoms[0]]])
        grasps = grasps_for(_as_object(name, tuple(part.tobytes() for part in parts), mass), arm)
    return tuple(replace(g, object_from_gripper=frame @ g.object_from_gripper) for g in grasps)


@lru_cache(maxsize=64)
def _as_object(name: str, packed: tuple[bytes, ...], mass: float) -> ObjectModel:
    parts = [np.frombuffer(part).reshape(-1, 3) for part in packed]
    corners = np.concatenate([hull_triangles(part) for part in parts]).reshape(-1, 3)
    surfaces = [(make_mesh(corners, np.arange(len(corners)).reshape(-1, 3)), Material())]
    return make_model(f"geoms/{name}", surfaces, parts, mass, category=name, label=name, source="geoms")


def box_grasps(name: str, half: Vector | Array, arm: ArmModel) -> tuple[Grasp, ...]:
    """Return grasps of a box with half-extents `half`.

    They close across each pair of faces that fits the gripper, and approach from each of the other four
    faces, square on and leaning a little.
    """
    gripper = gripper_of(arm)
    grasps = []
    room = gripper.hand_boxes[:, 1, 2].max() + 0.012  # How far past the palm a face may come.
    for lean, closing, side, sign in product((0.0, 0.15, -0.15), range(3), (1, 2), (1, -1)):
        width = 2 * half[closing]
        axis = (closing + side) % 3
        if width + SPARE_OPENING > arm.max_opening:
            continue
        y = np.eye(3)[closing]
        z = sign * np.eye(3)[axis]
        axes = np.column_stack([np.cross(y, z), y, z]) @ Rotation.from_rotvec((0, lean, 0)).as_matrix()
        pose = make_transform(axes, -z * max(half[axis] + room, gripper.tip + 0.005 - half[axis], 0.0))
        grasps.append(Grasp(pose, width, min(width + 0.04, arm.max_opening), source="generated"))
    if not grasps:
        raise NoGraspError(
            f"{name!r} is too wide to grip: it is {2000 * min(half):.0f} mm at its narrowest, and the "
            f"gripper opens to {1000 * arm.max_opening:.0f} mm."
        )
    return tuple(grasps)
