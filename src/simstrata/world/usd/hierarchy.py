"""The prim hierarchy that all layers of a stage share: a prim for each entity and link."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pxr import Gf, Tf, Usd, UsdGeom

from simstrata.geometry.poses import Array, from_matrix, invert, to_matrix
from simstrata.scene import Scene

WORLD = "/World"
ENTITIES = "/World/Scene"
JOINTS = "joints"
"""The scope, beside an entity's links, that holds its joints."""


def new_stage() -> Any:
    """Return an in-memory stage in metres with z up, whose default prim is `WORLD`."""
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    UsdGeom.SetStageUpAxis(stage, "Z")
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, WORLD).GetPrim())
    return stage


def set_pose(prim: Any, pose: Sequence[float] | Array) -> None:
    """Add translate and orient operations for a pose to a prim."""
    prim.AddTranslateOp().Set(Gf.Vec3d(*pose[:3]))
    prim.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(*pose[3:]))


class PrimPathAllocator:
    """Allocates unique, valid prim paths for arbitrary names."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, parent: str, name: str) -> str:
        """Return an unused path under `parent`, adding a number to the name if needed."""
        path = stem = f"{parent}/{Tf.MakeValidIdentifier(f'_{name}' if name[:1].isdigit() else name)}"
        count = 1
        while path in self._taken:
            count += 1
            path = f"{stem}_{count}"
        self._taken.add(path)
        return path


class PrimHierarchy:
    """The prim paths of a scene's entities and links.

    An entity's prim has the pose of its root link, and all its links are direct children of it.
    """

    def __init__(self, scene: Scene, link_poses: Array) -> None:
        self.scene = scene
        self.link_poses = link_poses
        names = PrimPathAllocator()
        self.entities = {entity.name: names.new(ENTITIES, entity.name) for entity in scene.entities}
        for path in self.entities.values():
            names.new(path, JOINTS)
        self.links = {
            link.id: names.new(self.entities[link.entity], link.name.partition("/")[2])
            for link in scene.links
        }
        self.roots = np.array([scene.link(link.entity).id - 1 for link in scene.links], dtype=np.intp)

    def relative(self, link_poses: Array) -> Array:
        """Convert link poses (..., links, 7) from the world frame to their entities' frames."""
        frames = to_matrix(link_poses)
        return from_matrix(invert(frames[..., self.roots, :, :]) @ frames)

    def stage(self, links: Iterable[int]) -> Any:
        """Return a new stage with prims for these link ids and their entities."""
        stage = new_stage()
        relative = self.relative(self.link_poses)
        UsdGeom.Scope.Define(stage, ENTITIES)
        for link in sorted(set(links)):
            entity = self.entities[self.scene.links[link - 1].entity]
            if not stage.GetPrimAtPath(entity):
                set_pose(UsdGeom.Xform.Define(stage, entity), self.link_poses[self.roots[link - 1]])
            set_pose(UsdGeom.Xform.Define(stage, self.links[link]), relative[link - 1])
        return stage
