"""Cameras."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from simstrata.geometry.pinhole import focal_length
from simstrata.geometry.poses import IDENTITY, Array, Pose
from simstrata.scene.base import FileName, Record, RigidPose

MAX_SIDE = 4096

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Camera(Record):
    """A pinhole camera: x right, y down, z forward, pixel centres at whole coordinates."""

    name: FileName
    link: str | None = None
    """The link that carries it; None fixes it in the world."""
    pose: RigidPose = IDENTITY
    """link_from_camera, or world_from_camera."""
    width: Side
    height: Side
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    skew: float = 0.0
    near: PositiveFloat = 0.01
    """Surfaces nearer than this, along z, are not drawn."""

    @classmethod
    def with_fov(
        cls, name: str, pose: Pose, fovy: float, size: tuple[int, int] = (640, 480), link: str | None = None
    ) -> Self:
        """A centred camera with square pixels and a vertical field of view of `fovy` radians."""
        (width, height), focal = size, focal_length(fovy, size[1])
        cx, cy = (width - 1) / 2, (height - 1) / 2
        return cls(
            name=name, link=link, pose=pose, width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy
        )

    @property
    def intrinsics(self) -> Array:
        """The 3×3 camera matrix."""
        return np.array([[self.fx, self.skew, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def resized(self, width: int, height: int) -> Self:
        """This camera with another image size. The vertical field of view stays; nothing is stretched."""
        if (width, height) == (self.width, self.height):
            return self
        scale = height / self.height
        return self.changed(
            width=width,
            height=height,
            fx=self.fx * scale,
            fy=self.fy * scale,
            skew=self.skew * scale,
            cx=(self.cx - (self.width - 1) / 2) * scale + (width - 1) / 2,
            cy=(self.cy - (self.height - 1) / 2) * scale + (height - 1) / 2,
        )
