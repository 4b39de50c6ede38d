"""Places the meshes of a glTF file's default scene, in their default pose."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from simstrata.assets.meshes.polygons import fan_triangles, strip_triangles
from simstrata.assets.meshes.readers.gltf.document import Document, Json, extension
from simstrata.assets.meshes.readers.gltf.materials import read_material
from simstrata.assets.meshes.readers.parts import WHITE, Names, Part, UnreadableError, look_up
from simstrata.assets.meshes.readers.source import Source
from simstrata.assets.meshes.surface import PLAIN
from simstrata.geometry.poses import Array

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_FACING = 1e-3
"""A file's normal is kept, as its normal map depends on it, unless it is zero or faces away."""


def read_gltf(source: Source) -> Iterator[Part]:
    """Read a part for each primitive of each node of the default scene, and for each instance of it."""
    return _Scene(Document(source)).parts()


class _Scene:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._material = cache(lambda index: read_material(document, index))
        self._mesh = cache(self._read_mesh)
        self._world = cache(self._world_matrix)
        self._parents: dict[int, int] = {}
        for index, node in enumerate(document.json.get("nodes", ())):
            for child in node.get("children", ()):
                if self._parents.setdefault(child, index) != index:
                    raise UnreadableError(f"it is damaged: nodes[{child}] has two parents")

    def parts(self) -> Iterator[Part]:
        names = Names()
        for index, name in self._shown_nodes():
            node = self._document.item("nodes", index)
            if "mesh" not in node:
                continue
            mesh = self._document.item("meshes", node["mesh"])
            weights = tuple(node.get("weights") or mesh.get("weights", ()))
            parts = self._mesh(node["mesh"], weights, node.get("skin"))
            for matrix, tint in self._instances(node):
                own_name = names.new(name or mesh.get("name") or f"node_{index}")
                for part, is_skinned in parts:
                    placed = matrix if is_skinned else self._world(index) @ matrix
                    colors = part.colors
                    if tint is not None:
                        colors = tint * (np.ones((len(part.faces), 3, 4)) if colors is None else colors)
                    yield replace(part, name=own_name, matrix=placed, colors=colors)

    def _shown_nodes(self) -> Iterator[tuple[int, str]]:
        """Yield each visible node and its name. An only child with no name takes its parent's."""
        content = self._document.json
        if content.get("scenes"):
            roots = self._document.item("scenes", content.get("scene", 0)).get("nodes", [])
        else:
            roots = [index for index in range(len(content.get("nodes", ()))) if index not in self._parents]
        waiting = [(index, "") for index in reversed(roots)]
        seen = set()
        while waiting:
            index, inherited = waiting.pop()
            node = self._document.item("nodes", index)
            if index not in seen and extension(node, "KHR_node_visibility").get("visible", True):
                seen.add(index)
                name = node.get("name") or inherited
                yield index, name
                children = node.get("children", [])
                waiting += [(child, name if len(children) == 1 else "") for child in reversed(children)]

    def _world_matrix(self, index: int) -> Array:
        matrix = _local_matrix(self._document.item("nodes", index))
        for _ in range(len(self._parents) + 1):
            if index not in self._parents:
                return matrix
            index = self._parents[index]
            matrix = _local_matrix(self._document.item("nodes", index)) @ matrix
        raise UnreadableError(f"it is damaged: nodes[{index}] is its own ancestor")

    def _instances(self, node: Json) -> Iterator[tuple[Array, Array | None]]:
        """Yield the matrix and colour of each instance of a node's mesh."""
        listed = extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
        columns = {name.lower(): self._document.accessor(index) for name, index in listed.items()}
        for row in range(max(map(len, columns.values()), default=1)):
            instance = {name: values[row] for name, values in columns.items()}
            yield _local_matrix(instance), _rgba(instance["_color_0"]) if "_color_0" in instance else None

    def _read_mesh(self, index: int, weights: tuple[float, ...], skin: int | None) -> list[tuple[Part, bool]]:
        """Return a part for each primitive, and whether a skin has put it in the scene's frame."""
        parts = []
        for primitive in self._document.item("meshes", index)["primitives"]:
            if "POSITION" not in primitive["attributes"]:
                continue
            attributes, indices = self._document.attributes(primitive)
            for target, weight in zip(primitive.get("targets", ()), weights, strict=False):
                for name in target.keys() & attributes.keys() - {"TANGENT"} if weight else ():
                    attributes[name] = attributes[name] + float(weight) * self._document.accessor(
                        target[name]
                    )
            faces = _faces(primitive, np.arange(len(attributes["POSITION"])) if indices is None else indices)
            is_skinned = skin is not None and "JOINTS_0" in attributes
            if skin is not None and is_skinned:
                faces = faces[:, :: self._pose(attributes, skin)]
            parts.append((self._part(primitive, attributes, faces), is_skinned))
        return parts

    def _pose(self, attributes: dict[str, Array], index: int) -> int:
        """Move the vertices to where the skin's joints hold them. Return -1 if that mirrors them, else 1."""
        skin = self._document.item("skins", index)
        joints = np.stack([self._world(joint) for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            unbind = self._document.accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            joints = joints @ unbind[: len(joints)].swapaxes(1, 2)
        matrices = np.zeros((len(attributes["POSITION"]), 4, 4))
        for name in (name for name in attributes if name.startswith("JOINTS_")):
            weights = attributes[name.replace("JOINTS", "WEIGHTS")]
            for used, weight in zip(attributes[name].T.astype(int), weights.T, strict=True):
                matrices += weight[:, None, None] * look_up(joints, used * (weight != 0), "a joint")
        matrices[matrices[:, 3, 3] == 0] = joints[0]
        matrices /= matrices[:, 3:, 3:]  # The weights must add up to 1.
        linear = matrices[:, :3, :3]
        attributes["POSITION"] = np.einsum("nij,nj->ni", linear, attributes["POSITION"]) + matrices[:, :3, 3]
        if "NORMAL" in attributes:
            attributes["NORMAL"] = np.einsum("nij,nj->ni", linear, attributes["NORMAL"])
        return -1 if np.median(np.linalg.det(linear)) < 0 else 1

    def _part(self, primitive: Json, attributes: dict[str, Array], faces: Array) -> Part:
        def at_corners(name: str, width: int) -> Array:
            if name not in attributes:
                return np.zeros((len(faces), 3, width))
            return look_up(attributes[name], faces, "a vertex").astype(float)

        at_corners("POSITION", 3)
        colors = np.clip(_rgba(at_corners("COLOR_0", 4)), 0, 1) if "COLOR_0" in attributes else None
        material = PLAIN if colors is None else PLAIN.changed(color=WHITE)
        uv_sets: list[int] = []
        if "material" in primitive:
            material, uv_sets = self._material(primitive["material"])
        if not uv_sets and "TEXCOORD_0" in attributes:
            uv_sets = [0]
        uvs = dict(enumerate(at_corners(f"TEXCOORD_{number}", 2) for number in uv_sets))
        normals = at_corners("NORMAL", 3)
        vertices = attributes["POSITION"]
        return Part(
            "", vertices, faces, material, normals, uvs.get(0), uvs.get(1), colors, min_cosine=_FACING
        )


def _faces(primitive: Json, indices: Array) -> Array:
    """Return a primitive's triangles. Points and lines have none."""
    mode = primitive.get("mode", _TRIANGLES)
    indices = indices.astype(int)
    if mode == _TRIANGLES or (mode == _STRIP and extension(primitive, "KHR_draco_mesh_compression")):
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    if mode in (_STRIP, _FAN):
        faces: Array = indices[(strip_triangles if mode == _STRIP else fan_triangles)(len(indices))]
        return faces
    return np.zeros((0, 3), int)


def _local_matrix(node: Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    if np.any(node.get("rotation", 0)):
        matrix[:3, :3] = Rotation.from_quat(np.array(node["rotation"], float)).as_matrix()
    matrix[:3, :3] *= node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _rgba(colors: Array) -> Array:
    return np.concatenate([colors, np.ones_like(colors[..., :1])], axis=-1)[..., :4]
