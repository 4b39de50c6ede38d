"""Converts a USD robot's rigid bodies and joints to a MuJoCo spec, in metres with z up."""

import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from pxr import UsdGeom, UsdPhysics

from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.assets.mjcf.visuals import add_shape
from simstrata.geometry.poses import Array, from_matrix, invert, to_matrix
from simstrata.scene import Material
from simstrata.utils.errors import InputError
from simstrata.world.sites.scene_files import Z_UP
from simstrata.world.usd.prims import TIME, ShapeReader, descendants, is_rendered, open_usd_stage, rigid_part
from simstrata.world.usd.sites import collides

_JOINTS = {
    "PhysicsRevoluteJoint": mujoco.mjtJoint.mjJNT_HINGE,
    "PhysicsPrismaticJoint": mujoco.mjtJoint.mjJNT_SLIDE,
}


def read_usd_robot(path: Path) -> mujoco.MjSpec:
    """Read a robot from a stage. Joints are at 0 in the authored pose, and the root has the stage's axes."""
    with open_usd_stage(path) as stage:
        return _Converter(path, stage).spec


def _mass_property(prim: Any, name: str) -> Any:
    return prim.GetAttribute(f"physics:{name}").Get(TIME) if prim.HasAPI(UsdPhysics.MassAPI) else None


class _Converter:
    def __init__(self, path: Path, stage: Any) -> None:
        self._reader = ShapeReader(path)
        self._metres = UsdGeom.GetStageMetersPerUnit(stage)
        self._kilograms = UsdPhysics.GetStageKilogramsPerUnit(stage)
        self._ours = np.eye(4)
        self._ours[:3, :3] = self._metres * Z_UP.get(UsdGeom.GetStageUpAxis(stage).lower(), np.eye(3))
        prims = list(descendants(stage.GetPseudoRoot()))
        self._bodies = {prim.GetPath(): prim for prim in prims if prim.HasAPI(UsdPhysics.RigidBodyAPI)}
        joints = [(prim, self._ends(prim)) for prim in prims if prim.IsA(UsdPhysics.Joint)]
        self._joints = [(prim, ends) for prim, ends in joints if None not in ends]
        if not self._bodies:
            raise InputError(f"{path} has no rigid bodies. A robot's links need PhysicsRigidBodyAPI.")
        self.spec = mujoco.MjSpec()
        self.spec.compiler.degree = False
        self.spec.compiler.balanceinertia = True
        self.spec.compiler.boundmass = 1e-4
        self.spec.compiler.boundinertia = 1e-8
        children = {ends[1] for _, ends in self._joints}
        self._added = set[Any]()
        self._authored: list[tuple[mujoco.MjsBody, dict[str, Any]]] = []
        root = next((body for body in self._bodies if body not in children), next(iter(self._bodies)))
        self._add(root, self.spec.worldbody, None)
        for loose in self._bodies.keys() - self._added:
            raise InputError(f"{path} holds more than one robot: no joint leads from {root} to {loose}.")
        self._apply_authored_inertias()
        self._reader.report()

    def _body_of(self, path: Any) -> Any:
        return next((above for above in reversed(path.GetPrefixes()) if above in self._bodies), None)

    def _ends(self, prim: Any) -> list[Any]:
        targets = (prim.GetRelationship(f"physics:body{end}").GetTargets() for end in (0, 1))
        return [self._body_of(paths[0]) if paths else None for paths in targets]

    def _world_from(self, prim: Any) -> Array:
        matrix: Array = self._ours @ self._reader.world_from(prim)
        return matrix

    def _add(
        self, path: Any, parent: mujoco.MjsBody, world_from_parent: Array | None
    ) -> tuple[mujoco.MjsBody, Array]:
        prim = self._bodies[path]
        frame = rigid_part(self._world_from(self._bodies[path]))
        if world_from_parent is None:
            frame[:3, :3] = np.eye(3)
        pose = from_matrix(invert(frame if world_from_parent is None else world_from_parent) @ frame)
        body = parent.add_body(name=self._unused(prim.GetName(), self.spec.body), pos=pose[:3], quat=pose[3:])
        self._added.add(path)
        self._add_parts(prim, body, invert(frame))
        for joint, ends in self._joints:
            if path in ends and (other := ends[ends[0] == path]) not in self._added:
                self._add_joint(joint, ends.index(other), *self._add(other, body, frame))
        return body, invert(frame)

    def _add_parts(self, prim: Any, body: mujoco.MjsBody, body_from_world: Array) -> None:
        for part in (part for part in descendants(prim) if self._body_of(part.GetPath()) == prim.GetPath()):
            matrix = body_from_world @ self._world_from(part)
            if part.IsA(UsdGeom.Camera):
                lens = UsdGeom.Camera(part).GetCamera(TIME)
                pose = from_matrix(rigid_part(matrix))
                fovy = math.degrees(2 * math.atan(lens.verticalAperture / 2 / lens.focalLength))
                body.add_camera(
                    name=self._unused(part.GetName(), self.spec.camera),
                    pos=pose[:3],
                    quat=pose[3:],
                    fovy=fovy,
                )
            elif any(word in part.GetTypeName().lower() for word in ("imu", "lidar")):
                pose = from_matrix(rigid_part(matrix))
                name = f"{part.GetName()}_{part.GetTypeName().lower()}"
                body.add_site(name=self._unused(name, self.spec.site), pos=pose[:3], quat=pose[3:], group=4)
            for shape in self._reader.shapes(part, matrix) if part.IsA(UsdGeom.Gprim) else ():
                if is_rendered(part):
                    add_shape(self.spec, body, shape)
                if collides(part):
                    add_shape(self.spec, body, shape.changed(material=Material()))
                    solid = body.geoms[-1]
                    solid.contype = 1
                    solid.conaffinity = 1
                    solid.group = COLLISION_GROUP
                    solid.mass = self._authored_mass(part) or math.nan
                    solid.density = self._density(part) or self._density(prim) or solid.density
        if authored := self._inertial(prim, body_from_world @ self._world_from(prim)):
            self._authored.append((body, authored))

    def _authored_mass(self, prim: Any) -> float:
        """Return a prim's mass in kilograms, or 0 if it has none."""
        return max(_mass_property(prim, "mass") or 0.0, 0.0) * float(self._kilograms)

    def _density(self, prim: Any) -> float:
        """Return a prim's density in kg/m³, or 0 if it has none."""
        return max(_mass_property(prim, "density") or 0.0, 0.0) * float(self._kilograms / self._metres**3)

    def _inertial(self, prim: Any, body_from_prim: Array) -> dict[str, Any]:
        """Return what a rigid body's MassAPI gives, as fields of a MuJoCo body."""
        fields: dict[str, Any] = {}
        if mass := self._authored_mass(prim):
            fields["mass"] = mass
        centre = _mass_property(prim, "centerOfMass")
        if centre is not None and np.isfinite(centre).all():
            fields["ipos"] = body_from_prim[:3] @ (*centre, 1)
        moments = _mass_property(prim, "diagonalInertia")
        if moments is not None and max(moments) > 0:
            axes = _mass_property(prim, "principalAxes").GetNormalized()  # Unset, it is 0 and becomes 1.
            fields["inertia"] = np.array(moments) * self._kilograms * self._metres**2
            fields["iquat"] = from_matrix(
                rigid_part(body_from_prim) @ to_matrix([0, 0, 0, axes.real, *axes.imaginary])
            )[3:]
        return fields

    def _apply_authored_inertias(self) -> None:
        """Give bodies their authored mass properties, and take the others from their colliders."""
        if not self._authored:
            return
        model = self.spec.copy().compile()
        for body, fields in self._authored:
            computed = model.body(body.name)
            is_solid = any(geom.contype for geom in body.geoms)
            body.explicitinertial = True
            body.mass = fields.get("mass", computed.mass[0])
            body.ipos = fields.get("ipos", computed.ipos if is_solid else np.zeros(3))
            body.iquat = fields.get("iquat", computed.iquat)
            per_kilogram = computed.inertia / computed.mass[0] if is_solid else np.full(3, 1e-3)
            body.inertia = fields.get("inertia", body.mass * per_kilogram)

    def _add_joint(self, prim: Any, end: int, body: mujoco.MjsBody, body_from_world: Array) -> None:
        if (kind := prim.GetTypeName()) == "PhysicsFixedJoint":
            return
        target = prim.GetStage().GetPrimAtPath(prim.GetRelationship(f"physics:body{end}").GetTargets()[0])
        local, rotation = (
            prim.GetAttribute(f"physics:{name}{end}").Get() for name in ("localPos", "localRot")
        )
        frame = rigid_part(
            body_from_world
            @ self._world_from(target)
            @ to_matrix([*local, rotation.real, *rotation.imaginary])
        )
        joint = body.add_joint(name=self._unused(prim.GetName(), self.spec.joint), pos=frame[:3, 3])
        if kind == "PhysicsSphericalJoint":
            joint.type = mujoco.mjtJoint.mjJNT_BALL
            return
        if kind not in _JOINTS:
            raise InputError(f"The joint {prim.GetPath()} is not fixed, revolute, prismatic or spherical.")
        axis = frame[:3, "XYZ".index(prim.GetAttribute("physics:axis").Get())]
        joint.type = _JOINTS[kind]
        joint.axis = axis if end else -axis
        limits = np.array([prim.GetAttribute(f"physics:{side}Limit").Get() for side in ("lower", "upper")])
        if np.isfinite(limits).all() and limits[0] < limits[1]:
            joint.range = limits * (math.pi / 180 if kind == "PhysicsRevoluteJoint" else self._metres)

    @staticmethod
    def _unused(name: str, find: Any) -> str:
        while find(name) is not None:
            name += "_"
        return name
