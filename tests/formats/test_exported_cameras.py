"""What a format cannot hold of a camera or a light is named, and the rest is honoured."""

import json
from typing import ClassVar

import mujoco
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from toys import Drop, collect_drops

import simstrata
from simstrata.geometry.poses import look_at
from simstrata.scene import Camera

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

EFFECTS = {"distortion": [-0.2, 0.05, 0.01], "exposure": 1.5, "shutter": 0.02, "depth_noise": 0.01}


class Skewed(Drop):
    name: ClassVar[str] = "skewed"

    def build(self, rng):
        world = super().build(rng)
        camera = Camera.with_fov("askew", look_at((0.1, -0.9, 0.8), (0.1, 0, 0.4)), 0.8, (96, 64))
        world.add_camera(camera.changed(skew=12.0))
        directional = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        world.spec.worldbody.add_light(type=directional, dir=(1, 1, -3), bulbradius=0.05)
        world.spec.worldbody.add_light(pos=(0, 0, 2), cutoff=30, exponent=7)
        return world


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`askew` has skew, `wrist` every effect, and `front` only noisy depth."""
    camera = {"wrist": {"effects": EFFECTS}, "front": {"effects": {"depth_noise": 0.01}}}
    out = tmp_path_factory.mktemp("skewed")
    return collect_drops(out, 1, Skewed(), cameras="askew,front,wrist", camera=camera, stride=10).path


@pytest.mark.parametrize(
    ("format", "camera", "lacks"),
    [("usd", "askew", "skew"), ("bop", "askew", "skew"), ("bop", "wrist", "lens distortion")],
)
def test_what_has_no_place_is_refused(run, tmp_path, format, camera, lacks):
    if format == "usd":
        pytest.importorskip("pxr")
    with pytest.raises(simstrata.InputError, match=f"Camera '{camera}' .* has (a )?{lacks}"):
        simstrata.export(run, format, tmp_path / "d", cameras=camera, workers=0)
    assert not (tmp_path / "d").exists()


def test_bop_has_the_depth_that_the_sensor_measured(run, tmp_path):
    simstrata.export(run, "bop", tmp_path / "d", cameras="front", workers=0)
    episode = simstrata.open_dataset(run)[0]
    scene = tmp_path / "d/train_pbr/000000"
    step = json.loads((scene / "scene_camera.json").read_text())["10"]["depth_scale"] / 1000
    depth = np.asarray(Image.open(scene / "depth/000010.png")) * step
    np.testing.assert_allclose(depth, episode.noisy_depth("front", 10), atol=step)
    assert np.abs(depth - episode.depth("front", 10)).max() > 0.01


def test_cocos_masks_follow_any_lens(run, tmp_path):
    simstrata.export(run, "coco", tmp_path / "d", workers=0)
    episode = simstrata.open_dataset(run)[0]
    coco = COCO(tmp_path / "d/annotations.json")
    cameras = set()
    for annotation in coco.anns.values():
        image = coco.imgs[annotation["image_id"]]
        cameras.add(image["camera"])
        assert np.array_equal(
            coco.annToMask(annotation), episode.mask(image["camera"], image["frame"], "box")
        )
    assert cameras == {"askew", "front", "wrist"}


@pytest.mark.slow
def test_a_stages_cameras_and_lights_keep_what_usd_can_hold(run, tmp_path):
    usd = pytest.importorskip("pxr.Usd")
    task = f"{__file__}:Skewed"
    result = simstrata.export(run, "usd", tmp_path / "d", cameras="wrist", task=task)
    for lost in ("depth_noise", "follows the camera", "fade with distance"):
        assert any(lost in notice for notice in result.notices)
    stage = usd.Stage.Open(str(tmp_path / "d/episode_000000/scene.usda"))
    (camera,) = (prim for prim in stage.Traverse() if prim.GetTypeName() == "Camera")
    values = {attribute.GetName(): attribute.Get() for attribute in camera.GetAuthoredAttributes()}
    assert values["exposure"] == 1.5
    assert (values["shutter:open"], values["shutter:close"]) == pytest.approx((-0.3, 0.3))
    assert values["omni:lensdistortion:model"] == "opencvPinhole"
    lens = [values[f"omni:lensdistortion:opencvPinhole:{name}"] for name in ("k1", "k2", "p1", "p2", "fx")]
    assert lens == pytest.approx([-0.2, 0.05, 0.01, 0, 32 / np.tan(0.5)])
    *_, sun, spot = stage.GetPrimAtPath("/World/Lights").GetChildren()
    assert sun.GetAttribute("inputs:angle").Get() == pytest.approx(np.degrees(0.1))
    assert spot.GetAttribute("inputs:shaping:cone:angle").Get() == pytest.approx(30)
    assert spot.GetAttribute("inputs:shaping:focus").Get() == 7
