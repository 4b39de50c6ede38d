"""A mesh reads the same alone, in a URDF and in an MJCF file."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image

from simstrata.assets.mjcf.mesh_files import MeshFile
from simstrata.assets.objects import load_object
from simstrata.episodes.world_files import WorldFiles
from simstrata.geometry.poses import to_matrix
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.utils.errors import InputError, Notice
from simstrata.world import World
from simstrata.world.mjcf_files import find_corrections, from_mjcf, to_mjcf

RED, GREEN, BLUE = (0.9, 0.1, 0.1), (0.1, 0.9, 0.1), (0.1, 0.1, 0.9)
MTL = "newmtl red\nKd .9 .1 .1\nnewmtl green\nKd .1 .9 .1\nnewmtl skin\nmap_Kd skin.png\n"
L_OUTLINE = [(2, 0), (2, 1), (1, 1), (1, 2), (0, 2), (0, 0)]
COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.01"/><up_axis>Y_UP</up_axis></asset>
<library_effects><effect id="e"><profile_COMMON><technique sid="t"><lambert>
<diffuse><color>0.9 0.1 0.1 1</color></diffuse></lambert></technique></profile_COMMON></effect>
</library_effects>
<library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
<library_geometries><geometry id="g"><mesh><source id="p">
<float_array id="a" count="12">0 0 0 10 0 0 0 20 0 0 0 30</float_array><technique_common>
<accessor source="#a" count="4" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>
<param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="4" material="s"><input semantic="VERTEX" source="#v" offset="0"/>
<p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node><instance_geometry url="#g"><bind_material>
<technique_common><instance_material symbol="s" target="#m"/></technique_common></bind_material>
</instance_geometry></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def boxes(*materials):
    """An OBJ file with a 10 cm cube for each material, 20 cm apart along x."""
    lines = ["mtllib parts.mtl", "vt 0 0"] if any(materials) else ["vt 0 0"]
    for index, material in enumerate(materials):
        cube = trimesh.creation.box(bounds=np.add([(0, 0, 0), (0.1, 0.1, 0.1)], (0.2 * index, 0, 0)))
        lines += [f"o part{index}", *(f"v {x} {y} {z}" for x, y, z in cube.vertices)]
        lines += [f"usemtl {material}"] * bool(material)
        lines += [f"f {a}/1 {b}/1 {c}/1" for a, b, c in cube.faces + 1 + 8 * index]
    return "\n".join(lines) + "\n"


@pytest.fixture
def folder(tmp_path):
    prism = [f"v {x / 10} {y / 10} {z}" for z in (0, 0.1) for x, y in L_OUTLINE]
    prism += ["f 1 6 5 4 3 2", "f 7 8 9 10 11 12"]
    prism += [f"f {i + 1} {(i + 1) % 6 + 1} {(i + 1) % 6 + 7} {i + 7}" for i in range(6)]
    files = {
        "parts.mtl": MTL,
        "plain.obj": boxes(None, None),
        "red.obj": boxes("red"),
        "two.obj": boxes("red", "green"),
        "skin.obj": boxes("skin"),
        "concave.obj": "\n".join(prism),
        "flat.obj": "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3\nf 1 3 4\n",
        "text.stl": trimesh.creation.box(bounds=[(0, 0, 0), (0.1, 0.2, 0.3)]).export(file_type="stl_ascii"),
        "corner.dae": COLLADA,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    Image.new("RGB", (4, 4), (10, 20, 250)).save(tmp_path / "skin.png")
    return tmp_path


def urdf(folder, mesh, material="", more=""):
    shape = f'<geometry><mesh filename="{mesh}"/></geometry>'
    link = f'<link name="thing"><visual>{shape}{material}</visual><collision>{shape}</collision></link>'
    (folder / "a.urdf").write_text(f'<robot name="a">{link}{more}</robot>')
    return folder / "a.urdf"


def mjcf(folder, mesh, geom="", body='<body name="thing">{}</body>', asset=""):
    geom = body.format(f'<geom name="thing" type="mesh" mesh="m" {geom}/>')
    assets = f'<asset><mesh name="m" file="{mesh}" {asset}/></asset>'
    (folder / "a.xml").write_text(f"<mujoco>{assets}<worldbody>{geom}</worldbody></mujoco>")
    return folder / "a.xml"


def measured(shapes):
    """The bounds of mesh shapes, and their area by colour."""
    areas = {}
    points = []
    for shape in shapes:
        mesh = trimesh.Trimesh(shape.mesh.vertices, shape.mesh.faces).apply_transform(to_matrix(shape.pose))
        texture = shape.material.texture
        colour = tuple(
            texture.pixels[0, 0].tolist() if texture else np.round(shape.material.color, 3).tolist()
        )
        areas[colour] = round(areas.get(colour, 0) + mesh.area, 4)
        points += [mesh.vertices]
    return trimesh.PointCloud(np.concatenate(points)).bounds.round(5).tolist(), areas


def drawn(path):
    return measured(World.from_file(path).compile().scene.shapes)


MESHES = {
    "plain.obj": ((0.3, 0.1, 0.1), {None: 0.12}),
    "red.obj": ((0.1, 0.1, 0.1), {RED: 0.06}),
    "two.obj": ((0.3, 0.1, 0.1), {RED: 0.06, GREEN: 0.06}),
    "skin.obj": ((0.1, 0.1, 0.1), {(10, 20, 250): 0.06}),
    "concave.obj": ((0.2, 0.2, 0.1), {None: 0.14}),
    "text.stl": ((0.1, 0.2, 0.3), {None: 0.22}),
    "corner.dae": ((0.1, 0.2, 0.3), {RED: 0.09}),
}


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize(("write", "grey"), [(urdf, 0.7), (mjcf, 0.5)])
def test_a_model_has_the_whole_mesh_with_its_colours(folder, write, grey, mesh):
    size, areas = MESHES[mesh]
    wanted = [[0, 0, 0], list(size)], {colour or (grey,) * 3: area for colour, area in areas.items()}
    assert drawn(write(folder, mesh)) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("write", [urdf, mjcf])
def test_objects_and_scenes_have_it_too(folder, write):
    path = write(folder, "two.obj")
    item = load_object(path)
    assert measured(item.shapes)[1] == {RED: 0.06, GREEN: 0.06} and np.allclose(item.size, (0.3, 0.1, 0.1))
    piece = SceneOptions(scene=path).site.pieces[0]
    assert measured(piece.shapes) == ([[0, 0, 0], [0.3, 0.1, 0.1]], {RED: 0.06, GREEN: 0.06})


@pytest.mark.parametrize(
    ("mesh", "areas"),
    [("plain.obj", {BLUE: 0.12}), ("red.obj", {BLUE: 0.06}), ("two.obj", None), ("corner.dae", None)],
)
def test_a_urdf_material_colours_a_plain_mesh_or_an_obj_of_one_colour(folder, mesh, areas):
    path = urdf(
        folder, mesh, '<material name="b"/>', '<material name="b"><color rgba=".1 .1 .9 1"/></material>'
    )
    assert drawn(path)[1] == (areas or MESHES[mesh][1])


def test_a_urdf_material_may_be_a_texture(folder):
    path = urdf(folder, "plain.obj", '<material name="t"><texture filename="SKIN.png"/></material>')
    assert drawn(path)[1] == {(10, 20, 250): 0.12}


def test_an_mjcf_colour_rules(folder):
    assert drawn(mjcf(folder, "two.obj", 'rgba=".1 .1 .9 1"'))[1] == {BLUE: 0.12}


def test_a_world_geom_of_two_materials_is_one_entity_at_its_pose(folder):
    frame = '<frame pos="1 0 0">{}</frame>'
    path = mjcf(folder, "two.obj", 'euler="0 0 90"', frame, 'scale="2 1 1" refpos="0 0 .1"')
    world = World.from_file(path).compile()
    assert [entity.name for entity in world.scene.entities] == ["thing"]
    low, high = measured(world.scene.shapes)[0] + np.array(world.scene.link("thing").pose[:3])
    assert np.allclose([low, high], [(0.9, 0, -0.1), (1, 0.6, 0)])
    data = mujoco.MjData(world.model)
    mujoco.mj_kinematics(world.model, data)
    assert data.geom("thing").xpos == pytest.approx((0.95, 0.3, -0.05), abs=1e-6)


@pytest.mark.parametrize(("mesh", "hulls"), [("plain.obj", 2), ("concave.obj", 1), ("flat.obj", 1)])
def test_each_object_of_a_collision_obj_is_a_hull(folder, mesh, hulls):
    assert World.from_file(urdf(folder, mesh)).compile().model.geom_contype.sum() == hulls


def test_a_missing_texture_stops_an_object_but_not_a_robot(folder):
    (folder / "skin.png").unlink()
    with pytest.warns(Notice, match="skin.png"):
        assert drawn(urdf(folder, "skin.obj"))[0] == [[0, 0, 0], [0.1, 0.1, 0.1]]
    with pytest.raises(InputError, match=r"skin\.png.*--no-textures"):
        load_object(folder / "a.urdf")


def test_a_stored_model_keeps_its_meshes_as_files(folder):
    (folder / "skin.obj").write_text(boxes("skin").replace("vt 0 0", "vt 0.3 0.1"))
    world = World.from_file(urdf(folder, "skin.obj")).compile()
    files = WorldFiles()
    text = to_mjcf(world.spec, world.model, files)
    assert "vertex=" not in text
    corrections = find_corrections(from_mjcf(text, files.assets.__getitem__).compile(), world.model)
    assert not any(name.startswith("mesh") for name in corrections.get("changes", ()))


def test_mujoco_is_left_only_with_plain_lists_of_triangles(folder):
    (folder / "marked.obj").write_text(boxes(None), encoding="utf-8-sig")
    (folder / "comments.obj").write_text(boxes(None) + "# 12 faces\n", newline="\r\n")
    trimesh.creation.box().export(folder / "binary.stl")
    kept = {path.name for path in folder.iterdir() if MeshFile(path, "none").is_triangle_list}
    assert kept == {"red.obj", "skin.obj", "comments.obj", "binary.stl"}


def test_collision_shapes_are_drawn_only_for_parts_without_visuals(folder):
    more = "".join(
        f'<link name="{kind}"><collision><geometry><sphere radius="1"/></geometry></collision></link>'
        f'<joint name="{kind}" type="{kind}"><parent link="thing"/><child link="{kind}"/></joint>'
        for kind in ("fixed", "continuous")
    )
    shapes = World.from_file(urdf(folder, "red.obj", more=more)).compile().scene.shapes
    assert [shape.link for shape in shapes] == ["thing/thing", "thing/continuous"]


def test_a_scene_names_its_image_light_but_not_its_cameras(folder):
    parts = '<light type="image"/><camera mode="trackcom"/><geom type="plane" size="2 2 1"/>'
    (folder / "a.xml").write_text(f"<mujoco><worldbody>{parts}</worldbody></mujoco>")
    with pytest.warns(UserWarning) as caught:
        assert SceneOptions(scene=folder / "a.xml").site.pieces
    assert [str(warning.message)[:14] for warning in caught] == ["An image light"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["double_pendulum_description/urdf/double_pendulum", "ur_description/urdf/ur3_robot"]
)
def test_published_robots_have_the_bounds_that_trimesh_gives(name):
    shares = [Path(path, "cmeel.prefix/share") for path in sys.path if Path(path, "cmeel.prefix").is_dir()]
    if not shares:
        pytest.skip("example-robot-data is not installed")
    path = shares[0] / f"example-robot-data/robots/{name}.urdf"
    scene = World.from_file(path).compile().scene
    for link in ElementTree.parse(path).findall("link[visual]"):
        file = shares[0] / link.find("collision/geometry/mesh").get("filename").removeprefix("package://")
        bounds, _ = measured([shape for shape in scene.shapes if shape.link.endswith("/" + link.get("name"))])
        assert np.allclose(bounds, trimesh.load_mesh(file).bounds, atol=0.01)  # Its collision mesh, in STL.


@pytest.mark.parametrize("write", [urdf, mjcf])
@pytest.mark.parametrize(
    ("materials", "old", "new", "count"),
    [
        ([None], ".", ",", -1),
        ([None], "v 0.1 0.1 ", "v 0.1 \\\n0.1 ", -1),
        ([None, None], "\nf ", "\n f ", 12),
        ([None, None], "\nf ", "\nf\t", 12),
    ],
)
def test_an_obj_reads_the_same_however_it_is_laid_out(folder, write, materials, old, new, count):
    text = boxes(*materials) + "#" * 100_000  # A small file is also read to see whether it is flat.
    (folder / "clean.obj").write_text(text)
    (folder / "odd.obj").write_text(text.replace(old, new, count))
    assert drawn(write(folder, "odd.obj")) == drawn(write(folder, "clean.obj"))


@pytest.mark.parametrize("name", ["a.mjcf", "b.XML"])
def test_an_mjcf_file_may_have_another_suffix(folder, name):
    mjcf(folder, "two.obj")
    (folder / name).write_text('<mujoco><include file="a.xml"/></mujoco>')
    assert drawn(folder / name)[1] == MESHES["two.obj"][1]


def test_an_attached_model_has_its_whole_mesh(folder):
    file = f"{folder.name}/{mjcf(folder, 'two.obj').name}"
    path = folder.with_suffix(".xml")
    attach = "<worldbody><attach model='m' body='thing' prefix='its_'/></worldbody>"
    path.write_text(f"<mujoco><asset><model name='m' file='{file}'/></asset>{attach}</mujoco>")
    assert drawn(path)[1] == MESHES["two.obj"][1]
