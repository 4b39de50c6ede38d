import mujoco
import numpy as np
import pytest

from simstrata.assets.arms import panda
from simstrata.assets.objects import load_object
from simstrata.geometry.poses import look_at, upright
from simstrata.render.registry import make_renderer
from simstrata.scene import Camera
from simstrata.utils.errors import InputError
from simstrata.world import World
from simstrata.world.kitchen import COUNTER_HEIGHT, WALL_X, add_kitchen, add_marker


@pytest.fixture
def kitchen():
    world = World()
    add_kitchen(world)
    return world


def look(world, position, target, fov=0.9):
    """The names of the entities at each pixel, their depths, and the colours."""
    scene = world.compile().scene
    camera = Camera.with_fov("eye", look_at(position, target), fov, (96, 72))
    frame = make_renderer("cpu", scene).render(scene.link_poses(), camera)
    names = np.array(["", *(link.entity for link in scene.links)])[frame.link_ids.whole(camera)]
    return names, frame.background_depth.whole(camera), frame.rgb()


def test_the_counter_and_wall_collide_where_they_are_drawn(kitchen):
    model = kitchen.compile().model
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    for position, direction, entity, distance in (
        ((0.5, 0.0, 1.4), (0, 0, -1.0), "counter", 1.4 - COUNTER_HEIGHT),
        ((0.0, 0.0, 1.05), (-1.0, 0, 0), "walls", -WALL_X),
    ):
        names, depth, _ = look(kitchen, position, np.add(position, direction), fov=0.2)
        assert (names == entity).all() and np.allclose(depth, distance, atol=1e-4)
        assert mujoco.mj_ray(
            model, data, position, direction, None, True, -1, np.zeros(1, np.int32)
        ) == pytest.approx(distance)
    assert model.ngeom <= 6 and model.light_castshadow.sum() == 2


def test_the_work_area_is_clear_and_cameras_see_no_void(kitchen):
    scene = kitchen.compile().scene
    assert {entity.role for entity in scene.entities} == {"background"}
    camera = Camera.with_fov("top", look_at((0.3, 0, 2.6), (0.3, 0, 0)), 1.0, (96, 96))
    depth = make_renderer("cpu", scene).render(scene.link_poses(), camera).background_depth.whole(camera)
    y, x = np.abs(np.mgrid[:96, :96] - 47.5) * 1.7 / camera.fx
    assert np.allclose(depth[(x < 0.5) & (y < 0.85)], 1.7, atol=1e-4)
    for position in ((2.0, 0.3, 1.6), (0.5, -1.6, 1.4), (0.5, 1.6, 1.4), (6.0, 0, 1.4)):
        names, _, _ = look(kitchen, position, (0, 0, 1.2), fov=0.9 if position[0] < 3 else 0.3)
        assert "" not in names and {"counter", "walls", "window"} <= set(names.ravel())


def test_an_object_stands_on_a_marker_as_on_the_counter_between_two_arms(kitchen):
    can = load_object("meat_can")
    add_marker(kitchen, "goal", (0.5, 0.1), (0.1, 0.7, 0.2))
    names, _, colors = look(kitchen, (0.5, 0.1, 1.4), (0.5, 0.1, 0), fov=0.4)
    assert (names == "goal").sum() == pytest.approx(np.pi * (0.05 / 0.5 * 36 / np.tan(0.2)) ** 2, rel=0.03)
    assert colors[36, 48].argmax() == 1 and colors[36, 48, 0] < 80
    kitchen.add_object("can", can, can.upright.at((0.5, 0.1, COUNTER_HEIGHT)))
    for name, y in (("left", 0.35), ("right", -0.35)):
        kitchen.add_arm(name, panda(), upright((0, y, COUNTER_HEIGHT)))
    compiled = kitchen.compile()
    assert compiled.scene.link("goal").pose[:3] == (0.5, 0.1, COUNTER_HEIGHT)
    model = compiled.model
    data = mujoco.MjData(compiled.model)
    data.qpos = compiled.start
    mujoco.mj_step(model, data, 5)
    assert {model.body(body).name for body in model.geom_bodyid[data.contact.geom].ravel()} == {
        "can",
        "counter",
    }


def test_the_full_spec_looks_like_the_scene(kitchen):
    apple = load_object("apple")
    kitchen.add_object("apple", apple, apple.upright.at((0.7, 0, COUNTER_HEIGHT)))
    view = ((1.2, 0.1, 1.2), (0, 0, 1.05))
    names, _, colors = look(kitchen, *view)
    plain_names, _, plain_colors = look(World(kitchen.full_spec()), *view)
    assert (names == plain_names).mean() > 0.995
    assert np.abs(colors.astype(int) - plain_colors).mean() < 2


def test_bad_markers_and_owners_are_refused(kitchen):
    with pytest.raises(InputError, match="RGB colour"):
        add_marker(kitchen, "goal", (0.5, 0), "green")
    with pytest.raises(InputError, match="Did you mean 'counter'"):
        kitchen.add_shapes("countre", [])
