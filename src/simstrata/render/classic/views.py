"""The views of cameras, mirrors and lights."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from simstrata.geometry.poses import Array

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


def look(
    eye: Array,
    forward: Array,
    up: Array,
    intrinsics: Intrinsics,
    near: float,
    far: float,
    is_orthographic: bool,
) -> View:
    """Return the view from `eye`."""
    z = forward / np.sqrt(forward @ forward)
    y = z * (up @ z) - up
    y /= np.sqrt(y @ y)
    x = (y[1] * z[2] - y[2] * z[1], y[2] * z[0] - y[0] * z[2], y[0] * z[1] - y[1] * z[0])
    camera = np.eye(4)
    camera[:3, :3] = x, y, z
    camera[:3, 3] = -camera[:3, :3] @ eye
    fx, fy, cx, cy = intrinsics
    if is_orthographic:
        projection = [[fx, 0, 0, cx], [0, fy, 0, cy], [0, 0, 0, 1], [0, 0, -1, far]]
    else:
        projection = [[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    ceiling = np.array([0, 0, far - near if is_orthographic else 1 / near], dtype=np.float32)
    return View(np.array(projection) @ camera, eye, ceiling, near, far, is_orthographic, camera, intrinsics)
