"""Reads UsdPreviewSurface materials, and the equivalent inputs of Omniverse's OmniPBR."""

import io
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pxr import Ar, Usd, UsdShade

from simstrata.assets.meshes.images import CLEAR_OPACITY, same_size, to_texture, with_alpha, within_budget
from simstrata.geometry.poses import Array, Vector, as_vector
from simstrata.render.colors import to_srgb
from simstrata.scene import Material, Texture, TextureMap

TIME = Usd.TimeCode.EarliestTime()
REFLECTANCE = 0.08
"""The reflectance at normal incidence of a surface whose `specular` is 1."""
MAX_TEXELS = 1024 * 1024
"""The texel budget of each texture."""


class BoundMaterial(NamedTuple):
    """A material, and the names of the primvars that it reads."""

    material: Material
    uvs: tuple[str, ...] = ()
    """The primvar of each UV set. "" stands for the mesh's usual one."""
    colors: str = ""
    opacities: str = ""


def open_image(file: Any) -> Image.Image:
    """Open the image at an asset path, which may lie inside a USDZ package."""
    asset = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(file.resolvedPath))
    return Image.open(io.BytesIO(asset.Read(asset.GetSize(), 0)))


def flipped_offset(offset: Any, scale: Any, rotation: float) -> tuple[float, float]:
    """Convert a texture transform's offset to USD's coordinates, in which v is up, or back for -rotation."""
    return offset[0] + scale[1] * math.sin(rotation), 1 - offset[1] - scale[1] * math.cos(rotation)


def srgb(linear: Array) -> Vector:
    """Convert a linear colour to a material's."""
    return as_vector(to_srgb(linear).round(4))


class ShaderReader:
    """Converts surface shaders to materials, reading each image once."""

    def __init__(self, on_missing: Callable[[str], None]) -> None:
        self._on_missing = on_missing
        self._images: dict[str, Texture | None] = {}
        self._uvs: list[str] = []

    def read(self, shader: Any) -> BoundMaterial:
        self._uvs = []
        ior = max(_value(shader, "ior") or 1.5, 1)
        material = Material(specular=min(round(((ior - 1) / (ior + 1)) ** 2 / REFLECTANCE, 4), 1))
        colors = _primvar(shader, "diffuseColor")
        color = (1, 1, 1) if colors else _value(shader, "diffuseColor", "diffuse_color_constant")
        if found := self._map(shader, "diffuseColor"):
            material = material.with_color_map(found)
            color = _scale(shader, "diffuseColor")
        elif (file := _value(shader, "diffuse_texture")) and (image := self._image(file)):
            material = material.changed(texture=Texture(image.pixels))
            color = (1, 1, 1)
            self._uvs.append("")
        linear = np.array((0.45,) * 3 if color is None else color)[:3]
        material = self._with_opacity(material.changed(color=srgb(linear)), shader)
        material = material.changed(
            **self._finish(shader),
            **self._emission(shader, linear),
            **self._normal_and_occlusion_maps(shader),
        )
        return BoundMaterial(material, tuple(self._uvs), colors, _primvar(shader, "opacity"))

    def _with_opacity(self, material: Material, shader: Any) -> Material:
        """Add the opacity, which cuts holes if it has a threshold, or else is blended."""
        opacity = 1 if _primvar(shader, "opacity") else _value(shader, "opacity")
        if found := self._channel(shader, "opacity"):
            used, alpha, opacity = found
            used = material.color_map or used
            material = material.with_color_map(used.changed(texture=with_alpha(material.texture, alpha)))
        elif opacity is None or (opacity >= 1 and not _primvar(shader, "opacity")):
            return material
        if not (threshold := _value(shader, "opacityThreshold")):
            return material.changed(alpha_mode="blend", opacity=np.clip(opacity or CLEAR_OPACITY, 0, 1))
        return material.changed(alpha_mode="mask", opacity=np.clip(opacity, 0, 1), alpha_cutoff=threshold)

    def _finish(self, shader: Any) -> dict[str, Any]:
        roughness = _value(shader, "roughness", "reflection_roughness_constant")
        factors = {
            "roughness": 0.5 if roughness is None else roughness,
            "metallic": _value(shader, "metallic") or 0,
        }
        channels = [np.full((1, 1), 255, np.uint8)] * 3
        used = None
        for index, name in enumerate(factors, 1):
            if found := self._channel(shader, name):
                used, channels[index], factors[name] = found
        fields: dict[str, Any] = {name: float(np.clip(factor, 0, 1)) for name, factor in factors.items()}
        return fields | {
            "metallic_roughness_map": used and used.changed(texture=Texture(np.dstack(same_size(*channels))))
        }

    def _emission(self, shader: Any, color: Array) -> dict[str, Any]:
        if used := self._map(shader, "emissiveColor"):
            return {"emission_map": used, "emission_color": as_vector(_scale(shader, "emissiveColor")[:3])}
        glow = np.maximum(_value(shader, "emissiveColor") or (0, 0, 0), 0)
        share = float(glow.max() / max(color.max(), 1e-3))
        is_own_color = np.allclose(share * color, glow, atol=1e-3)
        return {"emission": share} if is_own_color else {"emission_color": as_vector(glow)}

    def _normal_and_occlusion_maps(self, shader: Any) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if used := self._map(shader, "normal"):
            x, y, z, _ = _scale(shader, "normal")
            if x * y < 0:
                used = used.changed(texture=Texture(used.texture.pixels ^ np.array([0, 255, 0], np.uint8)))
            fields |= {"normal_map": used, "normal_scale": x / (z or 1)}
        if found := self._channel(shader, "occlusion"):
            used, channel, _ = found
            fields["occlusion_map"] = used.changed(texture=Texture(np.dstack([channel] * 3)))
        return fields

    def _channel(self, shader: Any, name: str) -> tuple[TextureMap, Array, float] | None:
        """Return the map of an input that takes one number, the channel (H, W) uint8, and its factor."""
        if (used := self._map(shader, name, alpha=True)) is None:
            return None
        output = shader.GetInput(name).GetValueProducingAttributes()[0].GetBaseName()
        index = {"g": 1, "b": 2, "a": 3}.get(output, 0)
        channel = used.texture.pixels[..., index] if index < 3 else used.texture.alpha
        channel = np.full((1, 1), 255, np.uint8) if channel is None else channel
        scale = _scale(shader, name)[index]
        if bias := (_value(_source(shader, name), "bias") or (0,) * 4)[index]:
            return used, np.clip(channel * scale + 255 * bias + 0.5, 0, 255).astype(np.uint8), 1.0
        return used, channel, scale

    def _map(self, shader: Any, name: str, alpha: bool = False) -> TextureMap | None:
        """Return the texture that an input is connected to, if any, and note which UV set it reads."""
        reader = _source(shader, name)
        if not (reader and (file := _value(reader, "file")) and (image := self._image(file))):
            return None
        modes = (_value(reader, axis) for axis in ("wrapS", "wrapT"))
        fields: dict[str, Any] = {
            "texture": image if alpha else Texture(image.pixels),
            "wrap": tuple(
                {"clamp": "clamp", "black": "clamp", "mirror": "mirror"}.get(m, "repeat") for m in modes
            ),
        }
        primvar = _primvar(reader, "st")
        if (transform := _source(reader, "st")) and transform.GetShaderId() == "UsdTransform2d":
            primvar = _primvar(transform, "in")
            scale = tuple(_value(transform, "scale") or (1, 1))
            rotation = math.radians(_value(transform, "rotation") or 0)
            offset = flipped_offset(_value(transform, "translation") or (0, 0), scale, -rotation)
            fields |= {"scale": scale, "rotation": rotation, "offset": offset}
        if primvar not in self._uvs and len(self._uvs) < 2:
            self._uvs.append(primvar)
        return TextureMap.model_validate(fields | {"uv_set": int(primvar != self._uvs[0])})

    def _image(self, file: Any) -> Texture | None:
        name = file.resolvedPath or file.path
        if name not in self._images:
            try:
                with open_image(file) as image:
                    self._images[name] = within_budget(to_texture(image), MAX_TEXELS)
            except (AttributeError, OSError, RuntimeError, ValueError):
                self._images[name] = None
                self._on_missing(file.path)
        return self._images[name]


def _input(shader: Any, *names: str) -> tuple[Any, Any]:
    """Return (value, None) for the first of these inputs that is set, or (None, shader) if connected."""
    for shader_input in filter(None, map(shader.GetInput, names)):
        for source in shader_input.GetValueProducingAttributes():
            is_output = UsdShade.Output.IsOutput(source)
            return (None, UsdShade.Shader(source.GetPrim())) if is_output else (source.Get(TIME), None)
    return None, None


def _value(shader: Any, *names: str) -> Any:
    return _input(shader, *names)[0]


def _source(shader: Any, name: str) -> Any:
    return _input(shader, name)[1]


def _scale(shader: Any, name: str) -> Array:
    """Return the RGBA factors of the texture that an input is connected to."""
    return np.array(_value(_source(shader, name), "scale") or (1.0,) * 4)


def _primvar(shader: Any, name: str) -> str:
    """Return the name of the primvar that an input is connected to, or ""."""
    source = _source(shader, name)
    return str((source and _value(source, "varname")) or "")
