"""The pinhole camera model."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from simstrata.geometry.pinhole import focal_length
from simstrata.geometry.poses import IDENTITY, Array, Pose
from simstrata.scene.base import FileName, Record, RigidPose

MAX_SIDE = 4096

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Camera(Record):
    """A pinhole camera in OpenCV's convention: x right, y down, z forward, pixel centres at integers."""

    name: FileName
    link: str | None = None
    """The link that the camera is mounted on. None fixes it in the world."""
    pose: RigidPose = IDENTITY
    """The camera's pose in its link's frame, or in the world if it has no link."""
    width: Side
    height: Side
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    skew: float = 0.0
    near: PositiveFloat = 0.01
    """The near clipping plane in metres: surfaces nearer than this along z are not rendered."""

    @classmethod
    def with_fov(
        cls, name: str, pose: Pose, fovy: float, size: tuple[int, int] = (640, 480), link: str | None = None
    ) -> Self:
        """Create a camera with square pixels and a centred principal point.

        Args:
            name: The camera's name.
            pose: Its pose in the frame of `link`, or in the world.
            fovy: The vertical field of view, in radians.
            size: The image's width and height, in pixels.
            link: The link to mount it on. None fixes it in the world.

        Returns:
            The camera.
        """
        width, height = size
        focal = focal_length(fovy, size[1])
        cx, cy = (width - 1) / 2, (height - 1) / 2
        return cls(
            name=name, link=link, pose=pose, width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy
        )

    @property
    def intrinsics(self) -> Array:
        """The 3×3 intrinsic matrix."""
        return np.array([[self.fx, self.skew, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def resized(self, width: int, height: int) -> Self:
        """Return a copy with another image size, keeping the vertical field of view and the pixel shape."""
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
