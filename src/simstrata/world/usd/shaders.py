"""Writes materials as UsdPreviewSurface shaders."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pxr import Gf, Sdf, UsdShade

from simstrata.render.colors import to_linear
from simstrata.scene import Material, Texture, TextureMap
from simstrata.world.usd.materials import REFLECTANCE, flipped_offset

UV_PRIMVARS = ("st", "st1")

_TYPES = Sdf.ValueTypeNames


def save_texture(texture: Texture, assets: Path) -> str:
    """Save a texture as a PNG in `assets` unless it is there, and return the file's name."""
    file = assets / f"{texture.digest}.png"
    if not file.exists():
        assets.mkdir(exist_ok=True)
        Image.fromarray(texture.channels()).save(file, compress_level=1)
    return file.name


class MaterialWriter:
    """Writes one material at `path`. `prefix` is the relative path from the stage's file to `assets`."""

    def __init__(self, stage: Any, path: str, assets: Path, prefix: str) -> None:
        self._stage = stage
        self._path = path
        self._assets = assets
        self._prefix = prefix

    def write(self, source_material: Material, has_colors: bool) -> Any:
        """Define the material. With `has_colors`, its colour and opacity are the mesh's display primvars."""
        material = UsdShade.Material.Define(self._stage, self._path)
        linear = to_linear(np.array(source_material.color))
        color: Any = Gf.Vec3f(*linear)
        opacity: Any = source_material.opacity
        if has_colors:
            color = self._primvar("displayColor", "float3", _TYPES.Float3)
            opacity = self._primvar("displayOpacity", "float", _TYPES.Float)
        elif used := source_material.color_map:
            texture = self._texture("texture", used, "sRGB", (*linear, source_material.opacity))
            color = texture.CreateOutput("rgb", _TYPES.Float3)
            if used.texture.alpha is not None:
                opacity = texture.CreateOutput("a", _TYPES.Float)
        inputs = {
            "diffuseColor": (_TYPES.Color3f, color),
            "emissiveColor": (
                _TYPES.Color3f,
                Gf.Vec3f(*(source_material.emission * linear + source_material.emission_color)),
            ),
            "roughness": (_TYPES.Float, source_material.roughness),
            "metallic": (_TYPES.Float, source_material.metallic),
            "ior": (_TYPES.Float, 2 / (1 - math.sqrt(REFLECTANCE * source_material.specular)) - 1),
        } | self._maps(source_material)
        if source_material.alpha_mode != "opaque":
            inputs["opacity"] = (_TYPES.Float, opacity)
        if source_material.alpha_mode == "mask":
            inputs["opacityThreshold"] = (_TYPES.Float, source_material.alpha_cutoff)
        surface = self._shader("surface", "UsdPreviewSurface", **inputs)
        material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
        return material

    def _maps(self, material: Material) -> dict[str, tuple[Any, Any]]:
        inputs = {}
        if used := material.emission_map:
            texture = self._texture("emission", used, "sRGB", (*material.emission_color, 1))
            inputs["emissiveColor"] = (_TYPES.Color3f, texture.CreateOutput("rgb", _TYPES.Float3))
        if used := material.metallic_roughness_map:
            texture = self._texture("finish", used, "raw", (1, material.roughness, material.metallic, 1))
            inputs["roughness"] = (_TYPES.Float, texture.CreateOutput("g", _TYPES.Float))
            inputs["metallic"] = (_TYPES.Float, texture.CreateOutput("b", _TYPES.Float))
        if used := material.normal_map:
            k = material.normal_scale
            texture = self._texture("normal", used, "raw", (2 * k, 2 * k, 2, 1), (-k, -k, -1, 0))
            inputs["normal"] = (_TYPES.Normal3f, texture.CreateOutput("rgb", _TYPES.Float3))
        if used := material.occlusion_map:
            k = material.occlusion_strength
            texture = self._texture("occlusion", used, "raw", (k, 1, 1, 1), (1 - k, 0, 0, 0))
            inputs["occlusion"] = (_TYPES.Float, texture.CreateOutput("r", _TYPES.Float))
        return inputs

    def _texture(
        self, name: str, used: TextureMap, space: str, scale: tuple[float, ...], bias: tuple[float, ...] = ()
    ) -> Any:
        st = self._primvar(UV_PRIMVARS[used.uv_set], "float2", _TYPES.Float2)
        if not np.array_equal(used.matrix(), np.eye(2, 3)):
            st = self._shader(
                f"{name}_transform",
                "UsdTransform2d",
                scale=(_TYPES.Float2, Gf.Vec2f(*used.scale)),
                rotation=(_TYPES.Float, math.degrees(used.rotation)),
                translation=(
                    _TYPES.Float2,
                    Gf.Vec2f(*flipped_offset(used.offset, used.scale, used.rotation)),
                ),
                **{"in": (_TYPES.Float2, st)},
            ).CreateOutput("result", _TYPES.Float2)
        return self._shader(
            name,
            "UsdUVTexture",
            file=(_TYPES.Asset, self._prefix + save_texture(used.texture, self._assets)),
            st=(_TYPES.Float2, st),
            scale=(_TYPES.Float4, Gf.Vec4f(*scale)),
            sourceColorSpace=(_TYPES.Token, space),
            wrapS=(_TYPES.Token, used.wrap[0]),
            wrapT=(_TYPES.Token, used.wrap[1]),
            **({"bias": (_TYPES.Float4, Gf.Vec4f(*bias))} if bias else {}),
        )

    def _primvar(self, name: str, kind: str, value_type: Any) -> Any:
        reader = self._shader(name, f"UsdPrimvarReader_{kind}", varname=(_TYPES.String, name))
        return reader.CreateOutput("result", value_type)

    def _shader(self, name: str, kind: str, **inputs: tuple[Any, Any]) -> Any:
        node = UsdShade.Shader.Define(self._stage, f"{self._path}/{name}")
        node.CreateIdAttr(kind)
        for key, (value_type, value) in inputs.items():
            port = node.CreateInput(key, value_type)
            (port.ConnectToSource if isinstance(value, UsdShade.Output) else port.Set)(value)
        return node
