"""Writes visual shapes as USD prims with UsdPreviewSurface materials."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade, Vt

from simstrata.assets.meshes.baking import bake_vertex_colors
from simstrata.assets.objects.mjcf_reader import as_surface
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import IDENTITY
from simstrata.geometry.primitives import primitive_mesh
from simstrata.render.colors import to_linear
from simstrata.render.uv_triangles import as_uv_mesh
from simstrata.scene import Material, Shape
from simstrata.world.usd.hierarchy import set_pose
from simstrata.world.usd.prims import NO_SHADOW, ONE_SIDED
from simstrata.world.usd.shaders import UV_PRIMVARS, MaterialWriter

ENDLESS = 1000.0
"""The half-size at which an infinite plane is written, in metres."""

_TYPES = Sdf.ValueTypeNames


def add_model(stage: Any, path: str, shapes: tuple[Shape, ...], assets: Path, prefix: str) -> list[Any]:
    """Write shapes and their materials under `path`, and return the shapes' prims.

    `prefix` is the relative path from the stage's file to the folder `assets`.
    """
    UsdGeom.Xform.Define(stage, path)
    materials = dict[tuple[Material, bool], Any]()
    prims = []
    for index, shape in enumerate(shapes):
        solid, scale, material = _add_geometry(stage, f"{path}/shape_{index}", shape)
        set_pose(solid, shape.pose)
        solid.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*scale))
        solid.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(solid, Usd.TimeCode.Default()))
        if (key := (material, solid.GetDisplayColorAttr().HasAuthoredValue())) not in materials:
            materials[key] = MaterialWriter(stage, f"{path}/material_{len(materials)}", assets, prefix).write(
                *key
            )
        UsdShade.MaterialBindingAPI.Apply(solid.GetPrim()).Bind(materials[key])
        if not material.double_sided:
            solid.GetPrim().CreateAttribute(ONE_SIDED, _TYPES.Bool).Set(True)
        elif material.alpha_mode == "mask":
            solid.CreateDoubleSidedAttr(True)
        prims.append(solid.GetPrim())
        if not shape.casts_shadow:
            solid.GetPrim().CreateAttribute(NO_SHADOW, _TYPES.Bool).Set(True)
    return prims


def _add_geometry(stage: Any, path: str, shape: Shape) -> tuple[Any, tuple[float, ...], Material]:
    """Define a shape's prim. Return it, its scale, and the material that fits its texture coordinates."""
    if not shape.material.textures() and shape.kind == "box":
        return UsdGeom.Cube.Define(stage, path), shape.size, shape.material  # It reaches from -1 to 1.
    if not shape.material.textures() and shape.kind in ("sphere", "cylinder", "capsule"):
        prim = getattr(UsdGeom, shape.kind.title()).Define(stage, path)
        prim.CreateRadiusAttr(shape.size[0])
        if shape.kind != "sphere":
            prim.CreateHeightAttr(2 * shape.size[2])
        return prim, (1.0, 1.0, 1.0), shape.material
    if _has_more_than_a_texture(shape):
        shape = as_uv_mesh(shape.changed(size=tuple(side or ENDLESS for side in shape.size)))
        assert shape.mesh is not None
        mesh, material = (
            bake_vertex_colors(shape.mesh, shape.material)
            if shape.material.texture
            else (shape.mesh, shape.material)
        )
        if mesh.colors is not None:
            mesh = replace(
                mesh,
                colors=mesh.colors
                * np.array([*to_linear(np.array(material.color)), material.opacity], np.float32),
            )
        return _add_mesh(stage, path, mesh), (1.0, 1.0, 1.0), material
    unit, scale = (shape.mesh, shape.size) if shape.mesh else primitive_mesh(shape.kind, shape.size)
    sized = unit.transformed(np.diag([side or ENDLESS for side in scale]))
    mesh, material = as_surface(shape.changed(kind="mesh", size=(1, 1, 1), mesh=sized, pose=IDENTITY))
    return _add_mesh(stage, path, mesh), (1.0, 1.0, 1.0), material


def _has_more_than_a_texture(shape: Shape) -> bool:
    material = shape.material
    has_colors = shape.mesh is not None and shape.mesh.colors is not None
    return has_colors or bool(material.maps().keys() - {"color_map"}) or material.alpha_mode == "mask"


def _add_mesh(stage: Any, path: str, mesh: Mesh) -> Any:
    prim = UsdGeom.Mesh.Define(stage, path)
    prim.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(mesh.vertices))
    prim.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(mesh.faces), 3, dtype=np.int32)))
    prim.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(mesh.faces.ravel()))
    prim.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(mesh.normals.reshape(-1, 3)))
    prim.SetNormalsInterpolation("faceVarying")
    prim.CreateSubdivisionSchemeAttr("none")
    for name, uvs in zip(UV_PRIMVARS, (mesh.uvs, mesh.uvs2), strict=True):
        if uvs is not None:
            flipped = (uvs.reshape(-1, 2) * (1, -1) + (0, 1)).astype(np.float32)
            st = UsdGeom.PrimvarsAPI(prim).CreatePrimvar(name, _TYPES.TexCoord2fArray, "faceVarying")
            st.Set(Vt.Vec2fArray.FromNumpy(flipped))
    if mesh.colors is not None:
        colors = mesh.colors.reshape(-1, 4)
        prim.CreateDisplayColorPrimvar("faceVarying").Set(Vt.Vec3fArray.FromNumpy(colors[:, :3].copy()))
        prim.CreateDisplayOpacityPrimvar("faceVarying").Set(Vt.FloatArray.FromNumpy(colors[:, 3].copy()))
    return prim
