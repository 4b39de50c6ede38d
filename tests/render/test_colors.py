"""Light, shadows, textures and anti-aliasing, against values worked out on paper."""

import numpy as np
import pytest
from drawing import camera_at, draw, world_of

from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.scene import Environment, Light, Material, Shape, Texture

DARK = Environment(ambient_up=(0, 0, 0), ambient_down=(0, 0, 0))
MATT = Material(color=(1, 1, 1), specular=0)


def srgb(linear):
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)


def floor_image(camera, material=MATT, lights=(), environment=DARK, size=(1, 1, 0), others=()):
    scene = world_of('<geom name="floor" type="plane" size="1 1 1"/>').compile().scene
    shapes = (Shape(link="floor", kind="plane", size=size, material=material), *others)
    scene = scene.changed(shapes=shapes, lights=tuple(lights), environment=environment)
    return CpuRenderer(scene).render(scene.link_poses(), camera).rgb().astype(float)


def glowing(pixels, **fields):
    return MATT.changed(texture=Texture(np.asarray(pixels, dtype=np.uint8)), emission=0.7, **fields)


@pytest.mark.parametrize("angle", [0, 60, 85])
def test_diffuse_light_adds_up_by_lamberts_law_and_is_encoded_as_srgb(angle):
    slanted = (np.sin(np.radians(angle)), 0, -np.cos(np.radians(angle)))
    lights = [Light(direction=slanted, color=(0.5, 0.3, 0.02)), Light(color=(0.1, 0, 0), casts_shadow=False)]
    image = floor_image(camera_at((0, 0, 1)), lights=lights)
    expected = srgb(np.array([0.5, 0.3, 0.02]) * -slanted[2] + (0.1, 0, 0))
    assert np.abs(image - expected).max() < 1.5


def test_a_point_light_falls_off_and_a_spot_ends_at_its_cone():
    camera = camera_at((0, 0, 1))
    lamp = {"position": (0, 0, 0.5), "color": (0.1,) * 3}
    x = (np.arange(96) - camera.cx) / camera.fx
    squared = x**2 + (0.5 / camera.fy) ** 2 + 0.25
    point = floor_image(camera, lights=[Light(kind="point", attenuation=(0, 0, 1), **lamp)])[36, :, 0]
    assert np.abs(point - srgb(0.1 * 0.5 / squared**1.5)).max() < 1.5
    spot = floor_image(camera, lights=[Light(kind="spot", cutoff=0.5, **lamp)])[36, :, 0]
    angles = np.arctan(np.abs(x) / 0.5)
    assert (spot[angles > 0.5] == 0).all() and (spot[angles < 0.4] > 80).all()


def test_a_highlight_lies_in_the_mirror_direction_and_spreads_with_roughness():
    camera = camera_at((0, -1, 1), size=(95, 71))
    light = Light(direction=(0, -1, -1), color=(0.05,) * 3)
    smooth, rough = (
        floor_image(camera, Material(color=(0, 0, 0), roughness=r), [light])[..., 0] for r in (0.2, 0.5)
    )
    np.testing.assert_allclose(np.argwhere(smooth == smooth.max()).mean(0), (35, 47), atol=1)
    assert smooth.max() > 2 * rough.max()
    assert (rough > rough.max() / 2).sum() > 4 * (smooth > smooth.max() / 2).sum()


@pytest.mark.parametrize("kind", ["directional", "spot", "point"])
def test_a_shadow_falls_where_it_should_with_a_soft_edge(kind):
    light = Light(kind=kind, position=(-2, 0, 2), direction=(1, 0, -1), color=(0.5,) * 3, radius=0.06)
    slab = Shape(link="floor", kind="box", size=(0.1, 0.3, 0.001), pose=(-0.4, 0, 0.4, 1, 0, 0, 0))
    camera = camera_at((0, 0, 0.35), size=(400, 40), fx=400, fy=400)
    lit, shaded = (floor_image(camera, lights=[light], others=others)[20, :, 0] for others in ((), [slab]))
    share = (shaded / lit) ** 2.2
    x = (np.arange(400) - camera.cx) / 400 * 0.35
    edge = 0.1 if kind == "directional" else 0.1 * 2 / 1.6
    np.testing.assert_allclose(x[share < 0.5][[0, -1]], (-edge, edge), atol=0.008)
    assert share[200] == 0 and share[0] == share[-1] == 1
    assert ((share > 0.1) & (share < 0.9)).sum() >= 8


def test_a_wide_lamp_leaks_no_light_behind_the_foot_of_a_thin_rounded_part():
    """The fin hides the whole lamp from the floor just behind it. The tall post makes the texels large."""
    light = Light(kind="spot", position=(-1.5, 0, 1.5), direction=(1, 0, -1), color=(0.5,) * 3, radius=0.14)
    fin = Shape(link="floor", kind="ellipsoid", size=(0.02, 0.06, 0.3))
    post = Shape(link="floor", kind="box", size=(0.01, 0.01, 0.6), pose=(0, 0.6, 0.6, 1, 0, 0, 0))
    camera = camera_at((0.028, -1e-4, 0.03), (0.028, 0, 0), size=(16, 16), fov=20)
    lit, shaded = (floor_image(camera, lights=[light], others=others).mean() for others in ((), [fin, post]))
    assert (shaded / lit) ** 2.2 < 0.02


def test_each_layer_leaves_out_the_shadows_of_the_others():
    floor = '<light type="directional" dir="1 0 -1"/><geom name="floor" type="plane" size="2 2 1"/>'
    body = '<body name="{}" pos="{}"><freejoint/><geom type="box" size="{}"/></body>'
    roof = body.format("roof", "-.4 0 .5", ".2 .2 .01")
    cube = body.format("cube", "0 0 .05", ".05 .05 .05")
    camera = camera_at((0.3, -0.9, 0.9))
    frame = draw(world_of(floor + roof + cube, roles={"roof": "robot"}), camera)
    bare = draw(world_of(floor), camera)
    unroofed = draw(world_of(floor + cube), camera)
    np.testing.assert_array_equal(frame.rgb("background_only"), bare.rgb())
    np.testing.assert_array_equal(frame.rgb("object_only"), unroofed.rgb("object_only"))
    ids = frame.link_ids.whole(camera)
    composite = frame.rgb().astype(int)
    assert ((composite - bare.rgb())[ids == 3] < -25).mean() > 0.02
    assert (composite - frame.rgb("object_only"))[ids == 2].min() < -25
    assert not frame.rgb("robot_only")[-20:].any()


def test_a_texture_lies_the_right_way_up_and_is_perspective_correct():
    quarters = np.kron([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.ones((32, 32, 1)))
    camera = camera_at((0, -1.5, 0.6), size=(320, 240), fov=70)
    image = floor_image(camera, glowing(quarters))
    # The floor's centre, where the colours meet, is the image's centre however slanted the view.
    for (v, u), color in {(116, 154): 0, (116, 165): 1, (123, 154): 2}.items():
        assert image[v, u].argmax() == color and np.sort(image[v, u])[1] < 30


def test_fine_texture_averages_in_linear_light_instead_of_shimmering():
    checks = np.indices((64, 64)).sum(0) % 2 * 255
    material = glowing(np.stack([checks] * 3, -1), scale=(200, 200, 1))
    image = floor_image(camera_at((0, -3, 1)), material, size=(20, 20, 0))[40:]
    assert np.abs(image - srgb(0.35)).max() < 2


def test_the_sky_shows_where_there_is_nothing():
    faces = np.repeat(np.array([[40 * k, 100, 0] for k in range(6)], dtype=np.uint8), 16, axis=0)
    sky = DARK.changed(sky=Texture(faces.reshape(24, 4, 3)))
    for target, face in (((9, 0, 5), 0), ((-9, 0, 5), 1), ((0, 0, 9), 2), ((0, -9, 5), 4), ((0, 9, 5), 5)):
        image = floor_image(camera_at((0, 0, 5), target), environment=sky)
        np.testing.assert_allclose(image[36, 48], (40 * face, 100, 0), atol=1.5)


def test_ambient_light_is_dimmer_in_a_corner():
    wall = Shape(link="floor", kind="box", size=(1, 0.01, 1), pose=(0, 0.01, 0, 1, 0, 0, 0), material=MATT)
    even = Environment(ambient_up=(0.4,) * 3, ambient_down=(0.4,) * 3)
    column = floor_image(camera_at((0, -0.7, 0.7), size=(240, 240)), environment=even, others=[wall])[
        :, 120, 0
    ]
    assert np.abs(column[[40, 200]] - srgb(0.4)).max() < 1.5
    assert column[119:121].max() < srgb(0.25)


def edge_error(degrees):
    """Of a turned square against a supersampled one, as a share of the error without anti-aliasing."""
    turn = np.radians(degrees)
    camera = camera_at((0, 0, 1), size=(96, 96), fx=100, fy=100)
    pose = (0, 0, 0, np.cos(turn / 2), 0, 0, np.sin(turn / 2))
    square = Shape(
        link="floor", kind="plane", size=(0.3, 0.3, 0), pose=pose, material=MATT.changed(emission=0.6)
    )
    image = floor_image(camera, size=(1e-6, 1e-6, 0), others=[square])[..., 0]

    def covered(samples):
        x, y = np.meshgrid(*[((np.arange(96 * samples) + 0.5) / samples - 48) / 100] * 2)
        along = x * np.cos(turn) - y * np.sin(turn)
        across = x * np.sin(turn) + y * np.cos(turn)
        return (
            (np.maximum(np.abs(along), np.abs(across)) < 0.3).reshape(96, samples, 96, samples).mean((1, 3))
        )

    ours = (image / image[48, 48]) ** 2.2
    ideal = covered(8)
    return np.abs(ours - ideal).sum() / np.abs(covered(1) - ideal).sum()


def test_edges_come_near_to_a_supersampled_image():
    """At a slope such as 1/2 the staircase does not say where the edge is, so the gain is least there."""
    errors = [edge_error(degrees) for degrees in range(3, 90, 5)]
    assert np.mean(errors) < 0.6 and max(errors) < 1
