"""Stacking two or three cubes, with the sizes and ranges of MimicGen's Stack and StackThree."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from simstrata.assets.arms import panda
from simstrata.gates import Condition, above, apart, at_rest, rests_on
from simstrata.geometry.poses import upright
from simstrata.motion import Pick, Place, Segment, Wait
from simstrata.motion.entity_geometry import entity_grasps
from simstrata.rollout import Range, Simulation, Task
from simstrata.tasks.pick_cube import RED, add_cube
from simstrata.tasks.settings import ONE_ARM_CAMERAS, furnish_room, scatter
from simstrata.world import CompiledWorld, World
from simstrata.world.rooms import TABLE_HEIGHT

_CUBES = {
    "cube_a": (0.04, RED),
    "cube_b": (0.05, (0.13, 0.55, 0.24)),
    "cube_c": (0.04, (0.12, 0.27, 0.7)),
}


class StackD0(Task):
    """A Panda stacks a red cube on a larger green one. Both start in a 16 cm square."""

    name: ClassVar[str] = "stack_d0"
    offered_cameras = ONE_ARM_CAMERAS
    moves: ClassVar[tuple[tuple[str, str], ...]] = (("cube_a", "cube_b"),)
    """The stacking order, as pairs of a cube to move and the cube that it goes on."""

    x: Range = (0.48, 0.64)
    """Where the cubes start, in metres ahead of the arm's base."""
    y: Range = (-0.08, 0.08)
    """Where the cubes start, in metres to the arm's left."""
    yaw: Range = (-math.pi, math.pi)
    """The cubes' yaw, in radians."""

    def build(self, rng: np.random.Generator) -> World:
        world = World()
        cubes = list(_CUBES.items())[: len(self.moves) + 1]
        world.add_arm("panda", panda(), upright((0, 0, TABLE_HEIGHT)))
        radii = [size / math.sqrt(2) for _, (size, _) in cubes]
        places = scatter(rng, [(self.x, self.y)] * len(cubes), radii)
        for (name, (size, color)), place in zip(cubes, places, strict=True):
            add_cube(world, name, place, rng.uniform(*self.yaw), size, 1000 * size**3, color)
        furnish_room(world)
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return "Stack the red cube on the green cube."

    def goal(self, world: CompiledWorld) -> list[Condition]:
        conditions = []
        for level, (top, base) in enumerate(self.moves, 1):
            conditions += [above(top, TABLE_HEIGHT + 0.04 * level), rests_on(top, base)]
            conditions += [apart(top, "panda"), at_rest(top, 0.005)]
        return conditions

    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        for top, base in self.moves:
            pose = simulation.pose(base)
            place = Place(top, base, yaw=math.atan2(pose[1, 0], pose[0, 0]), symmetry=4)
            wide = entity_grasps(simulation.world, top, panda())
            snug = [replace(grasp, opening=grasp.width + 0.012, score=0.7) for grasp in wide]
            yield Pick(top, destination=place, grasps=[*wide, *snug])
            yield place
        yield Wait("look at the stack", 0.2)


class StackD1(StackD0):
    """A Panda stacks a red cube on a larger green one. Both start in a 40 cm square."""

    name: ClassVar[str] = "stack_d1"

    x: Range = (0.36, 0.76)
    """Where the cubes start, in metres ahead of the arm's base."""
    y: Range = (-0.2, 0.2)
    """Where the cubes start, in metres to the arm's left."""


class StackThreeD0(StackD0):
    """A Panda stacks a red cube on a green one, and a blue one on top. All start in a 20 cm square."""

    name: ClassVar[str] = "stack_three_d0"
    synonyms = (
        "stack three cube|block",
        "stack three cube|block on top? of? each other",
        "build tower of three cube|block",
    )
    moves = (("cube_a", "cube_b"), ("cube_c", "cube_a"))

    x: Range = (0.46, 0.66)
    """Where the cubes start, in metres ahead of the arm's base."""
    y: Range = (-0.1, 0.1)
    """Where the cubes start, in metres to the arm's left."""

    def prompt(self, world: CompiledWorld) -> str:
        return "Stack the red cube on the green cube, and the blue cube on the red cube."


class StackThreeD1(StackThreeD0):
    """A Panda stacks a red cube on a green one, and a blue one on top. All start in a 40 cm square."""

    name: ClassVar[str] = "stack_three_d1"

    x: Range = (0.36, 0.76)
    """Where the cubes start, in metres ahead of the arm's base."""
    y: Range = (-0.2, 0.2)
    """Where the cubes start, in metres to the arm's left."""
