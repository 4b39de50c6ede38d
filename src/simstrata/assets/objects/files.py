"""Loads objects from the user's mesh, MJCF and URDF files."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from simstrata.assets.objects.model import Geometry, ObjectModel
from simstrata.assets.objects.preparation import UP_AXES, OpenMesh, prepare_object
from simstrata.assets.objects.store import cached_model
from simstrata.assets.progress import stage
from simstrata.scene.base import Record
from simstrata.utils.errors import InputError

MESH_SUFFIXES = (".obj", ".stl", ".ply", ".glb", ".gltf")
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")


class FileOptions(Record):
    """Options for importing an object file."""

    scale: float | None = Field(default=None, gt=0)
    """Metres per unit of the file: 0.001 for millimetres."""
    mass: float | None = Field(default=None, gt=0)
    """The mass in kilograms. By default an unscaled model's own, or else estimated from its volume."""
    up: Literal["x", "y", "z"] | None = None
    """The file's up axis: by default y for glTF, and otherwise z."""
    open_mesh: OpenMesh | None = None
    """How to treat a mesh with large holes: as a solid to `fill`, or as a thin `shell`."""
    textures: bool = True
    """Read the file's textures."""


def plain_name(text: str) -> str:
    """Convert text to a name that is safe in a path."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:60] or "object"


def load_file(path: Path, options: FileOptions) -> ObjectModel:
    """Load the object in a mesh, MJCF or URDF file. Its key ends in a hash of its geometry and mass."""
    with stage(f"Reading {path.name}", _may_be_large(path)):
        geometry = _read(path, options.textures)
    up = options.up or ("y" if path.suffix.lower() in (".glb", ".gltf") else "z")
    scale = options.scale or 1.0
    mass = options.mass or (geometry.mass if scale == 1 else None)
    geometry = replace(geometry.transformed(UP_AXES[up] * scale), mass=mass)
    meshes = [mesh.digest for mesh in (*(mesh for mesh, _ in geometry.surfaces), *geometry.solids)]
    physical = repr((meshes, mass, geometry.centre_of_mass, options.open_mesh))
    looks = [material.model_dump_json() for _, material in geometry.surfaces]
    name = plain_name(path.stem)
    key = f"file/{name}-{hashlib.sha256(physical.encode()).hexdigest()[:8]}"
    source = f"file {path.name}" + (f", scaled by {scale:g}" if scale != 1 else "")
    label = re.sub("[-_]+", " ", name)
    return cached_model(
        repr((physical, looks, key, source)),
        lambda: prepare_object(
            geometry, str(path), options.open_mesh, key=key, category=name, label=label, source=source
        ),
    )


def _may_be_large(path: Path) -> bool:
    names_other_meshes = path.suffix.lower() in (".gltf", *MODEL_SUFFIXES)
    return path.is_file() and (names_other_meshes or path.stat().st_size > 10**6)


def _read(path: Path, textures: bool) -> Geometry:
    from simstrata.assets.meshes.files import MissingTextureError, read_mesh  # trimesh is slow to import.
    from simstrata.assets.objects.mjcf_reader import read_object_model

    try:
        if path.suffix.lower() in MESH_SUFFIXES:
            return Geometry(read_mesh(path, textures))
        if path.suffix.lower() in MODEL_SUFFIXES:
            return read_object_model(path, textures)
    except MissingTextureError as error:
        raise InputError(f"{error} Put that beside the mesh, or go without (--no-textures).") from error
    known = ", ".join((*MESH_SUFFIXES, *MODEL_SUFFIXES))
    raise InputError(f"Cannot read {path}: an object's file must end in one of {known}. Convert it.")
