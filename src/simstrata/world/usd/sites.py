"""Reads a USD stage as the pieces of a site."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics

from simstrata.geometry.poses import Array, as_pose, from_matrix, invert
from simstrata.scene import Shape
from simstrata.world.sites import Piece
from simstrata.world.usd.prims import TIME, ShapeReader, descendants, is_rendered, open_usd_stage, rigid_part


def read_usd_scene(path: Path, without: str | None = None) -> tuple[list[Piece], float, str]:
    """Return a stage's pieces in its own units and axes, its metres per unit, and its up axis.

    A piece is the nearest prim above a shape that has a semantic class, or is a component or an instance. If
    any prim has a collider, only such prims are solid. The prim `without` is left out.
    """
    with open_usd_stage(path, without) as stage:
        reader = ShapeReader(path)
        found = dict[Any, tuple[Any, Array, list[Shape], list[Shape]]]()
        for key, owner, frame, prim, matrix in _geometry(stage.GetPseudoRoot(), reader):
            drawn = is_rendered(prim)
            solid = collides(prim)
            if drawn or solid:
                _, rigid, shapes, solids = found.setdefault(key, (owner, rigid_part(frame), [], []))
                made = reader.shapes(prim, invert(rigid) @ matrix)
                shapes += made * drawn
                solids += made * solid
        reader.report()
        has_colliders = any(solids for *_, solids in found.values())
        pieces = [
            Piece(
                o.GetName(),
                _label(o),
                tuple(shapes),
                tuple(solids if has_colliders else shapes),
                as_pose(from_matrix(f)),
            )
            for o, f, shapes, solids in found.values()
            if shapes or solids
        ]
        return pieces, UsdGeom.GetStageMetersPerUnit(stage), UsdGeom.GetStageUpAxis(stage).lower()


def _geometry(root: Any, reader: ShapeReader) -> Iterator[tuple[Any, Any, Array, Any, Array]]:
    """Yield (piece key, piece prim, piece transform, prim, prim transform) for each geometric prim."""
    prims = descendants(root)
    for prim in prims:
        if prim.IsA(UsdGeom.PointInstancer):
            prims.PruneChildren()
            yield from _instances(prim, reader)
        elif prim.IsA(UsdGeom.Gprim):
            owner = _owner(prim)
            yield owner.GetPath(), owner, reader.world_from(owner), prim, reader.world_from(prim)


def _instances(prim: Any, reader: ShapeReader) -> Iterator[tuple[Any, Any, Array, Any, Array]]:
    instancer = UsdGeom.PointInstancer(prim)
    models = [prim.GetStage().GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]
    transforms = instancer.ComputeInstanceTransformsAtTime(
        TIME, TIME, instancer.IncludeProtoXform, instancer.IgnoreMask
    )
    shown = instancer.ComputeMaskAtTime(TIME)
    choices = instancer.GetProtoIndicesAttr().Get(TIME) or ()
    for index, (transform, choice) in enumerate(zip(transforms, choices, strict=False)):
        model = models[choice]
        frame = reader.world_from(prim) @ np.array(transform).T
        moved = frame @ np.linalg.inv(reader.world_from(model))
        for *_, part, matrix in _geometry(model, reader) if not shown or shown[index] else ():
            yield (prim.GetPath(), index), model, frame, part, moved @ matrix


def _ancestry(prim: Any) -> Iterator[Any]:
    while not prim.IsPseudoRoot():
        yield prim
        prim = prim.GetParent()


def _owner(prim: Any) -> Any:
    wholes = (p for p in _ancestry(prim) if p.IsInstance() or Usd.ModelAPI(p).GetKind() == "component")
    return next(filter(_label, _ancestry(prim)), None) or next(wholes, prim)


def _label(prim: Any) -> str:
    """Return a prim's semantic class, from OpenUSD's schema or Isaac Sim's older one, or ""."""
    for attribute in prim.GetAuthoredPropertiesInNamespace("semantics:labels"):
        for label in attribute.Get() or ():
            return str(label)
    older = (
        a for a in prim.GetAuthoredPropertiesInNamespace("semantic") if a.GetBaseName() == "semanticData"
    )
    return str(next((attribute.Get() or "" for attribute in older), ""))


def collides(prim: Any) -> bool:
    """Return whether the nearest CollisionAPI on a prim or its ancestors is enabled."""
    collider = next((p for p in _ancestry(prim) if p.HasAPI(UsdPhysics.CollisionAPI)), None)
    return (
        collider is not None
        and UsdPhysics.CollisionAPI(collider).GetCollisionEnabledAttr().Get() is not False
    )
