"""The scenario `random_path`: following a planned route to a random goal."""

from typing import ClassVar

import numpy as np

from simstrata.drivers.navigation import Steering
from simstrata.gates import Condition, over
from simstrata.geometry.polylines import arc_lengths
from simstrata.motion.following import RouteFollower
from simstrata.motion.routes import RouteTree
from simstrata.rollout import Range, Simulation
from simstrata.tasks.driving.scenario import Scenario
from simstrata.utils.errors import InputError
from simstrata.world import CompiledWorld, World

SECONDS = (4.0, 25.0)
"""The default range of distances to the goal, in seconds of driving at full speed."""


class RandomPath(Scenario):
    """The robot follows a planned path to a random goal that it can reach."""

    name: ClassVar[str] = "random_path"

    distance: Range | None = None
    """The driving distance to the goal, in metres. By default what takes the robot 4 to 25 s."""

    def time_limit(self) -> float:
        return 30 + 3 * self._distances()[1] / self.model.file.cruising_speed

    def build(self, rng: np.random.Generator) -> World:
        world = super().build(rng)
        least, most = self._distances()
        file = self.model.file
        if most <= file.path_following.stop_distance:
            raise InputError(f"A distance of {most:g} m is not beyond the robot's stopping distance.")
        routes = RouteTree(self.occupancy, file.radius, world.details["start"][:2], most)
        path = routes.to(routes.random_goal(rng, least)).round(6)
        if arc_lengths(path)[-1] <= file.path_following.stop_distance:
            raise InputError(
                f"The map has no room for a robot of radius {file.radius:g} m to go anywhere: no goal is "
                f"farther than its stopping distance of {file.path_following.stop_distance:g} m."
            )
        world.details |= {"goal": path[-1].tolist(), "path": path.tolist()}
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return "Go to x = {:.1f} m, y = {:.1f} m.".format(*world.details["goal"])

    def goal(self, world: CompiledWorld) -> list[Condition]:
        there = over(self.model.name, world.details["goal"], self.model.file.path_following.stop_distance)
        return [there, *super().goal(world)]

    def steer(self, simulation: Simulation, rng: np.random.Generator) -> Steering:
        follower = RouteFollower(simulation.world.details["path"], self.model.file)
        while True:
            x, y, yaw = self.whereabouts(simulation)
            if follower.has_arrived(x, y):
                return "arrived"
            yield follower.steer(x, y, yaw)

    def _distances(self) -> tuple[float, float]:
        speed = self.model.file.cruising_speed
        return self.distance or (SECONDS[0] * speed, SECONDS[1] * speed)
