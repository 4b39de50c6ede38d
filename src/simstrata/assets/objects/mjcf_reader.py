"""Reading a rigid object from an MJCF or URDF file."""

from pathlib import Path

import mujoco
import numpy as np
import trimesh

from simstrata.assets.meshes.baking import bake_placement, bake_vertex_colors
from simstrata.assets.meshes.files import MAX_TEXELS
from simstrata.assets.meshes.images import with_alpha, within_budget
from simstrata.assets.meshes.surface import Surface
from simstrata.assets.mjcf.geoms import GeomReader
from simstrata.assets.mjcf.model_files import model_errors, read_model_file
from simstrata.assets.mjcf.visuals import NAME_PREFIX
from simstrata.assets.objects.builtin.labels import project_textures
from simstrata.assets.objects.model import Geometry
from simstrata.geometry.mesh import Mesh, make_mesh, unit_box
from simstrata.geometry.poses import Array, to_matrix
from simstrata.scene import Material, Shape, Texture, TextureMap
from simstrata.utils.errors import InputError


def read_object_model(path: Path, textures: bool = True) -> Geometry:
    """Read the single rigid object in an MJCF or URDF file, at its pose there. Planes are ignored."""
    with model_errors(path):
        spec = read_model_file(path, textures="required" if textures else "none").spec()
        if not textures:
            _remove_textures(spec)
        model = spec.compile()
    hinges = [
        model.joint(j).name or str(j) for j in np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
    ]
    if hinges or model.njnt > 1 or model.nflex:
        cause = f"joint {hinges[0]!r} moves" if hinges else "it has several free bodies or a flex"
        raise InputError(f"{path} is not one rigid object: {cause}.")
    data = mujoco.MjData(model)
    reader = GeomReader(model)
    mujoco.mj_forward(model, data)
    # With a free body, whatever else there is must be the scene around it.
    bodies = np.flatnonzero(model.body_weldid > 0 if model.njnt else np.ones(model.nbody))
    geoms = [g for g in spec.geoms if g.parent.id in bodies and g.type != mujoco.mjtGeom.mjGEOM_PLANE]
    shown = [g for g in geoms if reader.is_visible(g.id)] or geoms
    if not shown:
        raise InputError(f"{path} holds no shapes.")

    def placed(geom: mujoco.MjsGeom) -> Surface:
        body = data.body(geom.parent.id)
        shape = reader.shape(geom.id, "")
        is_from_file = geom.meshname.startswith(NAME_PREFIX)
        mesh, material = (shape.mesh, shape.material) if shape.mesh and is_from_file else as_surface(shape)
        pose = to_matrix([*body.xpos, *body.xquat]) @ to_matrix(shape.pose)
        return mesh.transformed(pose[:3, :3], pose[:3, 3]), material

    solids = tuple(placed(g)[0] for g in geoms if g.contype or g.conaffinity)
    masses: Array = model.body_mass[bodies]
    weighed = masses.sum() > 2e-4 * len(bodies)  # Links without a mass are given 0.1 g.
    mass, centre = (
        (float(masses.sum()), masses @ data.xipos[bodies] / masses.sum()) if weighed else (None, None)
    )
    return Geometry([placed(geom) for geom in shown], solids, mass, centre)


def _remove_textures(spec: mujoco.MjSpec) -> None:
    """Remove an MJCF file's own textures, so that their images are not needed."""
    for material in (material for material in spec.materials if not material.name.startswith(NAME_PREFIX)):
        material.textures = [""] * len(material.textures)
    used = {name for material in spec.materials for name in material.textures}
    for texture in [texture for texture in spec.textures if not texture.name or texture.name not in used]:
        spec.delete(texture)


def as_surface(shape: Shape) -> Surface:
    """Convert a shape to a mesh and material, baking its texture mapping and vertex colours into the UVs."""
    mesh, look = bake_placement(shape.mesh or _tessellated(shape), shape.material)
    if look.texture is not None:
        look = look.changed(texture=within_budget(look.texture, MAX_TEXELS))
        if mesh.uvs is None or look.mapping == "cube":
            mesh, look = _box_projected(mesh, look)
    return bake_vertex_colors(mesh, look)


def _box_projected(mesh: Mesh, look: Material) -> Surface:
    """Put a cube map's first face, with its alpha, on every side of a mesh."""
    assert look.texture is not None
    face = look.texture.channels()[: look.texture.pixels.shape[1]]
    mapped, atlas = project_textures(mesh, [Texture(face[..., :3])] * 3)
    if face.shape[2] == 4:
        _, alpha = project_textures(mesh, [Texture(face[..., [3, 3, 3]])] * 3)
        atlas = with_alpha(atlas, alpha.pixels[..., 0])
    return mapped, look.changed(mapping="uv").with_color_map(TextureMap(texture=atlas))


def _tessellated(shape: Shape) -> Mesh:
    radius, _, half = shape.size
    if shape.kind == "box":
        return unit_box().transformed(np.diag(shape.size))
    if shape.kind == "cylinder":
        made = trimesh.creation.cylinder(radius, 2 * half, sections=32)
    elif shape.kind == "capsule":
        made = trimesh.creation.capsule(2 * half, radius, count=[24, 24])
    else:
        made = trimesh.creation.icosphere(3)
        made.vertices = made.vertices * shape.size
    return make_mesh(made.vertices, made.faces).smoothed()
