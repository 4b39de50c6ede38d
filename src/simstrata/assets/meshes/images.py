"""Turns the images of mesh files into textures, and shrinks textures to a budget."""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from simstrata.geometry.poses import Array
from simstrata.scene import Material, Texture, TextureMap

MAX_CUT_OUT_TEXELS = 4096 * 4096
"""The least budget for a file's textures that have alpha. Their holes are in the labels."""
CLEAR_OPACITY = 0.25
"""The opacity that stands for a material that transmits all light, such as glass."""
BUMP_DEPTH = 0.01
"""The height of white over black in a height map, as a fraction of the map's width."""

_MAPS = ("normal_map", "metallic_roughness_map", "occlusion_map", "emission_map")


def to_texture(image: Image.Image) -> Texture:
    """Convert an image of any mode to a texture, with its alpha."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    return Texture.from_channels(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def within_budget(texture: Texture, max_texels: int) -> Texture:
    """Shrink one texture to `max_texels`, or to `MAX_CUT_OUT_TEXELS` if it has alpha."""
    return _fitted([texture], max_texels if texture.alpha is None else MAX_CUT_OUT_TEXELS)[texture]


def resized(channels: Array, shape: Sequence[int]) -> Array:
    """Resize a grey or RGB image of bytes to (height, width)."""
    is_smaller = shape[0] <= channels.shape[0] and shape[1] <= channels.shape[1]
    method = Image.Resampling.BOX if is_smaller else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(channels).resize((shape[1], shape[0]), method))


def same_size(*images: Array) -> list[Array]:
    """Enlarge grey or RGB images of bytes to the greatest height and width among them."""
    shape = np.max([image.shape[:2] for image in images], axis=0).tolist()
    return [resized(image, shape) for image in images]


def with_alpha(texture: Texture | None, alpha: Array) -> Texture:
    """Return a texture, or else a white one, with this alpha (H, W) of any size."""
    return Texture(*same_size(texture.pixels if texture else np.full((1, 1, 3), 255, np.uint8), alpha))


def without_alpha(used: TextureMap) -> TextureMap:
    """Return a map with its image's colours only."""
    return used if used.texture.alpha is None else used.changed(texture=Texture(used.texture.pixels))


def with_opacity(material: Material, opacity: float, alpha: TextureMap | None) -> Material:
    """Return a material with the opacity and alpha map of a format that has no alpha mode.

    Args:
        material: An opaque material.
        opacity: From 0 to 1. Writers disagree on which end is opaque, so 0, which hides a surface, is too.
        alpha: A map whose alpha channel, or else whose brightness, multiplies the opacity. It cuts holes if
            it is nearly all black and white, and is blended otherwise.
    """
    opacity = opacity if 0 < opacity < 1 else 1.0
    is_blended = opacity < 1
    if alpha is not None:
        image = alpha.texture
        levels = image.pixels.mean(2).round().astype(np.uint8) if image.alpha is None else image.alpha
        combined = with_alpha(material.texture, levels)
        material = material.with_color_map((material.color_map or alpha).changed(texture=combined))
        partial = ((levels > 25) & (levels < 230)).sum()
        is_blended |= bool(partial > 0.25 * levels.size or partial > (levels <= 25).sum())
    elif not is_blended:
        return material
    return material.changed(opacity=opacity, alpha_mode="blend" if is_blended else "mask")


def as_normal_map(bump: Texture) -> Texture:
    """Return a bump map as a normal map. A grey one holds heights, and any other already holds normals."""
    if np.ptp(bump.pixels[::4, ::4], axis=2).mean() > 16:
        return Texture(bump.pixels)
    heights = bump.pixels[..., 1] * np.float32(BUMP_DEPTH * bump.pixels.shape[1] / 255)
    down, right = ((np.roll(heights, -1, axis) - np.roll(heights, 1, axis)) / 2 for axis in (0, 1))
    normals = np.dstack([-right, down, np.ones_like(heights)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return Texture((127.5 * normals + 128).astype(np.uint8))


def fit_textures(materials: Sequence[Material], max_texels: int) -> list[Material]:
    """Return the materials with their largest textures shrunk to fit.

    Colour textures share `max_texels`, and the other maps share as many. Textures with alpha have their own
    budget.
    """
    colors = [material.texture for material in materials if material.texture]
    maps = [used.texture for material in materials for name in _MAPS if (used := getattr(material, name))]
    small_colors = _fitted((texture for texture in colors if texture.alpha is None), max_texels)
    small_colors |= _fitted(
        (texture for texture in colors if texture.alpha is not None), max(max_texels, MAX_CUT_OUT_TEXELS)
    )
    small_maps = _fitted(maps, max_texels)

    def fitted(material: Material) -> Material:
        changes: dict[str, Texture | TextureMap] = {
            name: used.changed(texture=small_maps[used.texture])
            for name in _MAPS
            if (used := getattr(material, name))
        }
        if material.texture:
            changes["texture"] = small_colors[material.texture]
        return material.changed(**changes) if changes else material

    distinct = {material: fitted(material) for material in dict.fromkeys(materials)}
    return [distinct[material] for material in materials]


def _fitted(textures: Iterable[Texture], max_texels: float) -> dict[Texture, Texture]:
    """Give each texture an equal share of the budget. What the small ones leave goes to the larger."""
    waiting = sorted(dict.fromkeys(textures), key=lambda texture: texture.pixels.size)
    fitted = {}
    for done, texture in enumerate(waiting):
        texels = texture.pixels.size / 3
        share = min(max_texels / (len(waiting) - done) / texels, 1)
        fitted[texture] = _shrunk(texture, share)
        max_texels -= share * texels
    return fitted


def _shrunk(texture: Texture, share: float) -> Texture:
    if share >= 1:
        return texture
    shape = [max(1, round(side * share**0.5)) for side in texture.pixels.shape[:2]]
    return Texture(
        resized(texture.pixels, shape), None if texture.alpha is None else resized(texture.alpha, shape)
    )
