"""The task `dual_pick_place_kitchen`, in which two arms work at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from simstrata.assets.arms import panda
from simstrata.gates import Condition
from simstrata.motion import Place, Segment, Together, Wait, pick_then
from simstrata.motion.grasp_selection import graspable_resting_pose
from simstrata.rollout import Range, Simulation, Task
from simstrata.tasks.graspable_objects import graspable_groceries
from simstrata.tasks.settings import furnish_kitchen, scatter
from simstrata.tasks.tabletop import GREEN, SIDES, TWO_ARM_CAMERAS, on_marker, world_with_two_pandas
from simstrata.world import CompiledWorld, World
from simstrata.world.kitchen import COUNTER_HEIGHT, add_marker

YCB_OBJECTS = ("005_tomato_soup_can", "006_mustard_bottle")
_COLORS = {"left": GREEN, "right": (0.15, 0.35, 0.75)}


class DualPickPlaceKitchen(Task):
    """Two Pandas on a kitchen counter each put their own object on their own marker, at the same time."""

    name: ClassVar[str] = "dual_pick_place_kitchen"
    synonyms = (
        "dual|bimanual arm? pick and? place object|item|thing?",
        "dual|bimanual arm? pick object|item|thing up and put it|them down",
        "dual|bimanual arm? pick up object|item|thing and put it|them down",
    )
    offered_cameras = TWO_ARM_CAMERAS

    left: str | None = None
    """The left arm's object. By default one of RoboTwin's if those are installed, or else a YCB one."""
    right: str | None = None
    """The right arm's object. By default one of RoboTwin's if those are installed, or else a YCB one."""
    x: Range = (0.38, 0.6)
    """Where objects and markers are, in metres ahead of the arms' bases."""
    y: Range = (0.14, 0.56)
    """Where objects and markers are, in metres from the middle towards their own arm's side."""

    def objects(self) -> Sequence[str]:
        return [self.left or YCB_OBJECTS[0], self.right or YCB_OBJECTS[1]]

    def resolved(self, progress: Callable[[int, int], None]) -> Self:
        groceries = iter(() if self.assets == "builtin" else graspable_groceries(panda()))
        return self.changed(
            left=self.left or next(groceries, YCB_OBJECTS[0]),
            right=self.right or next(groceries, YCB_OBJECTS[1]),
        )

    def build(self, rng: np.random.Generator) -> World:
        world = world_with_two_pandas()
        for (side, sign), name in zip(SIDES.items(), self.objects(), strict=True):
            model = self.load(name)
            yaw = rng.uniform(-math.pi, math.pi)
            start, goal = ((x, sign * y) for x, y in scatter(rng, [(self.x, self.y)] * 2, [0.1, 0.1]))
            world.add_object(
                f"{side}_object",
                model,
                graspable_resting_pose(model, panda()).at((*start, COUNTER_HEIGHT), yaw),
            )
            add_marker(world, f"{side}_marker", goal, _COLORS[side], radius=0.07)
        furnish_kitchen(world, wide=True)
        return world

    def prompt(self, world: CompiledWorld) -> str:
        left, right = (world.objects[f"{side}_object"].label for side in SIDES)
        return f"Put the {left} on the green marker and the {right} on the blue marker."

    def goal(self, world: CompiledWorld) -> list[Condition]:
        return [
            c for side in SIDES for c in on_marker(world, f"{side}_object", f"{side}_marker", f"{side}_panda")
        ]

    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        yield Together(
            {f"{side}_panda": pick_then(Place(f"{side}_object", f"{side}_marker")) for side in SIDES}
        )
        yield Wait("look at the result", 0.2)
