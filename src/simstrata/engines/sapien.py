"""PhysX through SAPIEN, with no renderer."""

import math

import numpy as np

from simstrata.engines.friction import recover_friction
from simstrata.engines.physx import TOUCHING, Coordinates, PhysxEngine, Touches
from simstrata.engines.rows import cross
from simstrata.engines.sapien_scene import SapienScene, filter_bits, is_leashed
from simstrata.geometry.poses import Array, to_matrix
from simstrata.world import CompiledWorld
from simstrata.world.mechanisms import Weld
from simstrata.world.rigid import rigid_world

CREEP = 0.02
"""The speed under which a driven joint's dry friction fades, in radians or metres a second."""


class SapienEngine(PhysxEngine):
    packages = ("sapien",)

    @classmethod
    def lacks(cls, world: CompiledWorld) -> list[str]:
        lacking = super().lacks(world)
        if (
            not lacking
            and max((bits for bits, _ in filter_bits(rigid_world(world)).values()), default=0) >> 32
        ):
            return ["more than 32 groups of links that pass through each other"]
        return lacking

    def _build(self) -> None:
        self._scene = scene = SapienScene(self._rigid, self._world.link_poses(self._data), self._dt)
        axes, bodies = self._rigid.axes, self._rigid.bodies
        place = {axis.joint: index for index, axis in enumerate(axes)}
        self._leashed = [
            (
                i,
                place[axis.joint if axis.twin is None else axis.twin],
                axis.drive.force / axis.drive.stiffness,
            )
            for i, axis in enumerate(axes)
            if axis.drive and is_leashed(axis)
        ]
        self._setters = [
            (i, joint.set_drive_target if axis.drive.stiffness else joint.set_drive_velocity_target)
            for i, (axis, joint) in enumerate(zip(axes, scene.joints, strict=True))
            if axis.drive and not is_leashed(axis)
        ]
        # A joint's damping is added to its drive's, where it would pull towards a speed servo's target.
        self._shares = np.array(
            [
                a.drive.damping / (a.drive.damping + a.damping)
                if a.drive and a.damping and not a.drive.stiffness
                else 1.0
                for a in axes
            ]
        )
        self._brakes = [(i, axis) for i, axis in enumerate(axes) if axis.friction and not axis.drive]
        self._dry = np.array([axis.friction if axis.drive else 0.0 for axis in axes])
        self._place = np.full(len(self._moves), -1)
        self._place[[body.link for body in bodies]] = range(len(bodies))
        self._place[~self._moves] = -1
        self._masses = np.array([[body.mass] for body in bodies])
        self._weights = np.outer([body.mass * (not body.weightless) for body in bodies], self._rigid.gravity)
        self._inertias = np.array([body.inertia for body in bodies])
        self._frames = to_matrix([(body.centre, body.in_child) for body in bodies]) if bodies else np.zeros(0)
        firsts = np.cumsum([0, *(len(tree.bodies) for tree in self._rigid.trees)])
        trees = zip(firsts, self._rigid.trees, strict=False)
        self._parents = np.array([b.parent + first * (b.parent >= 0) for first, t in trees for b in t.bodies])

    def _write(self, coordinates: Coordinates) -> None:
        self._scene.write(*coordinates)

    def _read(self) -> Coordinates:
        return Coordinates(self._scene.roots(), self._scene.positions(), self._scene.speeds())

    def _hold(self, welds: list[Weld]) -> None:
        link = self._world.scene.link
        self._scene.hold({(link(w.first).id, link(w.second).id): w.first_from_second for w in welds})

    def _run(self, targets: Array, steps: int) -> None:
        scene, aims, is_dry = self._scene, (targets * self._shares).tolist(), bool(self._dry.any())
        for index, aim_at in self._setters:
            aim_at(aims[index])
        for left in range(steps, 0, -1):
            if self._leashed or self._brakes or is_dry:
                self._resist(aims, is_dry)
            if left == 1:
                self._before = scene.poses(), scene.velocities()
            scene.system.step()

    def _resist(self, aims: list[float], is_dry: bool) -> None:
        """SAPIEN's joints have a drive, but no damping or dry friction of their own."""
        scene = self._scene
        positions, speeds = scene.positions().tolist(), scene.speeds()
        for index, twin, reach in self._leashed:
            # A target that stays within reach limits the spring's force, and not the damper's. Measuring from
            # the middle of two fingers couples them.
            middle = (positions[index] + positions[twin]) / 2
            ahead = middle + self._dt * float(speeds[index] + speeds[twin]) / 2
            scene.joints[index].set_drive_target(min(max(aims[index], ahead - reach), ahead + reach))
        for index, axis in self._brakes:
            scene.joints[index].set_drive_properties(
                0, 1e6, axis.friction + axis.damping * abs(speeds[index])
            )
        if is_dry:
            scene.push(-self._dry * np.clip(speeds / CREEP, -1, 1))

    def _touches(self) -> Touches:
        links, found = self._scene.links, []
        for contact in self._scene.system.get_contacts():
            first, second = contact.bodies
            for point in contact.points:
                if (pressure := math.hypot(*point.impulse.tolist())) or point.separation < TOUCHING:
                    where = (*point.position.tolist(), *point.normal.tolist())
                    found.append((links[second], links[first], *where, pressure / self._dt))
        table = np.reshape(found, (-1, 9))
        pairs, positions, normals = table[:, :2].astype(np.intp), table[:, 2:5], table[:, 5:8]
        forces, pressed = normals * table[:, 8:], table[:, 8] > 0
        if pressed.any():
            forces[pressed] += self._friction(
                pairs[pressed], *(v[pressed] for v in (positions, normals, table[:, 8]))
            )
        return Touches(pairs, positions, normals, forces)

    def _friction(self, pairs: Array, positions: Array, normals: Array, pressures: Array) -> Array:
        places = self._place[pairs]
        known = np.setdiff1d(places, [-1, *self._place[self._scene.welded]])
        if not len(known):
            return np.zeros_like(positions)
        order = np.full(len(self._masses) + 1, -1)
        order[known] = range(len(known))
        centres, wrenches = self._contact_wrenches()
        return recover_friction(order[places], positions, normals, pressures, centres[known], wrenches[known])

    def _contact_wrenches(self) -> tuple[Array, Array]:
        """Each body's centre, and what its change of momentum owes to neither gravity nor its joints."""
        scene, (poses, before), after = self._scene, self._before, self._scene.velocities()
        change = (after - before) / self._dt
        frames = to_matrix(poses)[:, None] @ self._frames
        (centres, anchors), (axes, joints) = (
            frames[:, :, :3, 3].swapaxes(0, 1),
            frames[:, :, :3, :3].swapaxes(0, 1),
        )
        inertias = (axes * self._inertias[:, None]) @ axes.swapaxes(1, 2)
        turning, momentum = np.einsum("nij,knj->kni", inertias, [change[:, 1], after[:, 1]])
        wrenches = np.hstack(
            [self._masses * change[:, 0] - self._weights, turning + cross(after[:, 1], momentum)]
        )
        children = np.flatnonzero(self._parents >= 0)
        if len(children):
            force, torque = np.einsum("nij,nkj->kni", joints[children], scene.joint_wrenches()[children])
            for sign, ends in ((-1, children), (1, self._parents[children])):
                moved = torque + cross(anchors[children] - centres[ends], force)
                np.add.at(wrenches, ends, sign * np.hstack([force, moved]))
        return centres, wrenches
