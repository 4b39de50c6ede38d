"""The goal of a fleet: it is still at work when its time is up."""

import math

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.gates import Condition
from simstrata.scene import Scene
from simstrata.scene.occupancy import UNKNOWN
from simstrata.world import CompiledWorld
from simstrata.world.mobile import Mobile
from simstrata.world.rooms import TABLE_HEIGHT

MAX_LEAN = 30.0
"""The greatest tilt of a mobile robot that is at work, in degrees."""
START_SECONDS = 5.0
"""A robot must have set off by this time. A shorter attempt does not require it."""
MOVED = 0.02
"""A robot has set off if one of its links is this many metres from its start, seen from above."""


def at_work(world: CompiledWorld, seconds: float) -> Condition:
    """Require that some robot of a fleet can still work, and has set off.

    A mobile robot must be upright and on the map, and an arm's cube must not have fallen off its table. One
    robot is enough, since the others drive round a dead one. The fleet's driver rejects collisions and
    deadlock.
    """
    start = world.scene.link_poses()

    def is_able(name: str, row: Row) -> bool:
        robot = world.robots[name]
        if not isinstance(robot, Mobile):
            return bool(row.poses[world.scene.link(f"cube_{name}").id - 1, 2] > TABLE_HEIGHT)
        assert world.site is not None
        (cell,) = world.site.occupancy.at(np.array([robot.place(row.poses)[:2]]))
        return cell != UNKNOWN and robot.lean(row.poses) <= MAX_LEAN and not robot.fall(row.poses)

    def has_set_off(name: str, row: Row) -> bool:
        goals = world.details.get("goals", {}).get(name)
        is_parked = goals and all(math.dist(g, world.details["starts"][name][:2]) < MOVED for g in goals)
        if is_parked or seconds < START_SECONDS:
            return True
        links = world.scene.link_entities()[1:] == world.scene.entity(name).id
        return bool(np.linalg.norm(row.poses[links, :2] - start[links, :2], axis=1).max() > MOVED)

    def count(scene: Scene, row: Row) -> float:
        return sum(is_able(name, row) and has_set_off(name, row) for name in world.robots)

    return Condition("the fleet is at work", "the number at work", "robots", count, low=1)
