"""Driving a mobile robot by whatever gives speeds: a route, chance or a person."""

import math
from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from simstrata.episodes.recording import END
from simstrata.errors import InputError
from simstrata.geometry.poses import Array
from simstrata.rollout import Command, DriverGaveUp, Simulation

Steering: TypeAlias = Generator[tuple[float, float], None, str | None]
"""Yields a speed and a turn rate for each row, and returns why it ended."""

REST = 0.4
"""Seconds for which a robot is told to stand still at the end. The goal must hold in them."""
FALLEN_DEGREES, FALLEN_SHARE = 50.0, 0.5
"""A robot has fallen when it leans by this much, or a legged one has sunk to this share of its height."""


class NavigationDriver:
    """It keeps to the robot's limits, brakes at the end, and gives up on a collision or a fall.

    The event `end` says why the drive ended.
    """

    def __init__(self, simulation: Simulation, robot: str, steering: Steering) -> None:
        world = simulation.world
        self._simulation, self._robot, self._steering = simulation, world.mobile(robot), steering
        file = self._robot.model.file
        self._limits = np.array([file.max_speed, file.max_turn_rate])
        self._changes = np.array([file.max_acceleration, file.max_turn_acceleration]) / simulation.fps
        self._own = world.scene.link_entities() == world.scene.entity(robot).id
        self._floor = world.scene.links[world.site.floor].id if world.site else 0
        self._rest: int | None = None
        self._mishap: DriverGaveUp | None = None

    def act(self) -> Command | None:
        if self._mishap:
            raise self._mishap
        self._mishap, name, wanted, events = self._check(), self._robot.name, np.zeros(2), {}
        if self._mishap:
            events[END] = self._mishap.cause
        elif self._rest is None:
            try:
                wanted = self._speeds(next(self._steering))
            except StopIteration as stop:
                self._rest, events[END] = (
                    math.ceil(REST * self._simulation.fps),
                    str(stop.value or "finished"),
                )
        elif not self._simulation.actions[name].any():
            self._rest -= 1
            if self._rest < 0:
                return None
        last = self._simulation.actions[name]
        return Command(
            {name: np.minimum(np.maximum(wanted, last - self._changes), last + self._changes)}, {}, events
        )

    def _speeds(self, given: tuple[float, float]) -> Array:
        if np.shape(given) != (2,):
            raise InputError(f"A scenario yields a speed and a turn rate, not {given!r:.60}.")
        speeds: Array = np.minimum(np.maximum(given, -self._limits), self._limits)
        return speeds

    def _check(self) -> DriverGaveUp | None:
        row, robot = self._simulation.row, self._robot
        for a, b in zip(row.contacts["link_a"].tolist(), row.contacts["link_b"].tolist(), strict=True):
            if self._own[a] != self._own[b] and self._floor not in (a, b):
                links = self._simulation.world.scene.links
                own, other = (links[a - 1], links[b - 1])[:: 1 if self._own[a] else -1]
                return DriverGaveUp("collision", f"{own.name} touched {other.entity}")
        _, _, z, _, i, j, _ = row.poses[robot.root].tolist()
        lean = math.degrees(2 * math.asin(min(math.hypot(i, j), 1)))
        if lean > FALLEN_DEGREES or (robot.model.gait and z < FALLEN_SHARE * robot.model.height):
            return DriverGaveUp("fell", f"{robot.name} leans by {lean:.0f} degrees, at a height of {z:.2f} m")
        return None
