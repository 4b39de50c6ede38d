"""The planner alone, with robots that jump from waypoint to waypoint whenever chance lets them."""

import itertools
import math

import numpy as np
import pytest

from simstrata.motion.traffic.dispatcher import Dispatcher
from simstrata.motion.traffic.roadmap import Roadmap
from simstrata.motion.traffic.sipp import MotionLimits
from simstrata.scene.occupancy import OccupancyMap

PACE = MotionLimits(1.0, 1.0, 1.5)


def floor(size, rooms):
    cells = np.full((round(size[1] * 20), round(size[0] * 20)), 100, dtype=np.int8)
    for x0, y0, x1, y1 in np.round(np.multiply(rooms, 20)).astype(int):
        cells[y0:y1, x0:x1] = 0
    return OccupancyMap(cells[::-1].copy(), 0.05)


def held(dispatcher, name):
    plan = dispatcher.timetable.plans[name]
    return dispatcher.roadmap.points[[step.node for step in plan.steps[plan.at : plan.granted + 1]]]


@pytest.mark.parametrize("seed", range(3))
def test_no_delay_brings_robots_together_or_stops_them(seed):
    """A ring and a crossing of one-lane corridors. Some robots are ten times slower than their plans."""
    rng = np.random.default_rng(seed)
    ring = [(0.5, 0.5, 15.5, 2.5), (0.5, 9.5, 15.5, 11.5)]
    occupancy = floor((16, 12), [*ring, (0.5, 0.5, 2.5, 11.5), (7, 0.5, 9, 11.5), (13.5, 0.5, 15.5, 11.5)])
    dispatcher = Dispatcher(Roadmap(occupancy, [0.55]))
    starts = {
        "a": (1.5, 1.5),
        "b": (8, 1.5),
        "c": (14.5, 1.5),
        "d": (1.5, 10.5),
        "e": (8, 10.5),
        "f": (14.5, 6),
    }
    sizes = dict(zip(starts, (0.66, 0.66, 0.66, 0.5, 0.5, 0.8), strict=True))
    chances = dict(zip(starts, rng.permutation([1, 1, 1, 0.5, 0.3, 0.1]), strict=True))
    for name, start in starts.items():
        dispatcher.add(name, sizes[name], PACE, start)
    timetable = dispatcher.timetable
    reached = dict.fromkeys(starts, 0)
    arrivals = {}
    for tick in range(1500):
        for name, plan in timetable.plans.items():
            if name not in arrivals and not tick % 3:
                goal = dispatcher.sample_goal(name, rng)
                if goal is not None and dispatcher.send(name, goal, tick / 3, dict.fromkeys(starts, 0.0)):
                    arrivals[name] = len(plan.steps) - 1
            while plan.granted - plan.at < 3 and timetable.grant(name):
                pass
            if plan.at < plan.granted and rng.random() < chances[name]:
                timetable.advance(name)
            if plan.at >= arrivals.get(name, math.inf):
                reached[name] += bool(arrivals.pop(name))
        places = {name: held(dispatcher, name) for name in starts}
        for a, b in itertools.combinations(starts, 2):
            assert np.linalg.norm(places[a][:, None] - places[b], axis=2).min() >= sizes[a] + sizes[b] - 1e-9
    assert min(reached.values()) >= 2, reached


def test_a_way_that_cannot_be_cleared_changes_no_plan():
    dispatcher = Dispatcher(Roadmap(floor((12, 3), [(0.5, 0.5, 11.5, 2.3)]), [0.55]))
    for name, x in (("a", 1.5), ("b", 6), ("c", 10.5)):
        dispatcher.add(name, 0.66, PACE, (x, 1.4))
    plans = dispatcher.timetable.plans
    headings = dict.fromkeys("abc", 0.0)
    assert not dispatcher.send("a", plans["c"].last, 0.0, headings)
    assert [len(plan.steps) for plan in plans.values()] == [1, 1, 1]

    assert dispatcher.send("a", plans["b"].last, 0.0, headings)
    a, b, c = (dispatcher.roadmap.points[plan.last, 0] for plan in plans.values())
    assert a + 1.32 <= b <= c - 1.32
