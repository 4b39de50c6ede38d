"""Materials and meshes on their way into a MuJoCo model and out of it."""

import mujoco
import numpy as np
import pytest
from materials import FULL_MATERIAL, full_mesh, noise, sheet
from PIL import Image

from simstrata.assets.mjcf.geoms import GeomReader
from simstrata.assets.mjcf.visuals import add_shape
from simstrata.episodes.scene_files import read_scene, write_scene
from simstrata.geometry.mesh import make_mesh
from simstrata.geometry.poses import to_matrix, transform_points
from simstrata.scene import Material, Shape
from simstrata.world import World


def through_mujoco(shape):
    child = mujoco.MjSpec()
    add_shape(child, child.worldbody.add_body(name="body"), shape)
    spec = mujoco.MjSpec()
    spec.attach(child, prefix="robot/", frame=spec.worldbody.add_frame())
    return GeomReader(spec.copy().compile()).shape(0, "")


def corners(shape):
    return transform_points(to_matrix(shape.pose), shape.mesh.vertices * shape.size)[shape.mesh.faces]


def test_a_whole_material_and_mesh_come_back_from_an_attached_model():
    shape = Shape(link="", kind="mesh", mesh=full_mesh(), material=FULL_MATERIAL, size=(1, 2, 3))
    back = through_mujoco(shape)
    assert back.material == FULL_MATERIAL
    np.testing.assert_allclose(corners(back), corners(shape), atol=1e-6)
    for name in ("uvs", "uvs2", "colors"):
        assert np.array_equal(getattr(back.mesh, name), getattr(shape.mesh, name))


@pytest.mark.parametrize("kind", ["box", "sphere", "cylinder"])
def test_a_primitive_keeps_its_material(kind):
    look = FULL_MATERIAL.changed(occlusion_map=None, alpha_mode="blend", unlit=True)
    assert through_mujoco(Shape(link="", kind=kind, material=look)).material == look


@pytest.mark.parametrize(
    "mesh",
    [
        sheet(),
        sheet(1e-5),
        make_mesh(np.eye(3), [(0, 1, 2)]),
        make_mesh(np.eye(3) * (1, 1e-7, 1e-7), [(0, 1, 2)]),
        make_mesh(np.eye(3) * 1e-3 + 100, [(0, 1, 2), (0, 2, 1)]),
    ],
)
def test_flat_and_tiny_meshes_come_back(mesh):
    shape = Shape(link="", kind="mesh", mesh=mesh)
    np.testing.assert_allclose(
        corners(through_mujoco(shape)), corners(shape), atol=1e-5 * mesh.vertices.max()
    )


@pytest.mark.parametrize("mesh", [sheet(1e-9), make_mesh(np.outer(range(3), (1, 1, 1)), [(0, 1, 2)])])
def test_a_mesh_without_area_compiles_to_something_too_small_to_see(mesh):
    assert max(through_mujoco(Shape(link="", kind="mesh", mesh=mesh)).size) < 1e-6


def test_mjcf_alpha_and_layers_are_read(tmp_path):
    images = {
        role: noise(seed) for seed, role in enumerate(("rgb", "opacity", "normal", "roughness", "emissive"))
    }
    images["rgba"] = noise(9, channels=4)
    for role, image in images.items():
        Image.fromarray(image.channels()).save(tmp_path / f"{role}.png")
    textures = "".join(
        f'<texture name="{r}" type="2d" file="{r}.png" nchannel="{3 + (r == "rgba")}"/>' for r in images
    )
    layers = "".join(f'<layer role="{role}" texture="{role}"/>' for role in images if role != "rgba")
    (tmp_path / "model.xml").write_text(
        f"""<mujoco><asset>{textures}<material name="layered" texrepeat="2 3">{layers}</material>
        <material name="packed"><layer role="rgba" texture="rgba"/></material></asset><worldbody>
        <geom size="1" rgba="1 0 0 0.25"/><geom size="1" material="layered"/>
        <geom size="1" material="packed"/></worldbody></mujoco>"""
    )
    glass, layered, packed = (
        s.material for s in World.from_file(tmp_path / "model.xml").compile().scene.shapes
    )
    assert (glass.alpha_mode, glass.opacity) == ("blend", 0.25)
    assert (packed.alpha_mode, packed.texture) == ("blend", images["rgba"])
    assert np.array_equal(layered.texture.pixels, images["rgb"].pixels)
    assert np.array_equal(layered.texture.alpha, images["opacity"].pixels[..., 0])
    assert (layered.normal_map.texture, layered.normal_map.scale) == (images["normal"], (2, 3))
    assert (layered.emission_map.texture, layered.emission_color) == (images["emissive"], (1, 1, 1))
    roughness = layered.roughness * layered.metallic_roughness_map.texture.pixels[..., 1]
    assert np.array_equal(roughness, images["roughness"].pixels[..., 0])


def test_a_stored_scene_keeps_everything_and_stores_no_new_default(tmp_path):
    world = World()
    world.add_entity("thing", "object", (0, 0, 0, 1, 0, 0, 0), fixed=True)
    world.add_shapes("thing", [Shape(link="", kind="mesh", mesh=full_mesh(), material=FULL_MATERIAL)])
    scene = world.compile().scene
    write_scene(scene, tmp_path / "scene.json", tmp_path / "assets")
    assert read_scene(tmp_path / "scene.json", tmp_path / "assets") == scene
    released = "color texture mapping scale offset roughness specular metallic emission"
    assert list(Material().model_dump()) == released.split()
