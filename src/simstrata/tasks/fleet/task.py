"""The task `fleet`, whose episodes are made, stored and exported like any other task's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from simstrata.assets.arms import BUILTIN_ARMS, ArmModel
from simstrata.assets.downloads.menagerie import MENAGERIE_ARMS, fetch_menagerie
from simstrata.assets.mobile.loader import BUILTIN_ROBOTS, MobileModel
from simstrata.drivers.fleet import FleetDriver
from simstrata.gates import Clause, Condition
from simstrata.gates.clauses import to_clauses
from simstrata.rollout import Driver, Simulation, Task
from simstrata.tasks.fleet.goal import at_work
from simstrata.tasks.fleet.layout import lay_out
from simstrata.tasks.fleet.options import FleetOptions, Model
from simstrata.tasks.fleet.stations import add_station, station_work
from simstrata.utils.errors import unknown_name_error
from simstrata.world import CompiledWorld, World
from simstrata.world.film_cameras import VIEWS, add_film_cameras
from simstrata.world.sites.height_map import site_height_map
from simstrata.world.sites.site import HeightBand


def _devices(model: Model) -> tuple[str, ...]:
    return (*model.cameras, *model.sensors) if isinstance(model, MobileModel) else ("wrist",)


class Fleet(Task, FleetOptions):
    """Mobile robots take goal after goal, and arms work at tables, all in one world."""

    name: ClassVar[str] = "fleet"
    layers: ClassVar[str] = "rgb,ids,depth"
    stride: ClassVar[int] = 3
    max_travel: ClassVar[float] = 1e4

    def time_limit(self) -> float:
        return self.duration + 1

    def build(self, rng: np.random.Generator) -> World:
        world = World()
        members = self.members()
        groups = self.groups()
        site = self.site
        files = [model.file for model in self.mobiles().values()]
        heights = [height for file in files for height in file.height_band] or [0.1, 2.0]
        band = HeightBand(z_min=min(heights), z_max=max(heights))
        layout = lay_out(self, site.occupancy(band), rng)
        steps = [1 / file.physics_rate for file in files]
        world.spec.option.timestep = min(steps + [world.spec.option.timestep] * (len(files) < len(members)))
        is_changed = layout.occupancy is not site.occupancy(band)
        world.add_site(replace(site, own_map=layout.occupancy) if is_changed else site, band)
        for name, model in members.items():
            start = layout.starts[name]
            if isinstance(model, ArmModel):
                add_station(world, name, model, start)
            else:
                group = groups[name] if self.collision_groups else None
                world.add_mobile(name, model, start[:2], start[2], prefixed=True, chased=False, group=group)
        add_film_cameras(world, site_height_map(site), list(members))
        world.details["starts"] = {name: list(start) for name, start in layout.starts.items()}
        world.details |= {"goals": layout.goals} if layout.goals else {}
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return (
            "Go from goal to goal without touching anything." if self.mobiles() else "Move the cube across."
        )

    def goal(self, world: CompiledWorld) -> Sequence[Condition]:
        return [at_work(world, self.duration)]

    def all_clauses(self, world: CompiledWorld) -> list[Clause]:
        """Return the task's and the user's clauses. Arms stand out of each other's reach, so need none."""
        return [*to_clauses(self.clauses(world)), *self.safety]

    def driver(self, simulation: Simulation, rng: np.random.Generator) -> Driver:
        world = simulation.world
        groups = self.groups()
        starts = world.details["starts"]
        stations = {name: station_work(world, name, starts[name]) for name in starts if name not in groups}
        return FleetDriver(simulation, self.duration, rng, stations, world.details.get("goals", {}), groups)

    def fetch(self, progress: Callable[[str, int, int], None]) -> None:
        for kind in self.robots.keys() & MENAGERIE_ARMS:
            fetch_menagerie(MENAGERIE_ARMS[kind], progress)
        for model in self.mobiles().values():
            if model.gait and model.gait.policy.find() is None:
                model.gait.policy.fetch(progress)

    def resolved(self, progress: Callable[[int, int], None]) -> Self:
        for model in self.mobiles().values():
            if model.gait:
                model.gait.policy.weights()
        self._rigs()
        robots = {
            kind
            if kind in (*BUILTIN_ROBOTS, *BUILTIN_ARMS)
            else str(Path(kind).expanduser().absolute()): count
            for kind, count in self.robots.items()
        }
        return self.changed(**self.absolute_paths(), robots=robots)

    def on_every_robot(self, names: Iterable[str]) -> list[str]:
        """Expand camera or sensor names such as `front`, which name no robot, to that of each robot."""
        members = self.members()
        return [
            found
            for name in names
            for found in [f"{robot}_{name}" for robot in members if name in _devices(members[robot])]
            or [name]
        ]

    @property
    def run_name(self) -> str:
        return f"fleet_{self.scene_name}"

    @property
    def cameras(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name, is_camera in self._rigs().items() if is_camera) or VIEWS[:1]

    @property
    def sensors(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name, is_camera in self._rigs().items() if not is_camera)

    def _rigs(self) -> dict[str, bool]:
        """Return the names of the default cameras and sensors, each with whether it is a camera."""
        found = {}
        for robot, model in self.members().items():
            if isinstance(model, ArmModel):
                found[f"{robot}_wrist"] = True
                continue
            if self.rig not in model.rigs:
                raise unknown_name_error(f"rig of {model.name}:", self.rig, model.rigs)
            found |= {
                f"{robot}_{n}": n in model.cameras for n in model.rigs[self.rig] if n in _devices(model)
            }
        return found
