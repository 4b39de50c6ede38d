"""Conversion of a click on an object into a gripper pose."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from simstrata.assets.meshes.hulls import hull_triangles
from simstrata.geometry.mesh import face_normals
from simstrata.geometry.poses import Array, Vector, as_vector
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
        turn = Rotation.from_euler("ZY", (self.yaw, -self.tilt), degrees=True).as_matrix()
        pose = np.eye(4)
        pose[:3, :3] = np.column_stack([np.cross(y, z), y, z]) @ turn
        pose[:3, 3] = self.point + self.depth * pose[:3, 2]
        closing = np.stack([pose[:3, 1], -pose[:3, 1]])
        for inside in (pose[:3, 3], np.subtract(self.point, 0.001 * np.array(self.normal))):
            (ahead, behind), _ = surface.through(np.tile(inside, (2, 1)), closing)
            if 0 < ahead + behind < max_opening:
                pose[:3, 3] += (ahead - behind) / 2 * closing[0]
                break
        return pose


def first_hit(surface: Surface, origin: Array, direction: Array) -> tuple[Vector, Vector] | None:
    """Return the point and normal where a ray first hits the object's collision shape, or None."""
    corners = np.concatenate([hull_triangles(part) for part in surface.model.parts])
    normals = face_normals(corners)
    facing = normals @ direction < -1e-9
    corners = corners[facing]
    normals = normals[facing]
    distances = ((corners[:, 0] - origin) * normals).sum(1) / (normals @ direction)
    points = origin + distances[:, None] * direction
    sides = np.cross(np.roll(corners, -1, axis=1) - corners, points[:, None] - corners)
    hits = np.flatnonzero((np.einsum("fkc,fc->fk", sides, normals) >= -1e-12).all(1) & (distances > 0))
    if not len(hits):
        return None
    first = hits[distances[hits].argmin()]
    return as_vector(points[first]), as_vector(normals[first])
