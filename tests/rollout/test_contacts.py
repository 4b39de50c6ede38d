"""What the engine reports, against statics and finite differences."""

import math

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import upright
from simstrata.rollout import Simulation
from simstrata.world import World

BOX = mujoco.mjtGeom.mjGEOM_BOX


def settled(cube_first, tilt):
    world = World()
    turn = (math.cos(tilt / 2), math.sin(tilt / 2), 0.0, 0.0)
    parts = [
        ("cube", "object", (0, -0.02 * math.sin(tilt), 0.02 * math.cos(tilt)), (0.02,) * 3),
        ("table", "background", (0, 0.1 * math.sin(tilt), -0.1 * math.cos(tilt)), (1, 1, 0.1)),
    ]
    for name, role, position, size in parts if cube_first else parts[::-1]:
        world.add_entity(name, role, (*position, *turn)).add_geom(type=BOX, size=size, mass=0.25)
    simulation = Simulation(world.compile(), 30)
    for _ in range(30):
        simulation.step({})
    return simulation


@pytest.mark.parametrize("cube_first", [True, False])
@pytest.mark.parametrize("tilt", [0.0, 0.3])
def test_a_resting_cube_is_held_up_by_its_weight(cube_first, tilt):
    """On a slope, the sum is vertical only if friction is in it."""
    simulation = settled(cube_first, tilt)
    contacts = simulation.row.contacts
    scene = simulation.world.scene
    assert set(contacts["link_a"]) == {scene.link("cube").id}
    assert set(contacts["link_b"]) == {scene.link("table").id}
    np.testing.assert_allclose(contacts["force"].sum(0), (0, 0, 0.25 * 9.81), atol=0.02 * 0.25 * 9.81)
    up = np.array([0, -math.sin(tilt), math.cos(tilt)])
    assert np.abs(contacts["normal"] - up).max() < 1e-3
    assert np.abs(contacts["position"] @ up).max() < 1e-3


def test_velocities_are_those_of_the_links_origin_in_the_world():
    world = World()
    body = world.add_entity("stick", "object", upright((0, 0, 1)))
    body.add_geom(type=BOX, size=(0.1, 0.02, 0.03), pos=(0.2, 0.1, 0))
    body.add_site(name="tip")
    world.spec.option.gravity = (0, 0, 0)
    compiled = world.compile()
    simulation = Simulation(compiled, 1000)
    data = mujoco.MjData(compiled.model)
    data.qpos[3:] = (0.5, 0.5, 0.5, 0.5)
    data.qvel[:] = (0.3, 0, -0.2, 1, 2, 3)
    state = np.empty_like(simulation.row.engine_state)
    mujoco.mj_getState(compiled.model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    simulation.restore(state, {})
    before = simulation.row
    simulation.step({})
    after = simulation.row
    turns = [Rotation.from_quat(row.poses[0, 3:], scalar_first=True) for row in (before, after)]
    change = np.append(after.poses[0, :3] - before.poses[0, :3], (turns[1] * turns[0].inv()).as_rotvec())
    np.testing.assert_allclose(after.velocities[0], change / (after.time - before.time), atol=0.02)


def test_a_rows_poses_are_not_a_substep_old():
    world = World()
    world.add_entity("ball", "object", upright((0, 0, 1))).add_geom(size=(0.1, 0, 0))
    simulation = Simulation(world.compile(), 30)
    for _ in range(10):
        simulation.step({})
    assert simulation.row.time == pytest.approx(1 / 3)
    height_in_state = simulation.row.engine_state[3]  # After the time, x and y.
    assert simulation.row.poses[0, 2] == height_in_state == pytest.approx(1 - 9.81 / 18, abs=0.005)
