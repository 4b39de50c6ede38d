"""Conversion of shapes and materials to Mitsuba meshes and BSDFs."""

from typing import Any, NamedTuple

import numpy as np

from simstrata.geometry.poses import Array, Vector, to_matrix
from simstrata.geometry.primitives import primitive_mesh
from simstrata.render.colors import SRGB_TO_LINEAR, to_linear
from simstrata.render.cpu.tables import ENDLESS
from simstrata.render.pathtrace.libraries import load, mitsuba, rgb
from simstrata.scene import Material, Shape
from simstrata.utils.sized_cache import sized_lru_cache

SEGMENTS = 96
"""The number of segments around a curved primitive. Its outline is then accurate to 0.06% of its radius."""
_CUBE_FRAMES = np.array(
    [
        [(0, 0, -1), (0, -1, 0), (1, 0, 0)],
        [(0, 0, 1), (0, -1, 0), (-1, 0, 0)],
        [(1, 0, 0), (0, 0, 1), (0, 1, 0)],
        [(1, 0, 0), (0, 0, -1), (0, -1, 0)],
        [(1, 0, 0), (0, -1, 0), (0, 0, 1)],
        [(-1, 0, 0), (0, -1, 0), (0, 0, -1)],
    ]
)
"""The right, down and outward axes of each face of a cube map."""
CUTS = 6
_QUARTERS = np.array([np.eye(3)[[k] * 3] + np.eye(3) for k in range(3)] + [1 - np.eye(3)]) / 2
"""The barycentric coordinates of the corners of a triangle's four subdivisions."""


class Triangles(NamedTuple):
    """Unindexed triangles: each array holds three corners per triangle."""

    corners: Array
    normals: Array
    uvs: Array


def triangles_of(shape: Shape) -> Triangles:
    """Triangulate a shape, in its link's frame."""
    mesh, scale = (shape.mesh, shape.size) if shape.mesh else primitive_mesh(shape.kind, shape.size, SEGMENTS)
    sides = np.where(np.array(scale) > 0, scale, ENDLESS)
    own = mesh.vertices[mesh.faces]
    look = shape.material
    corners = own * sides
    normals = mesh.normals / sides
    if look.texture is None:
        uvs = np.zeros((*own.shape[:2], 2))
    elif look.mapping == "cube":
        height, width, _ = look.texture.pixels.shape
        corners, normals, uvs = _cube_mapped(corners, normals, look.scale, height == 6 * width)
    elif look.mapping == "planar":
        uvs = corners[..., :2] * (1, -1) * look.scale[:2] + look.offset
    else:
        uvs = (_round_uvs(shape.kind, own) if mesh.uvs is None else mesh.uvs) * look.scale[:2] + look.offset
    pose = to_matrix(shape.pose)
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-300)
    return Triangles(corners @ pose[:3, :3].T + pose[:3, 3], normals @ pose[:3, :3].T, uvs)


def _cube_mapped(corners: Array, normals: Array, scale: Vector, six: bool) -> Triangles:
    """Compute cube map UVs, subdividing triangles until each lies on one face and is nearly parallel to
    it.
    """
    done = []
    for last in [False] * CUTS + [True]:
        faces = ((corners * scale).mean(1) @ _CUBE_FRAMES[:, 2].T).argmax(1)
        local = (corners * scale) @ _CUBE_FRAMES[faces].transpose(0, 2, 1)
        depths = np.maximum(local[..., 2:], 1e-12)
        places = local[..., :2] / depths
        fits = last | (np.abs(places).max((1, 2)) < 1.01) & (depths.max((1, 2)) < 1.15 * depths.min((1, 2)))
        uvs = np.clip(0.5 + 0.5 * places, 0, 1)
        if six:
            uvs[..., 1] = (uvs[..., 1] + faces[:, None]) / 6
        done.append((corners[fits], normals[fits], uvs[fits]))
        corners, normals = ((_QUARTERS @ part[~fits, None]).reshape(-1, 3, 3) for part in (corners, normals))
    return Triangles(*map(np.concatenate, zip(*done, strict=True)))


def _round_uvs(kind: str, own: Array) -> Array:
    """Return the UVs of a curved primitive of radius 1, as the rasteriser maps them."""
    x, y, z = np.moveaxis(own, 2, 0)
    middle = np.arctan2(y.mean(1), x.mean(1))[:, None] / (2 * np.pi)
    u = np.where(np.hypot(x, y) < 1e-6, middle, np.arctan2(y, x) / (2 * np.pi))
    u -= np.round(u - middle)
    half = z.max() - (kind != "cylinder")
    polar = np.arctan2(np.hypot(x, y), z - np.clip(z, -half, half)) / np.pi
    if kind in ("sphere", "ellipsoid"):
        return np.dstack([u, polar])
    height = z.mean(1, keepdims=True)
    end = np.dstack([x, y]) / 2 + 0.5 if kind == "cylinder" else np.dstack([u, 2 * polar - (height < 0)])
    return np.where((np.abs(height) > half - 1e-6)[..., None], end, np.dstack([u, 0.5 - z / (2 * half)]))


@sized_lru_cache(1024, 256, lambda made: made[1])
def _material(look: Material) -> tuple[Any, int]:
    """Return a material's Mitsuba BSDF and its size in bytes."""
    color = to_linear(np.array(look.color)).astype(np.float32)
    size = 0
    base = rgb(color)
    if look.texture is not None:
        texels = SRGB_TO_LINEAR[look.texture.pixels] * color
        texels = np.repeat(np.repeat(texels, 1 + (len(texels) < 2), 0), 1 + (texels.shape[1] < 2), 1)
        wrap = "clamp" if look.mapping == "cube" else "repeat"
        size = texels.nbytes
        base = {"type": "bitmap", "bitmap": mitsuba().Bitmap(texels), "raw": True, "wrap_mode": wrap}
    surface = {"type": "principled", "base_color": base, "roughness": max(look.roughness, 0.05)}
    surface |= {"specular": max(look.specular, 1e-3), "metallic": look.metallic}
    return load({"type": "twosided", "surface": surface}), size


def make_mesh(triangles: Triangles, look: Material) -> Any:
    """Build a Mitsuba mesh from triangles and a material."""
    library = mitsuba()
    count = len(triangles.corners)
    properties = library.Properties()
    properties["material"] = _material(look)[0]
    mesh = library.Mesh("", 3 * count, count, properties, True, look.texture is not None)
    buffers = library.traverse(mesh)
    buffers["vertex_positions"] = _flat(triangles.corners)
    buffers["faces"] = np.arange(3 * count, dtype=np.uint32)
    if look.texture is not None:
        buffers["vertex_texcoords"] = _flat(triangles.uvs)
    buffers.update()
    buffers["vertex_normals"] = _flat(triangles.normals)  # The update above recomputed them.
    buffers.update()
    return mesh


def _flat(values: Array) -> Array:
    return values.astype(np.float32).ravel()
