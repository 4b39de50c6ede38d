"""Conversion of a click on an object into a gripper pose."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import Array, Vector, make_transform
from simstrata.grasps.surface import Surface
from simstrata.scene.base import Record

Side = Literal["above", "+x", "-x", "+y", "-y", "below", "surface"]

_OUTWARD = {
    "above": (0, 0, 1),
    "below": (0, 0, -1),
    "+x": (1, 0, 0),
    "-x": (-1, 0, 0),
    "+y": (0, 1, 0),
    "-y": (0, -1, 0),
}


class Aim(Record):
    """A grasp as the annotator's controls describe it, in the object's frame."""

    point: Vector
    normal: Vector = (0.0, 0.0, 1.0)
    """The surface normal at `point`."""
    side: Side = "above"
    """The side that the gripper comes from. "surface" is along `normal`."""
    yaw: Annotated[float, Field(ge=-180, le=180)] = 0.0
    """Degrees about the approach axis. At 0 the fingers close horizontally, and along y from above."""
    tilt: Annotated[float, Field(ge=-90, le=90)] = 0.0
    """Degrees about the closing axis. For a side grasp, larger values come more from above."""
    depth: Annotated[float, Field(ge=-0.5, le=0.5)] = 0.015
    """How far past `point` the tool frame goes, in metres."""

    def pose(self, surface: Surface, max_opening: float) -> Array:
        """Return object_from_gripper (4, 4), with the fingers centred on the solid between them."""
        z = -np.array(self.normal if self.side == "surface" else _OUTWARD[self.side], dtype=np.float64)
        y = np.cross((0, 0, -1), z) if math.hypot(z[0], z[1]) > 1e-3 else np.array([0.0, 1.0, 0.0])
        y /= np.linalg.norm(y)
        rotation = Rotation.from_euler("ZY", (self.yaw, -self.tilt), degrees=True).as_matrix()
        axes = np.column_stack([np.cross(y, z), y, z]) @ rotation
        pose = make_transform(axes, self.point + self.depth * axes[:, 2])
        closing = np.stack([pose[:3, 1], -pose[:3, 1]])
        for inside in (pose[:3, 3], np.subtract(self.point, 0.001 * np.array(self.normal))):
            (ahead, behind), _ = surface.through(np.tile(inside, (2, 1)), closing)
            if 0 < ahead + behind < max_opening:
                pose[:3, 3] += (ahead - behind) / 2 * closing[0]
                break
        return pose
