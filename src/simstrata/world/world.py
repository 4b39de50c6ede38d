"""A world under construction."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import mujoco
import numpy as np
from pydantic import ValidationError

from simstrata.assets.arms import ArmModel
from simstrata.assets.model import ObjectModel
from simstrata.assets.physics import add_object_physics
from simstrata.assets.spec_shapes import add_shape, set_texture
from simstrata.errors import InputError, explain, unknown
from simstrata.geometry.poses import IDENTITY, Pose
from simstrata.scene import Camera, Role, Shape, Texture
from simstrata.world.compiled import CompiledWorld
from simstrata.world.describe import Identity, describe
from simstrata.world.mechanisms import Mechanism
from simstrata.world.robots import Arm, PlacedRobot


def _manipulation_spec() -> mujoco.MjSpec:
    """Settings under which friction alone holds a grasp."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep = 0.002
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    return spec


class World:
    """Entities, lights and cameras. Whatever these methods do not offer can be added to `spec` directly."""

    def __init__(self, spec: mujoco.MjSpec | None = None, roles: Mapping[str, Role] | None = None) -> None:
        """`roles` gives top-level bodies and world geoms a role other than the one guessed for them."""
        self.spec = _manipulation_spec() if spec is None else spec
        self._identities = {name: Identity(role=role) for name, role in (roles or {}).items()}
        self._arms: dict[str, tuple[ArmModel, Pose]] = {}
        self._objects: dict[str, ObjectModel] = {}
        self._shapes: dict[str, list[Shape]] = {}
        self._cameras: list[Camera] = []
        self._mechanisms: list[Mechanism] = []
        self._welds: list[tuple[str, str]] = []
        self.details: dict[str, Any] = {}
        """Plain data on how it was drawn, for `meta.json`."""

    @classmethod
    def from_file(cls, path: str | Path, roles: Mapping[str, Role] | None = None) -> Self:
        """The world in an MJCF or URDF file."""
        try:
            return cls(mujoco.MjSpec.from_file(str(path)), roles)
        except ValueError as error:
            raise InputError(f"Cannot load {path}: {str(error).strip()}") from error

    def add_entity(
        self, name: str, role: Role, pose: Pose = IDENTITY, category: str | None = None, fixed: bool = False
    ) -> mujoco.MjsBody:
        """Add an entity and return its body, which needs geoms. An object is free to move unless `fixed`."""
        self._claim(name)
        self._identities[name] = Identity(name, role, category)
        body = self.spec.worldbody.add_body(name=name, pos=pose[:3], quat=pose[3:])
        if role == "object" and not fixed:
            body.add_freejoint()
        return body

    def add_arm(self, name: str, arm: ArmModel, pose: Pose) -> None:
        """Bolt an arm down at `pose`. Its camera is `wrist`, or for a further arm `<name>_wrist`."""
        self._claim(name)
        camera = {
            "name": f"{name}_wrist" if self._arms else "wrist",
            "link": f"{name}/{arm.wrist_camera.link}",
        }
        self.add_camera(arm.wrist_camera.changed(**camera))
        self._arms[name] = (arm, pose)

    def add_object(self, name: str, model: ObjectModel, pose: Pose, fixed: bool = False) -> mujoco.MjsBody:
        """Add an object and return its body. `model.upright.at(point, yaw)` stands it on a surface.

        A fixed object still collides and still has the role `object`.
        """
        self._claim(name)
        self._identities[name], self._objects[name] = Identity(name, "object", model.category), model
        body = self.spec.worldbody.add_body(name=name, pos=pose[:3], quat=pose[3:])
        if not fixed:
            body.add_freejoint()
        add_object_physics(self.spec, body, model)
        self.add_shapes(name, model.shapes)
        return body

    def add_shapes(self, entity: str, shapes: Iterable[Shape]) -> None:
        """Give an entity or object that was added here things that are only drawn, whatever their `link`.

        MuJoCo never sees them, so unlike geoms they add nothing to the time that compiling takes.
        """
        bodies = [name for name, identity in self._identities.items() if identity.name]
        if entity not in bodies:
            raise unknown("entity", entity, bodies)
        self._shapes.setdefault(entity, []).extend(s.changed(link=f"{entity}/{entity}") for s in shapes)

    @property
    def arms(self) -> dict[str, ArmModel]:
        return {name: arm for name, (arm, _) in self._arms.items()}

    def add_mechanism(self, mechanism: Mechanism) -> None:
        self._mechanisms.append(mechanism)

    def allow_weld(self, first: str, second: str) -> None:
        """Let a mechanism weld two bodies together."""
        self._welds.append((first, second))

    def add_camera(self, camera: Camera) -> None:
        self._cameras.append(camera)

    def remove_camera(self, name: str) -> None:
        """Take out a camera that was added here, if there is one of that name."""
        self._cameras = [camera for camera in self._cameras if camera.name != name]

    def add_material(
        self,
        color: Sequence[float] = (1.0, 1.0, 1.0),
        texture: Texture | None = None,
        tile: float | None = None,
        **fields: Any,
    ) -> str:
        """Add a material and return its name.

        The texture repeats every `tile` metres, or by default covers each face once. `fields` are MuJoCo's
        attributes, such as `roughness`, `metallic` and `emission`.
        """
        material = self.spec.add_material(
            name=f"material_{len(self.spec.materials)}", rgba=(*color, 1.0), **fields
        )
        if texture is not None:
            set_texture(self.spec, material, texture)
            if tile is not None:
                material.texuniform, material.texrepeat = True, (2 / tile, 2 / tile)
        return str(material.name)

    def full_spec(self) -> mujoco.MjSpec:
        """The whole world as plain MuJoCo, with the visual shapes that `compile` keeps out of physics."""
        return self._assemble(whole=True)

    def compile(self) -> CompiledWorld:
        try:
            model = self._assemble(whole=False).compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot compile the world: {str(error).strip()}") from error
        data, identities = mujoco.MjData(model), dict(self._identities)
        for name, (arm, _) in self._arms.items():
            opening = np.full(len(arm.finger_joints), arm.max_opening / arm.finger_gain)
            for joint, position in zip((*arm.joints, *arm.finger_joints), (*arm.home, *opening), strict=True):
                data.joint(f"{name}/{joint}").qpos = position
            identities[f"{name}/{arm.prefab.spec.bodies[1].name}"] = Identity(name, "robot", "arm")
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        try:
            found = describe(model, data, identities)
        except ValidationError as error:
            raise InputError(f"The model cannot be described as a scene: {explain(error)}") from error

        robots: dict[str, PlacedRobot] = {
            n: Arm(n, arm, model, found.scene) for n, (arm, _) in self._arms.items()
        }
        visuals = tuple(
            shape.changed(link=f"{name}/{shape.link}")
            for name, (arm, _) in self._arms.items()
            for shape in arm.prefab.shapes
        )
        visuals += tuple(shape for shapes in self._shapes.values() for shape in shapes)
        additions = {
            "shapes": visuals + found.scene.shapes,
            "cameras": found.scene.cameras + tuple(self._cameras),
            "robots": tuple(robot.description for robot in robots.values()),
        }
        scene = found.scene.changed(**additions)
        sources = {name: arm.source for name, (arm, _) in self._arms.items()}
        sources |= {name: item.source for name, item in self._objects.items()}
        return CompiledWorld(
            model,
            scene,
            data.qpos.copy(),
            robots,
            found.link_bodies,
            found.geom_links,
            found.joints,
            sources,
            dict(self._objects),
            tuple(self._mechanisms),
            {(scene.link(a).name, scene.link(b).name): model.equality(f"{a}+{b}").id for a, b in self._welds},
            dict(self.details),
            model.body_mass.copy(),
        )

    def _claim(self, name: str) -> None:
        if not name or "/" in name or name in ("robot", "object", "background"):
            raise InputError(f"An entity cannot be named {name!r}: a name has no '/' and is not a role.")
        if name in self._arms or name in self._identities:
            raise InputError(f"The world already has an entity named {name!r}.")

    def _assemble(self, whole: bool) -> mujoco.MjSpec:
        spec = self.spec.copy()
        for name, shapes in self._shapes.items() if whole else ():
            for shape in shapes:
                add_shape(spec, spec.body(name), shape)
        for name, (arm, pose) in self._arms.items():
            child = arm.prefab.load() if whole else arm.prefab.spec.copy()
            spec.attach(child, prefix=f"{name}/", frame=spec.worldbody.add_frame(pos=pose[:3], quat=pose[3:]))
        for first, second in self._welds:
            weld = spec.add_equality(name=f"{first}+{second}", name1=first, name2=second, active=False)
            weld.type, weld.objtype, weld.solref = (
                mujoco.mjtEq.mjEQ_WELD,
                mujoco.mjtObj.mjOBJ_BODY,
                (0.005, 1),
            )
            weld.solimp, weld.data[10] = (0.99, 0.999, 0.001, 0.5, 2), 1  # The weight of rotation.
        return spec
