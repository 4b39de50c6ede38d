"""The views of cameras, mirrors and lights."""

from dataclasses import dataclass, replace

import numpy as np

from simstrata.geometry.poses import Array


@dataclass(frozen=True)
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
    winding: int = 1
    """-1 if the view is mirrored."""

    @property
    def farthest(self) -> float:
        """The closeness of the far plane."""
        return 0.0 if self.is_orthographic else 1 / self.far

    def depth(self, closeness: Array) -> Array:
        """Convert closeness to depth along the view's axis."""
        return np.float32(self.far) - closeness if self.is_orthographic else 1 / closeness

    def mirrored(self, point: Array, normal: Array) -> "View":
        """Return the view in a mirror, which shows only what is on the side of its unit `normal`."""
        plane = np.append(normal, -normal @ point)
        reflection = np.eye(4) - 2 * np.outer(np.append(normal, 0), plane)
        in_clip = np.linalg.solve(self.matrix.T, plane)
        return replace(
            self,
            matrix=self.matrix @ reflection,
            eye=reflection[:3, :3] @ self.eye + reflection[:3, 3],
            ceiling=(-in_clip[:3] / in_clip[3]).astype(np.float32),
            winding=-1,
        )


def look(
    eye: Array, forward: Array, up: Array, intrinsics: Array, near: float, far: float, is_orthographic: bool
) -> View:
    """Return a view. `intrinsics` is (fx, fy, cx, cy), with focal lengths per metre if it is orthographic."""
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
    return View(np.array(projection) @ camera, eye, ceiling, near, far, is_orthographic)
