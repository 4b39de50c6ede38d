"""The unscaled geometry and materials of built-in objects."""

from dataclasses import dataclass

from PIL import ImageColor

from simstrata.assets.meshes.surface import Surface
from simstrata.geometry.poses import Array, Vector, as_vector
from simstrata.scene import Material, Texture


@dataclass(frozen=True)
class Design:
    """An object's visual surfaces and collision parts, in millimetres, with its front towards +x."""

    surfaces: list[Surface]
    parts: list[Array]
    """The points of each convex collision part. Parts with too many are simplified later."""


def rgb(color: str) -> Vector:
    """Convert a CSS colour to RGB values from 0 to 1."""
    return as_vector([round(value / 255, 4) for value in ImageColor.getrgb(color)])


def make_material(
    look: str | Texture, roughness: float, specular: float = 0.5, metallic: float = 0.0
) -> Material:
    """Return a material with a CSS colour or a texture."""
    color, texture = (rgb(look), None) if isinstance(look, str) else ((1.0, 1.0, 1.0), look)
    return Material(color=color, texture=texture, roughness=roughness, specular=specular, metallic=metallic)
