"""Randomises the height of the work surface above the floor.

Tasks write their layouts and goals in world z, so the surface stays and the floor moves. Scenery near the
floor goes with it, scenery near the surface or above it stays, and what lies between is stretched.
"""

from dataclasses import replace

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import geom_kind
from simstrata.geometry.poses import Array, as_pose, as_vector, to_matrix
from simstrata.scene.bounding_boxes import Boxes, initial_shape_boxes
from simstrata.tasks.randomising.scenery import WORK_SURFACES, initial_geom_boxes, is_scenery, solid_scenery
from simstrata.tasks.randomising.settings import TableHeight, cannot_apply, sample_uniform
from simstrata.world import CompiledWorld

MAX_SHARE = 0.4
"""The largest allowed change, as a fraction of the work surface's height."""

_SIZE_AXES = {
    "box": (0, 1, 2),
    "plane": (0, 1, None),
    "cylinder": (None, None, 1),
    "capsule": (None, None, 1),
}
"""For each geom type that can be stretched, the index into `geom_size` along x, y and z."""


def _levels(world: CompiledWorld) -> tuple[float, float]:
    """Return the z of the floor and of the work surface: the top of the broadest collision geom of each."""
    boxes = initial_geom_boxes(world)
    levels = []
    for categories in (("floor",), WORK_SURFACES):
        surface_boxes = boxes[solid_scenery(world, categories)]
        if not len(surface_boxes.halves):
            names = " or ".join(categories)
            raise cannot_apply(
                "table_height", f"the scene has no solid background entity of the class {names}"
            )
        levels.append(
            float(surface_boxes.spans()[np.ptp(surface_boxes.corners(), axis=1)[:, :2].prod(1).argmax(), 1])
        )
    return levels[0], levels[1]


def sample_table_height(
    world: CompiledWorld, settings: TableHeight, rng: np.random.Generator
) -> dict[str, float]:
    """Sample a change of height, and return it with the resulting height and floor level."""
    scene = world.scene
    floor, top = _levels(world)
    if max(map(abs, settings.change)) > MAX_SHARE * (top - floor):
        limit = f"{MAX_SHARE * (top - floor):.3g} m"
        raise cannot_apply("table_height", f"one of {top - floor:.3g} m can change by at most {limit}")
    for link in scene.links:
        if not is_scenery(scene, link.name) and link.pose[2] < top - (top - floor) / 4:
            raise cannot_apply(
                "table_height", f"{link.entity!r} is below the work surface, and would have to move"
            )
    change = sample_uniform(rng, settings.change)
    return {"change": change, "height": round(top - floor + change, 6), "floor_z": round(floor - change, 6)}


def apply_table_height(world: CompiledWorld, change: float) -> CompiledWorld:
    """Return the world with its floor lowered by `change` metres. The MuJoCo model is modified in place."""
    scene = world.scene
    model = world.model
    floor, top = _levels(world)
    knots = floor + (top - floor) * np.array([0.25, 0.75])

    def rises(z: Array) -> Array:
        return np.asarray(np.interp(z, knots, (-change, 0)))

    shapes = list(scene.shapes)
    links = list(scene.links)
    all_geoms = initial_geom_boxes(world)
    for link in (link for link in scene.links if is_scenery(scene, link.name)):
        link_shapes = [i for i, shape in enumerate(shapes) if shape.link == link.name]
        geoms = np.flatnonzero(world.geom_links == link.id)
        boxes = Boxes.joined([initial_shape_boxes(scene, [shapes[i] for i in link_shapes]), all_geoms[geoms]])
        kinds = [*(shapes[i].kind for i in link_shapes), *(geom_kind(model, geom) for geom in geoms.tolist())]
        ends = rises(boxes.spans())
        axes = np.abs(boxes.frames[:, 2, :3]).argmax(1)
        ends[boxes.halves[np.arange(len(axes)), axes] >= 100] = 0  # An endless wall has no ends to move.
        if not ends.any():
            continue
        body = int(world.link_bodies[link.id - 1])
        lift = float(rises(np.array(link.pose[2])))
        if not _can_stretch(boxes, kinds, axes, ends):
            if scene.entity(link.entity).category in WORK_SURFACES:
                raise cannot_apply(
                    "table_height", f"the legs of {link.entity!r} are no upright boxes or cylinders"
                )
            ends[:] = lift = float(rises(boxes.spans().min()))  # Move it whole with what it stands on.
        is_top_level = body > 0 and model.body_parentid[body] == 0 and body not in model.body_parentid[1:]
        lift = lift if is_top_level else 0.0
        model.body_pos[body, 2] += lift
        links[link.id - 1] = link.changed(pose=as_pose(np.add(link.pose, (0, 0, lift, 0, 0, 0, 0))))
        moves = (ends.mean(1) - lift)[:, None] * to_matrix(link.pose)[2, :3]
        growths = (ends[:, 1] - ends[:, 0]) / 2
        for k, i in enumerate(link_shapes):
            pose = np.add(shapes[i].pose, (*moves[k], 0, 0, 0, 0))
            size = np.array(shapes[i].size)
            size[axes[k]] += growths[k]
            shapes[i] = shapes[i].changed(pose=as_pose(pose), size=as_vector(size))
        for k, geom in enumerate(geoms, len(link_shapes)):
            model.geom_pos[geom] += moves[k]
            model.geom_sameframe[geom] = 0
            if growths[k]:
                model.geom_size[geom, _SIZE_AXES[kinds[k]][axes[k]]] += growths[k]
                model.geom_aabb[geom, 3 + axes[k]] += growths[k]
                model.geom_rbound[geom] += abs(growths[k]) * (kinds[k] != "plane")
        first = model.body_bvhadr[body]  # The tree of bounds need only hold the geoms, not fit them.
        model.bvh_aabb[first : first + model.body_bvhnum[body], 3:] += 2 * abs(change)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return replace(world, scene=scene.changed(shapes=tuple(shapes), links=tuple(links)))


def _can_stretch(boxes: Boxes, kinds: list[str], axes: Array, ends: Array) -> bool:
    return all(
        low == high
        or (kind in _SIZE_AXES and _SIZE_AXES[kind][axis] is not None and abs(frame[2, axis]) > 1 - 1e-9)
        for frame, kind, axis, (low, high) in zip(boxes.frames, kinds, axes, ends, strict=True)
    )
