"""Tasks without robots or without an expert, and the goal of a fleet."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

import simstrata
from simstrata import TABLE_HEIGHT, Simulation, Task, World, furnish_room, load_arm, upright
from simstrata.gates import at_rest, rests_on
from simstrata.rollout import Command, roll_out
from simstrata.tasks.fleet import Fleet


class FallingBox(Task):
    """A box falls on to a table."""

    name = "falling_box"
    has_arm: bool = False

    def build(self, rng):
        world = World()
        box = world.add_entity("box", "object", upright((0.5, 0, TABLE_HEIGHT + 0.3)))
        box.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.02] * 3)
        if self.has_arm:
            world.add_arm("panda", load_arm("panda"), upright((0, 0, TABLE_HEIGHT)))
        furnish_room(world)
        return world

    def prompt(self, world):
        return "A box falls."

    def goal(self, world):
        return [rests_on("box", "table"), at_rest("box")]


@pytest.mark.slow
def test_a_scene_without_robots_runs_until_it_rests(tmp_path):
    run = simstrata.collect(FallingBox(), 1, tmp_path, resolution="64x48", workers=0)
    heights = simstrata.open_dataset(run.path)[0].pose("box")[:, 2] - TABLE_HEIGHT
    assert heights[0] == pytest.approx(0.3) and heights[-10:] == pytest.approx(0.02, abs=1e-3)
    assert simstrata.validate(run.path).ok


@pytest.mark.slow
def test_a_robot_without_an_expert_collects_nothing(tmp_path):
    run = simstrata.collect(FallingBox(has_arm=True), 1, tmp_path, render=False, workers=0, max_attempts=1)
    assert run.rejections == {"error": 1} and "falling_box has no expert" in run.problem


def fleet(robots, **options):
    task = Fleet(robots=robots, racks=0, duration=5, **options)
    return task, Simulation(task.build(np.random.default_rng(0)).compile(), task.fps)


@pytest.mark.slow
@pytest.mark.parametrize("robots", ["carter", "jetbot", "panda"])
def test_a_fleet_must_set_off(robots):
    task, simulation = fleet(robots)
    assert roll_out(task, simulation, task.driver(simulation, np.random.default_rng(0))).rejection is None

    class Idle:
        def act(self):
            return Command({}) if simulation.row.time < task.duration else None

    task, simulation = fleet(robots)
    assert roll_out(task, simulation, Idle()).rejection.cause == "goal: the fleet is at work"


@pytest.mark.slow
@pytest.mark.parametrize("carter", [(0, 0, 0, 0.94, 0.34, 0, 0), (1e3, 0, 0, 1, 0, 0, 0)])
def test_an_arms_fixed_base_does_not_keep_a_fleet_at_work(carter):
    task, simulation = fleet("carter,panda")
    scene = simulation.world.scene
    (goal,) = task.changed(duration=1).goal(simulation.world)
    assert goal.measure(scene, simulation.row) == 2
    poses = simulation.row.poses.copy()
    root = scene.link("carter_0").id - 1
    poses[root] = [*(poses[root, :3] + carter[:3]), *carter[3:]]
    poses[scene.link("cube_panda_0").id - 1, 2] = 0.02
    assert goal.measure(scene, replace(simulation.row, poses=poses)) == 0


@pytest.mark.slow
def test_a_robot_that_starts_at_its_only_goal_may_stay_there():
    place = fleet("carter")[1].world.details["starts"]["carter_0"]
    task, simulation = fleet("carter", starts={"carter_0": place}, goals={"carter_0": [place[:2]]})
    assert roll_out(task, simulation, task.driver(simulation, np.random.default_rng(0))).rejection is None
