"""Scenes and robots in USD."""

import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from materials import FULL_MATERIAL, full_mesh
from scipy.spatial.transform import Rotation

import simstrata
from simstrata.scene import Material, Shape
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.utils.errors import InputError
from simstrata.world.sites.site import HeightBand

pytest.importorskip("pxr")
pytestmark = pytest.mark.slow

ROOM = """#usda 1.0
(metersPerUnit = 0.01
upAxis = "Y")
def Mesh "Floor" {
    point3f[] points = [(0,0,0), (0,0,-600), (300,0,-600), (300,0,-300), (600,0,-300), (600,0,0)]
    int[] faceVertexCounts = [6]
    int[] faceVertexIndices = [2, 1, 0, 5, 4, 3]
}
def Xform "Shelf" (prepend apiSchemas = ["SemanticsLabelsAPI:class"]) {
    token[] semantics:labels:class = ["furniture"]
    double3 xformOp:translate = (100, 50, -200)
    float3 xformOp:scale = (50, 50, 25)
    uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:scale"]
    def Cube "board" {}
}
def Cube "Hidden" {
    double size = 300
    token visibility = "invisible"
}
def PointInstancer "Posts" {
    point3f[] positions = [(400, 50, -100), (500, 50, -100), (500, 50, -200)]
    int[] protoIndices = [0, 0, 0]
    int64[] invisibleIds = [2]
    rel prototypes = </Posts/Post>
    def Cylinder "Post" {
        uniform token axis = "Y"
        double radius = 20
        double height = 100
    }
}
"""

WHEEL = """
    def Xform "{side}" (prepend apiSchemas = ["PhysicsRigidBodyAPI", "PhysicsMassAPI"]) {{
        float physics:mass = 1
        double3 xformOp:translate = (0, {y}, 10)
        uniform token[] xformOpOrder = ["xformOp:translate"]
        def Sphere "tyre" (prepend apiSchemas = ["PhysicsCollisionAPI"]) {{
            double radius = 10
        }}
    }}
    def PhysicsRevoluteJoint "{side}_axle" {{
        rel physics:body{base} = </Cart/base>
        rel physics:body{wheel} = </Cart/{side}>
        point3f physics:localPos{base} = (0, {y}, 0)
        uniform token physics:axis = "Y"
    }}"""

CART = f"""#usda 1.0
(metersPerUnit = 0.01
upAxis = "Z")
def Xform "Cart" {{
    def Xform "base" (prepend apiSchemas = ["PhysicsRigidBodyAPI", "PhysicsMassAPI"]) {{
        float physics:mass = 8
        double3 xformOp:translate = (0, 0, 10)
        uniform token[] xformOpOrder = ["xformOp:translate"]
        def Cube "body" (prepend apiSchemas = ["PhysicsCollisionAPI"]) {{
            float3 xformOp:scale = (20, 10, 9.5)
            uniform token[] xformOpOrder = ["xformOp:scale"]
        }}
        def Camera "eye" {{
            double3 xformOp:translate = (21, 0, 5)
            float3 xformOp:rotateXYZ = (90, 0, -90)
            uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:rotateXYZ"]
        }}
    }}{WHEEL.format(side="left", y=20, base=0, wheel=1)}{WHEEL.format(side="right", y=-20, base=0, wheel=1)}
}}
"""


def test_a_stage_keeps_its_units_axes_instances_and_labels(tmp_path):
    (tmp_path / "room.usda").write_text(ROOM)
    site = SceneOptions(scene=tmp_path / "room.usda").site
    names = {"Floor": "floor", "Shelf": "furniture", "Post": "post", "Post_2": "post"}
    assert {piece.name: piece.category for piece in site.pieces} == names
    occupancy = site.occupancy(HeightBand())
    cells = {
        (1.45, 2.2): 100,
        (1.55, 2.2): 0,
        (1.45, 2.3): 0,
        (4.1, 1): 100,
        (5, 1.1): 100,
        (5, 2): 0,
        (0.5, 0.5): 0,
    }
    cells |= {(3.5, 3.5): -1, (2.5, 5.5): 0}
    assert occupancy.size == (6, 6) and occupancy.at(np.add(list(cells), 0.01)).tolist() == list(
        cells.values()
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#usda 1.0\ndef {", "damaged"),
        ('#usda 1.0\ndef "A" (references = @gone.usd@) {}', "gone.usd"),
        ("#usda 1.0", "nothing solid"),
    ],
)
def test_a_bad_stage_gets_one_clear_error(cli, tmp_path, text, words):
    (tmp_path / "a.usda").write_text(text)
    ran = cli("map", "a.usda", "--out", "m")
    assert (ran.code, ran.err.count("\n")) == (2, 1) and words in ran.err


def test_a_robot_in_usd_is_drafted_and_drives(cli, tmp_path):
    (tmp_path / "cart.usda").write_text(CART)
    found = json.loads(cli("assets", "rig", "cart.usda", "--out", "cart.yaml", "--json").out)
    assert found["draft"]["wheels"] == {
        "left": ["left_axle"],
        "right": ["right_axle"],
        "radius": 0.1,
        "track": 0.4,
    }
    eye = found["sensors"]["eye"]
    assert (eye["position"], eye["rpy_degrees"]) == ([0.21, 0, 0.05], [0, 0, 0])
    summary = simstrata.drive("cart.yaml", racks=4, distance=2, render=False, workers=0)
    episode = simstrata.open_dataset(summary.path)[0]
    assert summary.n_attempts == 1 and math.dist(*episode.pose("cart")[[0, -1], :2]) > 1.2
    assert sum(c["force"][2] for c in episode.contacts().to_pylist() if c["frame"] == 30) == pytest.approx(
        98.1, rel=0.2
    )


ARC = """point3f[] points = [(1,0,0), (1,1,0), (0,1,0){}]
double[] pointWeights = [1, 0.70710678, 1{}]"""
ZIGZAG = "point3f[] points = [(0,0,0), (1,1,0), (2,1,0), (3,0,0)]; int[] curveVertexCounts = [4]"
CYLINDER_WALL = ARC.format(", (1,0,2), (1,1,2), (0,1,2)", ", 1, 0.70710678, 1") + (
    "; int uVertexCount = 3; int vVertexCount = 2; int uOrder = 3; int vOrder = 2"
    "; double[] uKnots = [0,0,0,1,1,1]; double[] vKnots = [0,0,1,1]"
)


def surface_of(tmp_path, kind, attributes):
    from simstrata.world.usd.sites import read_usd_scene

    (tmp_path / "a.usda").write_text(f'#usda 1.0\ndef {kind} "a" {{\n{attributes}\n}}')
    (piece,), *_ = read_usd_scene(tmp_path / "a.usda")
    return trimesh.Trimesh(piece.shapes[0].mesh.vertices, piece.shapes[0].mesh.faces)


@pytest.mark.parametrize(
    ("attributes", "low", "high"),
    [
        ('uniform token type = "linear"', (0, 0), (3, 1)),
        ('uniform token basis = "bezier"', (0, 0), (3, 0.75)),
        ('uniform token basis = "catmullRom"', (1, 1), (2, 1.125)),
        ('uniform token basis = "bspline"; uniform token wrap = "pinned"', (0, 0), (3, 23 / 24)),
    ],
)
def test_a_curve_is_a_tube(tmp_path, attributes, low, high):
    tube = surface_of(tmp_path, "BasisCurves", f"{ZIGZAG}; float[] widths = [0.02]; {attributes}")
    assert tube.is_volume and tube.bounds[:, 2] == pytest.approx((-0.01, 0.01))
    assert np.allclose(tube.bounds[:, :2], (low, high), atol=0.011)


def test_nurbs_make_true_circles(tmp_path):
    wall = surface_of(tmp_path, "NurbsPatch", CYLINDER_WALL)
    assert np.allclose(np.hypot(*wall.vertices.T[:2]), 1) and wall.area == pytest.approx(np.pi, rel=0.005)
    assert ((wall.face_normals * wall.triangles_center).sum(1) > 0.9).all()
    more = "; int[] curveVertexCounts = [3]; int[] order = [3]; double[] knots = [0,0,0,1,1,1]"
    more += "; double2[] ranges = [(0, 1)]; float[] widths = [0.02]"
    tube = surface_of(tmp_path, "NurbsCurves", ARC.format("", "") + more)
    assert np.allclose(np.hypot(*tube.vertices.T[:2]), 1, atol=0.0101)
    with pytest.raises(InputError, match="NurbsPatch /a: it is trimmed"):
        surface_of(tmp_path, "NurbsPatch", CYLINDER_WALL + "; int[] trimCurve:counts = [1]")


def test_a_robot_keeps_its_authored_inertia_and_centre_of_mass(tmp_path):
    from simstrata.world.usd.robots import read_usd_robot

    authored = """float physics:mass = 8
        point3f physics:centerOfMass = (5, 0, -2)
        float3 physics:diagonalInertia = (2000, 3000, 4000)
        quatf physics:principalAxes = (0.70710678, 0, 0, 0.70710678)"""
    (tmp_path / "cart.usda").write_text(CART.replace("float physics:mass = 8", authored))
    base = read_usd_robot(tmp_path / "cart.usda").compile().body("base")
    axes = Rotation.from_quat(base.iquat, scalar_first=True).as_matrix()
    assert (base.mass[0], *base.ipos) == pytest.approx((8, 0.05, 0, -0.02))
    assert axes * base.inertia @ axes.T == pytest.approx(np.diag([0.3, 0.2, 0.4]), abs=1e-6)


def test_a_written_stage_passes_the_validators_after_a_move(carter, tmp_path):
    from pxr import Usd, UsdValidation

    from simstrata.world.usd.stages import write_stage

    (tmp_path / "first").mkdir()
    write_stage(carter.scene, tmp_path / "first/stage.usd")
    stage = Usd.Stage.Open(str(shutil.move(tmp_path / "first", tmp_path / "second") / "stage.usd"))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    faults = [fault.GetMessage() for fault in UsdValidation.ValidationContext(validators).Validate(stage)]
    assert [
        fault for fault in faults if "sdrRegistry" not in fault
    ] == []  # The wheel has no shader definitions.
    racks = [prim for prim in stage.Traverse() if prim.GetName().startswith("rack_")]
    assert len(racks) == 4 and len({prim.GetPrototype() for prim in racks}) == 1


def test_maps_samplers_and_vertex_colours_are_written_as_usd_defines_them_and_read_back(tmp_path):
    from pxr import Usd, UsdShade

    from simstrata.world.usd.sites import read_usd_scene
    from simstrata.world.usd.visuals import add_model

    mapped = Shape(link="", kind="mesh", mesh=replace(full_mesh(), colors=None), material=FULL_MATERIAL)
    tinted = mapped.changed(mesh=full_mesh(), material=Material(color=(1, 1, 1), alpha_mode="blend"))
    stage = Usd.Stage.CreateNew(str(tmp_path / "a.usda"))
    add_model(stage, "/thing", (mapped, tinted), tmp_path, "./")
    stage.Save()

    transform = UsdShade.Shader(stage.GetPrimAtPath("/thing/material_0/texture_transform"))
    scale, degrees, shift = (transform.GetInput(name).Get() for name in ("scale", "rotation", "translation"))
    st = complex(0.3 * scale[0], (1 - 0.2) * scale[1]) * np.exp(1j * np.radians(degrees)) + complex(*shift)
    np.testing.assert_allclose(
        (st.real, 1 - st.imag), FULL_MATERIAL.color_map.placed(np.array([0.3, 0.2])), atol=1e-5
    )

    first, second = (shape for piece in read_usd_scene(tmp_path / "a.usda")[0] for shape in piece.shapes)
    np.testing.assert_allclose(second.mesh.colors, tinted.mesh.colors, atol=1e-6)
    np.testing.assert_allclose(first.mesh.uvs2, mapped.mesh.uvs2, atol=1e-6)
    assert second.material.alpha_mode == "blend" and first.material.texture == FULL_MATERIAL.texture
    for name in (
        "color",
        "opacity",
        "alpha_cutoff",
        "roughness",
        "metallic",
        "normal_scale",
        "emission_color",
    ):
        np.testing.assert_allclose(getattr(first.material, name), getattr(FULL_MATERIAL, name), atol=1e-4)
    assert not first.material.double_sided and first.material.maps().keys() == FULL_MATERIAL.maps().keys()
    channels = {"metallic_roughness_map": np.s_[..., 1:], "occlusion_map": np.s_[..., 0]}
    for name, written in FULL_MATERIAL.maps().items():
        read = first.material.maps()[name]
        used = channels.get(name, np.s_[:])
        assert (read.uv_set, read.wrap) == (written.uv_set, written.wrap)
        assert np.array_equal(read.texture.pixels[used], written.texture.pixels[used])
        np.testing.assert_allclose(read.matrix(), written.matrix(), atol=1e-5)
