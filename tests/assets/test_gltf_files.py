"""What drawing without light cannot show of a glTF file. `test_gltf_against_three.py` has the rest."""

import base64
import json
import sys

import numpy as np
import pytest
from mesh_checks import area_vectors, bounds, written

from simstrata.assets.meshes.files import read_mesh, read_named_surfaces
from simstrata.assets.meshes.surface import PLAIN
from simstrata.utils.errors import InputError, Notice

CORNERS = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
NORMALS = [(0.6, 0, 0.8), (0, 0, 1), (0, 0, 0)]
TRIANGLE = {"attributes": {"POSITION": 0}}


def gltf(folder, material=None, primitives=(TRIANGLE,), **content):
    data = np.float32([CORNERS, NORMALS]).tobytes() + bytes([2, 0, 0, 0])
    vectors = {"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(data), "uri": f"data:;base64,{base64.b64encode(data).decode()}"}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [vectors, vectors | {"byteOffset": 36}],
        "meshes": [
            {"primitives": [each | ({} if material is None else {"material": 0}) for each in primitives]}
        ],
        "materials": [material or {}],
        "nodes": [{"mesh": 0}],
    }
    return written(folder / "a.gltf", "\ufeff" + json.dumps(document | content))


def look(folder, material):
    return read_mesh(gltf(folder, material))[0][1]


def test_a_material_has_the_specifications_defaults(tmp_path):
    bare = look(tmp_path, {})
    assert (bare.color, bare.metallic, bare.roughness, bare.double_sided) == ((1, 1, 1), 1, 1, False)
    assert (bare.alpha_mode, bare.specular, bare.emission_color) == ("opaque", 0.5, (0, 0, 0))
    assert look(tmp_path, None) == PLAIN


def test_alpha_counts_only_in_the_modes_that_use_it(tmp_path):
    def alpha(opacity, **more):
        material = look(tmp_path, {"pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, opacity]}, **more})
        return material.alpha_mode, material.opacity

    assert alpha(0.3) == alpha(1, alphaMode="BLEND") == alpha(0.6, alphaMode="MASK") == ("opaque", 1)
    assert alpha(0.3, alphaMode="BLEND") == ("blend", 0.3) and alpha(0.3, alphaMode="MASK") == ("mask", 0.3)


def test_other_material_models_are_approximated(tmp_path):
    glass = {"KHR_materials_transmission": {"transmissionFactor": 1}, "KHR_materials_ior": {"ior": 1.33}}
    clear = look(tmp_path, {"pbrMetallicRoughness": {"metallicFactor": 0}, "extensions": glass})
    assert (clear.alpha_mode, clear.opacity) == ("blend", 0.25) and clear.specular == pytest.approx(
        0.25, abs=0.01
    )
    assert look(tmp_path, {"extensions": glass}).alpha_mode == "opaque"  # It is metal.
    gold = {"diffuseFactor": [0, 0, 0, 1], "specularFactor": [1, 0.214, 0], "glossinessFactor": 0.75}
    metal = look(tmp_path, {"extensions": {"KHR_materials_pbrSpecularGlossiness": gold}})
    assert (metal.metallic, metal.roughness) == (1, 0.25) and np.allclose(metal.color, (1, 0.5, 0), atol=1e-3)


def test_normals_are_the_files_own_and_follow_a_stretch(tmp_path):
    shaded = [{"attributes": {"POSITION": 0, "NORMAL": 1}}]
    ((mesh, _),) = surfaces = read_mesh(
        gltf(tmp_path, None, shaded, nodes=[{"mesh": 0, "scale": [-0.75, 1, 1]}])
    )
    assert area_vectors(surfaces).tolist() == [[0, 0, 0.375]]
    assert np.allclose(mesh.normals, [[(0, 0, 1), (0, 0, 1), (-(0.5**0.5), 0, 0.5**0.5)]])
    ((mesh, _),) = read_mesh(gltf(tmp_path, None, shaded, nodes=[{"mesh": 0, "scale": [1, 1, 0]}]))
    assert np.allclose(mesh.normals, (0, 0, 1))


def test_a_sparse_accessor_replaces_some_of_its_values(tmp_path):
    sparse = {"count": 1, "values": {"bufferView": 0, "byteOffset": 48}}
    sparse["indices"] = {"bufferView": 0, "byteOffset": 72, "componentType": 5121}
    accessors = [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3", "sparse": sparse}]
    assert bounds(read_mesh(gltf(tmp_path, accessors=accessors)))[1].tolist() == [1, 0, 1]


def test_a_whole_number_may_have_a_point(tmp_path):
    assert read_mesh(gltf(tmp_path, nodes=[{"mesh": 0.0}])) == read_mesh(gltf(tmp_path))


def test_each_shown_node_has_one_name_for_all_its_primitives(tmp_path):
    hidden = {"children": [4], "extensions": {"KHR_node_visibility": {"visible": False}}}
    nodes = [
        {"mesh": 0, "name": "chair"},
        {"name": "chair", "children": [2]},
        {"mesh": 0},
        hidden,
        {"mesh": 0},
    ]
    path = gltf(tmp_path, None, [TRIANGLE, TRIANGLE, TRIANGLE | {"mode": 1}], nodes=nodes)
    assert [name for name, _ in read_named_surfaces(path)] == ["chair", "chair", "chair_1", "chair_1"]


def test_ktx2_without_its_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opengl_basisu", None)
    written(tmp_path / "skin.ktx2", b"\xabKTX 20\xbb\r\n\x1a\n")
    material = {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}
    textures = [{"extensions": {"KHR_texture_basisu": {"source": 0}}}]
    path = gltf(tmp_path, material, textures=textures, images=[{"uri": "skin.ktx2"}])
    with pytest.raises(InputError, match=r'pip install "\.\[ktx2\]"'):
        read_mesh(path)
    assert read_mesh(path, textures=False)[0][1].texture is None


def test_an_extension_that_may_be_left_out_is_named_in_a_notice(tmp_path):
    used = ["ACME_glitter", "KHR_materials_sheen", "KHR_materials_unlit"]
    with pytest.warns(Notice, match=r"left out: ACME_glitter, KHR_materials_sheen\.$"):
        read_mesh(gltf(tmp_path, extensionsUsed=used, extensionsRequired=used[1:]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"extensionsRequired": ["ACME_folding"]}, "requires the extension ACME_folding"),
        ({"asset": {"version": "1.0"}}, "it is glTF 1.0"),
        ({"buffers": [{"uri": "lost.bin"}]}, "data file 'lost.bin' is missing"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 500}]}, "cut short"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 30}]}, "damaged"),
        ({"nodes": [{"mesh": 3}]}, r"meshes\[3\]"),
        ({"nodes": [{"mesh": 0, "children": [0]}], "scenes": [{"nodes": [0]}]}, "its own ancestor"),
        ({"accessors": [{"componentType": 5126, "count": 10**10, "type": "VEC3"}]}, "is the limit"),
        ({"primitives": [TRIANGLE | {"mode": 0}]}, "only points or lines"),
    ],
)
def test_a_file_that_cannot_be_read_right_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_mesh(gltf(tmp_path, **content))
