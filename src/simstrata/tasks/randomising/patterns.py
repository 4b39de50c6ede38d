"""The texture patterns and colour palettes for randomised surfaces.

A pattern is grey and is tinted by its material. All randomised appearances thus share these few textures,
which bounds the size of a run's assets and of a renderer's caches.
"""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from simstrata.assets.textures import fabric, garden, plaster, stone, tiles, wood
from simstrata.geometry.poses import Array, Vector, as_vector
from simstrata.scene import Material, Texture

_GREY = (0.9, 0.9, 0.9)
_SIZE = 512
WALL_ART_COUNT = 3


@dataclass(frozen=True)
class Palette:
    """Ranges of hue, saturation and value from which colours are sampled."""

    hue: tuple[float, float]
    saturation: tuple[float, float]
    value: tuple[float, float]

    def draw(self, rng: np.random.Generator) -> Vector:
        """Sample an RGB colour."""
        hue, saturation, value = (rng.uniform(*ends) for ends in (self.hue, self.saturation, self.value))
        return as_vector(np.round(colorsys.hsv_to_rgb(hue, saturation, value), 3))


TIMBER = Palette((0.055, 0.11), (0.2, 0.55), (0.5, 0.86))
MINERAL = Palette((0, 1), (0, 0.12), (0.48, 0.85))
PAINT = Palette((0, 1), (0.02, 0.25), (0.7, 0.95))
DYE = Palette((0, 1), (0.08, 0.35), (0.5, 0.82))
LACQUER = Palette((0, 1), (0, 0.45), (0.22, 0.85))


@dataclass(frozen=True)
class Pattern:
    """A grey texture, with the scale, roughness and colours that suit it."""

    make: Callable[[], Texture]
    metres: float
    """The natural size of one repeat."""
    roughness: float
    palette: Palette


PATTERNS = {
    "veneer": Pattern(lambda: wood(_GREY, 4, 0.03, 2, _SIZE), 0.8, 0.45, TIMBER),
    "boards": Pattern(lambda: wood(_GREY, 8, 0.35, 3, _SIZE), 1.1, 0.55, TIMBER),
    "marble": Pattern(lambda: stone(_GREY, 0.3, 0.01, 4, _SIZE), 1.0, 0.35, MINERAL),
    "granite": Pattern(lambda: stone(_GREY, 0.0, 0.08, 5, _SIZE), 0.7, 0.45, MINERAL),
    "tiles": Pattern(lambda: tiles(_GREY, 4, 4, False, 6, _SIZE), 1.0, 0.35, PAINT),
    "bricks": Pattern(lambda: tiles(_GREY, 4, 10, True, 7, _SIZE), 0.9, 0.7, PAINT),
    "cloth": Pattern(lambda: fabric(_GREY, 0, 8, _SIZE), 0.5, 0.95, DYE),
    "gingham": Pattern(lambda: fabric((0.68, 0.68, 0.68), 8, 9, _SIZE), 0.5, 0.95, DYE),
    "plaster": Pattern(lambda: plaster(_GREY, 10), 0.8, 0.85, PAINT),
}

PATTERNS_BY_SURFACE = {
    "top": ("veneer", "veneer", "boards", "marble", "granite", "cloth", "gingham", "plaster"),
    "floor": ("boards", "boards", "tiles", "marble", "granite", "cloth"),
    "wall": ("plaster", "plaster", "plaster", "bricks", "tiles", "boards"),
    "other": tuple(PATTERNS),
}
"""The patterns that suit each kind of surface. A pattern that is listed twice is twice as likely."""


@cache
def pattern_texture(name: str) -> Texture:
    return PATTERNS[name].make()


@cache
def wall_art_texture(index: int) -> Texture:
    """Return the landscape texture of a wall image."""
    return garden(index + 1, 256)


def mean_color(material: Material) -> Array:
    """Return a material's mean colour in sRGB, including its texture."""
    color: Array = np.multiply(material.color, 1 if material.texture is None else _mean(material.texture))
    return color


@lru_cache(maxsize=32)
def _mean(texture: Texture) -> Array:
    mean: Array = texture.pixels[::7, ::7].mean((0, 1)) / 255
    return mean
