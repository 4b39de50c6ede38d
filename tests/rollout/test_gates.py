"""What is kept and what is rejected."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from simstrata import InputError
from simstrata.gates import above, near
from simstrata.geometry.poses import upright
from simstrata.motion import Wait
from simstrata.rollout import Simulation, Task, roll_out
from simstrata.runs.attempt import build_world, simulate_attempt
from simstrata.tasks.pick_cube import PickCube
from simstrata.world import World


class Drop(Task):
    """A cube falls from 1 m towards a goal at 0.5 m."""

    name = "drop"
    shelf: float = 0.48
    seconds: float = 1.5
    gravity: float = -9.81
    target: str = "cube"

    def time_limit(self):
        return 3.0

    def build(self, rng):
        world = World()
        world.spec.option.gravity = (0, 0, self.gravity)
        world.add_entity("cube", "object", upright((0, 0, 1))).add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.02] * 3
        )
        shelf = world.add_entity("shelf", "background", upright((0, 0, self.shelf)))
        shelf.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 1))
        return world

    def prompt(self, world):
        return "Wait."

    def goal(self, world):
        return [near(self.target, (0, 0, 0.5), 0.08)]

    def script(self, simulation, rng):
        yield Wait("fall", self.seconds)


def attempt(task, number=0):
    return simulate_attempt(task, build_world(task, 0, number).compile(), 0, number)


def test_a_cube_that_comes_to_rest_at_the_goal_is_kept():
    assert attempt(Drop()).rejection is None


@pytest.mark.parametrize("seconds", [10 / 30, 1.5])
def test_a_cube_that_falls_through_the_goal_is_rejected(seconds):
    """Also when the recording ends at the very row in which it passes."""
    rollout = attempt(Drop(shelf=0, seconds=seconds))
    assert np.abs(rollout.recording.poses[:][10, 0, 2] - 0.5) < 0.08
    assert rollout.rejection.cause == "goal: cube is at its target"


def test_a_rejection_gives_the_value_and_its_limit():
    rejection = attempt(Drop(shelf=0.39)).rejection
    assert "the distance is 0.090" in str(rejection) and "at most 0.08" in str(rejection)


@pytest.mark.parametrize(
    ("gravity", "words"), [(500, "cube/cube moves at"), (9, "has travelled"), (1e30, "unstable")]
)
def test_a_blow_up_is_rejected_and_not_recorded(gravity, words):
    rollout = attempt(Drop(gravity=gravity, seconds=2))
    assert rollout.rejection.cause == "diverged" and words in rollout.rejection.detail
    assert np.abs(rollout.recording.poses[:]).max() < 11


def test_a_first_row_that_has_diverged_is_rejected_whatever_the_clauses():
    task = Drop(safety="G upright(cube)")
    simulation = Simulation(build_world(task, 0, 0).compile(), task.fps)
    simulation.row = replace(simulation.row, fault="too many contacts")
    rollout = roll_out(task, simulation, driver=None)
    assert str(rollout.rejection) == "diverged: too many contacts (row 0)" and len(rollout.recording) == 1


def test_too_long_and_too_short_are_rejected():
    assert attempt(Drop(seconds=100)).rejection.cause == "timeout"
    assert attempt(Drop(seconds=0.1)).rejection.cause == "too short"


def test_a_goal_about_nothing_is_an_error():
    with pytest.raises(InputError, match="Did you mean 'cube'"):
        attempt(Drop(target="cub"))


def test_the_cube_is_lifted_by_friction_between_the_fingers():
    task = PickCube()
    rollout = attempt(task)
    recording = rollout.recording
    scene = rollout.recording.scene
    assert rollout.rejection is None and len(recording) >= 4 * 30
    contacts = recording.contacts[:]
    cube = scene.link("cube").id
    for row, others in (
        (5, {"table/table"}),
        (len(recording) - 1, {"panda/left_finger", "panda/right_finger"}),
    ):
        on_cube = contacts[(contacts["frame"] == row) & (contacts["link_a"] == cube)]
        assert {scene.links[link - 1].name for link in on_cube["link_b"]} == others
        np.testing.assert_allclose(
            on_cube["force"].sum(0), (0, 0, task.mass * 9.81), atol=0.02 * task.mass * 9.81
        )
    heights = [poses[cube - 1, 2] for poses in recording.link_poses()]
    assert heights[-1] - heights[0] > task.lift


def test_a_cube_too_heavy_for_friction_is_not_lifted():
    assert attempt(PickCube(mass=30)).rejection is not None


def test_a_goal_beyond_the_script_is_rejected():
    class Higher(PickCube):
        def goal(self, world):
            return [above("cube", 2.0)]

    assert attempt(Higher()).rejection.cause == "goal: cube is lifted"
