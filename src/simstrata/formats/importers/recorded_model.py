"""Compiling the MJCF that a demonstration holds, which an older MuJoCo wrote on another machine."""

import posixpath
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco

from simstrata.formats.importers.asset_folders import AssetFolders
from simstrata.utils.errors import InputError

_OBSOLETE = {
    "compiler": ("convexhull", "exactmeshinertia"),
    "option": ("apirate", "collision", "mpr_iterations", "mpr_tolerance"),
    "option/flag": ("sensornoise", "passive"),
    "size": ("njmax", "nconmax", "nstack"),
}
"""The attributes that MuJoCo has dropped, or that reserve gigabytes. None of them moves or shapes a body."""
_MEMORY = "256M"
_FLAT_MESH = re.compile(r"(?:mesh volume is too small|eigenvalue of mesh inertia too small): (\S+)")


def parse_model(text: str, folders: AssetFolders, beside: Path) -> Element:
    """Parse a model, and point it to this machine's copies of its files."""
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"its model_file is not MJCF ({error})") from error
    for tag in ("include", "asset/model"):
        if (other := root.find(f".//{tag}")) is not None:
            raise InputError(f"its model is not whole: it takes a part from {other.get('file')}")
    compiler = {key: value for element in root.iterfind("compiler") for key, value in element.items()}
    references = {}
    for asset in root.iterfind("asset/*"):
        folder = compiler.get("texturedir" if asset.tag == "texture" else "meshdir", compiler.get("assetdir"))
        for key, name in asset.items():
            if key.startswith("file"):
                references[asset, key] = posixpath.join(folder or "", name)
    files = folders.locate(references.values(), beside)
    for (asset, key), path in references.items():
        asset.set(key, str(files[path]))
    for element in root.iterfind("compiler"):
        element.attrib.pop("strippath", None)
    return root


def compile_model(root: Element) -> mujoco.MjModel:
    """Compile a parsed model, mending in place what today's MuJoCo refuses in older ones."""
    _modernise(root)
    while True:
        try:
            return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
        except ValueError as error:
            flat = _FLAT_MESH.search(str(error))
            if not (flat and _make_shells(root, flat[1])):
                reason = " ".join(str(error).split())
                raise InputError(f"MuJoCo {mujoco.__version__} refuses its model ({reason})") from error


def _modernise(root: Element) -> None:
    for path, names in _OBSOLETE.items():
        for element in root.iterfind(path):
            element.attrib = {key: value for key, value in element.items() if key not in names}
    if root.find("size[@memory]") is None:
        ElementTree.SubElement(root, "size", memory=_MEMORY)
    for defaults in root.iterfind("default"):  # robosuite can wrap the main class in another.
        for main in defaults.findall("default[@class='main']"):
            defaults.remove(main)
            defaults.extend(main)
    for element in root.iterfind(".//*[@pos]"):  # robosuite 1.0 wrote some as Python's lists.
        element.set("pos", re.sub(r"[\[\],]", " ", element.attrib["pos"]))


def _make_shells(root: Element, name: str) -> bool:
    """Let a mesh without volume have a shell's inertia, and return whether it did not have one yet.

    The meshes that never collide get one too, since a robot may have dozens of flat ones.
    """
    geoms = root.iterfind(".//geom")
    solid = {
        geom.get("mesh") for geom in geoms if (geom.get("contype"), geom.get("conaffinity")) != ("0", "0")
    }
    is_new = False
    for mesh in root.iterfind("asset/mesh"):
        own = mesh.get("name") or Path(mesh.get("file", "")).stem
        is_new |= own == name and mesh.get("inertia") != "shell"
        if own == name or own not in solid:
            mesh.set("inertia", "shell")
    return is_new
