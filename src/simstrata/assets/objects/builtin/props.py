"""Visual-only kitchen props. None resembles an object that a task names."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from simstrata.assets.meshes.surface import Surface
from simstrata.assets.objects.builtin.design import make_material
from simstrata.assets.objects.builtin.geometry import (
    lathe,
    loft,
    round_corners,
    rounded_box_rings,
    spline,
    sweep,
)
from simstrata.assets.objects.builtin.labels import Label, printed
from simstrata.assets.textures import fabric, wood
from simstrata.geometry.mesh import Mesh, join_meshes
from simstrata.scene import Texture

_BEECH = "#b98a56"


def _turned(profile: ArrayLike, radius: float, sides: int = 28) -> Mesh:
    return lathe(round_corners(profile, radius, 3), sides)


def _kettle() -> list[Surface]:
    body = spline([(88, 0), (95, 20), (88, 70), (66, 112), (42, 126), (0, 133)], 10)
    shell = lathe([(0, 0), *body], 32)
    spout = sweep(
        spline([(0, -70, 50), (0, -108, 80), (0, -134, 122)], 6), np.linspace(22, 9, 6)[:, None], 12
    )
    arch = spline([(0, -58, 110), (0, -66, 170), (0, 0, 212), (0, 66, 170), (0, 58, 110)], 15)
    knob = _turned([(7, 130), (7, 140), (15, 145), (13, 156), (0, 157)], 3, 12)
    return [
        (join_meshes([shell, loft(spout)]), make_material("#c9702e", 0.25)),
        (join_meshes([loft(sweep(arch, (10, 6), 8)), knob]), make_material("#1f1f22", 0.4)),
    ]


def _herb() -> list[Surface]:
    pot = _turned([(0, 0), (34, 0), (45, 68), (49, 68), (50, 86), (44, 86), (43, 76)], 2)
    shoots: list[list[Mesh]] = [[], []]
    for k in range(46):
        turn = 2.4 * k
        lean = 0.15 + 1.25 * k / 46
        out = np.array([np.cos(turn), np.sin(turn), 0])
        up = np.array([0, 0, 1])
        base = up * (76 + 105 * np.cos(lean) + 10 * np.sin(3 * k)) + out * 34 * np.sin(lean)
        spine = spline(
            [base, base + 18 * out + 16 * np.cos(lean) * up, base + 42 * out + (22 - 26 * lean) * up], 5
        )
        across = np.cross(up, out)
        leaf = sweep(spine, [(1, 1), (11, 1), (14, 1), (10, 1), (0.5, 0.5)], 4, across)
        stalk = sweep(np.stack([72 * up + 8 * out, base]), 1.1, 3, across)
        shoots[k % 2] += [loft(leaf), loft(stalk)]
    return [
        (pot, make_material("#b4623e", 0.85)),
        (lathe([(43.5, 77), (0, 78)], 28), make_material("#33251b", 1.0)),
        (join_meshes(shoots[0]), make_material("#4c8a36", 0.5)),
        (join_meshes(shoots[1]), make_material("#356f2c", 0.5)),
    ]


def _canister(words: str, height: float) -> list[Surface]:
    label = Label(364, height, "#e9e4d6", 1.5).text(182, 0.5 * height, words, 22, "#3a4650")
    label.band(0.5 * height - 22, 0.5 * height - 20.5, "#3a4650").band(
        0.5 * height + 20.5, 0.5 * height + 22, "#3a4650"
    )
    lid = [(58, 0), (60, 0), (60, 14), (8, 15), (8, 22), (14, 28), (11, 36), (0, 37)]
    return [
        (lathe([(58, 0), (58, height)], 32), make_material(label.texture(), 0.3)),
        (_turned(np.add(lid, (0, height)), 2), make_material(_BEECH, 0.6)),
    ]


def _utensils() -> list[Surface]:
    spoons = []
    widths = [(5, 5), (5, 5), (5.5, 4), (17, 3.5), (23, 3.5), (18, 3), (5, 2)]
    for x, y, length in ((10, -55, 300), (-18, -8, 330), (16, 30, 280), (-6, 66, 310)):
        path = np.outer([0.05, 0.4, 0.72, 0.8, 0.88, 0.96, 1], (x, y, length))
        spoons.append(loft(sweep(path, widths, 8, (0, 1, 0))))
    crock = _turned([(0, 0), (56, 0), (58, 160), (52, 160), (50, 10), (0, 10)], 4)
    return [(crock, make_material("#39505f", 0.3)), (join_meshes(spoons), make_material("#c79c66", 0.65))]


def _board() -> list[Surface]:
    """Build a chopping board that leans against a wall at x = -70 mm."""
    grain = Texture(wood((0.62, 0.42, 0.25), 4, 0.1, seed=5, size=256).pixels.transpose(1, 0, 2))
    mesh, material = printed(loft(rounded_box_rings((20, 250, 350), 4)), [grain], 0.6)
    c = np.cos(0.17)
    s = np.sin(0.17)
    return [(mesh.transformed(np.array([[c, 0, -s], [0, 1, 0], [s, 0, c]])), material)]


def _towel() -> list[Surface]:
    cloth = fabric((0.68, 0.2, 0.17), 8, size=256)
    return [printed(loft(rounded_box_rings((230, 170, 14), 3.2)), [cloth] * 3, 1.0, 0.05)]


_PROPS: dict[str, Callable[[], list[Surface]]] = {
    "kettle": _kettle,
    "herb": _herb,
    "flour": lambda: _canister("FLOUR", 190),
    "tea": lambda: _canister("TEA", 130),
    "utensils": _utensils,
    "board": _board,
    "towel": _towel,
}


@cache
def prop(name: str) -> list[Surface]:
    """Return a prop's surfaces in metres. It stands on z = 0 and faces +x."""
    return [(mesh.transformed(np.eye(3) / 1000), material) for mesh, material in _PROPS[name]()]
