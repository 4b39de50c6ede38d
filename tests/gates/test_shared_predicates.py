"""Goals and safety clauses judge a row alike."""

import math
from dataclasses import replace

import mujoco
import numpy as np
import pytest

from simstrata import InputError, Simulation, World
from simstrata.episodes.recording import CONTACT
from simstrata.gates import Clause, SafetyGate, apart, held, level, rests_on, satisfies

SCENE = """<mujoco><worldbody>
  <body name="thing"><freejoint/><geom size=".1"/></body>
  <body name="hand" pos="1 0 0"><geom size=".1"/>
    <body name="left"><joint/><geom size=".1" pos="0 1 0"/></body>
    <body name="right"><joint/><geom size=".1" pos="0 -1 0"/></body>
  </body>
</worldbody></mujoco>"""


@pytest.fixture(scope="module")
def simulation():
    return Simulation(World(mujoco.MjSpec.from_string(SCENE)).compile(), 30)


def verdicts(simulation, row, condition, formula):
    """Whether the row passes the goal condition, the formula as a goal, and the formula as a clause."""
    scene = simulation.world.scene
    gate = SafetyGate(scene, [Clause(id="c", ltl=f"G {formula}")])
    failures = condition.failure(scene, row), satisfies(formula).failure(scene, row), gate.add(row)
    return [failure is None for failure in failures]


def pressed(simulation, left, right):
    """A row in which the fingers press on the thing with these forces. One contact is stored reversed."""
    scene = simulation.world.scene
    thing, first, second = (scene.link(name).id for name in ("thing", "hand/left", "hand/right"))
    contacts = [(thing, first, np.array(force)) for force in left]
    contacts += [(second, thing, -np.array(force)) for force in right]
    records = [(0, a, b, (0, 0, 0), force / np.linalg.norm(force), force) for a, b, force in contacts]
    return replace(simulation.row, contacts=np.array(records, CONTACT))


@pytest.mark.parametrize(
    ("left", "right", "is_held"),
    [
        ([(2, 0, 0)], [(-2, 0, 0)], True),
        ([(0.3, 0, 0), (0.3, 0, 0)], [(-2, 0, 0)], True),
        ([(0.3, 0, 0)], [(-2, 0, 0)], False),
        ([(0, 0, -2)], [(0, 0, -2)], False),
        ([(2, 0, 0), (-2, 0, 0)], [], False),
        ([], [], False),
    ],
)
def test_held_is_a_firm_pinch_from_opposite_sides(simulation, left, right, is_held):
    row = pressed(simulation, left, right)
    goal = held("thing", ["hand/left", "hand/right"])
    assert verdicts(simulation, row, goal, "held(thing, hand)") == [is_held] * 3


@pytest.mark.parametrize(
    ("normal", "force", "is_held"),
    [
        ((0.85, 0, -0.52), (34, 0, -1), True),  # Friction holds a bottle by its shoulder.
        ((0.85, 0, -0.52), (8.5, 0, -5.2), False),  # Without friction, the bottle is squeezed out.
        ((0, 0, -1), (20, 0, -10), False),  # The fingers scrape along its top.
    ],
)
def test_a_taper_is_held_if_friction_makes_the_forces_opposed(simulation, normal, force, is_held):
    mirror = np.array([-1, 1, 1])
    row = pressed(simulation, [force], [mirror * force])
    row.contacts["normal"] = normal, -mirror * normal
    goal = held("thing", ["hand/left", "hand/right"])
    assert verdicts(simulation, row, goal, "held(thing, hand)") == [is_held] * 3


@pytest.mark.parametrize(("forces", "rests"), [([(2, 0, 0.5)], True), ([(0, 0, -1)], False), ([], False)])
def test_resting_and_touching(simulation, forces, rests):
    row = pressed(simulation, [], forces)
    assert verdicts(simulation, row, rests_on("thing", "hand"), "rests_on(thing, hand)") == [rests] * 3
    assert verdicts(simulation, row, apart("thing", "hand"), "!touching(thing, hand)") == [not forces] * 3


@pytest.mark.parametrize(("degrees", "is_upright"), [(0, True), (29, True), (31, False), (180, False)])
def test_upright_has_one_default(simulation, degrees, is_upright):
    poses = simulation.row.poses.copy()
    half = math.radians(degrees) / 2
    poses[simulation.world.scene.link("thing").id - 1, 3:] = math.cos(half), 0, math.sin(half), 0
    row = replace(simulation.row, poses=poses)
    assert verdicts(simulation, row, level("thing"), "upright(thing)") == [is_upright] * 3


@pytest.mark.parametrize("formula", ["G upright(thing)", "!dropped(thing)", "!all_dropped(thing)"])
def test_a_goal_speaks_of_one_row(formula):
    with pytest.raises(InputError, match="Make it a safety clause"):
        satisfies(formula)
