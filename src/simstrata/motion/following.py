"""Steering along a route."""

import math
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simstrata.assets.mobile.robot_file import RobotFile

APPROACH = 1.0
"""Near the goal it goes no faster than would take it there in this many seconds."""
CREEP = 0.35
"""The least share of its speed that it slows to, since walking policies stand still under a small command."""
TOLERANCE = 0.12
"""A robot is at a waypoint when it is within this share of its radius."""
SETTING_OFF = 0.3
"""From a stand it turns until its aim is within this share of `forward_degrees`."""

Point: TypeAlias = tuple[float, float]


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


class WaypointFollower:
    """Keeps to a line of close waypoints, of which it is given a few at a time.

    Others count on where it is, so it stops at sharp corners and turns on the spot, can always stop at the
    last waypoint, and walks back there if it drifts off.
    """

    def __init__(self, robot: RobotFile) -> None:
        self._robot, self._tolerance, self._is_returning = robot, TOLERANCE * robot.radius, False
        self.horizon = robot.cruising_speed**2 / robot.max_acceleration
        """The metres that it needs ahead of it to go at full speed."""

    def has_reached(self, x: float, y: float, start: Point, end: Point) -> bool:
        """Whether it is level with the end of a stretch."""
        return _along(x, y, start, end) >= math.dist(start, end) - self._tolerance

    def steer(self, x: float, y: float, yaw: float, speed: float, points: list[Point]) -> tuple[float, float]:
        """Speed and turn rate. The first of the points is the one that it reached last."""
        robot, gains = self._robot, self._robot.path_following
        if len(points) > 1:
            aim, left, self._is_returning = *_ahead(x, y, points, gains.look_ahead), False
        else:
            aim, left = points[0], math.dist((x, y), points[0])
            self._is_returning = left > self._tolerance * (1 if self._is_returning else 2.5)
            if not self._is_returning:
                return 0.0, 0.0
        error = math.remainder(math.atan2(aim[1] - y, aim[0] - x) - yaw, math.tau)
        aside = math.degrees(error) / gains.forward_degrees
        if abs(speed) < 0.05 * robot.cruising_speed and abs(aside) > SETTING_OFF:
            return 0.0, gains.angular_gain * error
        fastest = max(math.sqrt(robot.max_acceleration * max(left, 0)), CREEP * robot.cruising_speed)
        return min(robot.cruising_speed * max(1 - aside**2, 0), fastest), gains.angular_gain * error


def _along(x: float, y: float, start: Point, end: Point) -> float:
    return ((x - start[0]) * (end[0] - start[0]) + (y - start[1]) * (end[1] - start[1])) / math.dist(
        start, end
    )


def _ahead(x: float, y: float, points: list[Point], distance: float) -> tuple[Point, float]:
    """The point so far ahead on the line, drawn on straight beyond its stop, and the metres to that stop."""
    left, aim = -_along(x, y, *points[:2]), points[0]
    for i, (start, end) in enumerate(pairwise(points)):
        if i and _along(*end, points[i - 1], start) < math.dist(points[i - 1], start) + 1e-6:
            break  # A right angle, or sharper.
        if left < distance or not i:
            share = (distance - left) / math.dist(start, end)
            aim = (start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1]))
        left += math.dist(start, end)
    return aim, left
