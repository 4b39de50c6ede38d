"""Reads the triangles of a Collada file's geometries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from simstrata.assets.meshes.polygons import fan_triangles, strip_triangles, triangulate, triangulate_rings
from simstrata.assets.meshes.readers.collada.document import Document, child, numbers
from simstrata.assets.meshes.readers.parts import UnreadableError, from_bottom_left, look_up
from simstrata.geometry.poses import Array

_KINDS = ("triangles", "polylist", "polygons", "tristrips", "trifans", "lines", "linestrips")


@dataclass(frozen=True)
class Primitive:
    """Triangles that share a material. Normals, UVs and sRGB colours are per face corner."""

    symbol: str | None
    """The name by which a node gives them their material."""
    vertices: Array
    faces: Array
    normals: Array | None
    uv_sets: dict[str | None, Array]
    colors: Array | None


def read_primitives(document: Document, geometry: Element) -> list[Primitive]:
    """Read a <geometry>. Lines have no triangles."""
    if geometry.find("brep") is not None:
        raise UnreadableError("it has a <brep> solid, which is not read. Export it as a mesh")
    mesh = geometry.find("mesh")
    if mesh is None:
        return []
    table = cache(lambda url: document.table(url, mesh))
    filled = (
        each for each in mesh if each.tag in _KINDS and any((p.text or "").strip() for p in each.iter("p"))
    )
    return [_primitive(element, mesh, table) for element in filled]


def _primitive(element: Element, mesh: Element, table: Callable[[str], Array]) -> Primitive:
    vertex_offset = int(child(element, "input[@semantic='VERTEX']").get("offset", 0))
    inputs = [(each, int(each.get("offset", 0))) for each in element.findall("input")]
    inputs += [(each, vertex_offset) for each in mesh.findall("vertices/input")]
    width = 1 + max(offset for _, offset in inputs)
    vertices = table(child(mesh, "vertices/input[@semantic='POSITION']").attrib["source"])[:, :3]
    corners = _corners(element, width, lambda rows: look_up(vertices, rows[:, vertex_offset], "a vertex"))

    def at_corners(semantic: str) -> dict[str | None, Array]:
        """Return an input's values at each corner, by `set`. An empty source or index -1 means none."""
        found = {}
        for each, offset in inputs:
            if each.get("semantic") == semantic and len(values := table(each.attrib["source"])):
                found[each.get("set")] = values.take(corners[..., offset], axis=0, mode="clip")
        return found

    look_up(vertices, corners[..., vertex_offset], "a vertex")
    return Primitive(
        element.get("material"),
        vertices,
        corners[..., vertex_offset],
        normals=next(iter(at_corners("NORMAL").values()), None),
        uv_sets={name: from_bottom_left(uvs) for name, uvs in at_corners("TEXCOORD").items()},
        colors=next(iter(at_corners("COLOR").values()), None),
    )


def _corners(element: Element, width: int, points_of: Callable[[Array], Array]) -> Array:
    """Return the indices (F, 3, width) of each triangle's corners into the inputs."""

    def rows_of(listed: Element) -> Array:
        return numbers(listed, int).reshape(-1, width)

    lists = [rows_of(each) for each in element.findall("p")]
    rows = np.concatenate([np.zeros((0, width), int), *lists])
    triangles = [np.zeros((0, 3, width), int)]
    match element.tag:
        case "triangles":
            triangles.append(rows.reshape(-1, 3, width))
        case "tristrips":
            triangles += [each[strip_triangles(len(each))] for each in lists]
        case "trifans":
            triangles += [each[fan_triangles(len(each))] for each in lists]
        case "polylist" | "polygons":
            own = element.find("vcount")
            counts = np.array([len(each) for each in lists], int) if own is None else numbers(own, int)
            if counts.sum() != len(rows):
                raise UnreadableError("it is damaged: a <vcount> does not fit its list of corners")
            triangles.append(rows[triangulate(points_of(rows), counts)[1]])
    for holed in element.findall("ph"):
        rings = [rows_of(each) for each in holed]
        rows = np.concatenate(rings)
        triangles.append(rows[triangulate_rings(points_of(rows), [len(ring) for ring in rings])])
    return np.concatenate(triangles)
