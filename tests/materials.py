"""A material and a mesh that use every field, for tests of what carries or draws them."""

import numpy as np

from simstrata.geometry.mesh import make_mesh
from simstrata.scene import Material, Texture, TextureMap


def noise(seed, size=(6, 8), channels=3):
    return Texture.from_channels(np.random.default_rng(seed).integers(0, 256, (*size, channels), np.uint8))


def sheet(half=1.0, **corners):
    """A square that faces +z and shows a texture upright. `corners` go anticlockwise from its bottom left."""
    vertices = half * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    faces = np.array([(0, 1, 2), (0, 2, 3)])
    corners = {"uvs": [(0, 1), (1, 1), (1, 0), (0, 0)]} | corners
    return make_mesh(vertices, faces, **{name: np.array(values)[faces] for name, values in corners.items()})


def full_mesh(half=1.0):
    rng = np.random.default_rng(0)
    return sheet(half, uvs2=rng.random((4, 2)), colors=rng.uniform(0.5, 1, (4, 4)))


FULL_MATERIAL = Material(
    color=(0.75, 0.5, 1.0),
    texture=noise(0, channels=4),
    scale=(2, 3, 1),
    offset=(0.25, 0.5),
    rotation=0.5,
    wrap=("mirror", "clamp"),
    roughness=0.75,
    metallic=0.5,
    alpha_mode="mask",
    opacity=0.875,
    alpha_cutoff=0.25,
    normal_map=TextureMap(texture=noise(1), scale=(4, 4)),
    normal_scale=0.5,
    metallic_roughness_map=TextureMap(texture=noise(2), wrap=("clamp", "clamp")),
    occlusion_map=TextureMap(texture=noise(3), uv_set=1),
    emission_color=(0.5, 0.25, 0.125),
    emission_map=TextureMap(texture=noise(4), offset=(0.5, 0), rotation=-0.25),
    double_sided=False,
)
