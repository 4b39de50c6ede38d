"""Converts an engine's state and contacts to the conventions of recorded rows."""

import mujoco
import numpy as np

from simstrata.episodes.recording import CONTACT, STEP_CONTACT, Row, StepContacts
from simstrata.geometry.poses import Array
from simstrata.world import CompiledWorld
from simstrata.world.mujoco_scene import SceneMapping

_LINEAR_FIRST = np.array([3, 4, 5, 0, 1, 2])
_CROSS = np.array([(1, 2, 0, 2, 0, 1), (2, 0, 1, 1, 2, 0)])
_CONTACT_ORDER = {"object": 0, "robot": 1, "background": 2}
NORMAL_GRID = 128
"""A contact patch's normal is rounded to multiples of one over this, which is within half a degree."""


def cross(a: Array, b: Array) -> Array:
    """Return the cross products of vectors (n, 3), much faster than `np.cross`."""
    products: Array = a.take(_CROSS[0], 1) * b.take(_CROSS[1], 1)
    return np.subtract(products[:, :3], products[:, 3:])


class RowBuilder:
    """Builds rows and contact records for one compiled world, or for a user's model."""

    def __init__(self, world: CompiledWorld | SceneMapping) -> None:
        model = world.model
        scene = world.scene
        self._world = world
        self._moving = np.array([link.id - 1 for link in scene.moving_links], dtype=np.intp)
        self._bodies = world.link_bodies[self._moving]
        self._roots = model.body_rootid[self._bodies]
        self._qpos = model.jnt_qposadr[world.joints]
        self._qvel = model.jnt_dofadr[world.joints]
        ranks = [_CONTACT_ORDER[scene.entity(link.entity).role] << 16 | link.id for link in scene.links]
        self._ranks = np.array([0, *ranks])

    def follow_joints(self, data: mujoco.MjData) -> None:
        """Update the bodies' poses and velocities in `data` from its `qpos` and `qvel`."""
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(self._world.model, data)

    def row(self, data: mujoco.MjData, contacts: Array, state: Array, fault: str | None) -> Row:
        """Build a row from `data`, whose poses and velocities must be up to date."""
        poses = self._world.link_poses(data)
        motion = data.cvel.take(self._bodies, 0).take(_LINEAR_FIRST, 1)
        arms = poses.take(self._moving, 0)[:, :3] - data.subtree_com.take(self._roots, 0)
        motion[:, :3] += cross(motion[:, 3:], arms)
        velocities = np.zeros((len(poses), 6))
        velocities[self._moving] = motion
        joints = data.qpos[self._qpos], data.qvel[self._qvel]
        return Row(data.time, poses, velocities, *joints, contacts, state, fault)

    def contacts(self, first: Array, second: Array, positions: Array, normals: Array, forces: Array) -> Array:
        """Build contact records from link ids, normals from first to second, and forces on the second."""
        contacts = np.zeros(len(first), dtype=CONTACT)
        sign = self._set_links(contacts, first, second)
        contacts["position"] = positions
        contacts["normal"] = sign * normals
        contacts["force"] = sign * forces
        return contacts

    def steps(self, count: int, steps: Array, links: Array, normals: Array, forces: Array) -> StepContacts:
        """Merge the contact points of `count` steps into patches.

        Each point has its step, its two `links`, and a normal and a force as for `contacts`. Neighbours in
        the list merge if they differ in nothing but their force.
        """
        if not len(steps):
            return StepContacts(count, np.zeros(0, STEP_CONTACT))
        keys = np.empty((6, len(steps)))
        keys[0] = steps
        keys[1:3] = links.T
        np.rint(normals.T * NORMAL_GRID, out=keys[3:])
        is_first = np.ones(len(steps), dtype=bool)
        np.any(keys[:, 1:] != keys[:, :-1], axis=0, out=is_first[1:])
        starts = is_first.nonzero()[0]
        patches = np.zeros(len(starts), STEP_CONTACT)
        sign = self._set_links(patches, *links.take(starts, 0).T)
        patches["step"] = steps[starts]
        patches["normal"] = keys[3:].take(starts, 1).T * (sign / NORMAL_GRID)
        patches["force"] = np.add.reduceat(forces, starts) * sign
        return StepContacts(count, patches)

    def _set_links(self, records: Array, first: Array, second: Array) -> Array:
        """Set each contact's `link_a` and `link_b` by rank. Return the sign (n, 1) for its vectors."""
        second_is_a = self._ranks[second] < self._ranks[first]
        records["link_a"] = np.where(second_is_a, second, first)
        records["link_b"] = np.where(second_is_a, first, second)
        return np.where(second_is_a, 1.0, -1.0)[:, None]
