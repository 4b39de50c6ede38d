"""Checks a URDF's XML, and removes what ROS accepts in it but MuJoCo does not."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError

MIN_INERTIA = 1e-8
"""The least principal moment of inertia that a link is given, in kg m²."""

_COUNTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("xyz", "rpy", "size"), (3,)),
    **dict.fromkeys(("radius", "length", "value", "ixx", "ixy", "ixz", "iyy", "iyz", "izz"), (1,)),
    **dict.fromkeys(("lower", "upper", "effort", "velocity", "damping", "friction"), (1,)),
    **dict.fromkeys(("multiplier", "offset"), (1,)),
    "scale": (1, 3),
    "rgba": (3, 4),
}
"""How many numbers each numeric attribute may have."""
_SHAPES = ("box", "cylinder", "sphere", "capsule", "mesh")
_SINGLE = {
    "link": ("inertial",),
    "inertial": ("origin", "mass", "inertia"),
    "visual": ("origin", "geometry", "material"),
    "collision": ("origin", "geometry"),
    "joint": ("origin", "parent", "child", "axis", "limit", "dynamics", "mimic"),
    "material": ("color", "texture"),
}
"""The children of each element that are read. Of repeated ones, ROS takes the first."""


def well_formed(content: bytes) -> bytes:
    """Remove what ROS and MuJoCo accept but XML forbids: any text in comments, or before the declaration."""
    content = re.sub(rb"(?s)<!--.*?-->", lambda comment: b"\n" * comment[0].count(b"\n"), content)
    content = re.sub(rb"^(?:\xef\xbb\xbf)?(\s+)(<\?xml.*?\?>)", rb"\2\1", content)
    return re.sub(rb"(?<=</robot>)\s*\0$", b"", content)  # The end of a C string.


def tidy_urdf(root: Element, path: Path) -> None:
    """Check a `<robot>` element, and reduce its links, joints and materials to what is read, in place."""
    _check_tree(root, path)
    for owner in (element for element in root if element.tag in ("link", "joint", "material")):
        where = f"{path}: {owner.tag} {owner.get('name')!r}"
        _keep_read_children(owner, where)
        for element in owner.iter():
            for key in element.attrib.keys() & _COUNTS.keys():
                _tidy_numbers(element, key, where)
        for shape in shapes_of(owner):
            if any(
                not numbers(form, key).all() for form in shape.iterfind("geometry/*") for key in _sizes(form)
            ):
                owner.remove(shape)  # Authors hide a shape by giving it no size.
        for inertial in owner.findall("inertial"):
            _complete_inertial(inertial)


def shapes_of(link: Element) -> list[Element]:
    """Return a link's `<visual>` and `<collision>` elements."""
    return [child for child in link if child.tag in ("visual", "collision")]


def numbers(element: Element, key: str, default: str = "") -> Array:
    """Return the numbers in an attribute of a tidied element."""
    return np.array(element.get(key, default).split(), float)


def _sizes(form: Element) -> set[str]:
    return form.attrib.keys() & ({"scale"} if form.tag == "mesh" else {"size", "radius"})


def _keep_read_children(element: Element, where: str) -> None:
    firsts = [child for tag in _SINGLE.get(element.tag, ()) for child in element.findall(tag)[:1]]
    if element.tag == "geometry":
        firsts = [child for child in element if child.tag in _SHAPES][:1]
        if not firsts:
            found = f"a <{element[0].tag}>" if len(element) else "an empty <geometry>"
            raise InputError(f"{where} has {found}. A URDF's shapes are {', '.join(_SHAPES)}.")
    element[:] = [child for child in element if child in firsts or child in shapes_of(element)]
    for child in element:
        _keep_read_children(child, where)


def _tidy_numbers(element: Element, key: str, where: str) -> None:
    text = element.attrib.pop(key)
    words = re.sub(r",\s", " ", text).split()  # A comma within a word may be a decimal one, and is refused.
    try:
        is_valid = len(words) in _COUNTS[key] and not np.isnan(np.array(words, float)).any()
    except ValueError:
        is_valid = False
    if is_valid:
        element.set(key, " ".join(words))
    elif words:
        wanted = "a number" if _COUNTS[key] == (1,) else f"{_COUNTS[key][-1]} numbers"
        raise InputError(f'{where} has <{element.tag} {key}="{text}">, which must be {wanted}.')


def _complete_inertial(inertial: Element) -> None:
    """Give an `<inertial>` zeros for what it leaves out, and make its principal moments positive."""
    for tag, keys in (("mass", ("value",)), ("inertia", ("ixx", "ixy", "ixz", "iyy", "iyz", "izz"))):
        if inertial.find(tag) is None:
            inertial.append(Element(tag))
        element = inertial.findall(tag)[0]
        element.attrib = dict.fromkeys(keys, "0") | element.attrib
    tensor = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")
    moments, axes = np.linalg.eigh(np.reshape([numbers(element, key) for key in tensor], (3, 3)))
    if moments.any() and moments[0] < MIN_INERTIA / 1000:
        repaired = axes * np.maximum(np.abs(moments), MIN_INERTIA) @ axes.T
        element.attrib |= zip(tensor, map(repr, repaired.ravel().tolist()), strict=True)


def _check_tree(root: Element, path: Path) -> None:
    """Name the faults in a URDF's links and joints that MuJoCo would not."""
    links = {link.get("name") for link in root.findall("link")}
    if root.find("deformable") is not None:
        raise InputError(f"{path} has a <deformable>. Only rigid links are read.")
    if not links:
        raise InputError(f"{path} has no links. If it only defines macros, give the file that calls them.")
    joints = {joint.get("name") for joint in root.findall("joint")}
    for joint in root.findall("joint"):
        for tag, key, known in (
            ("parent", "link", links),
            ("child", "link", links),
            ("mimic", "joint", joints),
        ):
            for name in (end.get(key) for end in joint.findall(tag) if end.get(key) not in known):
                raise InputError(
                    f"{path}: the <{tag}> of joint {joint.get('name')!r} is the {key} {name!r}, which "
                    "the file does not have."
                )
