"""Converts scene shapes and textures to MuJoCo elements: the inverse of `GeomReader`."""

import hashlib

import mujoco
import numpy as np

from simstrata.geometry.mesh import Mesh, unit_box, unit_square
from simstrata.scene import Shape, Texture


def set_texture(spec: mujoco.MjSpec, material: mujoco.MjsMaterial, texture: Texture) -> None:
    """Set a material's colour texture, adding the texture to the spec if it is new."""
    if spec.texture(texture.digest) is None:
        height, width, _ = texture.pixels.shape
        added = spec.add_texture(name=texture.digest, width=width, height=height, nchannel=3)
        added.type = mujoco.mjtTexture.mjTEXTURE_2D
        added.data = texture.pixels.tobytes()
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture.digest


def add_shape(spec: mujoco.MjSpec, body: mujoco.MjsBody, shape: Shape) -> None:
    """Add a geom that looks like the shape, and neither collides nor weighs anything.

    Shapes that are alike share a material and a mesh.
    """
    look = shape.material
    name = _name(shape.material.model_dump_json())
    if spec.material(name) is None:
        material = spec.add_material(name=name, rgba=(*look.color, 1.0), emission=look.emission)
        material.roughness = look.roughness
        material.specular = look.specular
        material.metallic = look.metallic
        if look.texture is not None:
            set_texture(spec, material, look.texture)
    geom = body.add_geom(pos=shape.pose[:3], quat=shape.pose[3:], material=name, contype=0, conaffinity=0)
    geom.mass = 0
    geom.castshadow = shape.casts_shadow
    mesh = shape.mesh
    if look.texture is not None and shape.kind in ("box", "plane") and all(shape.size[:2]):
        mesh = unit_box() if shape.kind == "box" else unit_square()  # MuJoCo cannot shift a texture on these.
    if mesh is None:
        geom.type = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}")
        x, y, z = shape.size
        geom.size = {"cylinder": (x, z, 0), "capsule": (x, z, 0), "plane": (x, y, 1)}.get(
            shape.kind, shape.size
        )
    else:
        geom.type = mujoco.mjtGeom.mjGEOM_MESH
        geom.meshname = _name(f"{name} {mesh.digest} {shape.size}")
        if spec.mesh(geom.meshname) is None:
            _add_mesh(spec, geom.meshname, mesh, shape)


def _name(content: str) -> str:
    return f"shape_{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def _add_mesh(spec: mujoco.MjSpec, name: str, mesh: Mesh, shape: Shape) -> None:
    mesh = mesh.transformed(np.diag([side or 1.0 for side in shape.size]))
    look = shape.material
    added = spec.add_mesh(name=name, uservert=mesh.vertices.ravel(), userface=mesh.faces.ravel())
    added.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    corners = np.arange(mesh.faces.size)
    added.usernormal = mesh.normals.ravel()
    added.userfacenormal = corners
    uvs = mesh.vertices[mesh.faces, :2] * (1, -1) if look.mapping == "planar" else mesh.uvs
    if uvs is not None:
        added.usertexcoord = (uvs * look.scale[:2] + look.offset).ravel()
        added.userfacetexcoord = corners
