"""Writes visual shapes as USD prims with UsdPreviewSurface materials."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade, Vt

from simstrata.assets.objects.mjcf_reader import as_surface
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import IDENTITY
from simstrata.geometry.primitives import primitive_mesh
from simstrata.render.colors import to_linear
from simstrata.scene import Material, Shape, Texture
from simstrata.world.usd.hierarchy import set_pose
from simstrata.world.usd.prims import NO_SHADOW, REFLECTANCE

ENDLESS = 1000.0
"""The half-size at which an infinite plane is written, in metres."""

_TYPES = Sdf.ValueTypeNames


def save_texture(texture: Texture, assets: Path) -> str:
    """Save a texture as a PNG in `assets` unless it is there, and return the file's name."""
    file = assets / f"{texture.digest}.png"
    if not file.exists():
        assets.mkdir(exist_ok=True)
        Image.fromarray(texture.channels()).save(file, compress_level=1)
    return file.name


def add_model(stage: Any, path: str, shapes: tuple[Shape, ...], assets: Path, prefix: str) -> list[Any]:
    """Write shapes and their materials under `path`, and return the shapes' prims.

    `prefix` is the relative path from the stage's file to the folder `assets`.
    """
    UsdGeom.Xform.Define(stage, path)
    materials = dict[Material, Any]()
    prims = []
    for index, shape in enumerate(shapes):
        solid, scale, look = _add_geometry(stage, f"{path}/shape_{index}", shape)
        set_pose(solid, shape.pose)
        solid.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*scale))
        solid.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(solid, Usd.TimeCode.Default()))
        if look not in materials:
            materials[look] = _add_material(stage, f"{path}/material_{len(materials)}", look, assets, prefix)
        UsdShade.MaterialBindingAPI.Apply(solid.GetPrim()).Bind(materials[look])
        prims.append(solid.GetPrim())
        if not shape.casts_shadow:
            solid.GetPrim().CreateAttribute(NO_SHADOW, _TYPES.Bool).Set(True)
    return prims


def _add_geometry(stage: Any, path: str, shape: Shape) -> tuple[Any, tuple[float, ...], Material]:
    """Define a shape's prim. Return it, its scale, and the material that fits its texture coordinates."""
    if shape.material.texture is None and shape.kind == "box":
        return UsdGeom.Cube.Define(stage, path), shape.size, shape.material  # It reaches from -1 to 1.
    if shape.material.texture is None and shape.kind in ("sphere", "cylinder", "capsule"):
        prim = getattr(UsdGeom, shape.kind.title()).Define(stage, path)
        prim.CreateRadiusAttr(shape.size[0])
        if shape.kind != "sphere":
            prim.CreateHeightAttr(2 * shape.size[2])
        return prim, (1.0, 1.0, 1.0), shape.material
    unit, scale = (shape.mesh, shape.size) if shape.mesh else primitive_mesh(shape.kind, shape.size)
    sized = unit.transformed(np.diag([side or ENDLESS for side in scale]))
    mesh, look = as_surface(shape.changed(kind="mesh", size=(1, 1, 1), mesh=sized, pose=IDENTITY))
    return _add_mesh(stage, path, mesh), (1.0, 1.0, 1.0), look


def _add_mesh(stage: Any, path: str, mesh: Mesh) -> Any:
    prim = UsdGeom.Mesh.Define(stage, path)
    prim.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(mesh.vertices))
    prim.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(mesh.faces), 3, dtype=np.int32)))
    prim.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(mesh.faces.ravel()))
    prim.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(mesh.normals.reshape(-1, 3)))
    prim.SetNormalsInterpolation("faceVarying")
    prim.CreateSubdivisionSchemeAttr("none")
    if mesh.uvs is not None:
        flipped = (mesh.uvs.reshape(-1, 2) * (1, -1) + (0, 1)).astype(np.float32)
        st = UsdGeom.PrimvarsAPI(prim).CreatePrimvar("st", _TYPES.TexCoord2fArray, "faceVarying")
        st.Set(Vt.Vec2fArray.FromNumpy(flipped))
    return prim


def _add_material(stage: Any, path: str, look: Material, assets: Path, prefix: str) -> Any:
    def shader(name: str, kind: str, **inputs: tuple[Any, Any]) -> Any:
        node = UsdShade.Shader.Define(stage, f"{path}/{name}")
        node.CreateIdAttr(kind)
        for key, (value_type, value) in inputs.items():
            port = node.CreateInput(key, value_type)
            (port.ConnectToSource if isinstance(value, UsdShade.Output) else port.Set)(value)
        return node

    material = UsdShade.Material.Define(stage, path)
    linear = to_linear(np.array(look.color))
    color: Any = Gf.Vec3f(*linear)
    alpha: Any = look.opacity
    if look.texture is not None:
        st = shader("st", "UsdPrimvarReader_float2", varname=(_TYPES.String, "st"))
        reader = shader(
            "texture",
            "UsdUVTexture",
            file=(_TYPES.Asset, prefix + save_texture(look.texture, assets)),
            st=(_TYPES.Float2, st.CreateOutput("result", _TYPES.Float2)),
            scale=(_TYPES.Float4, Gf.Vec4f(*linear, look.opacity)),
            sourceColorSpace=(_TYPES.Token, "sRGB"),
            wrapS=(_TYPES.Token, look.wrap[0]),
            wrapT=(_TYPES.Token, look.wrap[1]),
        )
        color = reader.CreateOutput("rgb", _TYPES.Float3)
        alpha = alpha if look.texture.alpha is None else reader.CreateOutput("a", _TYPES.Float)
    clearness = {} if look.alpha_mode == "opaque" else {"opacity": (_TYPES.Float, alpha)}
    if look.alpha_mode == "mask":
        clearness["opacityThreshold"] = (_TYPES.Float, look.alpha_cutoff)
    glow = (0, 0, 0) if look.emission_map else look.emission_color
    surface = shader(
        "surface",
        "UsdPreviewSurface",
        diffuseColor=(_TYPES.Color3f, color),
        emissiveColor=(_TYPES.Color3f, Gf.Vec3f(*(look.emission * linear + glow))),
        roughness=(_TYPES.Float, look.roughness),
        metallic=(_TYPES.Float, look.metallic),
        ior=(_TYPES.Float, 2 / (1 - math.sqrt(REFLECTANCE * look.specular)) - 1),
        **clearness,
    )
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
    return material
