import warnings
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import pytest
from mesh_checks import U_SHAPE, area, area_vectors, bounds, written
from object_checks import quartered

from simstrata.assets.meshes.files import Frame, declared_frame, read_mesh, read_named_surfaces
from simstrata.assets.meshes.surface import PLAIN
from simstrata.assets.objects import load_object
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.utils.errors import InputError

POINTS = [(0, 0, 0), (4, 0, 0), (0, 6, 0), (0, 0, 8)]
VERTEX = '<input semantic="VERTEX" source="#v" offset="0"/>'
WEDGE = f'<triangles material="s">{VERTEX}<p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles>'
BOUND = '<bind_material><technique_common><instance_material symbol="s" target="#m">{}</instance_material>'
INSTANCE = f'<instance_geometry url="#g">{BOUND}</technique_common></bind_material></instance_geometry>'
NODE = f'<node name="part">{INSTANCE.format("")}</node>'


def source(name, rows):
    values = " ".join(map(str, np.ravel(rows)))
    accessor = f'<accessor source="#{name}-a" count="{len(rows)}" stride="{len(rows[0])}"/>'
    return (
        f'<source id="{name}"><float_array id="{name}-a">{values}</float_array>'
        f"<technique_common>{accessor}</technique_common></source>"
    )


def collada(folder, *, asset="", points=POINTS, faces=WEDGE, nodes=NODE, effect="", more=""):
    text = f"""<?xml version="1.0" encoding="utf-8"?>
    <COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1"><asset>{asset}</asset>{more}
    <library_effects><effect id="e"><profile_COMMON>{effect or shader("")}</profile_COMMON></effect>
    </library_effects>
    <library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
    <library_geometries><geometry id="g"><mesh>{source("p", points)}
      <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>{faces}</mesh></geometry>
    </library_geometries>
    <library_visual_scenes><visual_scene id="other"/><visual_scene id="shown">{nodes}</visual_scene>
    </library_visual_scenes><scene><instance_visual_scene url="#shown"/></scene></COLLADA>"""
    return written(folder / "part.dae", text)


def shader(content):
    return f'<technique sid="common"><phong>{content}</phong></technique>'


@pytest.mark.filterwarnings("ignore:.*(mass is not known|has no floor)")
def test_the_unit_always_counts_and_the_up_axis_for_objects_and_scenes(tmp_path, monkeypatch):
    monkeypatch.setattr("simstrata.assets.meshes.decomposition._CELLS", 24)
    path = collada(tmp_path, asset='<unit name="cm" meter="0.01"/><up_axis>Y_UP</up_axis>')
    assert declared_frame(path) == Frame(0.01, "y")
    assert np.allclose(bounds(read_mesh(path))[1], (0.04, 0.06, 0.08))
    assert np.allclose(load_object(path).size, (0.08, 0.04, 0.06))
    assert np.allclose(load_object(path, scale=0.02, up="z").size, (0.08, 0.12, 0.16))
    assert np.allclose(SceneOptions(scene=path, scale=0.5).site.solids[0][1].bounds, [(0, -4, 0), (2, 0, 3)])
    assert declared_frame(collada(tmp_path)) == Frame(1, "y")


def test_nodes_are_transformed_in_order_and_instanced(tmp_path):
    nodes = """<!-- A light that is not there does no harm. --><node><instance_light url="#gone"/></node>
        <node><translate>10 0 0</translate><rotate>0 0 2 90</rotate><scale>1 1 0.5</scale>
          <instance_node url="#shared"/></node>
        <node><matrix>-1 0 0 0  0 1 0 20  0 0 1 0  0 0 0 1</matrix><instance_node url="#shared"/></node>
        <node><lookat>1 1 1  1 2 1  0 0 1</lookat><instance_node url="#shared"/></node>"""
    library = f'<library_nodes><node id="shared" name="leg">{INSTANCE.format("")}</node></library_nodes>'
    named = read_named_surfaces(collada(tmp_path, nodes=nodes, more=library))
    assert [name for name, _ in named] == ["leg", "leg_1", "leg_2"]
    expected = [[(4, 0, 0), (10, 4, 4)], [(-4, 20, 0), (0, 26, 8)], [(1, -7, 1), (5, 1, 7)]]
    assert np.allclose([bounds([surface]) for _, surface in named], expected, atol=1e-5)
    for _, (mesh, _) in named:  # Mirrored or not, its faces point outwards.
        assert np.linalg.det(mesh.vertices[mesh.faces] - mesh.vertices.mean(0)).min() > 0


@pytest.mark.parametrize(
    ("tag", "content", "expected"),
    [
        ("polylist", "<vcount>8 3</vcount><p>0 1 2 3 4 5 6 7 0 1 2</p>", 14),
        ("polygons", "<p>0 1 2 3 4 5 6 7</p><p>0 1 2</p>", 14),
        ("polygons", "<ph><p>0 1 2 7</p><h>8 4 5</h></ph>", 11),
        ("tristrips", "<p>7 0 6 5</p><p>0 1 2</p>", 8.5),
        ("trifans", "<p>0 1 2 7</p>", 12),
    ],
)
def test_every_kind_of_face_covers_its_area(tmp_path, tag, content, expected):
    points = np.pad([*U_SHAPE, (2, 2)], ((0, 0), (0, 1)))
    faces = f"<{tag}>{VERTEX}{content}</{tag}><lines>{VERTEX}<p>0 1</p></lines><triangles count='0'/>"
    areas = area_vectors(read_mesh(collada(tmp_path, points=points, faces=faces)))[:, 2]
    assert areas.min() > 0 and areas.sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "opacity"),
    [
        ("", 1),
        (
            "<transparent><color>0 0 0 .5</color></transparent>"
            "<transparency><float>.8</float></transparency>",
            0.4,
        ),
        ('<transparent opaque="RGB_ZERO"><color>0.25 0.25 0.25 1</color></transparent>', 0.75),
        ('<transparent opaque="RGB_ZERO"><color>1 1 1 1</color></transparent>', 1),
        ("<transparent><color>1 1 1 1</color></transparent><transparency><float>0</float></transparency>", 1),
    ],
)
def test_a_material_has_its_colour_and_opacity(tmp_path, content, opacity):
    effect = shader(f"<diffuse><color>0,2 0,4 0,6 1</color></diffuse>{content}")
    ((_, material),) = read_mesh(collada(tmp_path, effect=effect))
    assert (material.color, material.opacity) == ((0.2, 0.4, 0.6), opacity)
    assert material.alpha_mode == ("opaque" if opacity == 1 else "blend")
    assert read_mesh(collada(tmp_path, nodes='<node><instance_geometry url="#g"/></node>'))[0][1] == PLAIN


@pytest.mark.parametrize(
    ("image", "parameters", "sampler"),
    [
        (
            "file:///C:/Users/me/My%20Skin.png",
            '<newparam sid="a"><surface type="2D"><init_from>i</init_from></surface></newparam>'
            '<newparam sid="b"><sampler2D><source>a</source></sampler2D></newparam>',
            "b",
        ),
        (
            "<ref>textures/my skin.png</ref>",
            '<newparam sid="b"><sampler2D><instance_image url="#i"/></sampler2D></newparam>',
            "b",
        ),
        ("my skin.png", "", "i"),
    ],
)
def test_a_texture_is_found_and_lies_on_its_own_uv_set(tmp_path, image, parameters, sampler):
    (tmp_path / "textures").mkdir()
    quartered().save(tmp_path / "textures/my skin.png")
    inputs = "".join(f'<input semantic="TEXCOORD" source="#uv{k}" offset="1" set="{k}"/>' for k in (0, 1))
    faces = source("uv0", np.zeros((3, 2))) + source("uv1", [(0, 0), (1, 0), (0, 0.25)])
    faces += f'<triangles material="s">{VERTEX}{inputs}<p>0 2 1 1 2 0</p></triangles>'
    path = collada(
        tmp_path,
        faces=faces,
        nodes=f"<node>{INSTANCE}</node>".format('<bind_vertex_input semantic="UV" input_set="1"/>'),
        effect=parameters + shader(f'<diffuse><texture texture="{sampler}" texcoord="UV"/></diffuse>'),
        more=f'<library_images><image id="i"><init_from>{image}</init_from></image></library_images>',
    )
    ((mesh, material),) = read_mesh(path)
    assert np.array_equal(material.texture.pixels, quartered()) and material.color == (1, 1, 1)
    assert mesh.uvs.tolist() == [[[0, 0.75], [1, 1], [0, 1]]]
    (tmp_path / "textures/my skin.png").unlink()
    with pytest.raises(InputError, match=r"(?i)skin\.png' is missing"):
        read_mesh(path)
    assert read_mesh(path, textures=False)[0][1].texture is None


def test_a_skin_is_where_its_joints_hold_it(tmp_path):
    joints = '<input semantic="JOINT" source="#j" offset="0"/>'
    skin = f"""<library_controllers><controller id="c"><skin source="#g">
        <bind_shape_matrix>2 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1</bind_shape_matrix>
        <source id="j"><Name_array>root tip</Name_array></source>
        {source("b", [np.eye(4).ravel()] * 2)}{source("w", [[1], [0.5]])}
        <joints>{joints}<input semantic="INV_BIND_MATRIX" source="#b"/></joints>
        <vertex_weights>{joints}<input semantic="WEIGHT" source="#w" offset="1"/>
        <vcount>1 1 1 2</vcount><v>0 0 0 0 0 0 0 1 1 1</v></vertex_weights>
        </skin></controller></library_controllers>"""
    nodes = """<node id="r" sid="root"><node sid="tip"><translate>0 0 4</translate></node></node>
        <node><instance_controller url="#c"><skeleton>#r</skeleton></instance_controller></node>"""
    assert bounds(read_mesh(collada(tmp_path, nodes=nodes, more=skin))).tolist() == [[0, 0, 0], [8, 6, 10]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('<node><instance_geometry url="wheel.dae#g"/></node>', "'wheel.dae#g' is in another file"),
        ('<node><instance_geometry url="#lost"/></node>', "geometry '#lost' is missing"),
        ('<node id="a"><instance_node url="#a"/></node>', "its own ancestor"),
        ("<node><skew>45 0 1 0 1 0 0</skew></node>", "<skew>"),
        ("<node>", "XML is broken"),
    ],
)
def test_what_cannot_be_placed_is_refused_by_name(tmp_path, nodes, message):
    with pytest.raises(InputError, match=message):
        read_mesh(collada(tmp_path, nodes=nodes))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_robots_meshes_are_read_as_pycollada_reads_them():
    import collada as pycollada

    try:
        listed = distribution("example-robot-data").files
    except PackageNotFoundError:
        pytest.skip("the `robots` extra is not installed")
    files = [file.locate() for file in listed if file.suffix.lower() == ".dae"]
    small = [path for path in sorted(files) if path.stat().st_size < 300_000][::4]
    assert len(small) > 20
    for path in small:
        with warnings.catch_warnings(action="ignore"):
            surfaces = read_mesh(path, textures=False)
            theirs = pycollada.Collada(str(path), ignore=[pycollada.common.DaeError])
        primitives = [each for geometry in theirs.scene.objects("geometry") for each in geometry.primitives()]
        sets = [p.triangleset() if hasattr(p, "triangleset") else p for p in primitives if len(p)]
        sets = [each for each in sets if each.vertex_index.shape[1] == 3]
        corners = np.concatenate([each.vertex[each.vertex_index] for each in sets]).astype(float)
        corners *= theirs.assetInfo.unitmeter or 1
        signed = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
        assert np.allclose(bounds(surfaces), [corners.min((0, 1)), corners.max((0, 1))], atol=1e-5), path
        assert area(surfaces) == pytest.approx(np.linalg.norm(signed, axis=1).sum(), rel=1e-3), path
        colors = {each.material.effect.diffuse for each in sets if each.material}
        expected = {tuple(np.round(color[:3], 4)) for color in colors if isinstance(color, tuple)}
        assert {tuple(np.round(look.color, 4)) for _, look in surfaces} - {PLAIN.color} == expected - {
            PLAIN.color
        }, path
