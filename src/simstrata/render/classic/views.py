"""The views of cameras, mirrors and lights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from simstrata.geometry.poses import Array, Vector

Intrinsics = tuple[float, float, float, float]
"""fx, fy, cx and cy. The focal lengths of an orthographic view are in pixels per metre."""


@dataclass(frozen=True, eq=False)
class View:
    """A projection, with its clipping planes."""

    matrix: Array
    """From the world to clip coordinates, (4, 4)."""
    eye: Array
    ceiling: Array
    """(a, b, c), float32: nothing is drawn whose closeness is above a x + b y + c."""
    near: float
    far: float
    is_orthographic: bool
    camera_from_world: Array
    intrinsics: Intrinsics
    winding: int = 1
    """-1 if the view is mirrored."""

    @property
    def farthest(self) -> float:
        """The closeness of the far plane."""
        return 0.0 if self.is_orthographic else 1 / self.far

    def depth(self, closeness: Array) -> Array:
        """Convert closeness to depth along the view's axis."""
        if self.is_orthographic:
            return np.float32(self.far) - closeness
        # MuJoCo's depth for an empty pixel is `far` as its float32 projection rounds it.
        near = np.float32(self.near)
        far = np.float32(self.far)
        empty = (far * near / (far - near)) / ((far + near) / (far - near) / np.float32(2) - np.float32(0.5))
        return np.where(closeness > np.float32(self.farthest), 1 / closeness, np.float32(empty))


@lru_cache(maxsize=32)
def mirrored(view: View, plane: tuple[float, ...]) -> View:
    """Return the view in a mirror: of what is in front of the plane (a, b, c, d), whose normal is a unit."""
    reflection = np.eye(4) - 2 * np.array([*plane[:3], 0])[:, None] * plane
    in_clip = np.linalg.solve(view.matrix.T, plane)
    return replace(
        view,
        matrix=view.matrix @ reflection,
        eye=reflection[:3, :3] @ view.eye + reflection[:3, 3],
        ceiling=(-in_clip[:3] / in_clip[3]).astype(np.float32),
        winding=-1,
    )


def _cross(a: Sequence[float], b: Sequence[float]) -> tuple[float, ...]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _unit(a: Sequence[float]) -> tuple[float, ...]:
    length = math.hypot(*a) or 1.0
    return a[0] / length, a[1] / length, a[2] / length


@lru_cache(maxsize=32)
def look(
    eye: Vector,
    forward: Vector,
    up: Vector,
    intrinsics: Intrinsics,
    near: float,
    far: float,
    is_orthographic: bool,
) -> View:
    """Return the view from `eye`. It is worked out in plain floats, which is faster than NumPy here."""
    z = _unit(forward)
    x = _unit(_cross(z, up))
    camera = [
        (*axis, -axis[0] * eye[0] - axis[1] * eye[1] - axis[2] * eye[2]) for axis in (x, _cross(z, x), z)
    ]
    one = (0.0, 0.0, 0.0, 1.0)
    fx, fy, cx, cy = intrinsics
    w = one if is_orthographic else camera[2]
    rows = [
        [fx * a + cx * b for a, b in zip(camera[0], w, strict=True)],
        [fy * a + cy * b for a, b in zip(camera[1], w, strict=True)],
        w,
        [far * a - b for a, b in zip(one, camera[2], strict=True)] if is_orthographic else one,
    ]
    ceiling = np.array([0, 0, far - near if is_orthographic else 1 / near], dtype=np.float32)
    return View(
        np.array(rows),
        np.array(eye),
        ceiling,
        near,
        far,
        is_orthographic,
        np.array([*camera, one]),
        intrinsics,
    )
