"""Parametric objects of any size and colour, for generated tasks."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from simstrata.assets.meshes.hulls import hulls_with_flat_foot
from simstrata.assets.objects.builtin.geometry import (
    box_part,
    lathe,
    loft,
    prism,
    round_corners,
    rounded_box_rings,
    spline,
    sweep,
    wall_parts,
)
from simstrata.assets.objects.model import ObjectModel, make_model
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import Array, Vector
from simstrata.scene import Material

Form = tuple[list[Mesh], list[Array]]
"""Surfaces and convex parts, in millimetres, standing on z = 0."""

WALL, FLOOR = 3.0, 6.0
"""The thickness of a vessel's wall and floor, in millimetres."""
PLUG, PLUG_GAP, LID = 8.0, 2.5, 5.0
"""The depth of a lid's plug, its clearance in the mouth, and the lid's thickness, in millimetres."""


def _turned(profile: Sequence[tuple[float, float]], radius: float = 1.5) -> Mesh:
    return lathe(round_corners(profile, radius, 3), 40)


def _glass(r: float, _: float, h: float) -> Form:
    bowl = spline([(3.5, 0.42 * h), (0.8 * r, 0.55 * h), (r, 0.72 * h), (0.8 * r, h)], 10)
    inner = (bowl * (0.93, 1) + (0, 1.5 * (bowl[:, 1:].min() < h)))[:-1][::-1]
    profile = np.concatenate(
        [[(0, 0), (0.85 * r, 0), (0.85 * r, 2), (4, 6), (3, 0.3 * h)], bowl, inner, [(0, 0.44 * h)]]
    )
    return [lathe(profile, 32)], [
        prism([(0.85 * r, 0), (4, 8)], 12),
        prism([(4, 8), (4, 0.42 * h)], 6),
        prism(bowl[::3], 12),
    ]


def _bottle(r: float, _: float, h: float) -> Form:
    profile = [(0, 0), (r, 0), (r, 0.58 * h), (11, 0.76 * h), (11, h - 10), (13, h - 9), (13, h), (0, h)]
    return [lathe(round_corners(profile, (4, 20, 14, 1, 1, 2), 5), 32)], [
        prism(profile[1:4], 12),
        prism([(12, 0.7 * h), (13, h)], 8),
    ]


def _vase(r: float, _: float, h: float) -> Form:
    side = spline([(0.62 * r, 0), (r, 0.35 * h), (0.48 * r, 0.78 * h), (0.66 * r, h)], 16)
    profile = np.concatenate([[(0, 0)], side, [(0.58 * r, h), (0.38 * r, 0.8 * h), (0, 0.7 * h)]])
    return [lathe(profile, 32)], [prism(side[:12:3], 12), prism(side[[9, 15]], 10)]


def _block(x: float, y: float, h: float) -> Form:
    return [loft(rounded_box_rings((2 * x, 2 * y, h), 1.5))], [box_part((2 * x, 2 * y, h))]


def _vessel(r: float, _: float, h: float) -> Form:
    profile = [(0, 0), (r, 0), (r, h), (r - WALL, h), (r - WALL, FLOOR), (0, FLOOR)]
    wall = [(r, 1), (r, h), (r - WALL, h), (r - WALL, 1)]
    return [_turned(profile)], [prism([(r - 1, 0), (r - 1, FLOOR)], 16), *wall_parts([wall], 16)]


def _canister(r: float, mouth: float, h: float) -> Form:
    """Build a canister whose mouth has radius `mouth`. Only the neck's collision shape is hollow."""
    neck = h - 14
    shoulder = h - 14 - (r - mouth)
    body = [(r, 0), (r, shoulder), *([(mouth, neck)] if mouth < r else [])]
    profile = [(0, 0), *body, (mouth, h), (mouth - WALL, h), (mouth - WALL, FLOOR), (0, FLOOR)]
    wall = [(mouth, neck), (mouth, h), (mouth - WALL, h), (mouth - WALL, neck)]
    return [_turned(profile)], [prism(body, 16), *wall_parts([wall], 12)]


def _lid(r: float, top: float) -> Form:
    plug = r - 1 - WALL - PLUG_GAP
    profile = [(0, 0), (plug, 0), (plug, PLUG), (r, PLUG), (r, top), (0, top)]
    return [_turned(profile, 1.0)], [prism([(plug, 0), (plug, PLUG)], 16), prism([(r, PLUG), (r, top)], 16)]


def _cap(r: float, _: float, h: float) -> Form:
    return _lid(r, h)


def _knob_lid(r: float, _: float, h: float) -> Form:
    meshes, parts = _lid(r, PLUG + LID)
    knob = [(0, PLUG), (6, PLUG), (6, h - 18), (11, h - 17), (11, h), (0, h)]
    return [*meshes, _turned(knob, 2.5)], [*parts, prism([(6, PLUG + LID), (11, h - 17), (11, h)], 16)]


def _arch_lid(r: float, _: float, h: float) -> Form:
    """Build a lid with an arched handle along x."""
    meshes, parts = _lid(r, PLUG + LID)
    span = 0.62 * r
    path = round_corners(
        [(-span, 0, PLUG + 2), (-span, 0, h - 5), (span, 0, h - 5), (span, 0, PLUG + 2)], 10, 6
    )
    legs = [box_part((9, 10, h - PLUG - LID - 9), (side * span, 0, PLUG + LID)) for side in (-1, 1)]
    bar = box_part((2 * span, 10, 10), (0, 0, h - 10))
    return [*meshes, loft(sweep(path, 5, 12, (0, 1, 0)))], [*parts, *legs, bar]


PARAMETRIC_OBJECTS: dict[str, tuple[Callable[[float, float, float], Form], str, float]] = {
    "glass": (_glass, "glass", 0.12),
    "bottle": (_bottle, "bottle", 0.3),
    "vase": (_vase, "vase", 0.25),
    "block": (_block, "block", 0.07),
    "beaker": (_vessel, "cup", 0.09),
    "pan": (_vessel, "pan", 0.9),
    "canister": (_canister, "container", 0.3),
    "cap": (_cap, "cap", 0.02),
    "knob_lid": (_knob_lid, "lid", 0.04),
    "arch_lid": (_arch_lid, "lid", 0.04),
}
"""Each kind's shape function, label and mass in kilograms."""


@lru_cache(maxsize=64)
def parametric_object(kind: str, size: Vector, color: Vector) -> ObjectModel:
    """Build an object of a kind in `PARAMETRIC_OBJECTS`. `size` is (width, depth, height) in metres."""
    form, label, mass = PARAMETRIC_OBJECTS[kind]
    meshes, parts = form(500 * size[0], 500 * size[1], 1000 * size[2])
    material = Material(color=color, roughness=0.55 if kind == "block" else 0.25)
    surfaces = [(mesh.transformed(np.eye(3) / 1000), material) for mesh in meshes]
    hulls = hulls_with_flat_foot([part / 1000 for part in parts])
    return make_model(
        f"ware/{kind}", surfaces, hulls, mass, category=label, label=label, source=f"built-in {kind}"
    )
