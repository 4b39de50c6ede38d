"""A generated office: furnished rooms on both sides of a corridor that runs along x."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from simstrata.assets.textures import fabric, garden, plaster, wood
from simstrata.geometry.poses import Vector, upright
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

ROOM_WIDTH = 6.0
ROOM_DEPTH = 6.5
CORRIDOR = 3.0
HEIGHT = 2.9
WALL = 0.1
DOOR = 2.0

_DARK = Material(color=(0.13, 0.14, 0.16), roughness=0.45)
_PAINTS = ((0.84, 0.83, 0.79), (0.62, 0.72, 0.76), (0.72, 0.77, 0.66), (0.85, 0.76, 0.62))


@lru_cache(maxsize=2)
def office(rooms: int = 8, seed: int = 0) -> Site:
    """Generate an office with a corner at the origin. `seed` decides the doors and the furniture."""
    rng = np.random.default_rng(seed)
    size = (math.ceil(rooms / 2) * ROOM_WIDTH, 2 * ROOM_DEPTH + CORRIDOR)
    pieces = PieceList(
        ground((0, 0), size, tiled_material(fabric((0.42, 0.45, 0.5)), 1.0, roughness=0.95, specular=0.1))
    )
    pieces.all.append(Piece("roof", "roof", (ceiling(size, HEIGHT, Material(color=(0.95, 0.95, 0.94))),)))
    white = tiled_material(plaster(_PAINTS[0]), 0.8, roughness=0.9, specular=0.2)
    _add_wall(pieces, (-WALL, 0), (0, size[1]), white)
    _add_wall(pieces, (size[0], 0), (size[0] + WALL, size[1]), white)
    furniture = _furniture()
    for index in range(2 * math.ceil(rooms / 2)):
        left = index // 2 * ROOM_WIDTH
        is_far = index % 2
        back, front = (size[1], size[1] - ROOM_DEPTH) if is_far else (0.0, ROOM_DEPTH)
        inward = -1 if is_far else 1
        right = left + ROOM_WIDTH
        paint = tiled_material(plaster(_PAINTS[rng.integers(len(_PAINTS))]), 0.8, roughness=0.9, specular=0.2)
        _add_wall(pieces, (left, back - inward * WALL), (right, back), paint)
        view = Material(color=(1.0, 1.0, 1.0), texture=garden(), emission=0.7)
        pane = shadowless_box((-1.4, -0.01, 1.1), (1.4, 0.01, 2.3), view)
        pieces.add("window", (pane,), at=(left + ROOM_WIDTH / 2, back, 0))
        if index == rooms:  # An odd number leaves an open lobby.
            continue
        door = left + round(rng.uniform(1.2, ROOM_WIDTH - DOOR - 1.2), 1)
        inside = front - inward * WALL
        _add_wall(pieces, (left, inside), (door, front), white)
        _add_wall(pieces, (door + DOOR, inside), (right, front), white)
        _add_wall(pieces, (door, inside), (door + DOOR, front), white, bottom=2.2)
        if right < size[0]:
            _add_wall(pieces, (right - WALL, back), (right, inside), paint)
        facing = math.pi * is_far
        for x in (1.2, 3.0, 4.8):
            if rng.random() < 0.85:
                pieces.add("desk", *furniture["desk"], (left + x, back + inward * 0.5, 0), facing)
                seat = (left + x + rng.uniform(-0.2, 0.2), back + inward * rng.uniform(1.25, 1.6), 0)
                pieces.add("chair", *furniture["chair"], seat, facing + rng.uniform(-0.7, 0.7))
        for x, yaw in ((left + 0.45, -math.pi / 2), (right - 0.55, math.pi / 2)):
            kind = ("cabinet", "sofa", "plant")[rng.integers(3)]
            pieces.add(kind, *furniture[kind], (x, back + inward * rng.uniform(3.2, 4.6), 0), yaw)
    lamp = (shadowless_box((-0.6, -0.3, -0.03), (0.6, 0.3, 0), LAMP),)
    for x, y in product(
        np.arange(1.5, size[0], 3).tolist(), (2.0, 4.5, size[1] / 2, size[1] - 4.5, size[1] - 2)
    ):
        pieces.add("lamp", lamp, at=(x, y, HEIGHT))
    return Site("office", tuple(pieces.all), INDOOR_LIGHTS, INDOORS)


def _add_wall(
    pieces: PieceList,
    start: tuple[float, float],
    end: tuple[float, float],
    paint: Material,
    bottom: float = 0.0,
) -> None:
    corners = [(*start, bottom or 0.1), (*end, HEIGHT)]
    skirting = () if bottom else (shadowless_box((*start, 0), (*end, 0.1), _DARK),)
    solid = box((*start, bottom), (*end, HEIGHT))
    pieces.add("wall", (boxes(corners, paint, casts_shadow=False), *skirting), (solid,))


def _furniture() -> dict[str, tuple[tuple[Shape, ...], tuple[Shape, ...]]]:
    """Return the visual and collision shapes of each kind of furniture. Its user is towards +y."""
    oak = tiled_material(wood((0.72, 0.6, 0.45), gap=0.04, size=256), 1.2, roughness=0.5)
    grey = Material(color=(0.8, 0.81, 0.82))
    cloth = tiled_material(fabric((0.2, 0.36, 0.5)), 0.5, roughness=0.95)
    green = Material(color=(0.2, 0.42, 0.18), roughness=0.7)
    lists: dict[str, list[tuple[Material, list[tuple[Vector, Vector]]]]] = {
        "desk": [
            (oak, [((-0.8, -0.4, 0.71), (0.8, 0.4, 0.74))]),
            (grey, [((-0.78, -0.38, 0), (-0.74, 0.38, 0.71)), ((0.36, -0.38, 0), (0.78, 0.38, 0.71))]),
            (_DARK, [((-0.3, -0.2, 0.87), (0.3, -0.17, 1.22)), ((-0.04, -0.24, 0.74), (0.04, -0.2, 1.0))]),
        ],
        "chair": [
            (cloth, [((-0.24, -0.24, 0.43), (0.24, 0.24, 0.5)), ((-0.22, 0.19, 0.5), (0.22, 0.25, 0.98))]),
            (_DARK, [((x, y, 0), (x + 0.03, y + 0.03, 0.43)) for x, y in product((-0.23, 0.2), repeat=2)]),
        ],
        "cabinet": [
            (grey, [((-0.6, -0.4, 0), (0.6, 0.05, 1.6))]),
            (oak, [((x, 0.05, 0.06), (x + 0.58, 0.07, 1.58)) for x in (-0.59, 0.01)]),
        ],
        "sofa": [
            (cloth, [((-0.75, -0.2, 0), (0.75, 0.4, 0.44)), ((-0.75, -0.4, 0), (0.75, -0.2, 0.82))]),
            (cloth, [((x, -0.4, 0), (x + 0.15, 0.4, 0.6)) for x in (-0.9, 0.75)]),
        ],
    }
    kinds = {
        name: (
            tuple(boxes(corners, material) for material, corners in parts),
            tuple(box(*ends) for _, corners in parts for ends in corners),
        )
        for name, parts in lists.items()
    }
    bush = Shape(link="", kind="ellipsoid", size=(0.3, 0.3, 0.55), pose=upright((0, 0, 0.9)), material=green)
    plant = (cylinder((0, 0, 0), 0.22, 0.45, Material(color=(0.68, 0.38, 0.26))), bush)
    return kinds | {"plant": (plant, plant)}
