"""Reading OBJ, STL, PLY and glTF files with their textures."""

import io
import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from PIL import Image

from simstrata.assets.meshes.holes import triangle_areas
from simstrata.assets.meshes.surface import Surface
from simstrata.geometry.mesh import make_mesh
from simstrata.geometry.poses import Array, as_vector, transform_points
from simstrata.render.colors import to_srgb
from simstrata.scene import Material, Texture
from simstrata.utils.errors import InputError

MAX_TEXELS = 1024 * 1024
"""The texel budget for all of an object's textures, which are shrunk to fit. Each costs a worker 9 bytes."""

_PLAIN = Material(color=(0.7, 0.7, 0.7))
_MTL_OPTIONS = re.compile(r"^(-[a-z]+( +(on|off|[-+\d.e]+))+ +)+")

logging.getLogger("trimesh").addHandler(logging.NullHandler())  # Its tracebacks become errors here.


class MissingTextureError(InputError):
    """A mesh is intact, but a texture or material file that it refers to cannot be read."""


class _Neighbours(trimesh.resolvers.FilePathResolver):
    """Resolves the files that a mesh refers to, and records the failures that trimesh would ignore."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._folders = [path.parent]
        self.faults: list[str] = []

    def get(self, name: str) -> bytes | str:
        try:
            return self._read(_MTL_OPTIONS.sub("", name.strip()).strip('"').replace("\\", "/"))
        except OSError as error:
            self.faults.append(str(error.strerror or error))
            raise

    def _read(self, name: str) -> bytes | str:
        suffix = Path(name).suffix.lower()
        kind = {".mtl": "material file", ".bin": "data file"}.get(suffix, "texture")
        spellings = (name, unquote(name), Path(name).name)  # The last, for a path on its author's machine.
        places = [folder / spelling for spelling in spellings for folder in self._folders]
        places += [p for p in sorted(self._path.parent.iterdir()) if p.name.lower() == spellings[2].lower()]
        found = next((place for place in places if place.is_file()), None)
        if found is None:
            raise OSError(f"its {kind} {name!r} is missing")
        if suffix == ".mtl":
            self._folders.insert(0, found.parent)
            return _text(found)
        if kind == "texture":
            try:
                with Image.open(found) as image:
                    image.verify()
            except Exception as error:
                raise OSError(f"its texture {name!r} is not an image that can be read") from error
        return found.read_bytes()


def _text(path: Path) -> str:
    """Read a text file, removing the tabs, indents and comment lines that trimesh misreads."""
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape").replace("\t", " ")
    return re.sub(r"(?m)^ *#.*|^ +", "", text)


def read_mesh(path: Path, textures: bool = True) -> list[Surface]:
    """Read a mesh file as one surface per material, in the file's own units and axes."""
    return [surface for _, surface in read_named_surfaces(path, textures)]


def read_named_surfaces(
    path: Path, textures: bool = True, max_texels: int = MAX_TEXELS, split: bool = False
) -> list[tuple[str, Surface]]:
    """Read a mesh file as (node name, surface) pairs. With `split`, an OBJ file's objects stay separate."""
    kind = path.suffix.lower()[1:]
    neighbours = _Neighbours(path)
    try:
        content = io.StringIO(_text(path)) if kind == "obj" else io.BytesIO(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        options: dict[str, Any] = (
            {"split_objects": True, "split_groups": True} if split and kind == "obj" else {}
        )
        scene: Any = trimesh.load_scene(
            content, kind, neighbours, process=False, skip_materials=not textures, **options
        )
        placed = [
            (scene.geometry[scene.graph[node][1]], scene.graph[node][0], str(node))
            for node in scene.graph.nodes_geometry
        ]
        placed = [pair for pair in placed if isinstance(pair[0], trimesh.Trimesh) and len(pair[0].faces)]
        images = _Images([_image(part.visual) for part, _, _ in placed], max_texels)
        surfaces = [(name, _surface(part, matrix, images, path)) for part, matrix, name in placed]
    except InputError:
        raise
    except Exception as error:  # The parsers raise arbitrary exceptions on bad data.
        reason = (
            neighbours.faults[0] if neighbours.faults else f"it is damaged, cut short or not {kind.upper()}"
        )
        raise InputError(f"Cannot read {path}: {reason}.") from error
    if neighbours.faults:
        raise MissingTextureError(f"Cannot read {path}: {neighbours.faults[0]}.")
    if not placed:
        cause = (
            "only points or lines"
            if scene.geometry
            else f"nothing: it is empty, cut short or not {kind.upper()}"
        )
        raise InputError(f"{path} has no triangles. It holds {cause}.")
    if not any(len(mesh.faces) for _, (mesh, _) in surfaces):
        raise InputError(f"{path} is degenerate: none of its triangles has any area.")
    return [(name, surface) for name, surface in surfaces if len(surface[0].faces)]


def _image(visual: Any) -> Image.Image | None:
    material = getattr(visual, "material", None)
    image: Image.Image | None = getattr(material, "baseColorTexture", getattr(material, "image", None))
    placeholder = image is not None and image.format is None  # trimesh makes one up for bare UVs.
    return None if placeholder or getattr(visual, "uv", None) is None else image


class _Images:
    """An object's images as textures, shrunk to fit `max_texels` together."""

    def __init__(self, images: list[Image.Image | None], max_texels: int) -> None:
        distinct = {id(image): image for image in images if image is not None}
        texels = sum(image.width * image.height for image in distinct.values())
        self._textures = {key: downscale_texture(p, max_texels / texels) for key, p in distinct.items()}

    def of(self, visual: Any) -> Texture | None:
        return self._textures.get(id(_image(visual)))


def downscale_texture(image: Image.Image, share: float) -> Texture:
    """Convert an image to a texture, downscaled to at most the fraction `share` of its pixels."""
    size = [max(1, round(side * min(share, 1) ** 0.5)) for side in image.size]
    if image.mode == "I;16":
        image = image.point(lambda value: value / 257)
    return Texture(np.asarray(image.convert("RGB").resize((size[0], size[1]), Image.Resampling.BOX)))


def _surface(part: Any, matrix: Array, images: _Images, path: Path) -> Surface:
    vertices = np.asarray(part.vertices, dtype=float)
    faces = np.asarray(part.faces)
    if not (np.abs(vertices[faces]) < 1e30).all():
        raise InputError(f"{path} is degenerate: some of its vertices are infinite or not numbers.")
    vertices = transform_points(matrix, vertices)
    material = _material(part.visual)
    uvs = None
    if texture := images.of(part.visual):
        tint = material.color if hasattr(part.visual.material, "baseColorFactor") else (1.0, 1.0, 1.0)
        material = material.changed(texture=texture, color=tint)
        uvs = np.nan_to_num(np.asarray(part.visual.uv)[faces, :2]) * (1, -1) + (0, 1)
    elif part.visual.kind in ("vertex", "face"):
        material, uvs = _palette(np.asarray(part.visual.face_colors)[:, :3])
    order = slice(None, None, -1 if np.linalg.det(matrix) < 0 else 1)
    real = triangle_areas(vertices[faces]) > 0
    used, faces = np.unique(faces[real, order], return_inverse=True)
    mesh = make_mesh(vertices[used], faces.reshape(-1, 3), uvs=None if uvs is None else uvs[real, order])
    return mesh.smoothed(), material


def _material(visual: Any) -> Material:
    look: Any = getattr(visual, "material", None)
    if not hasattr(look, "baseColorFactor"):
        return (
            _PLAIN.changed(color=as_vector(look.diffuse[:3] / 255))
            if "kd" in getattr(look, "kwargs", ())
            else _PLAIN
        )
    linear = np.ones(3) if look.baseColorFactor is None else look.baseColorFactor[:3] / 255
    maps = look.metallicRoughnessTexture
    _, rough, metal = (
        (0, 0.6, 0) if maps is None else np.divide(maps.convert("RGB").resize((1, 1)).getpixel((0, 0)), 255)
    )
    roughness, metallic = (
        float(np.clip(mean if factor is None else factor * (1 if maps is None else mean), 0, 1))
        for factor, mean in ((look.roughnessFactor, rough), (look.metallicFactor, metal))
    )
    return Material(color=as_vector(to_srgb(linear).round(4)), roughness=roughness, metallic=metallic)


def _palette(colors: Array) -> tuple[Material, Array]:
    """Convert per-triangle colours to a material with one texel per colour, and the UVs into it."""
    distinct, index = np.unique(colors, axis=0, return_inverse=True)
    side = int(np.ceil(np.sqrt(len(distinct))))
    texture = Texture(np.resize(distinct, (side, side, 3)).astype(np.uint8))
    texels = np.stack([index % side, index // side], axis=-1).reshape(-1, 1, 2)
    uvs = (texels + 0.5 + np.array([(0, 0), (0.002, 0), (0, 0.002)])) / side
    return Material(color=(1.0, 1.0, 1.0), texture=texture), uvs
