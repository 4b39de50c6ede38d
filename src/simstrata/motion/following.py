"""Path-following controllers for mobile robots."""

import math
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from simstrata.assets.mobile.robot_file import RobotFile
from simstrata.geometry.polylines import arc_lengths

APPROACH_SECONDS = 1.0
"""Near the goal, speed is limited to the remaining distance divided by this many seconds."""
MIN_SPEED_FRACTION = 0.35
"""The lowest approach speed, as a fraction of cruising speed. Walking policies ignore smaller commands."""
TOLERANCE = 0.12
"""A robot has reached a waypoint when it is within this fraction of its radius."""
START_HEADING_FRACTION = 0.3
"""From rest, a robot turns on the spot until its heading error is under this fraction of `forward_degrees`.
"""

Point: TypeAlias = tuple[float, float]


class RouteFollower:
    """A path follower that steers at a look-ahead point on a route, and slows as its heading error grows.

    Args:
        route: The route's (N, 2) corners, in metres, as `plan_route` returns them.
        robot: The robot's description, which has its cruising speed and path-following gains.
    """

    def __init__(self, route: ArrayLike, robot: RobotFile) -> None:
        self._route = np.asarray(route, dtype=np.float64)
        self._robot = robot
        self._marks = arc_lengths(self._route)
        self._done = 0.0

    def has_arrived(self, x: float, y: float) -> bool:
        """Return whether (x, y) is within half the stopping distance of the goal.

        The other half leaves the robot room to brake.
        """
        return math.dist((x, y), self._route[-1]) < self._robot.path_following.stop_distance / 2

    def steer(self, x: float, y: float, yaw: float) -> tuple[float, float]:
        """Return the velocity command for a pose. Call it on every row: it tracks progress along the route.

        Args:
            x: The robot's x position in the world, in metres.
            y: Its y position.
            yaw: Its heading, in radians.

        Returns:
            The forward speed in m/s and the turn rate in rad/s.
        """
        gains = self._robot.path_following
        speed = self._robot.cruising_speed
        x0, y0 = self._at(self._done)
        x1, y1 = self._at(self._done + gains.look_ahead)
        self._done += max((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0), 0) / gains.look_ahead
        error = math.remainder(math.atan2(y1 - y, x1 - x) - yaw, math.tau)
        speed = min(
            speed, max(math.dist((x, y), self._route[-1]) / APPROACH_SECONDS, MIN_SPEED_FRACTION * speed)
        )
        aside = math.degrees(error) / gains.forward_degrees
        return speed * max(1 - aside**2, 0), gains.angular_gain * error

    def _at(self, distance: float) -> tuple[float, float]:
        x, y = (float(np.interp(distance, self._marks, axis)) for axis in self._route.T)
        return x, y


class WaypointFollower:
    """A path follower for closely spaced waypoints, which it receives a few at a time.

    Other robots' plans rely on its position, so it stops at sharp corners and turns on the spot, can always
    stop at the last waypoint, and returns there if it drifts off.
    """

    def __init__(self, robot: RobotFile) -> None:
        self._robot = robot
        self._tolerance = TOLERANCE * robot.radius
        self._is_returning = False
        self.horizon = robot.cruising_speed**2 / robot.max_acceleration
        """The length of clear path, in metres, that the robot needs ahead to drive at full speed."""

    def has_reached(self, x: float, y: float, start: Point, end: Point) -> bool:
        """Return whether (x, y) is level with or past `end`, measured along the line from `start`."""
        return _along(x, y, start, end) >= math.dist(start, end) - self._tolerance

    def steer(self, x: float, y: float, yaw: float, speed: float, points: list[Point]) -> tuple[float, float]:
        """Return the forward speed and turn rate. `points` starts with the waypoint last reached."""
        robot = self._robot
        gains = self._robot.path_following
        if len(points) > 1:
            aim, left = _ahead(x, y, points, gains.look_ahead)
            self._is_returning = False
        else:
            aim = points[0]
            left = math.dist((x, y), points[0])
            self._is_returning = left > self._tolerance * (1 if self._is_returning else 2.5)
            if not self._is_returning:
                return 0.0, 0.0
        error = math.remainder(math.atan2(aim[1] - y, aim[0] - x) - yaw, math.tau)
        aside = math.degrees(error) / gains.forward_degrees
        if abs(speed) < 0.05 * robot.cruising_speed and abs(aside) > START_HEADING_FRACTION:
            return 0.0, gains.angular_gain * error
        fastest = max(
            math.sqrt(robot.max_acceleration * max(left, 0)), MIN_SPEED_FRACTION * robot.cruising_speed
        )
        return min(robot.cruising_speed * max(1 - aside**2, 0), fastest), gains.angular_gain * error


def _along(x: float, y: float, start: Point, end: Point) -> float:
    return ((x - start[0]) * (end[0] - start[0]) + (y - start[1]) * (end[1] - start[1])) / math.dist(
        start, end
    )


def _ahead(x: float, y: float, points: list[Point], distance: float) -> tuple[Point, float]:
    """Return the look-ahead point, and the metres to the next stop (a sharp corner or the last point).

    If the stop is nearer than `distance`, the line is extended straight beyond it.
    """
    left = -_along(x, y, *points[:2])
    aim = points[0]
    for i, (start, end) in enumerate(pairwise(points)):
        if i and _along(*end, points[i - 1], start) < math.dist(points[i - 1], start) + 1e-6:
            break  # A right angle, or sharper.
        if left < distance or not i:
            fraction = (distance - left) / math.dist(start, end)
            aim = (start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1]))
        left += math.dist(start, end)
    return aim, left
