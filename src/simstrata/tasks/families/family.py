"""The base class of task families, with the robot, room and cameras that they share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from simstrata.assets.arms import load_arm
from simstrata.gates import Clause, Condition, at_rest, held, reaches
from simstrata.gates.clauses import to_clauses
from simstrata.geometry.poses import look_at, upright
from simstrata.rollout import Task
from simstrata.scene import Camera
from simstrata.tasks.families.layout import (
    TABLE_CENTRE,
    TABLE_SIZE,
    Layout,
    on_table,
    sample_until,
    table_to_world,
)
from simstrata.tasks.families.perturbations import ROOMS, Perturbation, reworded, tinted
from simstrata.world import CompiledWorld, World
from simstrata.world.fixtures import add_goal_sphere
from simstrata.world.rooms import TABLE_HEIGHT, add_room, add_table

ARM = "panda"
SIZE = (256, 256)
GOAL_SHARE = 0.45
"""The goal sphere's radius, as a fraction of the target's longer horizontal side."""
REACH = (0.3, 0.75)
"""The range of distances from the arm's base, in metres, in which a perturbation keeps objects."""

_VIEWS = {
    "opposite": (1.3, 0.0, 0.62),
    "left": (0.62, 0.92, 0.56),
    "right": (0.62, -0.92, 0.56),
    "left_shoulder": (-0.2, 0.48, 0.72),
}


@cache
def _fixed_cameras() -> list[Camera]:
    poses = {
        name: look_at(table_to_world(place), table_to_world((0.45, 0, 0.19)))
        for name, place in _VIEWS.items()
    }
    return [Camera.with_fov(name, pose, math.radians(55), SIZE) for name, pose in poses.items()]


def add_things(world: World, layout: Layout, *left_out: str) -> None:
    """Add a layout's objects to a world, upright on the table, except those named."""
    for name, thing in layout.things.items():
        if name not in left_out:
            pose = thing.model.upright.at((thing.x, thing.y, TABLE_HEIGHT), thing.yaw)
            world.add_object(name, thing.model, pose)


def layout_of(world: CompiledWorld) -> Layout:
    """Return the layout that a world was built from."""
    return Layout.model_validate(world.details["layout"])


class Family(Task):
    """The base class of task families.

    A family samples a new layout for every attempt. A numbered or saved task keeps one layout.
    """

    cameras: ClassVar[tuple[str, ...]] = (*_VIEWS, "wrist")
    offered_cameras: ClassVar[tuple[str, ...]] = cameras
    layers: ClassVar[str] = "rgb"
    family: ClassVar[str]
    count: ClassVar[int]
    """The number of numbered tasks in the family."""
    needs: ClassVar[tuple[str, ...]]
    """The names of the objects and points that a layout must have. The first is the target."""
    number: ClassVar[int | None] = None
    own_layout: ClassVar[Layout | None] = None

    robot: str = "panda_longfinger"
    """The arm: panda_longfinger, panda, or an arm's YAML file."""
    perturb: Perturbation | None = None
    layout: Layout | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.assets == "scanned":
            raise ValueError("the families use built-in objects, not scans")
        if layout := self.layout or self.own_layout:
            if missing := [name for name in self.needs if name not in (*layout.things, *layout.points)]:
                raise ValueError(f"a layout of {self.family} needs {', '.join(missing)}")
            if self.perturb == "language" and layout.prompt and reworded(layout.prompt) == layout.prompt:
                raise ValueError(f"the language perturbation has no paraphrase of {layout.prompt!r}")
        return self

    @classmethod
    @abstractmethod
    def draw(cls, rng: np.random.Generator) -> Layout:
        """Sample a new layout."""

    @abstractmethod
    def relocate(self, rng: np.random.Generator, layout: Layout) -> Layout:
        """Sample one location perturbation of a layout."""

    @classmethod
    def is_sound(cls, layout: Layout) -> bool:
        """Return whether the objects of a sampled or perturbed layout leave each other enough room."""
        return True

    def furnish(self, world: World, layout: Layout) -> None:
        """Add the layout's objects to the world."""
        add_things(world, layout)

    @abstractmethod
    def wording(self, world: CompiledWorld) -> str:
        """Return the family's own prompt, before any perturbation."""

    @property
    def run_name(self) -> str:
        return super().run_name + (f"_{self.perturb}" if self.perturb else "")

    def resolved(self, progress: Callable[[int, int], None]) -> Self:
        return self.changed(layout=self.layout or self.own_layout)

    def build(self, rng: np.random.Generator) -> World:
        layout = self.layout or self.own_layout or self.draw(rng)
        index = int(rng.integers(1000)) if self.number is None else self.number
        layout = self._perturbed(layout, index)
        world = World()
        arm = load_arm(self.robot)
        world.add_arm(ARM, arm, upright((0, 0, TABLE_HEIGHT)))
        self.furnish(world, layout)
        if "goal" in layout.points:
            add_goal_sphere(world, "goal", table_to_world(layout.points["goal"]), self._goal_radius(layout))
        add_table(world, TABLE_CENTRE, TABLE_SIZE)
        if self.perturb == "environment":
            add_room(world, TABLE_CENTRE, *ROOMS[index % len(ROOMS)])
        else:
            add_room(world, TABLE_CENTRE, (0.72, 0.72, 0.7), furnished=False)
        world.remove_camera("wrist")
        for camera in (*_fixed_cameras(), arm.wrist_camera.resized(*SIZE).changed(link=f"{ARM}/{arm.hand}")):
            world.add_camera(camera)
        source = {"family": self.family, "source_task": self.name, "perturbation": self.perturb}
        world.details |= source | {"layout": layout.model_dump(mode="json", exclude_none=True)}
        return world

    def prompt(self, world: CompiledWorld) -> str:
        text = layout_of(world).prompt or self.wording(world)
        return reworded(text) if self.perturb == "language" else text

    def all_clauses(self, world: CompiledWorld) -> list[Clause]:
        return [*super().all_clauses(world), *to_clauses(layout_of(world).safety)]

    def held_at_goal(self, world: CompiledWorld) -> list[Condition]:
        """Return the conditions that the target is held still, touching the goal sphere."""
        layout = layout_of(world)
        name = self.needs[0]
        half = layout.things[name].half
        there = reaches(name, half, table_to_world(layout.points["goal"]), self._goal_radius(layout))
        return [held(name, world.arm(ARM).fingers), there, at_rest(name)]

    def _goal_radius(self, layout: Layout) -> float:
        return GOAL_SHARE * max(layout.things[self.needs[0]].extent[:2])

    def _perturbed(self, layout: Layout, index: int) -> Layout:
        """Apply the appearance or location perturbation. It depends on `index`, and samples nothing else."""
        if self.perturb == "appearance":
            return layout.changed(
                things=layout.things | {self.needs[0]: tinted(layout.things[self.needs[0]], index)}
            )
        if self.perturb != "location":
            return layout
        rng = np.random.default_rng([index, 1])

        def is_usable(moved: Layout) -> bool:
            places = [*((t.x, t.y) for t in moved.things.values()), *moved.points.values()]
            reachable = all(REACH[0] < math.hypot(*place[:2]) < REACH[1] for place in places)
            return reachable and all(map(on_table, moved.things.values())) and self.is_sound(moved)

        return sample_until(lambda: self.relocate(rng, layout), is_usable)
