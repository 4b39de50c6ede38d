"""The base class of driving scenarios."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from simstrata.assets.mobile.loader import BUILTIN_ROBOTS, CHASE, MobileModel
from simstrata.assets.mobile.robot_file import ROW_RATE
from simstrata.drivers.navigation import NavigationDriver, Steering
from simstrata.gates import Condition, level
from simstrata.geometry.poses import Array
from simstrata.motion.routes import random_place
from simstrata.rollout import Driver, Simulation, Task
from simstrata.scene.occupancy import OccupancyMap
from simstrata.tasks.driving.scene_options import DriveOptions, load_mobile_robot
from simstrata.utils.errors import unknown_name_error
from simstrata.world import CompiledWorld, World
from simstrata.world.sites.site import HeightBand


def height_band_of(robot: MobileModel) -> HeightBand:
    """Return the range of heights in which obstacles block a robot."""
    return HeightBand(z_min=robot.file.height_band[0], z_max=robot.file.height_band[1])


class Scenario(Task, DriveOptions):
    """A task for one mobile robot, which starts at a random free place.

    A subclass needs only a `name` and `steer`.
    """

    layers: ClassVar[str] = "rgb,ids,depth"
    max_travel: ClassVar[float] = 1e4

    @abstractmethod
    def steer(self, simulation: Simulation, rng: np.random.Generator) -> Steering:
        """Yield the robot's velocity commands, and return why the drive ended.

        Args:
            simulation: The running simulation, to read but not to step.
            rng: The random generator for the drive.

        Yields:
            The forward speed in m/s and the turn rate in rad/s, once for each row.
        """

    @property
    def model(self) -> MobileModel:
        """The robot's model."""
        return load_mobile_robot(self.robot)

    @property
    def occupancy(self) -> OccupancyMap:
        """The scene's occupancy map at the robot's height."""
        return self.site.occupancy(height_band_of(self.model))

    def whereabouts(self, simulation: Simulation) -> tuple[float, float, float]:
        """Return the robot's current x and y in metres, and its heading in radians."""
        return simulation.world.mobile(self.model.name).place(simulation.row.poses)

    def start(self, rng: np.random.Generator) -> Array:
        """Sample the robot's starting x, y and heading."""
        return np.append(
            random_place(self.occupancy, self.model.file.radius, rng), rng.uniform(-math.pi, math.pi)
        )

    def build(self, rng: np.random.Generator) -> World:
        world = World()
        x, y, yaw = self.start(rng).tolist()
        world.spec.option.timestep = 1 / self.model.file.physics_rate
        world.add_site(self.site, height_band_of(self.model))
        world.add_mobile(self.model.name, self.model, (x, y), yaw)
        world.details["start"] = [x, y, yaw]
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return "Move around."

    def goal(self, world: CompiledWorld) -> Sequence[Condition]:
        return [level(self.model.name, 30)]

    def driver(self, simulation: Simulation, rng: np.random.Generator) -> Driver:
        return NavigationDriver(simulation, self.model.name, self.steer(simulation, rng))

    def fetch(self, progress: Callable[[str, int, int], None]) -> None:
        if self.model.gait and self.model.gait.policy.find() is None:
            self.model.gait.policy.fetch(progress)

    def resolved(self, progress: Callable[[int, int], None]) -> Self:
        robot_path = (
            {} if self.robot in BUILTIN_ROBOTS else {"robot": str(Path(self.robot).expanduser().absolute())}
        )
        self._rig()
        if self.model.gait:
            self.model.gait.policy.weights()
        return self.changed(**self.absolute_paths(), **robot_path)

    @property
    def run_name(self) -> str:
        return f"{Path(self.robot).stem}_{self.scene_name}_{self.name}"

    @property
    def fps(self) -> int:  # type: ignore[override]
        return self.model.file.physics_rate if self.record_rate == "physics" else ROW_RATE

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.fps // ROW_RATE

    @property
    def cameras(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in self._rig() if name not in self.model.sensors) or (CHASE,)

    @property
    def sensors(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in self._rig() if name in self.model.sensors)

    def _rig(self) -> tuple[str, ...]:
        if self.rig not in self.model.rigs:
            raise unknown_name_error("rig", self.rig, self.model.rigs)
        return self.model.rigs[self.rig]
