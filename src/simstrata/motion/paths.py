"""Smooth joint-space curves and their time parameterisation."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import Array, make_transform

Curve: TypeAlias = Callable[[Array], Array]
"""A function from progress values (n,), between 0 and 1, to joint positions (n, joints)."""

KNOT_DISTANCE, KNOT_TURN = 0.02, 0.15
"""The largest spacing of IK solutions along a straight line, in metres and in radians."""
TURN_SPEED = 1.2
"""The tool's greatest mean speed of rotation, in radians a second."""
LIMIT_SHARE = 0.7
"""The fraction of the arm's velocity and acceleration limits that plans use. The servos need the rest."""
SHORTEST_MOVE = 0.4
"""The shortest duration of a move, in seconds."""


def _eased(time: Array) -> Array:
    progress: Array = time**3 * (10 - 15 * time + 6 * time * time)
    return progress


def minimum_jerk(seconds: float, fps: int) -> Array:
    """Return minimum-jerk progress, from just above 0 to 1, for each row of a rest-to-rest move."""
    steps = max(math.ceil(seconds * fps), 1)
    return _eased(np.arange(1, steps + 1) / steps)


def straight_line(start: Array, goal: Array) -> Array:
    """Return (N, 4, 4) evenly spaced poses from `start` (excluded) to `goal` (included)."""
    shift = goal[:3, 3] - start[:3, 3]
    rotvec = Rotation.from_matrix(goal[:3, :3] @ start[:3, :3].T).as_rotvec()
    count = math.ceil(max(math.hypot(*shift) / KNOT_DISTANCE, math.hypot(*rotvec) / KNOT_TURN, 1))
    progress = np.arange(1, count + 1)[:, None] / count
    rotations = Rotation.from_rotvec(progress * rotvec).as_matrix() @ start[:3, :3]
    return make_transform(rotations, start[:3, 3] + progress * shift)


def spline_through(points: Array) -> Curve:
    """Return the cubic spline that passes through the points at even steps of progress."""
    curve: Curve = scipy.interpolate.CubicSpline(np.linspace(0, 1, len(points)), points)
    return curve


def rounded_polyline(points: Array, count: int) -> Curve:
    """Return a B-spline that rounds a polyline's corners. More control points (`count`) keep it closer."""
    lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1) + 1e-12))
    controls = np.column_stack([np.interp(np.linspace(0, lengths[-1], count), lengths, x) for x in points.T])
    curve: Curve = scipy.interpolate.BSpline(
        np.concatenate([[0] * 3, np.linspace(0, 1, count - 2), [1] * 3]), controls, 3
    )
    return curve


def time_curve(curve: Curve, seconds: float, velocities: Array, accelerations: Array, fps: int) -> Array:
    """Return joint positions for each row of a minimum-jerk move along a curve.

    The move takes `seconds`, or longer if the joints' velocity and acceleration limits require it.
    """
    samples = 200
    points = curve(_eased(np.linspace(0, 1, samples + 1)))
    speeds = np.abs(np.diff(points, axis=0)).max(0) * samples / (LIMIT_SHARE * velocities)
    bends = np.abs(np.diff(points, 2, axis=0)).max(0) * samples**2 / (LIMIT_SHARE * accelerations)
    return curve(minimum_jerk(max(seconds, speeds.max(), math.sqrt(bends.max()), SHORTEST_MOVE), fps))
