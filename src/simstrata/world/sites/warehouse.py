"""A generated warehouse. Racks stand back to back in rows along x, and a loading area lies before them."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from simstrata.assets.textures import carton, cladding, concrete, wood
from simstrata.geometry.poses import Array
from simstrata.scene import Material, Shape
from simstrata.world.sites.shapes import (
    INDOOR_LIGHTS,
    INDOORS,
    LAMP,
    PieceList,
    box,
    boxes,
    ceiling,
    cylinder,
    ground,
    shadowless_box,
    tiled_material,
)
from simstrata.world.sites.site import Piece, Site

MAX_RACKS = 4000
"""Each rack adds about ten entities, and ids have 16 bits."""
RACK_LENGTH = 2.8
RACK_DEPTH = 1.1
RACK_HEIGHT = 4.6
SHELVES = (0.24, 1.74, 3.24)
AISLE, BLOCK = 3.2, 5
"""The aisle width in metres, and the number of racks between cross aisles."""
LOADING_AREA = 5.0
HEIGHT = 7.0
WALL = 0.2
PALLET = 0.14

_CARDBOARD = ((0.72, 0.56, 0.38), (0.64, 0.48, 0.32), (0.78, 0.65, 0.47), (0.85, 0.84, 0.8))
_YELLOW = Material(color=(0.9, 0.72, 0.1), roughness=0.7)


@lru_cache(maxsize=2)
def warehouse(racks: int = 40, seed: int = 0) -> Site:
    """Generate a roughly square warehouse with a corner at the origin. `seed` decides the goods."""
    rng = np.random.default_rng(seed)
    pitch = 2 * RACK_DEPTH + 0.1 + AISLE
    rows = max(round(math.sqrt(racks * 0.31)), 1)  # Of racks back to back.
    bays = max(math.ceil(racks / (2 * rows)), 1)
    starts = [AISLE + LOADING_AREA + i * RACK_LENGTH + i // BLOCK * AISLE for i in range(bays)]
    size = (
        round(starts[-1] + RACK_LENGTH + AISLE, 2),
        round(AISLE + max(math.ceil(racks / bays / 2), 1) * pitch, 2),
    )
    floor = tiled_material(concrete((0.6, 0.6, 0.59)), 4.0, roughness=0.5)
    pieces = PieceList(ground((0, 0), size, floor))
    goods = _Goods(rng)
    _add_shell(pieces, size)
    frame = _rack()
    bulk = (box((0, 0, 0), (RACK_LENGTH, RACK_DEPTH, RACK_HEIGHT)),)
    lines = []
    for index in range(racks):
        row, side = divmod(index // bays, 2)
        bay = index % bays
        x, y = starts[bay], AISLE + row * pitch + side * (RACK_DEPTH + 0.1)
        pieces.add("rack", frame, bulk, (x, y, 0))
        for z, along in product(SHELVES, (0.73, 2.07)):
            if rng.random() < 0.8:
                goods.add(pieces, (x + along, y + RACK_DEPTH / 2, z), 0.0, solid=False)
        edge = y + RACK_DEPTH + 0.2 if side else y - 0.3
        lines.append(((x, edge, 0), (x + RACK_LENGTH, edge + 0.1, 0.002)))
    for y in np.arange(AISLE + 1, size[1] - AISLE, pitch / 2).tolist():
        x = AISLE + rng.uniform(0.2, 0.8)
        for (x0, y0), (x1, y1) in _outline((AISLE - 0.6, y - 1.1), (AISLE + 1.6, y + 1.1), 0.08):
            lines.append(((x0, y0, 0), (x1, y1, 0.002)))
        if rng.random() < 0.6:
            goods.add(pieces, (x, y, 0), rng.uniform(-0.3, 0.3), solid=True)
        elif rng.random() < 0.6:
            paint = Material(color=((0.1, 0.28, 0.6), (0.62, 0.14, 0.1))[rng.integers(2)], roughness=0.4)
            drum = (cylinder((0, 0, 0), 0.29, 0.88, paint),)
            pieces.add("barrel", drum, drum, (x, y, 0))
    pieces.all.append(Piece("markings", "floor_marking", tuple(shadowless_box(*c, _YELLOW) for c in lines)))
    lamp = (shadowless_box((-0.8, -0.12, -0.06), (0.8, 0.12, 0), LAMP),)
    for x, y in product(np.arange(3, size[0], 6).tolist(), np.arange(AISLE / 2, size[1], pitch).tolist()):
        pieces.add("lamp", lamp, at=(x, y, HEIGHT - 0.4))
    return Site("warehouse", tuple(pieces.all), INDOOR_LIGHTS, INDOORS)


def _outline(
    low: tuple[float, float], high: tuple[float, float], width: float
) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Return the corners of four strips along the inside edges of a rectangle."""
    (x0, y0) = low
    (x1, y1) = high
    return [
        ((x0, y0), (x1, y0 + width)),
        ((x0, y1 - width), (x1, y1)),
        ((x0, y0 + width), (x0 + width, y1 - width)),
        ((x1 - width, y0 + width), (x1, y1 - width)),
    ]


def _add_shell(pieces: PieceList, size: tuple[float, float]) -> None:
    sheet = tiled_material(cladding((0.78, 0.8, 0.82)), 2.4, roughness=0.6)
    plinth = tiled_material(concrete((0.46, 0.5, 0.55), seed=1), 2.4, roughness=0.9)
    for low, high in _outline((-WALL, -WALL), (size[0] + WALL, size[1] + WALL), WALL):
        shapes = (
            boxes([(*low, 0), (*high, 1.2)], plinth, casts_shadow=False),
            boxes([(*low, 1.2), (*high, HEIGHT)], sheet, casts_shadow=False),
        )
        pieces.add("wall", shapes, (box((*low, 0), (*high, HEIGHT)),))
    slats = [((0, -1.5, z), (0.04, 1.5, z + 0.38)) for z in np.arange(9) * 0.4]
    door = (boxes(slats, Material(color=(0.16, 0.3, 0.5), roughness=0.45), casts_shadow=False),)
    for y in np.arange(4.0, size[1] - 2, 8.0).tolist():
        pieces.add("door", door, (box((0, -1.5, 0), (0.04, 1.5, 3.6)),), (0, y, 0))
    steel = Material(color=(0.36, 0.38, 0.41))
    girders = [
        shadowless_box((x - 0.1, 0, HEIGHT - 0.4), (x + 0.1, size[1], HEIGHT), steel)
        for x in np.arange(3, size[0], 6).tolist()
    ]
    pieces.all.append(
        Piece("roof", "roof", (ceiling(size, HEIGHT, Material(color=(0.8, 0.8, 0.8))), *girders))
    )


def _rack() -> tuple[Shape, ...]:
    """Return a rack's shapes, with the origin at its corner."""
    post = 0.08
    length = RACK_LENGTH
    depth = RACK_DEPTH
    ends = (0, length - post)
    sides = (0, depth - post)
    posts = [((x, y, 0), (x + post, y + post, RACK_HEIGHT)) for x, y in product(ends, sides)]
    posts += [
        ((x + 0.02, post, z), (x + 0.06, depth - post, z + 0.04))
        for x, z in product(ends, np.arange(0.15, RACK_HEIGHT, 0.88).tolist())
    ]
    beams = [
        ((post, y + 0.01, z - 0.12), (length - post, y + post - 0.01, z)) for y, z in product(sides, SHELVES)
    ]
    decks = [((post, post - 0.01, z - 0.03), (length - post, depth - post + 0.01, z)) for z in SHELVES]
    return (
        boxes(posts, Material(color=(0.1, 0.24, 0.52), roughness=0.45)),
        boxes(beams, Material(color=(0.9, 0.4, 0.08), roughness=0.45)),
        boxes(decks, Material(color=(0.5, 0.52, 0.54), roughness=0.5)),
    )


class _Goods:
    """A pallet, and a dozen stacks of cartons that the whole warehouse shares."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        boards = [((-0.6, y - 0.07, 0.118), (0.6, y + 0.07, PALLET)) for y in np.linspace(-0.43, 0.43, 5)]
        runners = [((x - 0.05, -0.5, 0), (x + 0.05, 0.5, 0.118)) for x in (-0.55, 0, 0.55)]
        timber = tiled_material(wood((0.72, 0.6, 0.43), size=256), 1.2, roughness=0.85)
        self._pallet = (boxes(boards + runners, timber),)
        self._bulk = (box((-0.6, -0.5, 0), (0.6, 0.5, PALLET)),)
        self._stacks = [self._stack(index) for index in range(12)]

    def add(self, pieces: PieceList, at: tuple[float, float, float], yaw: float, solid: bool) -> None:
        stack, cartons = self._stacks[self._rng.integers(len(self._stacks))]
        pieces.add("pallet", self._pallet, self._bulk if solid else (), at, yaw)
        turned = yaw + math.pi * self._rng.integers(2)
        pieces.add("boxes", stack, cartons if solid else (), (at[0], at[1], at[2] + PALLET), turned)

    def _stack(self, index: int) -> tuple[tuple[Shape, ...], tuple[Shape, ...]]:
        across, deep, layers = ((2, 2, 2), (3, 2, 2), (2, 1, 2), (2, 2, 3), (1, 1, 1), (3, 2, 1))[index % 6]
        size = np.array([1.14 / across, 0.94 / deep, min(self._rng.uniform(0.8, 1.15) / layers, 0.7)])
        corners: list[tuple[Array, Array]] = []
        for place in product(range(across), range(deep), range(layers)):
            if place[2] < layers - 1 or not corners or self._rng.random() < 0.8:
                low = size * place - (0.57, 0.47, 0) + (*self._rng.uniform(0, 0.015, 2), 0)
                corners.append((low, low + size - (0.02, 0.02, 0)))
        board = Material(
            color=(1.0, 1.0, 1.0), texture=carton(_CARDBOARD[index % 4], index % 4), roughness=0.85
        )
        return (boxes(corners, board, metric=False),), tuple(box(*ends) for ends in corners)
