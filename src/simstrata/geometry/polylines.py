"""Lengths along polylines."""

import numpy as np

from simstrata.geometry.poses import Array


def arc_lengths(points: Array) -> Array:
    """Return the distance along a polyline (N, D) to each of its points, starting with 0."""
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
