"""The scenario `random_acceleration`: a random walk in speed and turn rate."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from simstrata.drivers.navigation import Steering
from simstrata.geometry.poses import Array
from simstrata.rollout import Simulation
from simstrata.tasks.driving.scenario import Scenario

STEP = 0.005
"""Seconds that each random acceleration lasts, as in MobilityGen. A row adds up those that it spans."""
STARTS = 8
"""The robot starts at the most open of this many random places, so that few drives end at once."""


class RandomAcceleration(Scenario):
    """The robot speeds up and turns at random, until its time is up or it would leave the free space."""

    name: ClassVar[str] = "random_acceleration"

    seconds: float = Field(default=20.0, gt=0, le=86400)
    """The longest that the robot drives for, in seconds."""

    def time_limit(self) -> float:
        return self.seconds + 30

    def start(self, rng: np.random.Generator) -> Array:
        starts = np.array([Scenario.start(self, rng) for _ in range(STARTS)])
        best: Array = starts[self.occupancy.clearance_at(starts[:, :2]).argmax()]
        return best

    def steer(self, simulation: Simulation, rng: np.random.Generator) -> Steering:
        file = self.model.file
        occupancy = self.occupancy
        speeds = np.zeros(2)
        chance = file.random_action
        low, high = np.transpose(
            [chance.linear_range or (-0.3 * file.max_speed, file.max_speed), chance.angular_range]
        )
        spread = np.array([chance.linear_acceleration_std, chance.angular_acceleration_std])
        for _ in range(round(self.seconds * simulation.fps)):
            speeds = np.clip(speeds + rng.normal(0, spread * math.sqrt(STEP / simulation.fps)), low, high)
            x, y, yaw = self.whereabouts(simulation)
            speed, turn_rate = speeds.tolist()
            stopping = np.linspace(0, speed * (abs(speed) / file.max_acceleration / 2 + 0.2), 4)[:, None]
            ahead = stopping * (math.cos(yaw), math.sin(yaw)) + (x, y)
            if occupancy.clearance_at(ahead).min() <= file.radius:
                return "edge of the free space"
            yield speed, turn_rate
        return "time is up"
