import mujoco
import numpy as np
import pytest
import trimesh
from object_checks import (
    assert_rests,
    distance_outside,
    drawn_points,
    lowest_drawn_point,
    marble_height,
    on_a_slab,
)

from simstrata.assets import textures
from simstrata.assets.objects import installed_objects, load_object, stand_in_notice, stood_in_for
from simstrata.assets.objects.builtin import BUILTINS, builtin_object
from simstrata.utils.errors import InputError

PUBLISHED = {
    "004_sugar_box": ((4.5, 9.2, 17.6), 514),
    "005_tomato_soup_can": ((6.8, 6.8, 10.2), 349),
    "006_mustard_bottle": ((5.8, 9.6, 19.1), 603),
    "009_gelatin_box": ((7.3, 8.9, 3.0), 97),
    "010_potted_meat_can": ((5.7, 10.2, 8.3), 370),
    "011_banana": ((6.9, 19.8, 3.6), 66),
    "013_apple": ((7.5, 7.5, 7.2), 68),
    "024_bowl": ((16.1, 16.1, 5.5), 147),
    "025_mug": ((9.3, 11.7, 8.1), 118),
    "061_foam_brick": ((5.2, 7.8, 5.1), 28),
}


@pytest.mark.parametrize("name", BUILTINS)
def test_it_rests_still_and_collides_where_it_is_drawn(name):
    item = load_object(name)
    assert_rests(item, item.upright)
    assert item.upright.up[2] > 0.95
    assert abs(lowest_drawn_point(item, item.upright)) < 1e-3
    assert max(map(len, item.parts)) <= 64
    body = max(item.shapes, key=lambda shape: np.prod(np.ptp(shape.mesh.vertices, axis=0))).mesh
    assert distance_outside(item, body.vertices).max() < 3e-3
    assert (np.abs(np.concatenate(item.parts)) < item.bounds[1] + 1.5e-3).all()
    assert np.allclose([drawn_points(item).min(0), drawn_points(item).max(0)], item.bounds, atol=1e-6)
    corners = np.concatenate([shape.mesh.vertices[shape.mesh.faces] for shape in item.shapes])
    assert np.linalg.det(corners).sum() > 0, "its triangles face inwards"


@pytest.mark.parametrize("name", ["mug", "meat_can", "bowl", "banana", "milk_carton", "pear"])
def test_the_other_poses_are_stable_too(name):
    item = load_object(name)
    assert sum(resting.probability for resting in item.resting) == pytest.approx(1)
    assert len(item.resting) > 1
    for resting in item.resting[:4]:
        assert_rests(item, resting, metres=2e-3, degrees=3, spin=0.05)


@pytest.mark.parametrize(("name", "y"), [("bowl", 0.03), ("mug", -0.01), ("cup", 0.0), ("plate", 0.0)])
def test_dishes_are_hollow(name, y):
    assert 0.003 < marble_height(load_object(name), y=y) < 0.008


def test_a_tomato_settles_in_the_bowl():
    bowl = load_object("bowl")
    tomato = load_object("tomato")
    model, data = on_a_slab((bowl, bowl.upright.pose), (tomato, tomato.upright.at((0.03, 0.01, 0.04))))
    mujoco.mj_step(model, data, 2000)
    assert np.linalg.norm(data.qpos[:2]) < 0.01 and data.qpos[9] < 0.04
    assert np.abs(data.qvel).max() < 0.05


def test_mass_properties_match_trimesh():
    item = load_object("strawberry")
    solid = trimesh.convex.convex_hull(item.parts[0])
    assert np.allclose(item.centre_of_mass, solid.center_mass, atol=1e-8)
    assert np.allclose(item.inertia, solid.moment_inertia * item.mass / solid.mass, atol=1e-11)


def test_the_odds_of_a_box_are_the_solid_angles_of_its_faces():
    item = load_object("sugar_box")
    assert len(item.resting) == 6
    for resting in item.resting:
        axis = np.abs(resting.up).argmax()
        half = item.size[axis] / 2
        a, b = np.delete(item.size, axis) / 2
        angle = 4 * np.arctan(a * b / (half * np.linalg.norm([a, b, half])))
        assert resting.probability == pytest.approx(angle / (4 * np.pi), rel=1e-3)
        assert resting.pose[2] == pytest.approx(half, rel=1e-3)


@pytest.mark.parametrize("scan", PUBLISHED)
def test_a_stand_in_has_the_size_and_mass_of_its_scan_and_says_what_it_is(scan):
    item = load_object(scan)
    size, grams = PUBLISHED[scan]
    assert np.allclose(item.size * 100, size, atol=0.01) and item.mass == pytest.approx(grams / 1000)
    assert item.key.startswith("builtin/") and f"stand-in for the YCB scan {scan}" in item.source
    assert "stand-in" not in load_object(item.key).source


def test_the_notice_is_one_line_with_the_fetch_command():
    names = ["tomato", "013_apple", "ycb/024_bowl", "013_apple"]
    notice = stand_in_notice(names)
    assert "\n" not in notice and notice.endswith("simstrata assets fetch 013_apple 024_bowl")
    assert (
        stand_in_notice(["tomato"])
        is stand_in_notice(names, "builtin")
        is stand_in_notice(names, "scanned")
        is None
    )
    assert stood_in_for(names, "builtin") == ["013_apple", "024_bowl"]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["013_apple", "scanned"], {}, "not installed. Get it with `simstrata assets fetch 013_apple`"),
        (["035_power_drill"], {}, "no built-in object stands in for it.*fetch 035_power_drill"),
        (["035_power_drill", "builtin"], {}, "No built-in object stands in"),
        (["tomatoe"], {}, "Did you mean 'tomato'"),
        (["tomato", "scaned"], {}, "Did you mean 'scanned'"),
        (["tomato"], {"scale": 2}, "not a file, so it takes no scale"),
        (["robotwin/071_can"], {}, "simstrata assets fetch robotwin"),
        (["nowhere/cup.obj"], {}, "There is no file nowhere/cup.obj"),
        ([""], {}, "Unknown object"),
        (["x" * 300 + ".obj"], {}, "There is no file"),
    ],
)
def test_a_name_that_cannot_be_used_says_why(arguments, options, message):
    with pytest.raises(InputError, match=message):
        load_object(*arguments, **options)


def test_objects_are_the_same_every_time():
    assert len(installed_objects("builtin")) >= 20
    for name in ("apple", "soda_can"):
        again = builtin_object.__wrapped__(name)
        assert again.digest == load_object(name).digest and again.shapes == load_object(name).shapes


@pytest.mark.parametrize("make", [textures.stone, textures.fabric, textures.foam])
def test_textures_tile_without_a_seam(make):
    pixels = make((0.6, 0.5, 0.4), size=256).pixels.astype(float)
    for axis in (0, 1):
        steps = np.abs(pixels - np.roll(pixels, 1, axis)).mean(axis=(1 - axis, 2))
        assert 0 < steps[0] <= 1.2 * steps[1:].max()
