"""Converts scene shapes and textures to MuJoCo elements: the inverse of `GeomReader`."""

import hashlib
from dataclasses import replace

import mujoco
import numpy as np

from simstrata.assets.mjcf.extras import PREFIX, pack_extras
from simstrata.geometry.mesh import Mesh, unit_box, unit_square
from simstrata.geometry.poses import Vector
from simstrata.scene import Material, Shape, Texture

NAME_PREFIX = "shape_"
"""The start of the name of each material and mesh that is added here."""

_ROLE = mujoco.mjtTextureRole
_MAP_ROLES = {
    "normal_map": _ROLE.mjTEXROLE_NORMAL,
    "metallic_roughness_map": _ROLE.mjTEXROLE_ORM,
    "occlusion_map": _ROLE.mjTEXROLE_OCCLUSION,
    "emission_map": _ROLE.mjTEXROLE_EMISSIVE,
}
_MIN_VERTICES = 4
_SPECK = 3e-7
"""MuJoCo refuses a mesh whose triangles are all much smaller than this, in metres."""


def set_texture(spec: mujoco.MjSpec, material: mujoco.MjsMaterial, texture: Texture) -> None:
    """Set a material's colour texture, adding the texture to the spec if it is new."""
    material.textures[_ROLE.mjTEXROLE_RGB] = _add_texture(spec, texture)


def add_material(spec: mujoco.MjSpec, material: Material) -> str:
    """Add a material if it is new, and return its name. Its texture must not be scaled or moved."""
    return _add_material(spec, material, pack_extras(material, None))


def add_shape(spec: mujoco.MjSpec, body: mujoco.MjsBody, shape: Shape) -> None:
    """Add a geom that looks like the shape, and neither collides nor weighs anything.

    `GeomReader` reads the whole material and mesh back. Shapes that are alike share a material and a mesh.
    """
    look = shape.material
    mesh = shape.mesh
    if look.texture is not None and shape.kind in ("box", "plane") and all(shape.size[:2]):
        mesh = unit_box() if shape.kind == "box" else unit_square()  # MuJoCo cannot shift a texture on these.
    if mesh is not None and _is_speck(mesh, shape.size):
        mesh = None
        shape = Shape(link="", kind="sphere", size=(_SPECK,) * 3, pose=shape.pose)
        look = shape.material
    is_planar = mesh is not None and look.mapping == "planar"
    extras = pack_extras(look.changed(mapping="uv") if is_planar else look, mesh)
    name = _add_material(spec, look, extras)
    geom = body.add_geom(pos=shape.pose[:3], quat=shape.pose[3:], material=name, contype=0, conaffinity=0)
    geom.mass = 0
    geom.castshadow = shape.casts_shadow
    if mesh is None:
        geom.type = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}")
        x, y, z = shape.size
        geom.size = {"cylinder": (x, z, 0), "capsule": (x, z, 0), "plane": (x, y, 1)}.get(
            shape.kind, shape.size
        )
        return
    geom.type = mujoco.mjtGeom.mjGEOM_MESH
    geom.meshname = _name(f"{name} {mesh.digest} {shape.size}")
    if spec.mesh(geom.meshname) is None:
        mesh = mesh.transformed(np.diag([side or 1.0 for side in shape.size]))
        uvs = mesh.vertices[mesh.faces, :2] * (1, -1) if is_planar else mesh.uvs
        if uvs is not None and extras is None:
            uvs = uvs * look.scale[:2] + look.offset
        _add_mesh(spec, geom.meshname, replace(mesh, uvs=uvs))


def _is_speck(mesh: Mesh, size: Vector) -> bool:
    """Return whether a mesh has a negligible area."""
    for faces in (mesh.faces[:8], mesh.faces):
        a, b, c = (mesh.vertices[faces] * [side or 1.0 for side in size]).swapaxes(0, 1)
        if np.abs(np.cross(b - a, c - a)).max() > _SPECK**2:
            return False
    return True


def _name(content: str) -> str:
    return NAME_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:16]


def _add_texture(spec: mujoco.MjSpec, texture: Texture, prefix: str = "") -> str:
    name = prefix + texture.digest
    if spec.texture(name) is None:
        channels = texture.channels()
        height, width, count = channels.shape
        added = spec.add_texture(name=name, width=width, height=height, nchannel=count)
        added.type = mujoco.mjtTexture.mjTEXTURE_2D
        added.data = channels.tobytes()
    return name


def _add_material(spec: mujoco.MjSpec, look: Material, extras: Texture | None) -> str:
    name = _name(look.model_dump_json() + (extras.digest if extras else ""))
    if spec.material(name) is not None:
        return name
    alpha = 1.0 if look.alpha_mode == "opaque" else look.opacity
    material = spec.add_material(name=name, rgba=(*look.color, alpha), emission=look.emission)
    material.roughness = look.roughness
    material.specular = look.specular
    material.metallic = look.metallic
    if look.texture is not None:
        set_texture(spec, material, look.texture)
    for field, role in _MAP_ROLES.items():
        if (used := getattr(look, field)) is not None:
            material.textures[role] = _add_texture(spec, used.texture)
    if extras is not None:
        material.textures[_ROLE.mjTEXROLE_USER] = _add_texture(spec, extras, PREFIX)
    return name


def _add_mesh(spec: mujoco.MjSpec, name: str, mesh: Mesh) -> None:
    count = max(len(mesh.vertices), _MIN_VERTICES)
    vertices = np.resize(mesh.vertices, (count, 3))  # Repeated vertices are welded again when read.
    added = spec.add_mesh(name=name, uservert=vertices.ravel(), userface=mesh.faces.ravel())
    added.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    corners = np.arange(mesh.faces.size)
    added.usernormal = mesh.normals.ravel()
    added.userfacenormal = corners
    if mesh.uvs is not None:
        added.usertexcoord = mesh.uvs.ravel()
        added.userfacetexcoord = corners
