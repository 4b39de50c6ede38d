"""The driver of one mobile robot, from any source of velocity commands: a route, chance or a person."""

import math
from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from simstrata.episodes.recording import END
from simstrata.rollout import Command, DriverGaveUp, Simulation
from simstrata.utils.errors import InputError

Steering: TypeAlias = Generator[tuple[float, float], None, str | None]
"""A generator that yields (speed in m/s, turn rate in rad/s) for each row, and returns why it ended."""

REST_SECONDS = 0.4
"""Seconds for which a robot is told to stand still at the end. The goal must hold during them."""


class NavigationDriver:
    """Drives a mobile robot by a `Steering`, within the robot's limits, and brakes at the end.

    It gives up on a collision, a fall or a lost pose. The event `end` records why the drive ended.
    """

    def __init__(self, simulation: Simulation, robot: str, steering: Steering) -> None:
        self._simulation = simulation
        self._robot = simulation.world.mobile(robot)
        self._steering = steering
        self._rest: int | None = None
        self._failure: DriverGaveUp | None = None

    def act(self) -> Command | None:
        """Return the next velocity command, or None once the robot has stopped and rested."""
        if self._failure:
            raise self._failure
        name = self._robot.name
        self._failure = collision_or_fall(self._simulation, name)
        command = (0.0, 0.0)
        events = {}
        if self._failure:
            events[END] = self._failure.cause
        elif self._rest is None:
            try:
                command = next(self._steering)
                if np.shape(command) != (2,):
                    raise InputError(f"A scenario must yield a speed and a turn rate, not {command!r:.60}.")
            except StopIteration as stop:
                self._rest = math.ceil(REST_SECONDS * self._simulation.fps)
                events[END] = str(stop.value or "finished")
        elif not self._simulation.actions[name].any():
            self._rest -= 1
            if self._rest < 0:
                return None
        action = self._robot.limited(command, self._simulation.actions[name], self._simulation.fps)
        return Command({name: action}, {}, events)


def collision_or_fall(simulation: Simulation, name: str) -> DriverGaveUp | None:
    """Return a failure if a mobile robot fell, lost its pose, or has just touched anything but the floor."""
    world = simulation.world
    row = simulation.row
    entities = world.scene.link_entities()
    links = world.scene.links
    robot_id = world.scene.entity(name).id
    floor = links[world.site.floor].id if world.site else 0
    a, b = (row.all_contacts.contacts[side] for side in ("link_a", "link_b"))
    for i in np.flatnonzero(
        ((entities[a] == robot_id) != (entities[b] == robot_id)) & (a != floor) & (b != floor)
    )[:1]:
        robot_link, other = (links[a[i] - 1], links[b[i] - 1])[:: 1 if entities[a[i]] == robot_id else -1]
        return DriverGaveUp("collision", f"{robot_link.name} touched {other.entity}")
    robot = world.mobile(name)
    if fall := robot.fall(row.poses):
        return DriverGaveUp("fell", fall)
    sag = robot.sag(row.joint_positions)
    return DriverGaveUp("lost its pose", sag) if sag else None
