"""Steering along a route."""

import math

import numpy as np
from numpy.typing import ArrayLike

from simstrata.assets.mobile.robot_file import RobotFile

APPROACH = 1.0
"""Near the goal it goes no faster than would take it there in this many seconds."""
CREEP = 0.35
"""The least share of its speed that it slows to, since walking policies stand still under a small command."""


class RouteFollower:
    """Aims at a point of the route ahead of the robot, and slows as that point moves to the side."""

    def __init__(self, route: ArrayLike, robot: RobotFile) -> None:
        self._route, self._robot = np.asarray(route, dtype=np.float64), robot
        self._marks = np.append(0, np.linalg.norm(np.diff(self._route, axis=0), axis=1).cumsum())
        self._done = 0.0

    def has_arrived(self, x: float, y: float) -> bool:
        """Well within the stopping distance, so that it is still there once it has stopped."""
        return math.dist((x, y), self._route[-1]) < self._robot.path_following.stop_distance / 2

    def steer(self, x: float, y: float, yaw: float) -> tuple[float, float]:
        """Speed and turn rate. Call it at every row: it keeps track of how far the robot has come."""
        gains, speed = self._robot.path_following, self._robot.cruising_speed
        (x0, y0), (x1, y1) = self._at(self._done), self._at(self._done + gains.look_ahead)
        self._done += max((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0), 0) / gains.look_ahead
        error = math.remainder(math.atan2(y1 - y, x1 - x) - yaw, math.tau)
        speed = min(speed, max(math.dist((x, y), self._route[-1]) / APPROACH, CREEP * speed))
        return speed * max(
            1 - (math.degrees(error) / gains.forward_degrees) ** 2, 0
        ), gains.angular_gain * error

    def _at(self, distance: float) -> tuple[float, float]:
        x, y = (float(np.interp(distance, self._marks, axis)) for axis in self._route.T)
        return x, y
