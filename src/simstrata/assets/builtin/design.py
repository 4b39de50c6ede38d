"""What the makers of built-in objects return. They work in millimetres, with the front towards +x."""

from dataclasses import dataclass

from PIL import ImageColor

from simstrata.assets.model import Surface
from simstrata.geometry.poses import Array, Vector, as_vector
from simstrata.scene import Material, Texture


@dataclass(frozen=True)
class Design:
    surfaces: list[Surface]
    parts: list[Array]
    """Points that outline each convex part. Those that are too many are thinned out."""


def rgb(color: str) -> Vector:
    """A CSS colour from 0 to 1."""
    return as_vector([round(value / 255, 4) for value in ImageColor.getrgb(color)])


def finish(look: str | Texture, roughness: float, specular: float = 0.5, metallic: float = 0.0) -> Material:
    """A material of a CSS colour or a texture."""
    color, texture = (rgb(look), None) if isinstance(look, str) else ((1.0, 1.0, 1.0), look)
    return Material(color=color, texture=texture, roughness=roughness, specular=specular, metallic=metallic)
