"""A task that takes milliseconds, in the real table and room."""

from typing import ClassVar

import mujoco

import simstrata
from simstrata.gates import at_rest
from simstrata.geometry.poses import look_at, upright
from simstrata.motion import Wait
from simstrata.rollout import Task
from simstrata.scene import Camera
from simstrata.tasks.settings import furnish_room
from simstrata.world import World
from simstrata.world.kitchen import add_marker
from simstrata.world.rooms import TABLE_HEIGHT

HALF = 0.03
MASS = 0.2
POOL = ("lemon", "foam_brick")


class Desk(Task):
    """A red box falls on the table, beside a green marker."""

    name: ClassVar[str] = "desk"

    drop: float = 0.05
    words: str = "Put the red box on the green marker."

    def build(self, rng):
        world = World()
        box = world.add_entity(
            "box", "object", upright((rng.uniform(0.4, 0.5), 0, TABLE_HEIGHT + HALF + self.drop))
        )
        red = world.add_material((0.8, 0.1, 0.1))
        box.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[HALF] * 3, mass=MASS, material=red)
        add_marker(world, "marker", (0.45, 0.2, TABLE_HEIGHT), (0.1, 0.6, 0.3))
        furnish_room(world)
        world.add_camera(Camera.with_fov("rider", look_at((0.2, 0, 0.2), (0, 0, 0)), 1.0, link="box/box"))
        return world

    def prompt(self, world):
        return self.words

    def goal(self, world):
        return [at_rest("box")]

    def script(self, simulation, rng):
        yield Wait("fall", 0.7)


def collect_desks(out, episodes=1, task=None, **settings):
    defaults = {"workers": 0, "resolution": "96x72", "stride": 10, "cameras": "front,rider"}
    return simstrata.collect(task or Desk(), episodes, out, **defaults | settings)
