"""Shapes, materials and lights for building generated sites."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstrata.geometry.poses import Vector, as_vector, upright
from simstrata.geometry.primitives import boxes_mesh
from simstrata.scene import Environment, Light, Material, Shape, Texture
from simstrata.world.sites.site import Piece

INDOOR_LIGHTS = (
    Light(direction=(0.22, 0.34, -1.0), color=(0.56, 0.54, 0.5), radius=0.05),
    Light(direction=(-0.7, -0.45, -0.35), color=(0.17, 0.18, 0.2), highlight=0.2, casts_shadow=False),
)
"""One overhead light replaces all lamps, so that rendering cost does not grow with the building."""
INDOORS = Environment(
    ambient_up=(0.44, 0.45, 0.47),
    ambient_down=(0.3, 0.29, 0.27),
    sky=Texture(np.full((4, 4, 3), (200, 212, 226), dtype=np.uint8)),
)
LAMP = Material(color=(1.0, 0.98, 0.92), emission=1.0)


def tiled_material(texture: Texture, metres: float, **fields: Any) -> Material:
    """Return a material that repeats a texture every `metres`, for meshes whose UVs are in metres."""
    return Material(color=(1.0, 1.0, 1.0), texture=texture, scale=(1 / metres, 1 / metres, 1.0), **fields)


def box(low: ArrayLike, high: ArrayLike, material: Material | None = None, **fields: Any) -> Shape:
    """Return a box shape between two corners."""
    centre = np.add(low, high) / 2
    half = as_vector(np.abs(np.subtract(high, low)) / 2)
    return Shape(
        link="", kind="box", size=half, pose=upright(centre), material=material or Material(), **fields
    )


shadowless_box = partial(box, casts_shadow=False)
"""A box for trim and other flat details, which is cheaper to render."""


def boxes(corners: ArrayLike, material: Material, metric: bool = True, **fields: Any) -> Shape:
    """Return boxes, given by opposite corners (N, 2, 3), as one mesh shape."""
    mesh = boxes_mesh(np.sort(np.reshape(corners, (-1, 2, 3)), axis=1), metric)
    return Shape(link="", kind="mesh", mesh=mesh, material=material, **fields)


def cylinder(foot: Vector, radius: float, height: float, material: Material) -> Shape:
    """Return an upright cylinder shape that stands on the point `foot`."""
    pose = upright(np.add(foot, (0, 0, height / 2)))
    return Shape(link="", kind="cylinder", size=(radius, radius, height / 2), pose=pose, material=material)


def ground(low: ArrayLike, high: ArrayLike, material: Material, yaw: float = 0.0) -> Piece:
    """Return a floor between two (x, y) corners, rotated by `yaw` about its centre, with planar mapping."""
    half = np.subtract(high, low) / 2
    size = (float(half[0]), float(half[1]), 0.0)
    material = material.changed(mapping="planar")
    plane = Shape(link="", kind="plane", size=size, material=material)
    return Piece("floor", "floor", (plane,), (plane,), upright((*np.add(low, half), 0), yaw))


def ceiling(size: ArrayLike, height: float, material: Material) -> Shape:
    """Return a ceiling that spans from the origin to `size`. It is invisible from above."""
    x, y = np.divide(size, 2).tolist()
    pose = (x, y, height, 0.0, 1.0, 0.0, 0.0)
    return Shape(link="", kind="plane", size=(x, y, 0), pose=pose, material=material, casts_shadow=False)


class PieceList:
    """A list of site pieces under construction, which names each by its class and a running number."""

    def __init__(self, *first: Piece) -> None:
        self.all = list(first)
        self._counts = Counter[str]()

    def add(
        self,
        category: str,
        shapes: tuple[Shape, ...],
        solids: tuple[Shape, ...] = (),
        at: Vector = (0.0, 0.0, 0.0),
        yaw: float = 0.0,
    ) -> None:
        self.all.append(
            Piece(f"{category}_{self._counts[category]}", category, shapes, solids, upright(at, yaw))
        )
        self._counts[category] += 1
