"""Reads text and binary PLY files."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from simstrata.assets.meshes.polygons import triangulate
from simstrata.assets.meshes.readers.parts import (
    WHITE,
    Part,
    UnreadableError,
    check_triangles,
    from_bottom_left,
    is_varied,
    look_up,
    painted,
)
from simstrata.assets.meshes.readers.source import Source
from simstrata.assets.meshes.readers.text import decode, parse_numbers
from simstrata.assets.meshes.surface import PLAIN
from simstrata.geometry.poses import Array
from simstrata.scene import Texture

_C_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
}
"""Where NumPy reads a type's name differently. It also knows the others: `double`, `uint8` and so on."""


@dataclass
class _Element:
    """A table of a PLY file, such as its vertices."""

    rows: int = 0
    types: dict[str, list[np.dtype]] = field(default_factory=dict)
    """Each property's type. A list has two: that of its length, and that of its items."""
    values: dict[str, Array] = field(default_factory=dict)
    """Each property's values. Those of a list follow each other, row after row."""
    lengths: dict[str, Array] = field(default_factory=dict)

    def columns(self, *choices: str) -> Array | None:
        """Return the first of these groups of properties, such as "x y z", that the element has."""
        for names in map(str.split, choices):
            if all(name in self.values for name in names):
                return np.column_stack([self.values[name] for name in names]).astype(float)
        return None

    def colors(self) -> Array | None:
        """Return each row's sRGB colour, from 0 to 1."""
        colors = self.columns("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
        if colors is None:
            return None
        (kind,) = next(self.types[name] for name in ("red", "diffuse_red", "r") if name in self.types)
        is_fraction = kind.kind == "f" and colors.max() <= 1
        return colors / (1 if is_fraction else 65535 if colors.max() > 255 else 255)


def read_ply(source: Source) -> list[Part]:
    """Read a PLY file as a part for each of its textures."""
    elements, texture_files = _parse(source.content)
    if "tristrips" in elements:
        raise UnreadableError("its faces are `tristrips`, which are not read. Save it with plain faces")
    vertex = elements.get("vertex", _Element())
    face = elements.get("face", _Element())
    points = vertex.columns("x y z")
    if points is None:
        return []
    if not face.rows:
        return [Part(source.path.stem, points, np.zeros((0, 3), int))]
    listed = "vertex_indices" if "vertex_indices" in face.values else "vertex_index"
    indices = face.values[listed].astype(int)
    polygons, corners = triangulate(look_up(points, indices, "a vertex"), face.lengths[listed])
    faces = indices[corners]
    normals = vertex.columns("nx ny nz")
    uvs = vertex.columns("s t", "u v", "texture_u texture_v")
    uvs = None if uvs is None else uvs[faces]
    if "texcoord" in face.values and len(face.values["texcoord"]) == 2 * len(indices):
        uvs = face.values["texcoord"].reshape(-1, 2)[corners]
    colors = vertex.colors()
    colors = None if colors is None else colors[faces]
    if (own := face.colors()) is not None and (colors is None or not is_varied(colors)):
        colors = own[polygons, None].repeat(3, axis=1)
    numbers = face.values.get("texnumber", np.zeros(face.rows))[polygons].astype(int)
    parts = []
    for number in np.unique(numbers):
        chosen = numbers == number
        is_textured = uvs is not None and 0 <= number < len(texture_files)
        texture = source.texture(texture_files[number]) if is_textured else None
        material = PLAIN.changed(color=WHITE, texture=Texture(texture.pixels)) if texture else PLAIN
        material, linear = painted(material, None if colors is None else colors[chosen])
        part = Part(
            source.path.stem,
            points,
            faces[chosen],
            material,
            normals=None if normals is None else normals[faces[chosen]],
            uvs=None if uvs is None else from_bottom_left(uvs[chosen]),
            colors=linear,
        )
        parts.append(part)
    return parts


def _parse(content: bytes) -> tuple[dict[str, _Element], list[str]]:
    """Return a file's elements by name, and the names of its texture files."""
    end = re.search(rb"end_header[ \t]*(\r\n|\r|\n)", content)
    if end is None:
        raise UnreadableError("it is cut short or not PLY")
    header = decode(content[: end.start()])
    elements: dict[str, _Element] = {}
    order: Literal["<", ">"] = ">" if "binary_big_endian" in header else "<"
    for words in map(str.split, header.split("\n")):
        if words[:1] == ["element"]:
            element = elements[words[1]] = _Element(int(words[2]))
        elif words[:1] == ["property"]:
            names = [word for word in words[1:-1] if word != "list"]
            element.types[words[-1]] = [np.dtype(_C_TYPES.get(n, n)).newbyteorder(order) for n in names]
    check_triangles(elements.get("face", _Element()).rows)
    is_text = re.search(r"(?m)^ *format +ascii", header) is not None
    body = parse_numbers(decode(content[end.end() :])).tobytes() if is_text else content[end.end() :]
    start = 0
    for element in elements.values():
        stored = {
            name: [np.dtype(float) if is_text else t for t in types] for name, types in element.types.items()
        }
        start = _read_rows(element, stored, body, start) if element.rows else start
    if len(body) - start > 2:  # A binary file may end in a line end.
        raise UnreadableError("it is damaged: it is longer than its header says")
    return elements, re.findall(r"(?im)^ *comment +TextureFile +(.*\S)", header)


def _read_rows(element: _Element, types: dict[str, list[np.dtype]], body: bytes, start: int) -> int:
    """Read an element's rows from `body[start:]`, and return where they end."""
    runs: list[Array] = []
    left = element.rows
    while left:
        layout = _row_layout(types, body, start)
        count = min(left, (len(body) - start) // layout.itemsize, 64 if runs else left)
        rows = np.frombuffer(body, layout, count, start)
        alike = np.ones(count, bool)  # A row has this layout if its lists are as long as the first's.
        for name in (f"{name} length" for name in types if len(types[name]) == 2):
            alike &= rows[name] == rows[name][:1]
        runs.append(rows if alike.all() else rows[: alike.argmin()])
        if not len(runs[-1]):
            raise UnreadableError("it is cut short")
        start += runs[-1].nbytes
        left -= len(runs[-1])
    for name in types:
        element.values[name] = np.concatenate([rows[name].ravel() for rows in runs])
        if len(types[name]) == 2:
            element.lengths[name] = np.concatenate([rows[f"{name} length"] for rows in runs]).astype(int)
    return start


def _row_layout(types: dict[str, list[np.dtype]], body: bytes, start: int) -> np.dtype:
    """Return the layout of the row at `start`, which depends on the lengths of its lists."""
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for name, (*counter, item) in types.items():
        length = 1
        for kind in counter:
            length = int(np.frombuffer(body, kind, 1, start)[0])
            fields.append((f"{name} length", kind, ()))
            start += kind.itemsize
        fields.append((name, item, (length,)))
        start += length * item.itemsize
    return np.dtype(fields)
