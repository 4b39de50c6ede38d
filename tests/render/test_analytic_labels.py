"""Labels of scenes whose answers can be worked out on paper."""

import numpy as np
import pytest
from drawing import camera_at, draw, scene_depth, world_of

from simstrata import InputError
from simstrata.geometry.mesh import make_mesh
from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.scene import Shape

FLOOR = '<light pos="0 0 3"/><geom name="floor" type="plane" size="0 0 1"/>'


def thing(name, position, geom):
    return f'<body name="{name}" pos="{position}"><freejoint/><geom {geom}/></body>'


def pixel_rays(camera):
    v, u = np.mgrid[: camera.height, : camera.width]
    return np.stack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(u.shape)], -1)


def test_looking_down_from_one_metre():
    """The top of the image is +y and its left is -x. Depth is along z, not along the ray."""
    marker = thing("marker", "-0.4 0.3 0.0005", 'type="box" size="0.05 0.05 0.0005" rgba="1 0 0 1"')
    camera = camera_at((0, 0, 1))
    frame = draw(world_of(FLOOR + marker), camera)
    depth = scene_depth(frame)
    np.testing.assert_allclose(depth[[36, 0, 0, -1, -1], [48, 0, -1, 0, -1]], 1, atol=1e-6)
    expected = (camera.cy - 0.3 * camera.fy, camera.cx - 0.4 * camera.fx)
    red, green, _ = np.moveaxis(frame.rgb().astype(int), -1, 0)
    for mask in (frame.link_ids.whole(camera) == 1, red > green + 100, depth < 0.9995):
        np.testing.assert_allclose(np.argwhere(mask).mean(0), expected, atol=0.6)
    np.testing.assert_allclose(frame.normals.whole(camera)[36, 48], (0, 0, -1), atol=1e-6)


def test_ids_are_never_blended():
    """Every second cube is in view, touching the next; a blend would give the id of one that is not."""
    places = [f"{0.1 * (i // 2) - 0.2} 0 0.05" if i % 2 == 0 else f"{i} 50 0.05" for i in range(10)]
    cubes = "".join(thing(f"cube{i}", at, 'type="box" size=".05 .05 .05"') for i, at in enumerate(places))
    camera = camera_at((0.2, -0.7, 0.5), size=(64, 64))
    assert set(draw(world_of(FLOOR + cubes), camera).link_ids.whole(camera).ravel()) == {1, 3, 5, 7, 9, 11}


def test_ids_go_past_255():
    balls = "".join(
        f'<geom name="ball{i}" pos="{i % 20 * 0.05 - 0.475} {i // 20 * 0.05 - 0.35} 0" size="0.024"/>'
        for i in range(300)
    )
    camera = camera_at((0, 0, 1), size=(160, 120))
    assert set(draw(world_of(balls), camera).link_ids.whole(camera).ravel()) == set(range(301))


@pytest.mark.parametrize("origin", [0.0, 5000.0])
def test_every_masked_pixel_unprojects_onto_the_box(origin):
    centre = np.array([origin, origin, 0.1])
    half = np.array([0.15, 0.08, 0.1])
    box = thing("box", f"{origin} {origin} 0.1", 'type="box" size="0.15 0.08 0.1"')
    eye = centre + np.array([0.5, -0.6, 0.4])
    camera = camera_at(eye, centre, size=(320, 240))
    frame = draw(world_of(FLOOR + box), camera)
    forward = (centre - eye) / np.linalg.norm(centre - eye)
    right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
    depth = scene_depth(frame)
    points = eye + (pixel_rays(camera) * depth[..., None]) @ np.stack(
        [right, np.cross(forward, right), forward]
    )
    ids = frame.link_ids.whole(camera)
    assert (ids == 1).sum() > 3000
    assert np.abs((np.abs(points[ids == 1] - centre) - half).max(1)).max() < 2e-5
    assert np.abs(points[(ids == 2) & (depth < 5), 2]).max() < 2e-5


def test_a_sphere_has_its_exact_outline_depth_and_normals():
    camera = camera_at((0, -2, 0), size=(200, 150))
    frame = draw(world_of(thing("ball", "0 0 0", 'size="0.5"')), camera)
    rays = pixel_rays(camera)
    a = (rays**2).sum(-1)
    discriminant = 4 - a * (4 - 0.25)
    depth = np.where(discriminant > 0, (2 - np.sqrt(np.abs(discriminant))) / a, 0)
    np.testing.assert_allclose(scene_depth(frame), depth, atol=2e-5)
    normals = (rays * depth[..., None] - (0, 0, 2)) / 0.5 * (depth > 0)[..., None]
    np.testing.assert_allclose(frame.normals.whole(camera), normals, atol=1e-4)


@pytest.mark.parametrize(("screen_x", "visible_share"), [(-0.3, 0.5), (0.0, 0.0)])
@pytest.mark.parametrize("role", ["robot", "object", "background"])
def test_a_hidden_cube_is_whole_in_its_own_layers(screen_x, visible_share, role):
    cube = thing("cube", "0 0 0", 'type="box" size=".1 .1 .1"')
    screen = thing("screen", f"{screen_x} -0.3 0", 'type="box" size=".3 .01 .3"')
    camera = camera_at((0, -1, 0))
    light = '<light pos="0 -2 0.1" dir="0 1 0"/>'
    alone = draw(world_of(light + cube), camera)
    hidden = draw(world_of(light + cube + screen, roles={"screen": role}), camera)
    whole = alone.link_ids.whole(camera) == 1
    np.testing.assert_array_equal(hidden.entity_depths["cube"].whole(camera), scene_depth(alone))
    assert (hidden.link_ids.whole(camera) == 1).sum() == visible_share * whole.sum() and whole.any()
    if role != "object":
        np.testing.assert_array_equal(hidden.rgb("object_only"), alone.rgb("object_only"))


@pytest.mark.parametrize("cells", [8, 30, 120])
def test_no_pixel_falls_between_triangles(cells):
    """A grid whose corners and edges pass exactly through pixel centres, at each size of triangle."""
    steps = np.linspace(-1.2, 1.2, cells + 1)
    vertices = np.stack([*np.meshgrid(steps, steps), np.zeros((cells + 1,) * 2)], -1).reshape(-1, 3)
    grid = np.arange(len(vertices)).reshape(cells + 1, -1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], -1).reshape(-1, 4)
    mesh = make_mesh(vertices, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
    scene = world_of(FLOOR).compile().scene.changed(shapes=(Shape(link="floor", kind="mesh", mesh=mesh),))
    for height in (1, -1):  # An open mesh shows from both sides.
        camera = camera_at((0, 0, height), size=(201, 201), fx=100, fy=100)
        frame = CpuRenderer(scene).render(scene.link_poses(), camera)
        np.testing.assert_allclose(scene_depth(frame), 1, atol=1e-6)


def test_the_near_plane_cuts_a_floor_that_passes_under_the_camera():
    camera = camera_at((0, 0, 0.05), (0, 1, 0.05), near=0.2)
    down = pixel_rays(camera)[..., 1]
    expected = np.where((down > 0) & (0.05 / down >= 0.2), 0.05 / down, 0)
    assert (expected[-1] == 0).all() and expected.any()
    np.testing.assert_allclose(scene_depth(draw(world_of(FLOOR), camera)), expected, rtol=1e-5)


def test_bad_poses_and_layers_are_refused():
    scene = world_of(FLOOR).compile().scene
    camera = camera_at((0, 0, 1))
    renderer = CpuRenderer(scene)
    with pytest.raises(InputError, match="finite"):
        renderer.render(scene.link_poses() * np.nan, camera)
    with pytest.raises(InputError, match=r"shape \(1, 7\)"):
        renderer.render(np.zeros((3, 7)), camera)
    with pytest.raises(InputError, match="Did you mean 'depth'"):
        renderer.render(scene.link_poses(), camera, ["dept"])
