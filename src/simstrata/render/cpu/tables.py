"""A scene flattened into the arrays that kernels read."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from simstrata.geometry.mesh import Mesh, unit_box, unit_square
from simstrata.geometry.poses import Array, to_matrix
from simstrata.render.colors import to_linear
from simstrata.render.cpu import memory
from simstrata.render.cpu.meshes import NO_HOLES, prepare_mesh
from simstrata.render.cpu.textures import prepare_texture
from simstrata.scene import Material, Scene, Shape, Texture
from simstrata.utils.errors import InputError

# How a shape is rasterised. Curved primitives are intersected exactly rather than tessellated.
TRIANGLES, PLANE, SPHERE, CYLINDER, CAPSULE = range(5)
_KINDS = {"plane": PLANE, "sphere": SPHERE, "ellipsoid": SPHERE, "cylinder": CYLINDER, "capsule": CAPSULE}

UNTEXTURED, OWN_UV, PLANAR, CUBE = range(4)
_MAPPINGS = {"uv": OWN_UV, "planar": PLANAR, "cube": CUBE}

ENDLESS = 1e4
"""The half-extent, in metres, that is used for an infinite plane."""

BLOCK_BITS = 4
"""A pixel's surface id is its shape's `first_id` plus its triangle. Shapes start at multiples of 16."""

SHAPE = np.dtype(
    [
        ("link_from_shape", "f8", (3, 4)),  # Includes scale: primitives have unit size in their own frame.
        ("bounds", "f8", (2, 3)),
        ("holes", "f8", (2, 3)),
        ("packets", "i4", (2, 2)),  # Start and stop of the full mesh, then of the shadow mesh.
        ("kind", "i4"),
        ("link", "i4"),
        ("first_id", "i4"),
        ("id_count", "i4"),
        ("first_normal", "i4"),
        ("first_uv", "i4"),
        ("is_flat", "i4"),  # Whether its shading normals equal its face normals.
        ("half_length", "f4"),  # Of a capsule or cylinder, in its own frame.
        ("mapping", "i4"),
        ("first_level", "i4"),
        ("last_level", "i4"),
        ("texture_scale", "f4", (3,)),
        ("texture_offset", "f4", (2,)),
        ("albedo", "f4", (3,)),
        ("roughness", "f4"),
        ("reflectance", "f4"),
        ("metallic", "f4"),
        ("emission", "f4"),
    ],
    align=True,
)

_BOX = unit_box()
_SQUARE = unit_square()


class SceneTables(NamedTuple):
    """A scene's shapes, triangles and textures as flat arrays."""

    shapes: Array
    block_shapes: Array
    """The shape index of each block of surface ids."""
    packets: Array
    normals: Array
    uvs: Array
    texels: Array
    levels: Array
    sky_levels: Array
    """The sky's first and last mip level, or -1 if there is no sky."""


def build_tables(scene: Scene) -> SceneTables:
    """Flatten a scene into `SceneTables`."""
    # A large scene repeats a few kinds of shape many times, so each kind is described once.
    kinds: dict[tuple[str, Mesh | None, Material], int] = {}
    numbers = [kinds.setdefault((s.kind, _mesh_of(s), s.material), len(kinds)) for s in scene.shapes]
    packets, normals, uvs, mesh_rows = _join_meshes(_distinct([_BOX, *(mesh for _, mesh, _ in kinds)]))
    sky = None if scene.environment.sky is None else (scene.environment.sky, True)
    texels, levels, texture_rows = _join_textures(_distinct([sky, *(_texture_of(m) for *_, m in kinds)]))

    described = np.zeros(len(kinds), dtype=SHAPE)
    for row, (kind, mesh, material) in zip(described, kinds, strict=True):
        row["kind"] = _KINDS.get(kind, TRIANGLES)
        row["bounds"] = [[-1.0] * 3, [1.0] * 3]
        row["holes"] = NO_HOLES
        row["id_count"] = 2
        for name, value in ({} if mesh is None else mesh_rows[mesh]).items():
            row[name] = value
        _describe_material(row, material, has_uvs=mesh is None or mesh.uvs is not None)
        if texture := _texture_of(material):
            row["first_level"], row["last_level"] = texture_rows[texture]
    shapes = described[np.array(numbers, dtype=np.intp)]
    shapes["link"] = [scene.link(shape.link).id - 1 for shape in scene.shapes]
    _scale_and_pose(shapes, scene.shapes)
    blocks = (shapes["id_count"].astype(np.int64) >> BLOCK_BITS) + 1
    if blocks.sum() >= 1 << (31 - BLOCK_BITS):
        raise InputError("The scene has more than two billion triangles, which is too many to draw.")
    shapes["first_id"] = (1 + np.cumsum(blocks) - blocks) << BLOCK_BITS  # Id 0 is nothing.
    block_shapes = np.concatenate([[0], np.repeat(np.arange(len(shapes)), blocks)]).astype(np.int32)
    sky_levels = np.array((-1, -1) if sky is None else texture_rows[sky], dtype=np.int32)
    return SceneTables(shapes, block_shapes, packets, normals, uvs, texels, levels, sky_levels)


def _distinct(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(item for item in dict.fromkeys(items) if item is not None)


def _mesh_of(shape: Shape) -> Mesh | None:
    return {"box": _BOX, "plane": _SQUARE}.get(shape.kind, shape.mesh)


def _texture_of(material: Material) -> tuple[Texture, bool] | None:
    return None if material.texture is None else (material.texture, material.mapping == "cube")


def _scale_and_pose(rows: Array, shapes: Sequence[Shape]) -> None:
    scales = np.array([shape.size for shape in shapes]).reshape(-1, 3)
    kinds = rows["kind"]
    planes = kinds == PLANE
    capsules = kinds == CAPSULE
    scales[planes] = np.where(scales[planes] > 0, scales[planes], ENDLESS) * (1, 1, 0) + (0, 0, 1)
    lengths = scales[capsules, 2] / scales[capsules, 0]
    rows["half_length"][kinds == CYLINDER] = 1.0
    rows["half_length"][capsules] = lengths
    rows["bounds"][capsules, :, 2] *= 1 + lengths[:, None]
    scales[capsules, 2] = scales[capsules, 0]
    rows["link_from_shape"] = to_matrix(np.array([shape.pose for shape in shapes]).reshape(-1, 7))[:, :3]
    rows["link_from_shape"][..., :3] *= scales[:, None]
    rows["texture_scale"] *= np.where(rows["mapping"][:, None] == OWN_UV, 1.0, scales)


def _describe_material(row: Any, material: Material, has_uvs: bool) -> None:
    row["albedo"] = to_linear(np.array(material.color))
    row["roughness"] = max(material.roughness, 0.12)
    row["reflectance"] = 0.08 * material.specular
    row["metallic"] = material.metallic
    row["emission"] = material.emission
    if material.texture is None:
        return
    if material.mapping == "uv" and not has_uvs:
        raise InputError("A mesh without texture coordinates needs a 'planar' or 'cube' texture mapping.")
    row["mapping"] = _MAPPINGS[material.mapping]
    row["texture_offset"] = material.offset
    row["texture_scale"] = material.scale


@lru_cache(maxsize=1)  # A run's episodes mostly share their meshes and textures.
def _join_meshes(meshes: tuple[Mesh, ...]) -> tuple[Array, Array, Array, dict[Mesh, dict[str, Any]]]:
    prepared = [prepare_mesh(mesh) for mesh in meshes]
    rows = {}
    packet = 0
    normal = 0
    uv = 0
    for mesh, part in zip(meshes, prepared, strict=True):
        middle = packet + len(part.packets)
        stop = middle + len(part.shadow_packets)
        rows[mesh] = {
            "packets": ((packet, middle), (middle, stop)),
            "bounds": part.bounds,
            "holes": part.holes,
            "id_count": len(part.normals),
            "first_normal": normal,
            "first_uv": uv,
            "is_flat": part.is_flat,
        }
        packet = stop
        normal = normal + len(part.normals)
        uv = uv + len(part.uvs)
    return (
        _joined([packets for part in prepared for packets in (part.packets, part.shadow_packets)]),
        _joined([part.normals for part in prepared]),
        np.concatenate([part.uvs for part in prepared]),
        rows,
    )


def _joined(parts: list[Array]) -> Array:
    return np.concatenate(parts, out=memory.empty((sum(map(len, parts)), *parts[0].shape[1:]), np.float32))


@lru_cache(maxsize=1)
def _join_textures(
    textures: tuple[tuple[Texture, bool], ...],
) -> tuple[Array, Array, dict[tuple[Texture, bool], tuple[int, int]]]:
    all_texels = [np.zeros(0, np.int32)]
    all_levels = [np.zeros((0, 4), np.int32)]
    rows = {}
    for texture in textures:
        texels, levels = prepare_texture(*texture)
        first = sum(map(len, all_levels))
        rows[texture] = (first, first + len(levels) - 1)
        all_levels.append(levels + np.array([sum(map(len, all_texels)), 0, 0, 0], dtype=np.int32))
        all_texels.append(texels)
    return np.concatenate(all_texels), np.concatenate(all_levels), rows
