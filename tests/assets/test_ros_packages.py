"""URDF and xacro files in ROS packages, as people write and save them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from simstrata.assets.mjcf.model_files import read_model_file
from simstrata.tasks.registry import find_task
from simstrata.utils.errors import InputError
from simstrata.world.sites.map_files import read_map

TETRAHEDRON = "v 0 0 0\nv .03 0 0\nv 0 .03 0\nv 0 0 .03\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
HEAD = '<?xml version="1.0"?>\n<robot name="a" xmlns:xacro="http://www.ros.org/wiki/xacro">\n'
MAIN = f"""{HEAD}<xacro:arg name="count" default="1"/>
<xacro:include filename="$(find parts)/urdf/my macros.xacro"/>
<xacro:include filename="$(find absent)/extras.xacro" optional="true"/>
<gazebo><plugin><parameters>$(find absent)/control.yaml</parameters></plugin></gazebo>
<link name="base"/>
<xacro:mast index="0"/>
<xacro:if value="${{$(arg count) > 1}}"><xacro:mast index="1"/></xacro:if>
</robot>"""
MACROS = f"""{HEAD}<xacro:property name="file" value="$(find parts)/config/sizes.yaml"/>
<xacro:property name="sizes" value="${{xacro.load_yaml(file)}}"/>
<xacro:macro name="mast" params="index">
<link name="mât${{index}}"><visual><geometry>
<mesh filename="file://$(find parts)/meshes/tip.obj" scale="2 2 2"/></geometry></visual></link>
<joint name="foot${{index}}" type="fixed"><parent link="base"/><child link="mât${{index}}"/>
<origin xyz="${{index}} 0 ${{sizes.height}}"/></joint>
</xacro:macro></robot>"""


def write(files, encoding="utf-8", newline=None):
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8" if path.suffix == ".obj" else encoding, newline=newline)


def packages(robot, parts, main=MAIN, **saving):
    """Write the package `robot`, which uses the package `parts`, and return its xacro file."""
    write({robot / "urdf/a.urdf.xacro": main, parts / "urdf/my macros.xacro": MACROS}, **saving)
    write({parts / "config/sizes.yaml": "height: 0.5\n", parts / "meshes/tip.obj": TETRAHEDRON}, **saving)
    for folder, name in ((robot, "robot"), (parts, "parts")):
        write({folder / "package.xml": f"<package><name>{name}</name></package>"})
    return robot / "urdf/a.urdf.xacro"


def masts(path, **arguments):
    model = read_model_file(path, arguments).spec().compile()
    assert model.mesh_scale.tolist() == [[2, 2, 2]]
    return {model.body(index).name: model.body_pos[index].tolist() for index in range(2, model.nbody)}


@pytest.mark.parametrize(
    ("robot", "parts", "variable", "value"),
    [
        ("repo/robot", "repo/parts", None, None),
        ("repo/robot-main", "repo/Parts-main", None, None),
        ("ws/src/ours/robot", "ws/src/vendor/kit/parts", None, None),
        ("home/robot", "opt/ros/share/parts", "AMENT_PREFIX_PATH", "opt/ros"),
        ("home/robot", "opt/stacks/kit/parts", "ROS_PACKAGE_PATH", "opt/stacks"),
    ],
)
def test_packages_are_found(tmp_path, monkeypatch, robot, parts, variable, value):
    if variable:
        monkeypatch.setenv(variable, f"{tmp_path / 'none'}:{tmp_path / value}")
    assert masts(packages(tmp_path / robot, tmp_path / parts)) == {"mât0": [0, 0, 0.5]}


def test_arguments(tmp_path):
    path = packages(tmp_path / "robot", tmp_path / "parts")
    assert masts(path, count="2") == {"mât0": [0, 0, 0.5], "mât1": [1, 0, 0.5]}
    with pytest.raises(InputError, match="Did you mean 'count'"):
        masts(path, cuont="2")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_package_that_was_saved_on_windows(tmp_path, encoding):
    main = MAIN.replace("/urdf/my macros.xacro", "\\URDF\\My Macros.XACRO")
    path = packages(
        tmp_path / "my robots/robot", tmp_path / "my robots/parts", main, encoding=encoding, newline="\r\n"
    )
    (tmp_path / "my robots/parts/meshes/tip.obj").rename(tmp_path / "my robots/parts/meshes/Tip.OBJ")
    assert masts(path) == {"mât0": [0, 0, 0.5]}


def test_a_comment_in_a_xacro_file_may_hold_anything(tmp_path):
    path = packages(tmp_path / "robot", tmp_path / "parts")
    path.write_bytes("<!-- 90° -- turned -->\n".encode("cp1252") + path.read_bytes())
    assert masts(path) == {"mât0": [0, 0, 0.5]}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("$(find parts)", "$(find gone)", "the package gone is not in or above"),
        ("my macros", "other", "There is no file .*urdf/other.xacro"),
        ('<xacro:arg name="count" default="1"/>', "", "argument count has no default"),
        ("<xacro:mast ", "<xacro:mats ", "xacro:mats"),
        ("</robot>", "", "no element found"),
        (MAIN[len(HEAD) : -len("</robot>")], "", "has no links"),
    ],
)
def test_a_fault_in_a_xacro_file_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        masts(packages(tmp_path / "robot", tmp_path / "parts", MAIN.replace(old, new, 1)))


URDF = """<?xml version="1.0"?>
<robot name="a"><link name="base"/><link name="arm">
<inertial><mass value="2"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
<visual><geometry><box size="1 2 3"/></geometry></visual></link>
<joint name="hinge" type="continuous"><parent link="base"/><child link="arm"/>
<origin xyz="0.5 0 1"/><axis xyz="0 1 0"/></joint></robot>"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<?xml", "\n<!-- Caf\xe9 -- (c) -->\n<?xml"),
        ("</robot>", "<gazebo><sensor:camera/></gazebo></robot>\n\0"),
        ("0.5 0 1", "0.5, 0, 1"),
        ("0.5 0 1", "$(optenv NO_SUCH_VARIABLE 0.5 0 1)"),
        ("</joint>", '<axis xyz="1 0 0"/></joint>'),
        ('izz="1"', 'izz="-1"'),
        (' ixy="0" ixz="0" iyz="0"', ""),
        ("</visual>", '</visual><visual><geometry><sphere radius="0"/></geometry></visual>'),
    ],
)
def test_what_published_urdfs_have(tmp_path, old, new):
    (tmp_path / "a.urdf").write_bytes(URDF.replace(old, new).encode("cp1252"))
    model = read_model_file(tmp_path / "a.urdf").spec().compile()
    found = (model.body("arm").pos, model.joint("hinge").axis, model.geom_size, model.body("arm").inertia)
    assert [part.tolist() for part in found] == [[0.5, 0, 1], [0, 1, 0], [[0.5, 1, 1.5]], [1, 1, 1]]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.5 0 1", "0,5 0 1", """joint 'hinge' has <origin xyz="0,5 0 1">, which must be 3 numbers"""),
        ('<box size="1 2 3"/>', "<plane/>", "link 'arm' has a <plane>"),
        ("</joint>", '<mimic joint="gone"/></joint>', "<mimic> of joint 'hinge' is the joint 'gone'"),
    ],
)
def test_a_fault_in_a_urdf_is_named(tmp_path, old, new, words):
    (tmp_path / "a.urdf").write_text(URDF.replace(old, new))
    with pytest.raises(InputError, match=re.escape(words)):
        read_model_file(tmp_path / "a.urdf")


@pytest.mark.slow
def test_yaml_files_name_others_as_on_windows(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples/arm", tmp_path / "my arms")
    (tmp_path / "my arms/heron.urdf").rename(tmp_path / "my arms/Heron.URDF")
    trimesh.creation.box((0.04,) * 3).export(tmp_path / "my arms/block.stl")
    task = "robot: My Arms\\HERON.yaml\nobjects:\n  thing: {model: .\\my arms\\Block.STL}\n"
    write({tmp_path / "task.yaml": task + "goal: {pick: thing}\n"}, "utf-8-sig", "\r\n")
    world = find_task(str(tmp_path / "task.yaml"))().build(np.random.default_rng(0)).compile()
    assert world.sources == {"heron": "Heron.URDF", "thing": "file block.stl"}

    Image.new("L", (8, 4), 255).save(tmp_path / "my arms/floor.png")
    settings = "image: My Arms\\Floor.PNG\nresolution: 0.5\norigin: [0, 0, 0]\n"
    write({tmp_path / "map.yaml": settings + "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"})
    assert read_map(tmp_path / "map.yaml").size == (4, 2)
