"""Converts a URDF to a MuJoCo spec. MuJoCo parses all but its meshes and materials."""

import re
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from PIL import Image

from simstrata.assets.meshes.files import MAX_TEXELS, MissingTextureError
from simstrata.assets.meshes.images import to_texture, within_budget
from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.assets.mjcf.mesh_files import MeshFile, Textures
from simstrata.assets.mjcf.model_paths import resolve_model_path
from simstrata.assets.mjcf.urdf_elements import MIN_INERTIA, numbers, shapes_of, tidy_urdf
from simstrata.assets.mjcf.urdf_meshes import UrdfMeshes, paint
from simstrata.geometry.poses import Array, as_vector
from simstrata.scene import Material, Texture
from simstrata.utils.errors import InputError, Notice
from simstrata.utils.file_names import find_in_any_case

_COMPILER = {
    "discardvisual": "false",
    "fusestatic": "false",
    "strippath": "false",
    "balanceinertia": "true",
    "boundmass": "1e-4",
    "boundinertia": str(MIN_INERTIA),
}


class Urdf:
    """A URDF's model, with its files found.

    Args:
        root: Its `<robot>` element, which is changed.
        path: Its file.
        textures: Whether to read its textures.
    """

    def __init__(self, root: Element, path: Path, textures: Textures) -> None:
        self._path = path
        self._textures = textures
        self._texture: Callable[[str], Texture | None] = cache(self._read_texture)
        tidy_urdf(root, path)
        for tag, parent in (("mujoco", "."), ("compiler", "mujoco")):
            if root.find(f"{parent}/{tag}") is None:
                root.findall(parent)[0].append(Element(tag))
        compiler = root.findall("mujoco/compiler")[0]
        folder = path.parent / compiler.attrib.pop("meshdir", "").replace("\\", "/")
        strip = compiler.get("strippath") == "true"
        compiler.attrib |= _COMPILER

        materials = root.findall("material") + root.findall("link/visual/material")
        self._materials = {m.get("name", ""): m for m in reversed(materials) if len(m)}
        self._shapes: list[tuple[MeshFile | None, Array, Material | None]] = []
        """The file, scale and material of each visual and collision. Its geom is named by its index."""
        files = dict[Path, MeshFile]()
        for shape in (shape for link in root.findall("link") for shape in shapes_of(link)):
            shape.set("name", str(len(self._shapes)))
            file = None
            scale = np.ones(3)
            if (mesh := shape.find("geometry/mesh")) is not None:
                name = mesh.get("filename", "").replace("\\", "/")
                found = _find_mesh(name.rpartition("/")[2] if strip else name, folder)
                file = files.setdefault(found, MeshFile(found, textures))
                scale *= numbers(mesh, "scale", "1")
                mesh.tag = "sphere"  # Holds the geom's place.
                mesh.attrib = {"radius": "1"}
            self._shapes.append((file, scale, self._look(shape) if shape.tag == "visual" else None))
        self.velocities = {
            joint.get("name", ""): velocity
            for joint in root.findall("joint")
            for limit in joint.findall("limit")
            if (velocity := float(numbers(limit, "velocity", "0")[0])) > 0
        }
        """The velocity limits by joint name, which MuJoCo does not read."""
        for owner in (root, *root.findall("link/visual")):
            for material in owner.findall("material"):
                owner.remove(material)
        self._text = ElementTree.tostring(root, encoding="unicode")

    def spec(self) -> mujoco.MjSpec:
        """Return a new spec of the model."""
        spec = mujoco.MjSpec.from_string(self._text)
        geoms = [(geom, *self._shapes[int(geom.name)]) for geom in spec.geoms]
        for geom, *_ in geoms:
            geom.name = ""  # A prefab keeps named geoms in physics.
        _hide_collisions(spec.worldbody)
        meshes = UrdfMeshes(spec)
        for geom, file, scale, look in geoms:
            if file is not None and geom.contype:
                meshes.collide(geom, file, scale)
            elif file is not None:
                meshes.draw(geom, file, scale, look)
            elif look is not None:
                paint(spec, geom, look)
        for equality in spec.equalities:
            equality.name = equality.name or f"{equality.name1} mimics {equality.name2}"
        return spec

    def _look(self, visual: Element) -> Material | None:
        """Return a visual's `<material>`, which may name one that is defined elsewhere in the file."""
        material = visual.find("material")
        if material is None:
            return None
        if not len(material):
            material = self._materials.get(material.get("name", ""), material)
        for image in material.findall("texture[@filename]"):
            if image.attrib["filename"] and (texture := self._texture(image.attrib["filename"])):
                return Material(color=(1, 1, 1), texture=texture)
        for color in material.findall("color[@rgba]"):
            rgba = np.append(numbers(color, "rgba"), 1).clip(0, 1)  # Its alpha may be left out.
            opacity = float(rgba[3])
            return Material(
                color=as_vector(rgba[:3]), opacity=opacity, alpha_mode="blend" if opacity < 1 else "opaque"
            )
        return None

    def _read_texture(self, name: str) -> Texture | None:
        if self._textures == "none":
            return None
        try:
            with Image.open(resolve_model_path(name, self._path.parent)) as image:
                return within_budget(Texture(to_texture(image).pixels), MAX_TEXELS)
        except (InputError, OSError, Image.DecompressionBombError) as error:
            fault = f"Cannot read {self._path}: its texture {name!r} is missing, or not an image."
            if self._textures == "required":
                raise MissingTextureError(fault) from error
            warnings.warn(f"{fault} It is left out.", Notice, stacklevel=1)
            return None


def _find_mesh(name: str, folder: Path) -> Path:
    """Find a mesh as ROS does, or else from the folder above the URDF's, as Bullet also does.

    A path on the author's machine is found by its longest ending that includes a folder.
    """
    try:
        return resolve_model_path(name, folder)
    except InputError:
        steps = name.split("/")
        is_absolute = re.match(r"(file://)?([A-Za-z]:)?/", name)
        endings = ["/".join(steps[start:]) for start in range(1, len(steps) - 1)] if is_absolute else [name]
        for ending in endings:
            for root in (folder, folder.absolute().parent):
                if found := find_in_any_case(root, ending):
                    return found
        raise


def _hide_collisions(body: mujoco.MjsBody) -> None:
    """Hide the collision geoms of each set of links that are fixed together, unless it has no visuals."""
    rigid = [body]
    for link in rigid:
        for child in link.bodies:
            if child.joints:
                _hide_collisions(child)
            else:
                rigid.append(child)
    geoms = [geom for link in rigid for geom in link.geoms]
    solid = [geom for geom in geoms if geom.contype]
    for geom in solid if len(solid) < len(geoms) else ():
        geom.group = COLLISION_GROUP
