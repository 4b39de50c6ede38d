"""Bounding boxes of a compiled world's geoms."""

import mujoco
import numpy as np

from simstrata.geometry.poses import to_matrix
from simstrata.tasks.randomising.boxes import ENDLESS, Boxes
from simstrata.world import CompiledWorld


def geom_boxes(world: CompiledWorld) -> Boxes:
    """Return every geom's bounding box, in the frame of its body."""
    model = world.model
    frames = to_matrix(np.column_stack([model.geom_pos, model.geom_quat]))
    centres = model.geom_aabb[:, :3].copy()
    halves = model.geom_aabb[:, 3:].copy()
    planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    centres[planes] = 0
    halves[planes] = np.where(model.geom_size[planes] > 0, model.geom_size[planes], ENDLESS) * (1, 1, 0)
    frames[:, :3, 3] += np.einsum("nij,nj->ni", frames[:, :3, :3], centres)
    return Boxes(frames, halves)


def initial_geom_boxes(world: CompiledWorld) -> Boxes:
    """Return every geom's bounding box in the world frame, at the initial poses."""
    return geom_boxes(world).transformed(to_matrix(world.scene.link_poses()[world.geom_links - 1]))
