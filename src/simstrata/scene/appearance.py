"""Appearance: textures, materials, lights and the environment. These affect colour only, never labels."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from simstrata.geometry.poses import Array, Vector
from simstrata.scene.base import Record, by_digest

UnitInterval = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, eq=False)
class Texture:
    """An sRGB texture image. Textures with the same content are equal.

    A cube map is one square for all faces, or six stacked from top to bottom: +x, -x, +y, -y, +z, -z, each
    oriented as in OpenGL.
    """

    pixels: Array
    """The image, (H, W, 3) uint8."""

    @cached_property
    def digest(self) -> str:
        """The checksum of the texture's content."""
        return hashlib.sha256(str(self.pixels.shape).encode() + self.pixels.tobytes()).hexdigest()[:24]

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Texture) and self.digest == other.digest


StoredTexture = Annotated[Texture, by_digest(Texture)]


class Material(Record):
    """The appearance of an opaque surface."""

    color: Vector = (0.5, 0.5, 0.5)
    """The base colour, sRGB from 0 to 1. It multiplies the texture."""
    texture: StoredTexture | None = None
    mapping: Literal["uv", "planar", "cube"] = "uv"
    """The source of texture coordinates: the shape's UVs, (x, -y) in metres, or a point's direction."""
    scale: Vector = (1.0, 1.0, 1.0)
    """The scale of the texture coordinates. Only a cube map uses the third value."""
    offset: tuple[float, float] = (0.0, 0.0)
    """An offset added to 2D texture coordinates after `scale`."""
    roughness: UnitInterval = 0.6
    specular: UnitInterval = 0.5
    """The strength of specular highlights. 0.5 is a reflectance of 4%."""
    metallic: UnitInterval = 0.0
    emission: NonNegativeFloat = 0.0
    """Emitted light, as a multiple of the surface's colour."""


class Light(Record):
    """A light source. A white surface that faces a light of colour 1 is rendered white."""

    kind: Literal["directional", "spot", "point", "headlight"] = "directional"
    """The type of light. A headlight shines along each camera's axis and casts no shadow."""
    link: str | None = None
    """The link that the light is mounted on. None fixes it in the world."""
    position: Vector = (0.0, 0.0, 0.0)
    direction: Vector = (0.0, 0.0, -1.0)
    color: Vector = (0.7, 0.7, 0.7)
    """The light's colour and intensity, in linear RGB."""
    highlight: NonNegativeFloat = 1.0
    """A multiplier for the light's specular highlights."""
    attenuation: Vector = (1.0, 0.0, 0.0)
    """Coefficients (a, b, c): a spot or point light is divided by a + b d + c d² at distance d."""
    cutoff: float = 0.785
    """A spotlight's half-angle, in radians."""
    exponent: NonNegativeFloat = 0.0
    """A spotlight fades with this power of the cosine of the angle from its axis."""
    radius: NonNegativeFloat = 0.02
    """The light's size, which softens shadows: in metres, or in radians for a directional light."""
    casts_shadow: bool = True


class Environment(Record):
    """The scene's ambient light and sky."""

    ambient_up: Vector = (0.3, 0.3, 0.3)
    """Ambient light on surfaces that face up, in linear RGB."""
    ambient_down: Vector = (0.15, 0.15, 0.15)
    """Ambient light on surfaces that face down, in linear RGB."""
    sky: StoredTexture | None = None
    """The skybox: a cube map, sampled at the world direction (x, z, -y). None is black."""
