"""Pinhole cameras in OpenCV's convention: pixel centres at whole coordinates, row 0 on top."""

import numpy as np

from simstrata.geometry.poses import Array


def focal_length(fovy: float, height: int) -> float:
    """The focal length in pixels for a vertical field of view in radians."""
    return float(height / 2 / np.tan(fovy / 2))


def unproject(depth: Array, intrinsics: Array) -> Array:
    """The camera-frame point (H, W, 3) of each pixel of a depth image."""
    (fx, skew, cx), (_, fy, cy) = intrinsics[:2]
    height, width = depth.shape
    points = np.empty((height, width, 3))
    y = ((np.arange(height) - cy) / fy)[:, None]
    points[..., 0] = (np.arange(width) - cx - skew * y) / fx * depth
    points[..., 1] = y * depth
    points[..., 2] = depth
    return points


def project(points: Array, intrinsics: Array) -> Array:
    """The pixel (..., 2) of camera-frame points (..., 3); NaN for those that are not in front."""
    scaled = points @ intrinsics.T
    pixels: Array = scaled[..., :2] / np.where(scaled[..., 2:] > 0, scaled[..., 2:], np.nan)
    return pixels
