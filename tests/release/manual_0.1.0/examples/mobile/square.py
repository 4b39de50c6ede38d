"""simstrata drive --scenario examples/mobile/square.py --set side=1.5"""

from typing import ClassVar

import numpy as np

from simstrata.motion.following import RouteFollower
from simstrata.motion.routes import random_place
from simstrata.rollout import Simulation
from simstrata.tasks.driving import Scenario, Steering


class Square(Scenario):
    """The robot goes once round a square."""

    name: ClassVar[str] = "square"

    side: float = 1.0
    """In metres."""

    def start(self, rng: np.random.Generator) -> np.ndarray:
        room = self.model.file.radius + 1.5 * self.side
        return np.append(random_place(self.occupancy, room, rng), 0.0)

    def steer(self, simulation: Simulation, rng: np.random.Generator) -> Steering:
        corners = self.whereabouts(simulation)[:2] + self.side * np.array(
            [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
        )
        for leg in range(4):
            follower = RouteFollower(corners[leg : leg + 2], self.model.file)
            while not follower.has_arrived(*self.whereabouts(simulation)[:2]):
                yield follower.steer(*self.whereabouts(simulation))
        return "back at the start"
