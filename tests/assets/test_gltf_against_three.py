"""Files that glTF Transform and gltfpack wrote are drawn as three.js draws them in Chromium."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from three_js import SCRIPTS, SLOTS, compare, open_three, our_images, their_images, unlit

from simstrata.assets.meshes.files import read_mesh

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*approximated")]

FEATURES = """
    plain unindexed strip fan sparse normalised default_scene mirrored_node skin morph node_weights
    double_sided unlit vertex_colours second_uv_set texture_transform transform_to_second_uv_set clamp mirror
    nearest mask mask_by_vertex blend specular_glossiness emission_map normal_map metallic_roughness_map
    occlusion_map webp avif ktx2_etc1s ktx2_uastc quantised draco draco_skin meshopt instancing gltfpack
    gltfpack_compressed gltfpack_khr_meshopt gltfpack_floats gltfpack_fallback gltfpack_skin
    gltfpack_instancing
"""
VIEW = {"positions": [(1.0, 1.5, 5.5), (-1.5, -1.0, -5.5)], "target": (0, 0, 0), "side": 160}
CONVERTED = {"specular_glossiness": "specular_glossiness_converted"}
"""three.js no longer reads this extension, so it draws glTF Transform's conversion of the file."""


@pytest.fixture(scope="module")
def three(chromium, tmp_path_factory):
    if not (loaders := os.environ.get("SIMSTRATA_TEST_LOADERS")):
        pytest.skip("SIMSTRATA_TEST_LOADERS is not set; `make test-all` installs three.js and sets it")
    tools = Path(loaders, "three").absolute()
    folder = tmp_path_factory.mktemp("gltf")
    subprocess.run(["node", SCRIPTS / "write.js", tools, folder], check=True)
    page = chromium.new_page()
    open_three(page, tools, folder)
    yield page, folder
    page.close()


@pytest.mark.parametrize("feature", FEATURES.split())
def test_a_feature_is_drawn_as_three_js_draws_it(three, feature):
    if feature.startswith("ktx2"):
        pytest.importorskip("opengl_basisu")
    page, folder = three
    slot = feature if feature in SLOTS else "color_map"
    theirs = their_images(page, f"{CONVERTED.get(feature, feature)}.glb", slot=slot, **VIEW)
    surfaces = [(mesh, unlit(material, slot)) for mesh, material in read_mesh(folder / f"{feature}.glb")]
    overlap, differences = compare(our_images(surfaces, **VIEW), theirs)
    assert len(differences) > 500 and overlap >= 0.995
    assert np.quantile(differences, 0.995) <= 3
