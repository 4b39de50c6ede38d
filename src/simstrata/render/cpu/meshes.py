"""Conversion of meshes to the memory layout that the kernels read."""

from dataclasses import dataclass
from functools import cached_property

import fast_simplification
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from simstrata.geometry.mesh import Mesh, face_normals
from simstrata.geometry.poses import Array
from simstrata.render.cpu.packets import packet_order, to_packets
from simstrata.utils.array_cache import cached_arrays
from simstrata.utils.sized_cache import sized_lru_cache

NO_HOLES = np.array([[1.0] * 3, [-1.0] * 3])

SHADOW_ERROR = 0.012
"""The edge length, in metres, to which finer meshes are simplified for casting shadows."""
DISK_CACHE_TRIANGLES = 1000
"""The triangle count from which a prepared mesh is cached on disk, as reading it is then much faster."""


@dataclass(frozen=True)
class PreparedMesh:
    """A mesh with its triangles sorted so that neighbours share a packet."""

    packets: Array
    """The corners of sixteen triangles per packet, (P, 9, 16). Repeating corners avoids gathers."""
    shadow_packets: Array
    normals: Array
    """Per triangle, (F, 16): the face normal and a spare, then the shading normal as an affine map."""
    uvs: Array
    """Pairs of values as affine maps of position, in blocks (F, 8) for those that the mesh has: its texture
    coordinates, its second set of them, its colours' red and green, and their blue and alpha.
    """
    bounds: Array
    """The bounding box, (2, 3): the lowest and the highest corner."""
    holes: Array
    """A box (2, 3) that a ray must cross to hit a back face first. It is inverted if no ray can."""

    @property
    def is_shell(self) -> bool:
        """Whether the mesh is closed, but for small holes, and faces outwards."""
        return not np.array_equal(self.holes, self.bounds)

    @cached_property
    def is_flat(self) -> bool:
        """Whether the shading normals equal the face normals."""
        slopes, constants = np.split(self.normals[:, 4:].reshape(-1, 3, 4), [3], axis=2)
        is_true = np.abs(constants[..., 0] - self.normals[:, :3]).max() < 1e-3
        return bool(is_true and np.abs(slopes).max() * np.abs(self.bounds).max() < 1e-3)


@sized_lru_cache(
    1024, 48, lambda prepared: 3 * prepared.normals.nbytes
)  # Counts its other arrays and the mesh.
def prepare_mesh(mesh: Mesh) -> PreparedMesh:
    """Return a mesh in the kernels' layout, from the memory or disk cache if it is there."""
    if len(mesh.faces) < DISK_CACHE_TRIANGLES:
        return PreparedMesh(*_prepare(mesh))
    return PreparedMesh(*cached_arrays(__file__, mesh.digest, lambda: _prepare(mesh)))


def _prepare(mesh: Mesh) -> tuple[Array, ...]:
    corners = mesh.vertices[mesh.faces].astype(np.float64)
    facing = face_normals(corners)
    order = packet_order(corners, facing)
    corners = corners[order]
    facing = facing[order]
    bounds = np.stack([corners.min((0, 1)), corners.max((0, 1))])
    gradients = _corner_gradients(corners, float(np.abs(bounds).max()))
    normals = np.zeros((len(corners), 16), dtype=np.float32)
    normals[:, :3] = facing
    normals[:, 4:] = _affine(corners, gradients, mesh.normals[order])
    pairs = [mesh.uvs, mesh.uvs2, *([] if mesh.colors is None else np.split(mesh.colors, 2, axis=2))]
    blocks = [_affine(corners, gradients, pair[order]) for pair in pairs if pair is not None]
    uvs = np.concatenate([np.zeros((0, 8)), *blocks])
    return (
        to_packets(corners),
        to_packets(_coarse(mesh)),
        normals,
        uvs.astype(np.float32),
        bounds,
        _holes(mesh, bounds),
    )


def _corner_gradients(corners: Array, extent: float) -> Array:
    """Return the gradients (F, 3, 3) of the barycentric weights, or zero where float32 cannot hold them."""
    opposite = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    normal = np.cross(opposite[:, 0], opposite[:, 1])[:, None]
    gradients: Array = np.cross(normal, opposite) / np.maximum((normal**2).sum(2, keepdims=True), 1e-300)
    gradients[np.abs(gradients).max((1, 2)) * extent > 1e5] = 0
    return gradients


def _affine(corners: Array, gradients: Array, values: Array) -> Array:
    """Fit n components per triangle as a x + b y + c z + d, and return each (a, b, c, d) as (F, 4 n)."""
    slopes = values.astype(np.float64).transpose(0, 2, 1) @ gradients
    constants = values.mean(1)[..., None] - slopes @ corners.mean(1)[..., None]
    return np.concatenate([slopes, constants], axis=2).reshape(len(corners), -1)


def _coarse(mesh: Mesh) -> Array:
    """Return the triangles of the simplified mesh that casts shadows."""
    corners: Array = mesh.vertices[mesh.faces]
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    target = 24 + int(np.minimum(area / (SHADOW_ERROR**2 / 2), 1).sum())
    if target > 0.7 * len(corners):
        return corners
    vertices, faces = fast_simplification.simplify(mesh.vertices, mesh.faces, target_count=target)
    # Clipped to the mesh's bounds, on which culling relies.
    return np.clip(vertices[faces], corners.min((0, 1)), corners.max((0, 1))) if len(faces) else corners


def _holes(mesh: Mesh, bounds: Array) -> Array:
    """Return the box around the mesh's holes. From outside, back faces are visible only through a hole."""
    count = len(mesh.vertices)
    start = mesh.faces.ravel().astype(np.int64)
    end = np.roll(mesh.faces, -1, axis=1).ravel()
    edges, which = np.unique(np.minimum(start, end) * count + np.maximum(start, end), return_inverse=True)
    unmatched = edges[np.bincount(which, np.sign(end - start)) != 0]
    rim = np.concatenate([unmatched // count, unmatched % count])
    _, parts = connected_components(coo_array((np.ones(len(start)), (start, end)), (count, count)), False)
    # A part counts as an outward shell if its holes are small and it encloses a positive volume.
    vertices = mesh.vertices.astype(np.float64)
    whole = _part_bounds(vertices, parts, np.arange(count))
    open_ends = _part_bounds(vertices, parts, rim)
    if np.any((open_ends[1] - open_ends[0]).max(1) > 0.5 * (whole[1] - whole[0]).max(1)):
        return bounds
    face_parts = parts[mesh.faces[:, 0]]
    volumes = np.linalg.det(vertices[mesh.faces] - whole.mean(0)[face_parts, None])
    if np.any(np.bincount(face_parts, volumes) < 0):
        return bounds
    return np.stack([vertices[rim].min(0), vertices[rim].max(0)]) if len(rim) else NO_HOLES


def _part_bounds(vertices: Array, parts: Array, chosen: Array) -> Array:
    """Return the bounding boxes (2, parts, 3) of the chosen vertices of each connected part."""
    bounds: Array = np.full((2, parts.max() + 1, 3), np.inf) * np.array([1, -1])[:, None, None]
    np.minimum.at(bounds[0], parts[chosen], vertices[chosen])
    np.maximum.at(bounds[1], parts[chosen], vertices[chosen])
    return bounds
