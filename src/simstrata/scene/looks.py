"""What decides colour and nothing else: textures, materials, lights and the surroundings."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from simstrata.geometry.poses import Array, Vector
from simstrata.scene.base import Record, by_digest

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, eq=False)
class Texture:
    """An sRGB picture. Textures with the same content are equal.

    A cube map is one square for all faces, or six from top to bottom: +x, -x, +y, -y, +z, -z, each
    oriented as in OpenGL.
    """

    pixels: Array
    """(H, W, 3) uint8."""

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return hashlib.sha256(str(self.pixels.shape).encode() + self.pixels.tobytes()).hexdigest()[:24]

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Texture) and self.digest == other.digest


StoredTexture = Annotated[Texture, by_digest(Texture)]


class Material(Record):
    """An opaque surface."""

    color: Vector = (0.5, 0.5, 0.5)
    """sRGB from 0 to 1; it multiplies the texture."""
    texture: StoredTexture | None = None
    mapping: Literal["uv", "planar", "cube"] = "uv"
    """Texture coordinates: the shape's own, (x, -y) in metres, or the direction of a point."""
    scale: Vector = (1.0, 1.0, 1.0)
    """Multiplies the coordinates; only a cube map uses the third."""
    offset: tuple[float, float] = (0.0, 0.0)
    """Added to 2D coordinates after `scale`."""
    roughness: Share = 0.6
    specular: Share = 0.5
    """Strength of highlights; 0.5 is a reflectance of 4%."""
    metallic: Share = 0.0
    emission: NonNegativeFloat = 0.0
    """Light given off, as a multiple of the surface's colour."""


class Light(Record):
    """A light. A white surface that faces a light of colour 1 comes out white."""

    kind: Literal["directional", "spot", "point", "headlight"] = "directional"
    """A headlight shines along each camera's axis and casts no shadow."""
    link: str | None = None
    """The link that carries it; None fixes it in the world."""
    position: Vector = (0.0, 0.0, 0.0)
    direction: Vector = (0.0, 0.0, -1.0)
    color: Vector = (0.7, 0.7, 0.7)
    """Linear RGB."""
    highlight: NonNegativeFloat = 1.0
    """Multiplies the highlights that it makes."""
    attenuation: Vector = (1.0, 0.0, 0.0)
    """Spot and point lights are divided by a + b d + c d² at distance d."""
    cutoff: float = 0.785
    """A spot's half-angle."""
    exponent: NonNegativeFloat = 0.0
    """A spot fades with this power of the cosine to its axis."""
    radius: NonNegativeFloat = 0.02
    """Its size, which softens shadows: metres, or radians for a directional light."""
    casts_shadow: bool = True


class Environment(Record):
    """Light from all around, and what is seen where there is nothing."""

    ambient_up: Vector = (0.3, 0.3, 0.3)
    """Linear light on surfaces that face up."""
    ambient_down: Vector = (0.15, 0.15, 0.15)
    """Linear light on surfaces that face down."""
    sky: StoredTexture | None = None
    """A cube map, looked up at the world direction (x, z, -y). None is black."""
