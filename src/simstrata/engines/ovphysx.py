"""The backend for NVIDIA's PhysX runtime. It steps the physics layer that `export --format usd` writes."""

from typing import Any

import numpy as np

from simstrata.engines.ovphysx_runtime import AttachedStage
from simstrata.engines.physx import CONTACT_TOLERANCE, ContactPoints, JointSpaceState, PhysxEngine
from simstrata.geometry.poses import Array
from simstrata.world.compiled import Weld
from simstrata.world.usd.hierarchy import PrimHierarchy
from simstrata.world.usd.physics import PhysicsLayer

_W_LAST = [0, 1, 2, 4, 5, 6, 3]
_W_FIRST = [0, 1, 2, 6, 3, 4, 5]


class OvphysxEngine(PhysxEngine):
    """An engine that writes the world as a USD stage and simulates it with ovphysx."""

    packages = ("ovphysx",)
    _stage: AttachedStage | None = None

    def _build(self) -> None:
        scene = self._world.scene
        rigid = self._rigid
        hierarchy = PrimHierarchy(scene, self._world.link_poses(self._data))
        layer = PhysicsLayer(hierarchy, rigid, self._coordinates().positions.tolist(), self._dt)
        for number, weld in enumerate(self._welds):
            layer.add_weld(
                number, scene.link(weld.first).id, scene.link(weld.second).id, weld.first_from_second
            )
        if self._stage:
            self._stage.close()
        self._stage = stage = AttachedStage(layer.stage.GetRootLayer().ExportToString())
        places = {layer.joints[axis.joint]: index for index, axis in enumerate(rigid.axes)}
        self._roots: list[tuple[Any, Any]] = []
        self._joints: list[tuple[Array, list[Any]]] = []
        for tree, paths in zip(rigid.trees, layer.bodies, strict=True):
            kind = "ARTICULATION_ROOT" if paths[1:] else "RIGID_BODY"
            if tree.free_joint is not None:
                self._roots.append(
                    (stage.tensor(paths[0], f"{kind}_POSE"), stage.tensor(paths[0], f"{kind}_VELOCITY"))
                )
            if joint_paths := [layer.joints[body.axis.joint] for body in tree.bodies if body.axis]:
                kinds = ("POSITION", "VELOCITY", "POSITION_TARGET", "VELOCITY_TARGET")
                tensors = [stage.tensor(paths[0], f"ARTICULATION_DOF_{kind}") for kind in kinds]
                by_name = {path.rpartition("/")[2]: places[path] for path in joint_paths}
                self._joints.append((np.array([by_name[name] for name in tensors[0].joints]), tensors))
        self._by_speed = np.array([bool(axis.drive and not axis.drive.stiffness) for axis in rigid.axes])
        moving = [link for link in rigid.colliders if self._moves[link]]
        bodies = {
            body.link: hierarchy.links[body.link] for body in rigid.bodies if body.link in rigid.colliders
        }
        actors = {bodies[link]: link for link in moving} | {path: link for link, path in bodies.items()}
        actors |= {
            path: collider.link for path, collider in layer.colliders.items() if collider.link not in bodies
        }
        self._links = np.array([*actors.values()], dtype=np.intp)
        self._sensors = len(moving)
        stage.watch_contacts(list(actors), len(moving))

    def _write(self, coordinates: JointSpaceState) -> None:
        for (pose, velocity), root in zip(self._roots, coordinates.roots, strict=True):
            pose.write(root[_W_LAST])
            velocity.write(root[7:])
        for places, (positions, speeds, *_) in self._joints:
            positions.write(coordinates.positions[places])
            speeds.write(coordinates.speeds[places])

    def _read(self) -> JointSpaceState:
        roots = np.empty((len(self._roots), 13))
        joints = np.empty((2, len(self._by_speed)))
        for (pose, velocity), root in zip(self._roots, roots, strict=True):
            root[:7] = pose.read()[_W_FIRST]
            root[7:] = velocity.read()
        for places, (positions, speeds, *_) in self._joints:
            joints[0, places] = positions.read()
            joints[1, places] = speeds.read()
        return JointSpaceState(roots, *joints)

    def _run(self, targets: Array, steps: int) -> None:
        assert self._stage
        for places, (*_, positions, speeds) in self._joints:
            positions.write(np.where(self._by_speed, 0, targets)[places])
            speeds.write(np.where(self._by_speed, targets, 0)[places])
        self._stage.step(self._dt, steps)

    def _set_welds(self, welds: list[Weld]) -> None:
        self._build()
        self._write(self._coordinates())

    def _take_contact_points(self) -> ContactPoints:
        """Return the logged contacts, with each actor pair's friction split among its points by pressure."""
        assert self._stage
        steps, actors, positions, normals, signed, gaps, friction = self._stage.take_contacts()
        second, first = actors.T  # Two sensors both report a point that is between them.
        kept = (first > second) & ((signed != 0) | (gaps < CONTACT_TOLERANCE))
        steps, first, second, positions, normals, signed, friction = (
            v[kept] for v in (steps, first, second, positions, normals, signed, friction)
        )
        normals = normals * np.copysign(1, signed)[:, None]
        pressures = np.abs(signed)
        pairs = np.unique((steps * len(self._links) + first) * self._sensors + second, return_inverse=True)[1]
        shares = pressures / np.maximum(np.bincount(pairs, pressures)[pairs], 1e-30)
        forces = normals * pressures[:, None] + friction * shares[:, None]
        return ContactPoints(steps, self._links[np.column_stack([first, second])], positions, normals, forces)
