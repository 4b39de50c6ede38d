"""The first task."""

import math
from collections.abc import Iterator
from typing import ClassVar

import mujoco
import numpy as np
from pydantic import Field

from simstrata.assets.arms import panda
from simstrata.gates import Condition, above, at_rest, held
from simstrata.geometry.poses import look_at, to_matrix, upright
from simstrata.motion import Grip, Move, Segment, Wait, top_down_grasp
from simstrata.rollout import Range, Simulation, Task
from simstrata.scene import Camera
from simstrata.world import CompiledWorld, World
from simstrata.world.rooms import TABLE_HEIGHT, add_room, add_table

_CAMERAS = (
    Camera.with_fov("front", look_at((1.38, 0.66, 1.36), (0.28, 0.0, 1.03)), math.radians(45)),
    Camera.with_fov("side", look_at((0.5, -1.3, 1.3), (0.3, 0.0, 1.05)), math.radians(45)),
    Camera.with_fov("top", look_at((0.45, 0.0, 2.2), (0.45, 0.0, 0.0), up=(-1, 0, 0)), math.radians(45)),
)


class PickCube(Task):
    """A Panda picks a randomly placed cube off a table and holds it."""

    name: ClassVar[str] = "pick_cube"

    x: Range = (0.38, 0.62)
    """Where the cube starts, in metres ahead of the arm's base."""
    y: Range = (-0.2, 0.2)
    """Likewise, to the arm's left."""
    size: float = Field(default=0.04, ge=0.02, le=0.07)
    """The cube's edge in metres."""
    mass: float = Field(default=0.064, ge=0.001, le=100)
    """The cube's mass in kilograms."""
    lift: float = Field(default=0.15, ge=0.01)
    """How far the cube must rise, in metres."""
    hold: float = Field(default=0.5, ge=0, le=3600)
    """How long it is then held, in seconds."""

    def time_limit(self) -> float:
        return 30 + self.hold

    def build(self, rng: np.random.Generator) -> World:
        world = World()
        world.add_arm("panda", panda(), upright((0, 0, TABLE_HEIGHT)))
        place = (rng.uniform(*self.x), rng.uniform(*self.y), TABLE_HEIGHT + self.size / 2)
        cube = world.add_entity("cube", "object", upright(place, rng.uniform(-math.pi, math.pi)))
        red = world.add_material((0.74, 0.11, 0.09), roughness=0.5)
        cube.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=[self.size / 2] * 3, mass=self.mass, condim=4, material=red
        )
        add_table(world, centre=(0.33, 0), size=(1.1, 1.2))
        add_room(world, centre=(0.33, 0))
        for camera in _CAMERAS:
            world.add_camera(camera)
        return world

    def prompt(self, world: CompiledWorld) -> str:
        return "Pick up the red cube."

    def goal(self, world: CompiledWorld) -> list[Condition]:
        height = TABLE_HEIGHT + self.size / 2 + self.lift
        return [held("cube", world.arm("panda").fingers), above("cube", height), at_rest("cube")]

    def script(self, simulation: Simulation, rng: np.random.Generator) -> Iterator[Segment]:
        yield Wait("look at the cube", 0.2)
        grasp = top_down_grasp(simulation.pose("cube"), simulation.tool_pose("panda"))
        over = to_matrix(upright((0, 0, rng.uniform(0.09, 0.13)))) @ grasp
        yield Move("move above the cube", over, speed=0.25)
        yield Move("lower the gripper", grasp, speed=0.15)
        yield Grip("grasp the cube", 0.0)
        lifted = to_matrix(upright((0, 0, self.lift + rng.uniform(0.02, 0.06)))) @ grasp
        yield Move("lift the cube", lifted, speed=0.2)
        yield Wait("hold the cube", self.hold)
