"""Triangle meshes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from simstrata.geometry.poses import Array

_MAX_VALENCE = 128


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh, wound anticlockwise as seen from outside. Meshes with the same content are equal.

    Everything but positions is stored per face corner, so creases and seams need no split vertices.
    """

    vertices: Array
    """Vertex positions, (V, 3) float32."""
    faces: Array
    """Each triangle's vertex indices, (F, 3) int32."""
    normals: Array
    """Unit normals per face corner, (F, 3, 3) float32. They are used only for shading."""
    uvs: Array | None = None
    """Texture coordinates per face corner, (F, 3, 2) float32. (0, 0) is the texture's top left."""
    uvs2: Array | None = None
    """A second set of texture coordinates, like `uvs`."""
    colors: Array | None = None
    """Vertex colours per face corner, (F, 3, 4) float32: linear RGB and alpha. They multiply a material's."""

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that the mesh has, by name. `Mesh(**arrays)` is the same mesh."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    @cached_property
    def digest(self) -> str:
        """The checksum of the mesh's content."""
        digest = hashlib.sha256(f"{len(self.vertices)} {len(self.faces)}".encode())
        for name, array in self.arrays().items():
            if name in ("uvs2", "colors"):
                digest.update(name.encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:24]

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self.digest == other.digest

    def transformed(self, linear: Array | None = None, offset: Array | None = None) -> "Mesh":
        """Return a copy that is rotated, scaled or mirrored by `linear` (3, 3), then moved by `offset`."""
        vertices = self.vertices.astype(np.float64)
        normals = self.normals
        order = slice(None)
        if linear is not None:
            vertices = vertices @ linear.T
            normals = normals @ np.linalg.inv(linear)
            normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-300)
            order = slice(None, None, -1 if np.linalg.det(linear) < 0 else 1)
        others = [None if part is None else part[:, order] for part in (self.uvs, self.uvs2, self.colors)]
        moved = vertices if offset is None else vertices + offset
        return make_mesh(moved, self.faces[:, order], normals[:, order], *others)

    def smoothed(self, min_cosine: float = 0.75) -> "Mesh":
        """Return a copy with smooth normals, except between faces whose cosine is below `min_cosine`."""
        corners = self.vertices[self.faces].astype(np.float64)
        weighted = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        flat = face_normals(corners)
        order = np.argsort(self.faces, axis=None, kind="stable")
        vertices = self.faces.ravel()[order]
        faces = order // 3
        sums = weighted[faces]
        first = np.arange(len(order))
        for step in range(1, _MAX_VALENCE):  # Pairs up the corners that share a vertex.
            first = first[first + step < len(order)]
            first = first[vertices[first] == vertices[first + step]]
            near = first[(flat[faces[first]] * flat[faces[first + step]]).sum(1) >= min_cosine]
            sums[near] += weighted[faces[near + step]]
            sums[near + step] += weighted[faces[near]]
        normals = np.empty((len(order), 3), dtype=np.float32)
        normals[order] = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
        return replace(self, normals=normals.reshape(-1, 3, 3))

    def with_creases(self, min_cosine: float = 0.8) -> "Mesh":
        """Return a copy that is flat-shaded where a normal's cosine to its face's is below `min_cosine`."""
        flat = face_normals(self.vertices[self.faces])[:, None]
        smooth = (self.normals * flat).sum(2, keepdims=True) >= min_cosine
        return replace(self, normals=np.where(smooth, self.normals, flat).astype(np.float32))


def face_normals(corners: Array) -> Array:
    """Return the unit normals of triangles (F, 3, 3). A degenerate triangle gets a zero vector."""
    corners = corners.astype(np.float64)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    unit: Array = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    return unit


def make_mesh(
    vertices: Array,
    faces: Array,
    normals: Array | None = None,
    uvs: Array | None = None,
    uvs2: Array | None = None,
    colors: Array | None = None,
) -> Mesh:
    """Build a mesh, welding coincident vertices. Without `normals` it is flat-shaded."""
    vertices = np.ascontiguousarray(np.asarray(vertices, dtype=np.float32) + np.float32(0))  # -0 becomes 0
    _, first, inverse = np.unique(vertices.view("V12").ravel(), return_index=True, return_inverse=True)
    vertices = vertices[first]
    faces = inverse[np.asarray(faces)].astype(np.int32)
    if normals is None:
        normals = np.repeat(face_normals(vertices[faces])[:, None], 3, axis=1)
    others = [
        None if part is None else np.ascontiguousarray(part, np.float32) for part in (uvs, uvs2, colors)
    ]
    return Mesh(vertices, faces, np.ascontiguousarray(normals, dtype=np.float32), *others)


def join_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenate meshes into one, dropping their texture coordinates and colours."""
    corners = np.concatenate([mesh.vertices[mesh.faces] for mesh in meshes]).reshape(-1, 3)
    normals = np.concatenate([mesh.normals for mesh in meshes])
    return make_mesh(corners, np.arange(len(corners)).reshape(-1, 3), normals)


def _squares(frames: list[tuple[Array, Array, Array]], offset: float) -> Mesh:
    """Build squares of side 2, `offset` from the origin. Each frame is (normal, texture right, texture
    up).
    """
    steps = np.array([(-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)], dtype=np.float64)
    corners = []
    uvs = []
    for normal, right, top in frames:
        wound = steps if np.cross(right, top) @ normal > 0 else steps[::-1]
        corners.append(offset * normal + wound @ np.stack([right, top]))
        uvs.append(wound * (0.5, -0.5) + 0.5)
    faces = np.arange(6 * len(frames)).reshape(-1, 3)
    return make_mesh(np.concatenate(corners), faces, uvs=np.concatenate(uvs)[faces])


def unit_square() -> Mesh:
    """Return the square from -1 to 1 in x and y, facing +z."""
    x, y, z = np.eye(3)
    return _squares([(z, x, y)], 0.0)


def unit_box() -> Mesh:
    """Return the box from -1 to 1, with the whole texture on each face, oriented as in MuJoCo."""
    x, y, z = np.eye(3)
    return _squares([(z, x, y), (-z, x, y), (x, y, z), (-x, y, z), (y, x, z), (-y, x, z)], 1.0)
