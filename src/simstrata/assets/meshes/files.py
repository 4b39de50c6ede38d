"""Reads mesh files: OBJ, STL, PLY, Collada and glTF, with their materials."""

import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from simstrata.assets.meshes.images import fit_textures
from simstrata.assets.meshes.readers.parts import MAX_PARTS, Part, UnreadableError, check_triangles
from simstrata.assets.meshes.readers.source import MissingTextureError, Source
from simstrata.assets.meshes.surface import Surface
from simstrata.utils.errors import InputError, Notice

__all__ = [
    "MAX_TEXELS",
    "MESH_SUFFIXES",
    "MissingTextureError",
    "declared_frame",
    "read_mesh",
    "read_named_surfaces",
]

MESH_SUFFIXES = (".obj", ".stl", ".ply", ".dae", ".glb", ".gltf")
MAX_TEXELS = 1024 * 1024
"""The texel budget for an object's colour textures, which are shrunk to fit. Each costs a worker 9 bytes."""

_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    NameError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)
"""What the readers raise on data that is not as its format says."""


@dataclass(frozen=True)
class Frame:
    """The unit and up axis of a mesh file."""

    unit: float = 1.0
    """Metres per unit of the file. `read_mesh` applies it."""
    up: str = "z"
    """The up axis: x, y or z. `read_mesh` does not apply it, since ROS and MuJoCo do not."""


def declared_frame(path: Path) -> Frame:
    """Return a Collada file's own unit and up axis, metres and y for glTF, and otherwise metres and z."""
    suffix = path.suffix.lower()
    if suffix != ".dae":
        return Frame(up="y" if suffix in (".glb", ".gltf") else "z")
    from simstrata.assets.meshes.readers.collada.document import Document

    with _naming_faults(path):
        document = Document(Source(path, textures=False))
        return Frame(document.unit, document.up)


def read_mesh(path: Path, textures: bool = True) -> list[Surface]:
    """Read a mesh file as surfaces, in its own axes. See `read_named_surfaces`."""
    return [surface for _, surface in read_named_surfaces(path, textures)]


def read_named_surfaces(
    path: Path, textures: bool = True, max_texels: int = MAX_TEXELS, split: bool = False
) -> list[tuple[str, Surface]]:
    """Read a mesh file as surfaces, in its own axes, and in metres if it declares a unit.

    Args:
        path: A file with one of `MESH_SUFFIXES`.
        textures: Read its textures. Without them it keeps its colours, and its material file may be missing.
        max_texels: The budget for its colour textures.
        split: Keep an OBJ file's objects and groups apart, and a text STL file's solids.

    Returns:
        The name of each surface's node or object, and the surface. Surfaces with the same name belong to one
        node. A surface to which the file gives no look has the material `surface.PLAIN`.
    """
    with _naming_faults(path):
        source = Source(path, textures)
        parts = _within_limits(_read_parts(source, split))
        named = [(part.name, surface) for part in parts if (surface := part.surface())]
    if not any(len(part.faces) for part in parts):
        is_parsed = path.suffix.lower() in (".dae", ".glb", ".gltf")
        nothing = (
            "no mesh in its scene" if is_parsed else f"nothing: it is empty, cut short or not {_kind(path)}"
        )
        cause = "only points or lines" if parts else nothing
        raise InputError(f"{path} has no triangles. It holds {cause}.")
    if not named:
        raise InputError(f"{path} is degenerate: none of its triangles has any area.")
    for note in dict.fromkeys(source.notes):
        warnings.warn(f"{path.name}: {note}", Notice, stacklevel=2)
    materials = fit_textures([material for _, (_, material) in named], max_texels)
    return [(name, (mesh, material)) for (name, (mesh, _)), material in zip(named, materials, strict=True)]


def _read_parts(source: Source, split: bool) -> Iterable[Part]:
    """Call the format's reader. Each is imported on first use, with the libraries that it needs."""
    match source.path.suffix.lower():
        case ".obj":
            from simstrata.assets.meshes.readers.obj import read_obj

            return read_obj(source, split)
        case ".stl":
            from simstrata.assets.meshes.readers.stl import read_stl

            return read_stl(source, split)
        case ".ply":
            from simstrata.assets.meshes.readers.ply import read_ply

            return read_ply(source)
        case ".dae":
            from simstrata.assets.meshes.readers.collada.nodes import read_collada

            return read_collada(source)
        case ".glb" | ".gltf":
            from simstrata.assets.meshes.readers.gltf.nodes import read_gltf

            return read_gltf(source)
    raise UnreadableError(f"a mesh file must end in one of {', '.join(MESH_SUFFIXES)}. Convert it")


def _within_limits(parts: Iterable[Part]) -> list[Part]:
    kept = []
    triangles = 0
    for part in parts:
        kept.append(part)
        triangles += len(part.faces)
        check_triangles(triangles)
        if len(kept) > MAX_PARTS:
            raise UnreadableError(f"it has over {MAX_PARTS:,} parts, counting each instance. Simplify it")
    return kept


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except UnreadableError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise InputError(f"Cannot read {path}: it is damaged, cut short or not {_kind(path)}.") from error


def _kind(path: Path) -> str:
    return {".dae": "Collada", ".gltf": "glTF"}.get(path.suffix.lower(), path.suffix[1:].upper())
