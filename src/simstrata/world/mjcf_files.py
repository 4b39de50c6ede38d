"""Writing a compiled model as self-contained MJCF, and compiling that to the same model, bit for bit."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mujoco
import numpy as np
from cachetools import LRUCache, cached

from simstrata.assets.mjcf.prefab import PHYSICAL_FIELDS
from simstrata.episodes.world_files import WorldFiles
from simstrata.geometry.poses import Array

_INERTIA_SETTINGS = {
    "boundmass": 0,
    "boundinertia": 0,
    "balanceinertia": False,
    "settotalmass": -1,
    "inertiafromgeom": mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO,
    "inertiagrouprange": (0, 5),
}
"""MuJoCo's defaults. A file has one set of compiler settings, but each attached model may have its own."""
_MESH_FIELDS: dict[str, Any] = {
    "uservert": np.float32,
    "userface": np.int32,
    "usernormal": np.float32,
    "userfacenormal": np.int32,
    "usertexcoord": np.float32,
    "userfacetexcoord": np.int32,
}


def to_mjcf(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    files: WorldFiles,
    asset_folder: str = "",
    textures: bool = False,
) -> str:
    """Return the MJCF of a model, and add its meshes to `files`.

    Args:
        spec: The spec that the model was compiled from.
        model: The model, which may have been changed since.
        files: The files to add assets to.
        asset_folder: The folder of the assets, relative to the MJCF file.
        textures: Keep the textures, whose files the caller must put beside the MJCF file.

    Raises:
        ValueError: If MJCF cannot express the model. MuJoCo may also raise its `FatalError`.
    """
    spec = spec.copy()
    spec.copy_back(model)
    _fix_inertias(spec, model)
    _move_assets(spec, model, files)
    if not textures:
        for material in spec.materials:
            material.textures = [""] * len(material.textures)
        for light in spec.lights:
            light.texture = ""
        for texture in spec.textures:
            spec.delete(texture)
    spec.meshdir = asset_folder
    spec.texturedir = ""
    spec.strippath = False
    # Compiled values are saved with six digits. Those that were given are saved exactly.
    spec.compiler.savecompiled = False
    spec.compiler.savecanonical = False
    with TemporaryDirectory() as folder:  # `to_xml` would compile the spec again.
        path = Path(folder, "model.xml")
        spec.encode(str(path))
        return path.read_text(encoding="utf-8")


def from_mjcf(text: str, read_asset: Callable[[str], bytes]) -> mujoco.MjSpec:
    """Parse the result of `to_mjcf`."""
    spec = mujoco.MjSpec.from_string(text)
    spec.meshdir = ""
    spec.assets = {element.file: read_asset(element.file) for element, _ in _with_files(spec)}
    return spec


def find_corrections(compiled: mujoco.MjModel, original: mujoco.MjModel) -> dict[str, Any]:
    """Return the numbers that make a model compiled from MJCF equal to the original, as plain data.

    They differ in rounding and in bounding volumes, if the original was changed after compiling.

    Raises:
        ValueError: If the two models differ by more than that.
    """
    arrays = _arrays(compiled)
    changes = {}
    for name, wanted in _arrays(original).items():
        found = arrays[name]
        if found.shape != wanted.shape or (name in PHYSICAL_FIELDS and not np.allclose(found, wanted)):
            raise ValueError(f"MJCF does not reproduce its {name}")
        if name == "mesh_texcoord":  # OBJ rounds them, and no texture is stored.
            continue
        if found.tobytes() != wanted.tobytes() and len(indices := np.flatnonzero(found != wanted)):
            changes[name] = {"indices": indices.tolist(), "values": wanted.flat[indices].tolist()}
    return {"sha256": _digest(arrays), "changes": changes} if changes else {}


def apply_corrections(model: mujoco.MjModel, corrections: Mapping[str, Any]) -> None:
    """Apply the result of `find_corrections`, unless another platform or MuJoCo compiled other numbers."""
    arrays = _arrays(model)
    if corrections.get("sha256") != _digest(arrays):
        return
    for name, change in corrections["changes"].items():
        arrays[name].flat[change["indices"]] = change["values"]
        if np.isscalar(attrgetter(name)(model)):
            part, key = name.split(".")
            setattr(getattr(model, part), key, arrays[name].item())


def _fix_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Give each body its compiled inertia, so that none depends on compiler settings or on changed geoms."""
    for index, body in enumerate(spec.bodies[1:], 1):
        if body.compiler.alignfree or any(joint.align == 1 for joint in body.joints):
            spec.adopt_inertial(body)  # Compiling may have moved the body's frame.
        else:
            body.explicitinertial = True
            body.ipos = model.body_ipos[index]
            body.iquat = model.body_iquat[index]
            body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
            body.fullinertia[0] = np.nan
        body.mass = model.body_mass[index]
        if np.isnan(body.fullinertia[0]):
            body.inertia = model.body_inertia[index]
    for body in spec.bodies:
        for name, value in _INERTIA_SETTINGS.items():
            setattr(body.compiler, name, value)


def _with_files(spec: mujoco.MjSpec) -> Iterator[tuple[Any, tuple[str, int]]]:
    """Yield each element that has a file, with the model's field and index that hold the file's path."""
    for kind, elements in (("mesh", spec.meshes), ("hfield", spec.hfields), ("skin", spec.skins)):
        yield from ((one, (f"{kind}_pathadr", index)) for index, one in enumerate(elements) if one.file)


def _move_assets(spec: mujoco.MjSpec, model: mujoco.MjModel, files: WorldFiles) -> None:
    in_memory = {Path(name).name.lower(): content for name, content in spec.assets.items()}
    for element, (field, index) in _with_files(spec):
        path = Path(model.paths[getattr(model, field)[index] :].partition(b"\0")[0].decode())
        content = in_memory.get(path.name.lower())
        content = spec.assets.get(element.file, content) if content else path.read_bytes()
        element.file = files.add_asset(content, path.suffix.lower())
    for mesh in (mesh for mesh in spec.meshes if len(mesh.uservert) and not len(mesh.usertet)):
        arrays = [np.asarray(getattr(mesh, field), kind) for field, kind in _MESH_FIELDS.items()]
        _, faces, normals, face_normals, uvs, face_uvs = map(len, arrays)
        if (not normals or 0 < faces == face_normals) and (not uvs or 0 < faces == face_uvs):
            mesh.file = files.add_asset(_obj(*(array.tobytes() for array in arrays)), ".obj")
            for field in _MESH_FIELDS:
                setattr(mesh, field, [])


@cached(
    LRUCache(64 << 20, getsizeof=len), key=lambda *arrays: tuple(hashlib.sha256(a).digest() for a in arrays)
)
def _obj(*arrays: bytes) -> bytes:
    """Return an OBJ file of a mesh's `_MESH_FIELDS`. Nine digits keep a float32 exact."""
    vertices, faces, normals, face_normals, uvs, face_uvs = map(np.frombuffer, arrays, _MESH_FIELDS.values())
    lines = [f"v {x:.9g} {y:.9g} {z:.9g}\n" for x, y, z in vertices.reshape(-1, 3).tolist()]
    lines += [f"vn {x:.9g} {y:.9g} {z:.9g}\n" for x, y, z in normals.reshape(-1, 3).tolist()]
    lines += [f"vt {u:.9g} {1 - v:.9g}\n" for u, v in uvs.reshape(-1, 2).tolist()]
    if len(faces):
        columns = (faces, face_uvs, face_normals)
        corner = "/".join("{}" if len(column) else "" for column in columns).rstrip("/")
        indices = np.column_stack([column for column in columns if len(column)]).reshape(len(faces) // 3, -1)
        lines += [f"f {corner} {corner} {corner}\n".format(*row) for row in (indices + 1).tolist()]
    return "".join(lines).encode()


def _arrays(model: mujoco.MjModel) -> dict[str, Array]:
    """Return a model's numbers by field, except those of names, paths and textures."""
    arrays = {}
    for prefix, part in (("", model), ("opt.", model.opt), ("stat.", model.stat)):
        for name in dir(part):
            if name.startswith(("_", "name", "tex_")) or name.endswith(("pathadr", "texid")):
                continue
            value = getattr(part, name)
            if isinstance(value, np.ndarray) or (prefix and isinstance(value, int | float)):
                arrays[prefix + name] = np.atleast_1d(value)
    return arrays


def _digest(arrays: Mapping[str, Array]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
