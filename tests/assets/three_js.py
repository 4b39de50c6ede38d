"""Draws a glTF file with three.js and with simstrata, from the same places and without light."""

import base64
import io
import math
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from PIL import Image
from scipy.ndimage import binary_erosion

from simstrata.geometry.poses import look_at
from simstrata.render.colors import to_srgb
from simstrata.render.registry import make_renderer
from simstrata.scene import Camera, Entity, Link, Material, Scene, Shape

SCRIPTS = Path(__file__).with_name("three")
DEGREES = 30
SLOTS = {
    "color_map": "map",
    "emission_map": "emissiveMap",
    "normal_map": "normalMap",
    "metallic_roughness_map": "roughnessMap",
    "occlusion_map": "aoMap",
}
"""The name of each of a material's maps in three.js."""


def open_three(page, tools, folder):
    """Load three.js into a Playwright page, which can then read the files in `folder`."""

    def answer(route):
        name = unquote(urlsplit(route.request.url).path)[1:]
        root = SCRIPTS if name == "draw.html" else tools if name.startswith("node_modules/") else folder
        route.fulfill(path=root / name) if (root / name).is_file() else route.abort()

    page.route("http://localhost/**", answer)
    page.goto("http://localhost/draw.html")
    page.wait_for_function("window.draw !== undefined")


def their_images(page, name, positions, target, side, slot="color_map"):
    """An RGBA image of a file from each position."""
    view = {
        "positions": np.asarray(positions).tolist(),
        "target": list(target),
        "degrees": DEGREES,
        "side": side,
    }
    urls = page.evaluate("(view) => draw(view)", {"url": f"/{name}", "slot": SLOTS[slot], **view})
    return np.stack([Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls])


def unlit(material, slot):
    """A material that shows one of its maps as its base colour. What is blended becomes opaque."""
    if slot == "color_map":
        return material.changed(unlit=True, alpha_mode="mask" if material.alpha_mode == "mask" else "opaque")
    color = tuple(to_srgb(np.array(material.emission_color))) if slot == "emission_map" else (1, 1, 1)
    shown = Material(color=color, unlit=True, double_sided=material.double_sided)
    return shown.with_color_map(getattr(material, slot))


def our_images(surfaces, positions, target, side):
    """An RGBA image of surfaces from each position, with y up. Its alpha is the mask."""
    scene = Scene(
        entities=(Entity(id=1, name="thing", role="object", category="thing"),),
        links=(Link(id=1, name="thing", entity="thing"),),
        shapes=tuple(Shape(link="thing", kind="mesh", mesh=mesh, material=look) for mesh, look in surfaces),
    )
    renderer = make_renderer("cpu", scene)
    images = []
    for position in positions:
        camera = Camera.with_fov(
            "eye", look_at(position, target, (0, 1, 0)), math.radians(DEGREES), (side, side)
        )
        frame = renderer.render(scene.link_poses(), camera)
        images.append(np.dstack([frame.rgb(), 255 * (frame.depth() > 0)]).astype(np.uint8))
    return np.stack(images)


def compare(ours, theirs):
    """The share of the pixels in either silhouette that are in both, and the colours' differences inside."""
    first = ours[..., 3] > 0
    second = theirs[..., 3] > 0
    inside = binary_erosion(first & second, np.ones((1, 3, 3)))
    differences = np.abs(ours[inside].astype(int) - theirs[inside])[:, :3].max(1)
    return (first & second).sum() / max((first | second).sum(), 1), differences
