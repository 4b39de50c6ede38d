"""Reads MJCF and URDF files into MuJoCo specs."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from simstrata.assets.downloads.menagerie import menagerie_folder
from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.utils.errors import InputError

_MESH_SUFFIXES = (".stl", ".obj", ".msh")
_URDF_COMPILER = {
    "discardvisual": "false",
    "fusestatic": "false",
    "strippath": "false",
    "balanceinertia": "true",
    "boundmass": "1e-4",
    "boundinertia": "1e-8",
}


@dataclass(frozen=True)
class ModelFile:
    """A parsed MJCF or URDF file."""

    path: Path
    urdf: str | None
    """A URDF's text, with the paths of its meshes resolved. None for MJCF."""
    velocities: dict[str, float]
    """A URDF's velocity limits by joint name, which MuJoCo does not read."""

    def spec(self) -> mujoco.MjSpec:
        """Return a new spec in which every body has a name."""
        if self.urdf is None:
            spec = mujoco.MjSpec.from_file(str(self.path))
        else:
            spec = mujoco.MjSpec.from_string(self.urdf)
            for body in spec.bodies:
                solid = [geom for geom in body.geoms if geom.contype]
                for geom in solid if len(solid) < len(body.geoms) else ():
                    geom.group = COLLISION_GROUP  # The link has visuals to show instead.
        for index, body in enumerate(spec.bodies):
            body.name = body.name or f"body_{index}"
        return spec


@contextmanager
def robot_file_errors(path: Path) -> Iterator[None]:
    """Re-raise errors in a robot's settings or model as an `InputError` that names its YAML file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except ValueError as error:  # Raised by MuJoCo.
        raise InputError(f"{path}: Cannot load its model: {' '.join(str(error).split())}") from error


def resolve_model_path(name: str, folder: Path) -> Path:
    """Resolve a path relative to `folder`, or a `file://`, `package://` or `menagerie://` URI."""
    name = name.strip().removeprefix("file://").replace("\\", "/")
    if name.startswith("menagerie://"):
        model, _, name = name.removeprefix("menagerie://").partition("/")
        folder = menagerie_folder(model)
    if name.startswith("package://"):
        package, _, inside = name.removeprefix("package://").partition("/")
        for root in _package_folders(package, folder):
            if (root / inside).is_file():
                return root / inside
        raise InputError(
            f"Cannot find {name} in or above {folder}, on ROS_PACKAGE_PATH or among Python's packages."
        )
    path = folder / Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return path


def _package_folders(package: str, folder: Path) -> Iterator[Path]:
    above = [folder, *folder.parents]
    ros = [Path(path) for path in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if path]
    yield from (parent / package for parent in above + ros)
    if package.isidentifier() and (found := find_spec(package)):
        yield from map(Path, found.submodule_search_locations or ())
    yield from (Path(path, "cmeel.prefix", "share", package) for path in sys.path)  # Wheels of ROS packages.
    yield from above + ros  # The package's folder may have been renamed.


def read_model_file(path: Path) -> ModelFile:
    """Read an MJCF or URDF file."""
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not an MJCF or URDF file: {error}.") from error
    if root.tag == "mujoco":
        return ModelFile(path, None, {})
    if root.tag != "robot":
        raise InputError(f"{path} is not an MJCF or URDF file: it starts with <{root.tag}>.")
    if any("xacro" in element.tag for element in root.iter()):
        raise InputError(f"{path} is a xacro file. Expand it to a URDF with `xacro` first.")

    for tag, parent in (("mujoco", "."), ("compiler", "mujoco")):
        if root.find(f"{parent}/{tag}") is None:
            root.findall(parent)[0].append(ElementTree.Element(tag))
    compiler = root.findall("mujoco/compiler")[0]
    _resolve_meshes(root, path, compiler.attrib.pop("meshdir", ""), compiler.get("strippath") == "true")
    compiler.attrib |= _URDF_COMPILER
    velocities = {
        joint.get("name", ""): float(limit.attrib["velocity"])
        for joint in root.findall("joint")
        for limit in joint.findall("limit[@velocity]")
    }
    moving = {name: velocity for name, velocity in velocities.items() if velocity > 0}
    return ModelFile(path, ElementTree.tostring(root, encoding="unicode"), moving)


def _resolve_meshes(root: ElementTree.Element, path: Path, mesh_folder: str, strip: bool) -> None:
    unreadable = []
    for link in root.findall("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            shape.attrib.pop("name", None)  # A prefab keeps named geoms in physics.
            for mesh in shape.findall("geometry/mesh"):
                name = mesh.get("filename", "").strip()
                if name.lower().endswith(_MESH_SUFFIXES):
                    found = resolve_model_path(Path(name).name if strip else name, path.parent / mesh_folder)
                    mesh.set("filename", str(found))
                elif shape.tag == "collision":
                    raise InputError(f"The collision mesh {name} is not an STL or OBJ file. Convert it.")
                else:
                    link.remove(shape)
                    unreadable.append(Path(name).name)
    if unreadable:
        warnings.warn(
            f"{path.name}: visual meshes that are not STL or OBJ files, such as {unreadable[0]}, are left "
            "out. A link with no other visual is drawn by its collision shapes.",
            stacklevel=2,
        )
