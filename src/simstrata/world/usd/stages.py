"""Writes scenes as USD stages: in metres with z up, with relative paths and instanced repeats."""

import errno
import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdPhysics, UsdSemantics

from simstrata.episodes.recording import Recording, iter_chunks
from simstrata.geometry.poses import Array
from simstrata.scene import Scene, Shape
from simstrata.scene.camera_settings import Effects
from simstrata.world import CompiledWorld
from simstrata.world.rigid import rigid_world
from simstrata.world.usd.cameras import add_camera, add_effects
from simstrata.world.usd.hierarchy import (
    ENTITIES,
    WORLD,
    PrimHierarchy,
    PrimPathAllocator,
    new_stage,
    set_pose,
)
from simstrata.world.usd.lights import add_lights
from simstrata.world.usd.physics import PhysicsLayer
from simstrata.world.usd.visuals import add_model

ASSETS = "assets"
ROOT = "scene.usda"
MOTION = "motion.usdc"
PHYSICS = "physics.usda"
APPEARANCE = "appearance.usda"


def write_stage(scene: Scene, path: Path) -> None:
    """Write a scene's static background as a single stage, whose visual shapes are also its colliders."""
    stage = new_stage()
    names = PrimPathAllocator()
    models = dict[tuple[Shape, ...], str]()
    assets = path.parent / ASSETS
    stage.CreateClassPrim(f"{WORLD}/Models")
    UsdGeom.Scope.Define(stage, ENTITIES)
    for number, shapes in _shapes_by_link(scene).items():
        link = scene.links[number - 1]
        entity = scene.entity(link.entity)
        if link.moving or entity.role != "background":
            continue
        if shapes not in models:
            models[shapes] = f"{WORLD}/Models/model_{len(models)}"
            for prim in add_model(stage, models[shapes], shapes, assets, f"./{ASSETS}/"):
                UsdPhysics.CollisionAPI.Apply(prim)
        placed = UsdGeom.Xform.Define(stage, names.new(ENTITIES, entity.name))
        set_pose(placed, link.pose)
        _label(placed.GetPrim(), entity.category)
        placed.GetPrim().GetReferences().AddInternalReference(models[shapes])
        placed.GetPrim().SetInstanceable(True)
    add_lights(stage, scene, {}, assets, f"./{ASSETS}/")
    _save(stage.GetRootLayer(), path)


def write_layers(
    folder: Path,
    scene: Scene,
    world: CompiledWorld | None,
    recording: Recording | None = None,
    effects: Mapping[str, Effects] | None = None,
) -> None:
    """Write a root stage with layers for appearance, the physics of `world` and the motion of `recording`.

    Meshes and textures go into a folder beside `folder`, where other stages share them. `effects` are keyed
    by camera name, and need the recording.
    """
    folder.mkdir(parents=True)
    hierarchy = PrimHierarchy(scene, scene.link_poses())
    layers = {MOTION: _motion(hierarchy, recording)} if recording else {}
    if world is not None:
        rigid = rigid_world(world)
        model = world.model
        positions = [world.start[model.jnt_qposadr[axis.joint]] for axis in rigid.axes]
        layers[PHYSICS] = PhysicsLayer(hierarchy, rigid, positions, model.opt.timestep).stage
    layers[APPEARANCE] = _appearance(
        hierarchy, folder.parent / ASSETS, effects or {}, recording.fps if recording else 0
    )
    layers[ROOT] = root = new_stage()
    UsdPhysics.SetStageKilogramsPerUnit(root, 1.0)
    for name, stage in layers.items():
        layer = Sdf.Layer.CreateAnonymous()  # Not in a stage, which would look for its files at once.
        layer.TransferContent(stage.GetRootLayer())
        if recording:
            layer.startTimeCode = 0
            layer.endTimeCode = _time_codes(recording)[-1]
            layer.timeCodesPerSecond = layer.framesPerSecond = recording.fps
        if name == ROOT:
            layer.subLayerPaths = [f"./{other}" for other in layers if other != ROOT]
        if name == APPEARANCE:
            _add_visuals(layer, hierarchy, folder.parent / ASSETS)
        _save(layer, folder / name)


def _save(layer: Any, path: Path) -> None:
    """Write a layer, converting USD's errors, which name the system error only in text, to `OSError`."""
    try:
        is_saved = layer.Export(str(path))
    except Tf.ErrorException as error:
        words = str(error)
        codes = [code for code in errno.errorcode if os.strerror(code) in words]
        if not codes:
            raise OSError(f"USD could not write {path.name}: {error.args[0].commentary}") from error
        raise OSError(codes[0], os.strerror(codes[0]), str(path)) from error
    if not is_saved:
        raise OSError(f"USD could not write {path.name}")


def _shapes_by_link(scene: Scene) -> dict[int, tuple[Shape, ...]]:
    found: dict[int, list[Shape]] = {}
    for shape in scene.shapes:
        found.setdefault(scene.link(shape.link).id, []).append(shape.model_copy(update={"link": ""}))
    return {link: tuple(found[link]) for link in sorted(found)}


def _label(prim: Any, category: str) -> None:
    UsdSemantics.LabelsAPI.Apply(prim, "class").CreateLabelsAttr([category])


def _appearance(hierarchy: PrimHierarchy, assets: Path, effects: Mapping[str, Effects], fps: int) -> Any:
    scene = hierarchy.scene
    stage = hierarchy.stage(hierarchy.links)
    names = PrimPathAllocator()
    for entity in scene.entities:
        prim = stage.GetPrimAtPath(hierarchy.entities[entity.name])
        _label(prim, entity.category)
        UsdSemantics.LabelsAPI.Apply(prim, "role").CreateLabelsAttr([entity.role])
        prim.CreateAttribute("simstrata:name", Sdf.ValueTypeNames.String).Set(entity.name)
    add_lights(stage, scene, hierarchy.links, assets, f"../{ASSETS}/")
    fixed = str(UsdGeom.Scope.Define(stage, f"{WORLD}/Cameras").GetPath())
    for camera in scene.cameras:
        parent = hierarchy.links[scene.link(camera.link).id] if camera.link else fixed
        added = add_camera(stage, names.new(parent, f"{camera.name}_camera"), camera)
        if camera.name in effects:
            add_effects(added, camera, effects[camera.name], fps)
    return stage


def _add_visuals(layer: Any, hierarchy: PrimHierarchy, assets: Path) -> None:
    files: dict[tuple[Shape, ...], str] = {}
    for link, shapes in _shapes_by_link(hierarchy.scene).items():
        if shapes not in files:
            files[shapes] = _saved_model(shapes, assets)
        visual = Sdf.PrimSpec(layer.GetPrimAtPath(hierarchy.links[link]), "visual", Sdf.SpecifierDef, "Xform")
        visual.referenceList.Prepend(Sdf.Reference(f"../{ASSETS}/{files[shapes]}"))
        visual.instanceable = True


def _saved_model(shapes: Iterable[Shape], assets: Path) -> str:
    """Save shapes as a USD file in `assets` unless it is there, and return the file's name."""
    digest = hashlib.sha256("".join(shape.model_dump_json() for shape in shapes).encode()).hexdigest()
    file = assets / f"{digest[:24]}.usdc"
    if not file.exists():
        assets.mkdir(exist_ok=True)
        stage = new_stage()
        add_model(stage, WORLD, tuple(shapes), assets, "./")
        _save(stage.GetRootLayer(), file)
    return file.name


def _time_codes(recording: Recording) -> list[float]:
    """Return each row's USD time code, which is its index unless the rows are unevenly spaced."""
    time = np.asarray(recording.time)
    codes: list[float] = np.round((time - time[0]) * recording.fps, 3).tolist()
    return codes


def _motion(hierarchy: PrimHierarchy, recording: Recording) -> Any:
    codes = _time_codes(recording)
    moving = np.array([link.id - 1 for link in hierarchy.scene.moving_links], dtype=np.intp)
    stage = hierarchy.stage((moving + 1).tolist())
    for first, slab in iter_chunks(recording.poses, 64):
        poses = np.tile(hierarchy.link_poses, (len(slab), 1, 1))
        poses[:, moving] = slab
        relative = hierarchy.relative(poses)
        for index in moving.tolist():
            if hierarchy.roots[index] == index:
                path = hierarchy.entities[hierarchy.scene.links[index].entity]
                track = poses[:, index]
            else:
                path = hierarchy.links[index + 1]
                track = relative[:, index]
            _add_samples(stage.GetPrimAtPath(path), codes[first : first + len(slab)], track)
    return stage


def _add_samples(prim: Any, codes: list[float], poses: Array) -> None:
    translate, orient = UsdGeom.Xformable(prim).GetOrderedXformOps()
    for code, pose in zip(codes, poses.tolist(), strict=True):
        translate.Set(Gf.Vec3d(*pose[:3]), Usd.TimeCode(code))
        orient.Set(Gf.Quatd(*pose[3:]), Usd.TimeCode(code))
