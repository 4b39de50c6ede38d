"""Pinhole cameras in OpenCV's convention: pixel centres at integer coordinates, row 0 at the top."""

import math


def focal_length(fovy: float, height: int) -> float:
    """Return the focal length in pixels for a vertical field of view in radians."""
    return height / 2 / math.tan(fovy / 2)
