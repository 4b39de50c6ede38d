"""Objects and grippers as GLB files, in the frames that grasps refer to. So z is up, not glTF's usual y."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from simstrata.assets.arms import ArmModel
from simstrata.assets.model import ObjectModel
from simstrata.assets.object_models import as_surface
from simstrata.episodes.files import atomically, write_json
from simstrata.geometry.poses import Array, to_matrix
from simstrata.grasps.gripper import PARTS, gripper_of
from simstrata.scene import Shape


def write_object_mesh(folder: Path, model: ObjectModel) -> Path:
    """`category/model.glb`, and beside it a JSON file with its bounding box."""
    facts = {"key": model.key, "mass": model.mass, "centre_of_mass": model.centre_of_mass.round(6).tolist()}
    return _write(folder, model.key, ((shape, np.eye(4)) for shape in model.shapes), facts)


def write_gripper_mesh(folder: Path, arm: ArmModel) -> Path:
    """`grippers/name.glb`, fully open in the tool frame. Its nodes' names start with their parts'."""
    gripper = gripper_of(arm)
    poses = dict(zip(PARTS, gripper.part_poses(arm.max_opening), strict=True))
    placed = ((shape, poses[shape.link]) for shape in gripper.shapes)
    return _write(folder, f"grippers/{arm.name}", placed, {"opening": arm.max_opening})


def _write(folder: Path, name: str, placed: Iterable[tuple[Shape, Array]], facts: dict[str, Any]) -> Path:
    scene: Any = trimesh.Scene()
    for index, (shape, pose) in enumerate(placed):
        scene.add_geometry(_converted(shape, pose), geom_name=f"{shape.link}_{index}")
    path = folder / f"{name}.glb"
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as temporary:
        temporary.write_bytes(scene.export(file_type="glb", include_normals=True))
    low, high = scene.bounds.round(6).tolist()
    write_json(path.with_suffix(".json"), facts | {"bbox_min": low, "bbox_max": high})
    return path


def _converted(shape: Shape, link_pose: Array) -> trimesh.Trimesh:
    pose, (mesh, look) = link_pose @ to_matrix(shape.pose), as_surface(shape)
    mesh = mesh.transformed(pose[:3, :3], pose[:3, 3])
    uvs = np.zeros((len(mesh.faces), 3, 2)) if mesh.uvs is None else mesh.uvs
    corners = np.concatenate([mesh.vertices[mesh.faces], mesh.normals, uvs], axis=2).reshape(-1, 8)
    corners, faces = np.unique(corners, axis=0, return_inverse=True)
    color = np.array(look.color)
    textured = look.texture is not None
    visual: Any = trimesh.visual
    material = visual.material.PBRMaterial(
        baseColorFactor=[*np.where(color <= 0.04045, color / 12.92, ((color + 0.055) / 1.055) ** 2.4), 1.0],
        baseColorTexture=Image.fromarray(look.texture.pixels) if look.texture else None,
        roughnessFactor=look.roughness,
        metallicFactor=look.metallic,
    )
    return trimesh.Trimesh(
        corners[:, :3],
        faces.reshape(-1, 3),
        vertex_normals=corners[:, 3:6],
        visual=visual.TextureVisuals(corners[:, 6:] * (1, -1) + (0, 1) if textured else None, material),
        process=False,
    )
