"""Reads Wavefront OBJ files."""

import re
from dataclasses import dataclass, field

import numpy as np

from simstrata.assets.meshes.polygons import triangulate
from simstrata.assets.meshes.readers.mtl import MaterialLibrary, statements
from simstrata.assets.meshes.readers.parts import (
    Names,
    Part,
    UnreadableError,
    check_triangles,
    from_bottom_left,
    look_up,
    painted,
)
from simstrata.assets.meshes.readers.source import Source
from simstrata.assets.meshes.readers.text import decode, parse_numbers
from simstrata.geometry.poses import Array

_LISTS = ("v", "vt", "vn")


@dataclass
class _Statements:
    """The statements of an OBJ file, without their keywords."""

    lists: dict[str, list[str]] = field(default_factory=lambda: {key: [] for key in _LISTS})
    faces: dict[tuple[str, str | None], list[str]] = field(default_factory=dict)
    """The faces of each object and material."""
    libraries: list[str] = field(default_factory=list)


def read_obj(source: Source, split: bool) -> list[Part]:
    """Read an OBJ file as a part for each material, and with `split` for each object and group too."""
    check_triangles(source.content.count(b"\nf "))
    found = _sort_statements(decode(source.content), source.path.stem, split)
    vertices = _table(found.lists["v"], 6)
    if not found.faces:
        return [Part(source.path.stem, vertices[:, :3], np.zeros((0, 3), int))] if len(vertices) else []
    points = vertices[:, :3]
    colors = vertices[:, 3:] / (255 if (vertices[:, 3:] > 2).any() else 1)
    is_colored: Array = np.isfinite(colors.sum(1))
    uvs = from_bottom_left(np.nan_to_num(_table(found.lists["vt"], 2)))
    normals = _table(found.lists["vn"], 3)
    library = MaterialLibrary(source, found.libraries)
    parts = []
    for (name, material_name), lines in found.faces.items():
        counts, indices = _corners(lines)
        _, corners = triangulate(look_up(points, indices[:, 0], "a vertex"), counts)
        if not len(corners):
            continue
        faces, uv_indices, normal_indices = np.moveaxis(indices[corners], 2, 0)
        has_uvs = len(uvs) > 0 and uv_indices.max() >= 0
        has_normals = 0 <= normal_indices.min() <= normal_indices.max() < len(normals)
        material = library.material(material_name, has_uvs)
        own_colors = np.where(is_colored[faces, None], colors[faces], material.color)
        material, linear = painted(material, own_colors if is_colored[faces].any() else None)
        part = Part(
            name,
            points,
            faces,
            material,
            normals=normals[normal_indices] if has_normals else None,
            uvs=look_up(uvs, np.maximum(uv_indices, 0), "a texture coordinate") if has_uvs else None,
            colors=linear,
        )
        parts.append(part)
    return parts


def _sort_statements(text: str, file_name: str, split: bool) -> _Statements:
    found = _Statements()
    names = Names()
    groups: dict[str, str] = {}
    object_name = group = ""
    material = None
    faces: list[str] | None = None
    for key, rest in statements(text):
        if key in found.lists:
            found.lists[key].append(rest.partition(" #")[0])
        elif key == "f":
            if faces is None:
                words = filter(None, dict.fromkeys([object_name, group]))
                name = "_".join(words) or (split and material) or file_name
                if name not in groups:
                    groups[name] = names.new(name)
                faces = found.faces.setdefault((groups[name], material), [])
            rest = rest.partition("#")[0]
            faces.append(_absolute(rest, found.lists) if "-" in rest else rest)
        elif key == "usemtl":
            material = rest
            faces = None
        elif key == "o" and split:
            object_name = rest
            group = ""
            groups = {}
            faces = None
        elif key == "g" and split:
            group = rest
            faces = None
        elif key == "mtllib":
            found.libraries += re.findall(r'(?i)\S.*?\.mtl"?(?= |$)', rest) or [rest]
        elif key == "surf":
            raise UnreadableError("it has free-form surfaces (`surf`), which are not read. Export polygons")
    return found


def _absolute(face: str, lists: dict[str, list[str]]) -> str:
    """Rewrite a face's negative indices, which count back from the latest vertex."""

    def counted(index: str, key: str) -> str:
        return str(len(lists[key]) + 1 + int(index)) if index.startswith("-") else index

    return " ".join("/".join(map(counted, corner.split("/"), _LISTS)) for corner in face.split())


def _table(lines: list[str], width: int) -> Array:
    """Return the first `width` numbers of each line, with NaN for those that it lacks."""
    counts = np.array([len(line.split()) for line in lines], int)
    return _padded(parse_numbers(" ".join(lines)), counts, width, np.nan)


def _corners(lines: list[str]) -> tuple[Array, Array]:
    """Return each face's number of corners, and each corner's three indices from 0, with -1 for none."""
    counts = np.array([len(line.split()) for line in lines], int)
    if counts[-1] < 3 and (counts < 3).sum() == 1:
        raise UnreadableError(f"it is cut short or damaged: the face {lines[-1]!r} has too few corners")
    text = " ".join(lines) + " "
    widths = np.array([corner.count("/") + 1 for corner in text.split()], int)
    numbers = parse_numbers(text.replace("//", "/0/").replace("/ ", "/0 ").replace("/", " "), int)
    return counts, _padded(numbers, widths, 3, 0) - 1


def _padded(numbers: Array, counts: Array, width: int, fill: float) -> Array:
    """Cut numbers into rows with these counts, and pad or trim each row to `width`."""
    if len(numbers) != counts.sum():
        raise UnreadableError("it is damaged: a line has something else where a number belongs")
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(width)
    return np.where(np.arange(width) < counts[:, None], numbers.take(places, mode="clip"), fill)
