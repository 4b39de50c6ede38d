"""Timed tool paths."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import Array

TURN_SPEED = 1.0
"""The mean speed of rotation, in radians a second."""
SHORTEST_MOVE = 0.4
"""Seconds; it bounds the acceleration of short moves."""


def minimum_jerk(seconds: float, fps: int) -> Array:
    """Progress from just above 0 to 1, for each row of a move that starts and ends at rest."""
    steps = max(math.ceil(seconds * fps), 1)
    s = np.arange(1, steps + 1) / steps
    return s**3 * (10 - 15 * s + 6 * s * s)


def straight_path(start: Array, goal: Array, speed: float, fps: int) -> Array:
    """(N, 4, 4): a pose for each row of a straight move, ending at `goal`."""
    shift = goal[:3, 3] - start[:3, 3]
    turn = Rotation.from_matrix(goal[:3, :3] @ start[:3, :3].T).as_rotvec()
    seconds = max(np.linalg.norm(shift) / speed, np.linalg.norm(turn) / TURN_SPEED, SHORTEST_MOVE)
    progress = minimum_jerk(float(seconds), fps)[:, None]
    path = np.tile(np.eye(4), (len(progress), 1, 1))
    path[:, :3, :3] = Rotation.from_rotvec(progress * turn).as_matrix() @ start[:3, :3]
    path[:, :3, 3] = start[:3, 3] + progress * shift
    return path
