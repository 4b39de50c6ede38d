"""Sources with known faults, and ways to look at what is made of them."""

from dataclasses import replace
from typing import ClassVar

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import simstrata
from simstrata.assets.arms import panda
from simstrata.geometry.poses import upright
from simstrata.motion import Grip, Move, Pick, Place, Wait
from simstrata.motion.entity_geometry import entity_grasps
from simstrata.motion.live import shifted
from simstrata.tasks.pick_cube import PickCube
from simstrata.tasks.stack import StackD0
from simstrata.world.rooms import TABLE_HEIGHT

QUIET = {"render": False, "workers": 0}
APART = {"x": (0.42, 0.62), "y": (-0.2, 0.2)}


def by_hand(simulation, offset=0.0):
    """The grasps of cube_a from straight above, `offset` metres off its middle."""
    pose = simulation.pose("cube_a")
    grasps = entity_grasps(simulation.world, "cube_a", panda())
    steep = [g for g in grasps if (pose @ g.object_from_gripper)[2, 2] < -0.999]
    return [
        replace(g, object_from_gripper=g.object_from_gripper @ shifted(np.eye(4), (offset, 0, 0)))
        for g in steep
    ]


class Fumbled(StackD0):
    """Takes the cube and drops it, closes on nothing, takes it again, and dithers on the way down."""

    name: ClassVar[str] = "fumbled"

    def script(self, simulation, rng):
        yield Pick("cube_a", grasps=by_hand(simulation))
        yield Grip("drop it", 0.08)
        yield Wait("stare", 1.0, still=["cube_a"])
        yield Grip("close on nothing", 0.0)
        yield Grip("open again", 0.08)
        yield Pick("cube_a", clearance=0.1)
        yield Move("carry", lambda live: live.centred("cube_a", "cube_b"), held="cube_a")
        gap = simulation.pose("cube_a")[2, 3] - TABLE_HEIGHT - 0.07
        yield Move("lower", lambda live: live.lifted(0.03 - gap), held="cube_a")
        yield Wait("dither", 2.0)
        yield Move("set down", lambda live: live.lifted(-0.0295), speed=0.1, held="cube_a")
        yield Grip("let go", 0.08)
        yield Wait("stop there", 0.6)


class OffCentre(StackD0):
    """Takes the cube 8 mm to one side of its middle or to the other, and stacks it exactly."""

    name: ClassVar[str] = "off_centre"

    def script(self, simulation, rng):
        place = Place("cube_a", "cube_b")
        yield Pick(
            "cube_a",
            grasps=by_hand(simulation, 0.008 * np.sign(simulation.pose("cube_a")[1, 3])),
            destination=place,
        )
        yield place


class Walled(StackD0):
    """A wall stands between the cubes."""

    name: ClassVar[str] = "walled"

    def build(self, rng):
        world = super().build(rng)
        world.spec.body("cube_a").pos[1] = -0.22
        world.spec.body("cube_b").pos[1] = 0.22
        wall = world.add_entity("wall", "background", upright((0.56, 0, TABLE_HEIGHT)))
        wall.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.15, 0.01, 0.2))
        return world


class Short(PickCube):
    """Where the cube starts to the arm's left, it is lifted 1 cm too little."""

    name: ClassVar[str] = "short"

    def script(self, simulation, rng):
        start = simulation.pose("cube")[:3, 3]
        yield Pick("cube", lift=False)
        rise = self.lift + (-0.01 if start[1] > 0 else 0.01)
        yield Move("lift", lambda live: live.lifted(rise), held="cube", tolerance=0.0003)
        yield Wait("hold", 0.6)


def episodes(summary):
    assert summary.ok, summary.problem
    return list(simstrata.open_dataset(summary.path))


def is_stacked(episode, within=0.003):
    """From the stored poses alone: squarely on top, over the last ten rows."""
    offset = (episode.pose("cube_a") - episode.pose("cube_b"))[-10:, :3]
    return np.abs(offset - (0, 0, 0.045)).max() < within


def closings(episode):
    """How often the gripper is told to shut."""
    return int((np.diff((episode.actions[:, -1] < 0.005).astype(int)) > 0).sum())


def longest_pause(episode):
    """In seconds, between the grasp and the release."""
    speeds = np.linalg.norm(episode.velocity("panda/hand")[episode.actions[:, -1] < 0.005, :3], axis=1)
    return np.diff(np.flatnonzero(np.r_[True, speeds > 0.005, True])).max() / episode.meta["fps"]


def commanded_tools(actions):
    """Positions and rotations of the Panda's tool at joint targets, by plain MuJoCo."""
    model = panda().prefab.spec.copy().compile()
    data = mujoco.MjData(model)
    points = []
    turns = []
    for action in actions:
        data.qpos[:7] = action[:7]
        mujoco.mj_kinematics(model, data)
        turns.append(data.body("hand").xmat.reshape(3, 3).copy())
        points.append(data.body("hand").xpos + turns[-1] @ (0, 0, 0.1034))
    return np.array(points), Rotation.from_matrix(turns)
