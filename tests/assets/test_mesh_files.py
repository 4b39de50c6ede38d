"""OBJ, MTL, STL and PLY files."""

import struct

import numpy as np
import pytest
import trimesh
from mesh_checks import U_SHAPE, area, area_vectors, bounds, triangles, written
from object_checks import quartered
from PIL import Image

from simstrata.assets.meshes.files import read_mesh, read_named_surfaces
from simstrata.assets.meshes.surface import PLAIN
from simstrata.assets.objects import store
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.utils.errors import InputError, Notice
from simstrata.world.sites.site import HeightBand

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
TWO_PARTS = f"""mtllib look.mtl
{SQUARE}vn 0 0 1
o lid
usemtl red paint
f 1/1/1 2/2/1 3/3/1
usemtl Material #25
f 1/1/1 3/3/1 4/4/1
o base
v 0 0 2.5
f 1/1 2/2 5/3
"""
LOOKS = "newmtl red paint\nKd 0.8 0.1 0.1\nd 0.5\nnewmtl Material #25\nmap_Kd maps/my skin.png\n"


def with_material(folder, statements):
    quartered().save(folder / "skin.png")
    written(folder / "a.mtl", f"newmtl a\n{statements}\n")
    path = written(folder / "a.obj", f"mtllib a.mtl\n{SQUARE}usemtl a\nf 1/1 2/2 3/3 4/4\n")
    ((_, material),) = read_mesh(path)
    return material


def polygon_file(folder, kind, points, polygons):
    if kind == "obj":
        lines = [f"v {x} {y} {z}" for x, y, z in points]
        lines += ["f " + " ".join(str(index + 1) for index in polygon) for polygon in polygons]
        return written(folder / "a.obj", "\n".join(lines))
    header = f"ply\nformat {kind} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz")
    header += f"element face {len(polygons)}\nproperty list uchar int vertex_indices\nend_header\n"
    if kind == "ascii":
        rows = [*points, *([len(polygon), *polygon] for polygon in polygons)]
        return written(folder / "a.ply", header + "\n".join(" ".join(map(str, row)) for row in rows))
    order = "<" if "little" in kind else ">"
    body = np.asarray(points, f"{order}f8").tobytes()
    body += b"".join(struct.pack(f"{order}B{len(each)}i", len(each), *each) for each in polygons)
    return written(folder / "a.ply", header.encode() + body)


@pytest.mark.parametrize("kind", ["obj", "ascii", "binary_little_endian", "binary_big_endian"])
def test_concave_polygons_keep_their_outline_and_their_side(tmp_path, kind):
    frame = trimesh.transformations.euler_matrix(2.0, -1.1, 0.4)[:3, :3]
    hole = [(0.2, 0.2), (0.2, 0.8), (0.8, 0.8), (0.8, 0.2)]
    points = np.concatenate([U_SHAPE, hole]) @ frame[:2]
    keyhole = [*range(8), 0, 8, 9, 10, 11, 8]
    dart = [1, 5, 7, 8]  # Its corner 8 is convex, and 5 is not.
    for polygon, expected in [(keyhole, 7.64), (dart, 2.8), *((np.roll(range(8), k), 8) for k in range(8))]:
        for side in (1, -1):
            path = polygon_file(
                tmp_path, kind, points, [[0, 1, 2][::side], polygon[::side], [0, 1, 2][::side]]
            )
            areas = side * area_vectors(read_mesh(path)) @ frame[2]
            assert areas.min() > -1e-6 and areas.sum() == pytest.approx(expected + 12, rel=1e-5)


def test_an_obj_keeps_every_object_and_material(tmp_path):
    (tmp_path / "maps").mkdir()
    quartered().save(tmp_path / "maps/my skin.png")
    written(tmp_path / "look.mtl", LOOKS)
    path = written(tmp_path / "a.obj", TWO_PARTS)
    named = read_named_surfaces(path, split=True)
    assert [(name, look.texture is None) for name, (_, look) in named] == [
        ("lid", True),
        ("lid", False),
        ("base", False),
    ]
    (_, red), (mesh, printed) = surfaces = read_mesh(path)
    assert area(surfaces) == pytest.approx(2.25)
    assert (red.color, red.alpha_mode, red.opacity) == ((0.8, 0.1, 0.1), "blend", 0.5)
    assert np.array_equal(printed.texture.pixels, quartered()) and mesh.uvs[0].tolist() == [
        [0, 1],
        [1, 0],
        [0, 0],
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r") + "\x1a",
        lambda text: text.replace("\n", " \t\n\n  ").replace(" 0", "\t 0"),
        lambda text: "# C:\\made in\\\n" + text.replace("\n", " # why\n"),
        lambda text: text.replace("maps/my skin.png", "MAPS\\My Skin.PNG").replace("look.mtl", ".\\LOOK.MTL"),
        lambda text: text.replace("maps/my skin.png", '"maps\\\\my skin.png" -bm 1').replace("Kd", "KD"),
        lambda text: text.replace("maps/my skin.png", "-s 1 1 1 -imfchan l maps/my%20skin.png"),
        lambda text: text.replace("0.", "0,").replace("2.5", "2,5"),
        lambda text: text.replace("f 1/1 2/2 5/3", "f -5/-4/ \\\n -4/-3/ -1/-2/").replace(
            "vt 1 1", "vt 1 1 0"
        ),
        lambda text: text.replace("d 0.5", "Tr 0.5").replace("mtllib look.mtl", "mtllib look.mtl look.mtl"),
    ],
)
def test_an_obj_reads_the_same_however_it_was_saved(tmp_path, respell):
    results = []
    for folder, change in ((tmp_path / "clean", str), (tmp_path / "saved", respell)):
        (folder / "maps").mkdir(parents=True)
        quartered().save(folder / "maps/my skin.png")
        written(folder / "look.mtl", change(LOOKS))
        results.append(read_named_surfaces(written(folder / "a.obj", change(TWO_PARTS)), split=True))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("statements", "opacity"),
    [("d 0.3", 0.3), ("Tr 0.25", 0.75), ("d 0.3\nTr 0.3", 0.3), ("d 1", 1), ("Tr 1", 1), ("d 0", 1)],
)
def test_opacity_never_hides_a_surface(tmp_path, statements, opacity):
    material = with_material(tmp_path, statements)
    assert (material.opacity, material.alpha_mode) == (opacity, "opaque" if opacity == 1 else "blend")


def test_an_alpha_map_cuts_holes_unless_it_is_soft(tmp_path):
    bars = np.uint8([[0, 255] * 16] * 32)
    Image.fromarray(bars).save(tmp_path / "bars.png")
    Image.fromarray(bars // 2 + 60).save(tmp_path / "haze.png")
    Image.fromarray(np.dstack([bars * 0 + 90] * 3 + [bars])).save(tmp_path / "leaf.png")
    for statements in (
        "map_d bars.png",
        "map_Kd skin.png\nmap_d bars.png",
        "map_Kd leaf.png\nmap_d leaf.png",
    ):
        material = with_material(tmp_path, statements)
        assert material.alpha_mode == "mask" and np.array_equal(material.texture.alpha, bars)
    assert with_material(tmp_path, "map_d haze.png").alpha_mode == "blend"
    assert with_material(tmp_path, "map_Kd leaf.png").texture.alpha is None


def test_a_cut_out_keeps_its_texels_and_a_small_texture_its_size(tmp_path):
    Image.fromarray(np.uint8([[0, 255] * 32] * 64)).save(tmp_path / "bars.png")
    quartered(2).save(tmp_path / "small.png")
    quartered(64).save(tmp_path / "large.png")
    written(
        tmp_path / "a.mtl", "newmtl a\nmap_d bars.png\nnewmtl b\nmap_Kd small.png\nnewmtl c\nmap_Kd large.png"
    )
    faces = "".join(f"usemtl {name}\nf 1/1 2/2 3/3\n" for name in "abc")
    named = read_named_surfaces(written(tmp_path / "a.obj", f"mtllib a.mtl\n{SQUARE}{faces}"), max_texels=260)
    assert [len(look.texture.pixels) for _, (_, look) in named] == [64, 2, 16]


def test_a_map_is_scaled_and_offset_from_the_bottom_left(tmp_path):
    color_map = with_material(tmp_path, "map_Kd -s 2 3 -o 0.1 0.2 0 -clamp on skin.png").color_map
    assert color_map.wrap == ("clamp", "clamp")
    assert np.allclose(color_map.matrix() @ (0.25, 1 - 0.1, 1), (0.6, 1 - 0.5))


def test_bump_emission_and_metal_maps_are_read(tmp_path):
    rows, columns = np.mgrid[:32, :32]
    Image.fromarray(np.uint8(4 * columns + 4 * (31 - rows))).save(tmp_path / "slope.png")
    material = with_material(tmp_path, "map_Bump -bm 0.5 slope.png\nKe 1 0.5 0\nmap_Pm slope.png\nPr 0.2")
    right, top, out = material.normal_map.texture.pixels[16, 16]
    assert right == top < 128 < out and material.normal_scale == 0.5  # It rises to the top right.
    assert np.allclose(material.emission_color, (1, 0.214, 0), atol=1e-3)
    assert material.metallic_roughness_map.texture.pixels[31, 10, 1:].tolist() == [255, 40]
    assert (material.metallic, material.roughness) == (1, 0.2)
    material = with_material(tmp_path, "bump skin.png\nmap_Ke skin.png")
    assert material.normal_map.texture == material.emission_map.texture and material.emission_color == (
        1,
        1,
        1,
    )


def test_what_changes_only_the_look_may_be_missing_with_a_notice(tmp_path):
    with pytest.warns(Notice, match=r"texture 'gone\.png' is missing"):
        assert with_material(tmp_path, "Kd 0 0 1\nbump gone.png").color == (0, 0, 1)
    with pytest.raises(InputError, match=r"texture 'gone\.png' is missing"):
        with_material(tmp_path, "map_d gone.png")
    with pytest.warns(Notice, match="material 'b' is in none"):
        path = written(tmp_path / "b.obj", f"mtllib a.mtl\n{SQUARE}usemtl b\nf 1 2 3")
        assert read_mesh(path)[0][1] == PLAIN


def test_a_material_file_that_was_renamed_with_its_mesh_is_found(tmp_path):
    with_material(tmp_path, "Kd 0 0 1")
    with pytest.warns(Notice, match=r"'old\.mtl' is missing, so 'a\.mtl' is used"):
        path = written(tmp_path / "a.obj", f"mtllib old.mtl\n{SQUARE}usemtl A\nf 1 2 3")
        assert read_mesh(path)[0][1].color == (0, 0, 1)
    written(tmp_path / "a.mtl", "newmtl a\nmap_Kd été.png".encode("cp1252"))
    with pytest.raises(InputError, match="not in UTF-8"):
        read_mesh(written(path, f"mtllib a.mtl\n{SQUARE}f 1/1 2/2 3/3"))


def test_vertex_colours_are_read_as_srgb(tmp_path):
    path = written(tmp_path / "a.obj", "v 0 0 0 1 0 0\nv 1 0 0 0 0.5 0\nv 0 1 0 0 0 1\nf 1 2 3")
    ((mesh, material),) = read_mesh(path)
    assert material.color == (1, 1, 1) and np.allclose(
        mesh.colors[0, :, :3], np.diag([1, 0.214, 1]), atol=1e-3
    )
    ((mesh, _),) = read_mesh(written(path, "v 0 0 0 255 0 0\nv 1 0 0 1.0\nv 0 1 0\nf 1 2 3"))
    assert np.allclose(
        mesh.colors[0, :, :3], [(1, 0, 0), *[(0.448,) * 3] * 2], atol=1e-3
    )  # The rest are grey.
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = (128 + 127 * ball.vertices).astype(np.uint8)
    ((mesh, _),) = read_mesh(written(tmp_path / "a.ply", ball.export(file_type="ply")))
    assert np.allclose(mesh.colors[..., :3] ** (1 / 2.2), (1 + mesh.vertices[mesh.faces]) / 2, atol=0.04)


def test_text_and_binary_stl_give_the_same_triangles(tmp_path):
    box = trimesh.creation.box((1, 2, 3))
    binary = box.export(file_type="stl")
    text = box.export(file_type="stl_ascii")
    for content in (
        binary,
        b"solid" + binary[5:] + b"\n",
        text,
        "\ufeff" + text.upper().replace("\n", "\r\n"),
    ):
        assert np.array_equal(triangles(read_mesh(written(tmp_path / "a.STL", content))), box.triangles)
    path = written(tmp_path / "two.stl", f"{text}\n{text}")
    assert area(read_mesh(path)) == 44 and len(read_named_surfaces(path, split=True)) == 2
    with pytest.raises(InputError, match="cut short"):
        read_mesh(written(path, f"{text}\n{text[:-200]}"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", f"{SQUARE}f 1 2 3".encode("utf-16"), "UTF-16"),
        ("a.obj", f"{SQUARE}f 1 2 3\nf 1 3", "cut short"),
        ("a.obj", f"{SQUARE}f 0 1 2", "uses a vertex beyond the 4"),
        ("a.obj", f"{SQUARE}f 1/1 2/2 3/9", "uses a texture coordinate beyond the 4"),
        ("a.obj", f"{SQUARE}v 1 one 1\nf 1 2 3", "'one' where a number belongs"),
        ("a.obj", f"{SQUARE}f 1 2 3\ncstype bspline\nsurf 0 1 0 1 1 2 3 4", "free-form surfaces"),
        ("a.stl", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.ply", "ply\nformat ascii 1.0\nelement tristrips 0\nend_header\n", "tristrips"),
        ("a.3ds", "", "must end in one of"),
    ],
)
def test_a_file_that_cannot_be_read_right_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_mesh(written(tmp_path / name, content))


def test_a_scenes_object_is_one_solid_entity_whatever_its_materials(tmp_path):
    lines = ["mtllib a.mtl", "o floor", "v -1 -1 0\nv 5 -1 0\nv 5 4 0\nv -1 4 0\nf 1 2 3 4", "o Bench.001"]
    lines += [f"v {x} {y} {z}" for z in (0, 1) for x, y in U_SHAPE]
    lines += [
        "usemtl wood",
        "f 12 11 10 9 8 7 6 5",
        "usemtl cloth",
        "f 13 14 15 16 17 18 19 20",
        "usemtl steel",
    ]
    lines += [f"f {5 + k} {5 + (k + 1) % 8} {13 + (k + 1) % 8} {13 + k}" for k in range(8)]
    written(tmp_path / "a.mtl", "newmtl wood\nKd 1 0 0\nnewmtl cloth\nKd 0 1 0\nnewmtl steel\nKd 0 0 1")
    site = SceneOptions(scene=written(tmp_path / "a.obj", "\n".join(lines))).site
    assert [(piece.category, len(piece.shapes)) for piece in site.pieces] == [("floor", 1), ("bench", 3)]
    assert site.occupancy(HeightBand()).at(np.array([(0.5, 2), (2, 0.5), (2, 2)])).tolist() == [100, 100, 0]
    assert bounds([(site.pieces[1].solids[0].mesh, None)]).tolist() == [[0, 0, 0], [4, 3, 1]]


def test_a_change_to_any_reader_empties_the_cache_of_objects(monkeypatch):
    read = []
    monkeypatch.setattr("pathlib.Path.read_bytes", lambda path: read.append(path.name) or b"")
    store._code_digest.__wrapped__()
    assert {"obj.py", "mtl.py", "nodes.py", "polygons.py", "mesh.py", "ycb.py"} <= set(read)


def test_a_file_past_the_limits_is_refused_before_it_is_parsed(tmp_path):
    with (tmp_path / "a.obj").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(InputError, match="over 2 GB"):
        read_mesh(tmp_path / "a.obj")
    header = (
        "ply\nformat ascii 1.0\nelement face 30000000\nproperty list uchar int vertex_index\nend_header\n"
    )
    with pytest.raises(InputError, match="over 20,000,000 triangles"):
        read_mesh(written(tmp_path / "a.ply", header))


def test_a_texture_that_is_too_large_is_named_as_such(tmp_path):
    written(tmp_path / "a.ppm", "P6 30000 30000 255\n")
    written(tmp_path / "a.mtl", "newmtl a\nmap_Kd a.ppm\n")
    with pytest.raises(InputError, match=r"a\.ppm' has too many pixels"):
        read_mesh(written(tmp_path / "a.obj", f"mtllib a.mtl\n{SQUARE}f 1/1 2/2 3/3\n"))
