"""Safe-interval path planning (SIPP): A* over nodes and the time intervals in which they are free."""

import heapq
import math
from typing import NamedTuple

from simstrata.geometry.poses import Array
from simstrata.motion.traffic.roadmap import Roadmap
from simstrata.motion.traffic.timetable import SafeIntervals, Step

HEURISTIC_WEIGHT = 1.25
"""The weight of A*'s heuristic. It lengthens trips a little and saves much search."""


class MotionLimits(NamedTuple):
    """The speed (m/s), turn rate (rad/s) and acceleration (m/s²) that a robot's trips are planned with."""

    speed: float
    turn_rate: float
    acceleration: float

    def turning(self, eighths: float) -> float:
        """Return the seconds lost to a turn. The robot drives through 45° and stops for sharper turns."""
        seconds = abs(math.remainder(eighths, 8)) * math.pi / 4 / self.turn_rate
        is_sharp = abs(math.remainder(eighths, 8)) > 1.5
        return seconds + self.speed / self.acceleration if is_sharp else seconds / 2


def find_steps(
    roadmap: Roadmap,
    intervals: SafeIntervals,
    limits: MotionLimits,
    start: int,
    heading: float,
    time: float,
    metres: Array,
) -> list[Step]:
    """Return timed steps to the node where `metres` is 0, arriving when the robot can stay there.

    `metres` is the remaining distance from each node, and is infinite where another robot will park. So a
    solution always exists: at worst the robot waits at its start until all others have finished.
    """
    left = (metres * (HEURISTIC_WEIGHT / limits.speed)).tolist()
    moves = [(turn, step, length / limits.speed) for turn, (step, length) in enumerate(roadmap.steps)]
    turning = [[limits.turning(new - old) for new in range(8)] for old in range(8)]
    turning.append([limits.turning(new - (heading - roadmap.heading) / (math.pi / 4)) for new in range(8)])
    time = max(time, intervals[start][-1][0])
    first = (start, math.inf)
    # A search state is a node and the end time of one of its safe intervals.
    queue = [(0.0, time, first, 8)]
    best = {first: time}
    parents: dict[tuple[int, float], tuple[tuple[int, float], Step]] = {}
    while True:
        _, time, state, facing = heapq.heappop(queue)
        node, until = state
        if time > best[state]:
            continue
        if left[node] == 0 and until == math.inf:
            break
        best[state] = -math.inf
        for turn, step, seconds in moves:
            if left[new := node + step] == math.inf:
                continue
            for opens, closes in intervals[new]:
                end = max(time + turning[facing][turn], opens) + seconds
                if end <= until and end < closes and end < best.get((new, closes), math.inf):
                    best[new, closes] = end
                    parents[new, closes] = (state, Step(new, end - seconds, end))
                    heapq.heappush(queue, (end + left[new], end, (new, closes), turn))
    steps = []
    while state != first:
        state, taken = parents[state]
        steps.append(taken)
    return steps[::-1]
