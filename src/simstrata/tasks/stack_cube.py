"""The task `stack_cube`: stacking one cube on another."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from simstrata.assets.arms import panda
from simstrata.gates import Condition, placed, rests_on
from simstrata.geometry.poses import upright
from simstrata.motion import Pick, Place, Segment, Wait
from simstrata.rollout import Range, Simulation, Task
from simstrata.tasks.pick_cube import RED, add_cube
from simstrata.tasks.settings import ONE_ARM_CAMERAS, furnish_room, scatter
from simstrata.world import CompiledWorld, World
from simstrata.world.rooms import TABLE_HEIGHT

_COLORS = {"red_cube": RED, "green_cube": (0.13, 0.55, 0.24)}


class StackCube(Task):
    """A Panda stacks a red cube squarely on a green one."""

    name: ClassVar[str] = "stack_cube"
    synonyms = (
        "stack up? two|some? cube|block",
        "stack two? cube|block on top? of? each other",
        "cube|block is|are|being stacked",
        "stack one|red? cube|block on|onto top? of? green|another|other cube|block|one?",
        "cube|block stack",
        "stack task",
        "put|place|set one? cube|block on|onto top? of? another|other cube|block|one?",
        "put|place|set red cube|block on|onto top? of? green cube|block|one",
    )
    offered_cameras = ONE_ARM_CAMERAS

    x: Range = (0.38, 0.62)
    """Where the cubes start, in metres ahead of the arm's base."""
    y: Range = (-0.2, 0.2)
    """Where the cubes start, in metres to the arm's left."""
    size: float = Field(default=0.04, ge=0.02, le=0.07)
    """The cubes' edge length, in metres."""

    def build(self, rng: np.random.Generator) -> World:
        world = World()
        world.add_arm("panda", panda(), upright((0, 0, TABLE_HEIGHT)))
        places = scatter(rng, [(self.x, self.y)] * 2, [0.71 * self.size + 0.02] * 2)
        for (name, color), place in zip(_COLORS.items(), places, strict=True):
            add_cube(
                world, name, place, rng.uniform(-math.pi, math.pi), self.size, 1000 * self.size**3, color
            )
        furnish_room(world)
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return "Stack the red cube on the green cube."

    def goal(self, world: CompiledWorld) -> list[Condition]:
        return [*placed("red_cube", "green_cube", "green_cube", "panda"), rests_on("green_cube", "table")]

    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        base = simulation.pose("green_cube")
        place = Place("red_cube", "green_cube", yaw=math.atan2(base[1, 0], base[0, 0]), symmetry=4)
        yield Pick("red_cube", destination=place)
        yield place
        yield Wait("look at the stack", 0.2)
