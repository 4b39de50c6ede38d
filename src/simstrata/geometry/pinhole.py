"""Pinhole cameras in OpenCV's convention: pixel centres at whole coordinates, row 0 on top."""

import math


def focal_length(fovy: float, height: int) -> float:
    """The focal length in pixels for a vertical field of view in radians."""
    return height / 2 / math.tan(fovy / 2)
