"""Writing what stands still in a scene as a stage: metres, z up, and textures beside it in `assets/`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdLux, UsdPhysics, UsdSemantics, UsdShade, Vt

from simstrata.assets.object_models import as_surface
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import IDENTITY, Pose, as_pose
from simstrata.geometry.solids import primitive_mesh
from simstrata.scene import Material, Scene, Shape
from simstrata.usd.prims import NO_SHADOW

ASSETS = "assets"
ENDLESS = 1000.0
"""How far an endless plane is drawn, in metres."""
BRIGHTNESS = 1000.0
"""The intensity of a light of colour 1, at Omniverse's usual exposure."""

_TYPES = Sdf.ValueTypeNames


def write_stage(scene: Scene, path: Path) -> None:
    """Every fixed link of the background, with its class and colliders. Repeats are instances."""
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    UsdGeom.SetStageUpAxis(stage, "Z")
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    stage.CreateClassPrim("/World/Models")
    by_link: dict[str, list[Shape]] = {}
    for shape in scene.shapes:
        by_link.setdefault(scene.link(shape.link).name, []).append(shape.model_copy(update={"link": ""}))
    models: dict[tuple[Shape, ...], str] = {}
    UsdGeom.Scope.Define(stage, "/World/Scene")
    for link in (link for link in scene.links if not link.moving and link.name in by_link):
        entity, shapes = scene.entity(link.entity), tuple(by_link[link.name])
        if entity.role != "background":
            continue
        if shapes not in models:
            models[shapes] = _add_model(stage, f"/World/Models/model_{len(models)}", shapes, path.parent)
        place = f"/World/Scene/{Tf.MakeValidIdentifier(entity.name)}"
        placed = UsdGeom.Xform.Define(stage, f"{place}_{link.id}" if stage.GetPrimAtPath(place) else place)
        _pose(placed, link.pose)
        UsdSemantics.LabelsAPI.Apply(placed.GetPrim(), "class").CreateLabelsAttr([entity.category])
        placed.GetPrim().GetReferences().AddInternalReference(models[shapes])
        placed.GetPrim().SetInstanceable(True)
    _add_lights(stage, scene)
    stage.GetRootLayer().Export(str(path))


def _pose(prim: Any, pose: Pose) -> None:
    prim.AddTranslateOp().Set(Gf.Vec3d(*pose[:3]))
    prim.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(*pose[3:]))


def _add_model(stage: Any, path: str, shapes: tuple[Shape, ...], folder: Path) -> str:
    UsdGeom.Xform.Define(stage, path)
    materials: dict[Material, Any] = {}
    for index, shape in enumerate(shapes):
        solid, scale, look = _add_geometry(stage, f"{path}/shape_{index}", shape)
        _pose(solid, shape.pose)
        solid.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*scale))
        solid.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(solid, Usd.TimeCode.Default()))
        if look not in materials:
            materials[look] = _add_material(stage, f"{path}/material_{len(materials)}", look, folder)
        UsdShade.MaterialBindingAPI.Apply(solid.GetPrim()).Bind(materials[look])
        UsdPhysics.CollisionAPI.Apply(solid.GetPrim())
        if not shape.casts_shadow:
            solid.GetPrim().CreateAttribute(NO_SHADOW, _TYPES.Bool).Set(True)
    return path


def _add_geometry(stage: Any, path: str, shape: Shape) -> tuple[Any, tuple[float, ...], Material]:
    """A prim, the scale to give it, and the material that fits its texture coordinates."""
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


def _add_material(stage: Any, path: str, look: Material, folder: Path) -> Any:
    def shader(name: str, kind: str, **inputs: tuple[Any, Any]) -> Any:
        node = UsdShade.Shader.Define(stage, f"{path}/{name}")
        node.CreateIdAttr(kind)
        for key, (value_type, value) in inputs.items():
            port = node.CreateInput(key, value_type)
            (port.ConnectToSource if isinstance(value, UsdShade.Output) else port.Set)(value)
        return node

    material, srgb = UsdShade.Material.Define(stage, path), np.array(look.color)
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    color: Any = Gf.Vec3f(*linear)
    if look.texture is not None:
        file = Path(ASSETS, f"{look.texture.digest}.png")
        if not (folder / file).exists():
            (folder / ASSETS).mkdir(exist_ok=True)
            Image.fromarray(look.texture.pixels).save(folder / file, compress_level=1)
        st = shader("st", "UsdPrimvarReader_float2", varname=(_TYPES.String, "st"))
        color = shader(
            "texture",
            "UsdUVTexture",
            file=(_TYPES.Asset, f"./{file.as_posix()}"),
            st=(_TYPES.Float2, st.CreateOutput("result", _TYPES.Float2)),
            scale=(_TYPES.Float4, Gf.Vec4f(*linear, 1)),
            sourceColorSpace=(_TYPES.Token, "sRGB"),
            **dict.fromkeys(("wrapS", "wrapT"), (_TYPES.Token, "repeat")),
        ).CreateOutput("rgb", _TYPES.Float3)
    surface = shader(
        "surface",
        "UsdPreviewSurface",
        diffuseColor=(_TYPES.Color3f, color),
        emissiveColor=(_TYPES.Color3f, Gf.Vec3f(*(look.emission * linear))),
        roughness=(_TYPES.Float, look.roughness),
        metallic=(_TYPES.Float, look.metallic),
    )
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
    return material


def _add_lights(stage: Any, scene: Scene) -> None:
    UsdGeom.Scope.Define(stage, "/World/Lights")
    lights = [(UsdLux.DomeLight.Define(stage, "/World/Lights/ambient"), scene.environment.ambient_up, True)]
    for index, light in enumerate(scene.lights):
        if light.link is not None or light.kind == "headlight":
            continue
        is_far = light.kind == "directional"
        prim = (UsdLux.DistantLight if is_far else UsdLux.SphereLight).Define(
            stage, f"/World/Lights/light_{index}"
        )
        turn = Gf.Rotation(Gf.Vec3d(0, 0, -1), Gf.Vec3d(*light.direction)).GetQuat()
        _pose(prim, as_pose([*light.position, turn.real, *turn.imaginary]))
        if not is_far:
            prim.CreateRadiusAttr(max(light.radius, 0.01))
            prim.CreateNormalizeAttr(True)
        if light.kind == "spot":
            UsdLux.ShapingAPI.Apply(prim.GetPrim()).CreateShapingConeAngleAttr(math.degrees(light.cutoff))
        lights.append((prim, light.color, light.casts_shadow))
    for prim, color, casts_shadow in lights:
        prim.CreateColorAttr(Gf.Vec3f(*color))
        prim.CreateIntensityAttr(BRIGHTNESS)
        UsdLux.ShadowAPI.Apply(prim.GetPrim()).CreateShadowEnableAttr(casts_shadow)
