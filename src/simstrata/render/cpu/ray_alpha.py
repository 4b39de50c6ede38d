"""The ray caster's test of whether a hit is solid, or falls in a hole or on an invisible back face."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import Array
from simstrata.render.alpha import has_holes, hole_cutoff
from simstrata.render.cpu.jit import inline
from simstrata.render.cpu.textures import CLAMP, MIRROR, WRAP_MODES
from simstrata.render.uv_triangles import check_uvs
from simstrata.scene import Material, Shape, Texture

_SURFACE = np.dtype(
    [
        ("opacity", "f8"),
        ("cutoff", "f8"),
        ("first_triangle", "i8"),  # In `corners`, or -1 if it has no triangles there.
        ("first_texel", "i8"),
        ("size", "i8", (2,)),  # The texture's width and height, or 0.
        ("wrap", "i8", (2,)),
        ("nearest", "i8"),
        ("is_one_sided", "i8"),
    ]
)


class RayAlpha(NamedTuple):
    """The tables that `is_solid` reads."""

    surfaces: Array
    """A `_SURFACE` for each shape."""
    corners: Array
    """Each corner's place in the texture, in texels, and its vertex alpha: (triangles, 3, 3)."""
    texels: Array


def ray_alpha(shapes: Sequence[Shape], orders: Mapping[Mesh, Array]) -> RayAlpha | None:
    """Build the tables, given each mesh's order of triangles. Return None if every hit is solid."""
    kinds: dict[tuple[Material, Mesh | None], list[int]] = {}
    for index, shape in enumerate(shapes):
        if not shape.material.double_sided or has_holes(shape.material, shape.mesh):
            kinds.setdefault((shape.material, shape.mesh), []).append(index)
    if not kinds:
        return None
    surfaces = np.zeros(len(shapes), dtype=_SURFACE)
    surfaces["first_triangle"] = -1
    corners = [np.zeros((0, 3, 3))]
    texels = [np.zeros(0, np.uint8)]
    starts: dict[Texture, int] = {}
    for (material, mesh), indices in kinds.items():
        row = surfaces[indices[0]]
        row["is_one_sided"] = not material.double_sided
        row["opacity"] = material.opacity
        if has_holes(material, mesh):
            row["cutoff"] = hole_cutoff(material)
        if mesh is not None and has_holes(material, mesh):
            own = np.ones((len(mesh.faces), 3, 3))
            if mesh.colors is not None:
                own[..., 2] = mesh.colors[..., 3]
            if (color := material.color_map) is not None and color.texture.alpha is not None:
                check_uvs(material, mesh.uvs is not None, mesh.uvs2 is not None)
                if color.texture not in starts:
                    starts[color.texture] = sum(map(len, texels))
                    texels.append(color.texture.alpha.ravel())
                row["first_texel"] = starts[color.texture]
                row["size"] = color.texture.alpha.shape[::-1]
                row["wrap"] = [WRAP_MODES.index(mode) for mode in color.wrap]
                row["nearest"] = color.nearest
                own[..., :2] = color.placed(np.asarray(mesh.uvs2 if color.uv_set else mesh.uvs)) * row["size"]
            row["first_triangle"] = sum(map(len, corners))
            corners.append(own[orders[mesh]])
        surfaces[indices] = row
    return RayAlpha(surfaces, np.concatenate(corners), np.concatenate(texels))


@inline
def _wrapped(texel: int, size: int, mode: int) -> int:
    if mode == CLAMP:
        return min(max(texel, 0), size - 1)
    if mode == MIRROR:
        texel = texel % (2 * size)
        return min(texel, 2 * size - 1 - texel)
    return texel % size


@inline
def _texture_alpha(alpha: RayAlpha, shape: int, x: float, y: float) -> float:
    """Interpolate a shape's alpha texture at a place in texels."""
    surface = alpha.surfaces[shape]
    x = float(math.floor(x)) if surface.nearest else x - 0.5
    y = float(math.floor(y)) if surface.nearest else y - 0.5
    total = 0.0
    for row in (math.floor(y), math.floor(y) + 1):
        start = surface.first_texel + _wrapped(row, surface.size[1], surface.wrap[1]) * surface.size[0]
        for column in (math.floor(x), math.floor(x) + 1):
            texel = alpha.texels[start + _wrapped(column, surface.size[0], surface.wrap[0])]
            total += texel * (1 - abs(x - column)) * (1 - abs(y - row))
    return total / 255


@inline
def is_solid(alpha: RayAlpha, shape: int, triangle: int, weights: tuple[float, float, float]) -> bool:
    """Return whether a ray stops at a hit. The sum of the corners' weights is negative on a front face."""
    surface = alpha.surfaces[shape]
    total = weights[0] + weights[1] + weights[2]
    if surface.is_one_sided and total > 0:
        return False
    value = surface.opacity
    if surface.first_triangle >= 0:
        x = y = share = 0.0
        for corner in range(3):
            weight = weights[corner] / total
            x += weight * alpha.corners[surface.first_triangle + triangle, corner, 0]
            y += weight * alpha.corners[surface.first_triangle + triangle, corner, 1]
            share += weight * alpha.corners[surface.first_triangle + triangle, corner, 2]
        value *= share * (_texture_alpha(alpha, shape, x, y) if surface.size[0] else 1.0)
    return bool(value >= surface.cutoff)
