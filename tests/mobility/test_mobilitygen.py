"""MobilityGen's folders, read and written here as its own description has them."""

import hashlib
import json
import math
import os

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import simstrata

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(carter_run, tmp_path_factory):
    pytest.importorskip("pxr")
    return (
        simstrata.export(carter_run, "mobilitygen", tmp_path_factory.mktemp("out"), workers=0).path
        / "episode_000000"
    )


def recording(folder, suffix="npy", robot="CarterRobot", joints=7, **more):
    """A robot that goes along x at 1 m/s towards a wall at x = 4, as MobilityGen 0.1 wrote it."""
    (folder / "state/common").mkdir(parents=True)
    (folder / "occupancy_map").mkdir()
    (folder / "config.json").write_text(
        json.dumps({"scenario_type": "S", "robot_type": robot, "scene_usd": "a.usd"})
    )
    Image.fromarray(np.tile(np.where(np.arange(100) < 80, 255, 0).astype(np.uint8), (80, 1))).save(
        folder / "occupancy_map/map.png"
    )
    keys = "resolution: 0.05\norigin: [0, -2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196"
    (folder / "occupancy_map/map.yaml").write_text(f"image: map.png\n{keys}")
    for step in range(40, 240, 10):
        state = {
            "robot.action": np.array([1.0, 0.0]),
            "robot.position": np.array([step * 0.005, 0, 0.1], dtype=np.float32),
            "robot.orientation": np.array([1.0, 0, 0, 0]),
            "robot.joint_positions": np.arange(joints) / 100,
            "robot.front_camera.left.position": np.array([step * 0.005 + 0.3, 0.075, 0.5]),
            "robot.front_camera.left.orientation": np.array([0.5, 0.5, -0.5, -0.5]),
        }
        if suffix == "npy":
            np.save(folder / f"state/common/{step:08d}", state | {"robot.linear_velocity": None} | more)
        else:
            np.savez(folder / f"state/common/{step:08d}", **state, **{"a.segmentation_info": {"1": "wall"}})
    return folder


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_an_imported_recording_can_be_rendered(cli, tmp_path, suffix):
    before = fingerprint(recording(tmp_path / "recordings/monday", suffix))
    ran = cli("import", "recordings", "--workers", 0)
    assert ran.code == 0 and "walls were raised" in ran.err and fingerprint(tmp_path / "recordings") == before
    assert (
        cli(
            "render",
            "data",
            "--cameras",
            "front_left,chase",
            "--resolution",
            "64x40",
            "--stride",
            10,
            "--workers",
            0,
        ).code
        == 0
    )
    episode = simstrata.open_dataset(tmp_path / "data")[0]
    assert (len(episode), episode.meta["fps"]) == (20, 20) and episode.time[10] == pytest.approx(0.5)
    assert episode.depth("front_left", 10)[15, 32] == pytest.approx(4 - 0.7 - 0.3, abs=1e-4)
    assert (
        episode.joint_positions[10] == pytest.approx([0.5 / 0.14] * 2)
        and episode.mask("chase", 0, "carter").any()
    )
    assert episode.velocity("carter")[:, 0] == pytest.approx(1, abs=1e-4)
    assert episode.channels["robot.joint_positions"].shape == (20, 7)
    assert cli("validate", "data").code == 0 and "already" in cli("import", "recordings", "--workers", 0).out


def test_a_pickle_that_would_run_something_is_refused(cli, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    ran = cli("import", recording(tmp_path / "bad", trap=Trap()), "--workers", 0)
    assert (
        ran.code == 2
        and "00000040.npy" in ran.err
        and "mkdir" in ran.err
        and not (tmp_path / "sprung").exists()
    )
    assert "--robot" in cli("import", recording(tmp_path / "other", robot="Mine")).err


def test_spots_joints_come_breadth_first_and_need_no_policy(tmp_path):
    run = simstrata.import_episodes(
        recording(tmp_path / "a", robot="SpotRobot", joints=12), tmp_path / "b", workers=0
    )
    episode = simstrata.open_dataset(run.path)[0]
    angles = dict(zip(episode.joint_names, episode.joint_positions[0], strict=True))
    assert [angles[f"spot/{name}"] for name in ("fl_hx", "fr_hx", "hl_hx", "fl_hy", "hr_kn")] == [
        0,
        0.01,
        0.02,
        0.04,
        0.11,
    ]


def test_an_export_decodes_by_the_formats_own_rules(carter, exported):
    config = json.loads((exported / "config.json").read_text())
    assert (config["robot_type"], config["scenario_type"]) == (
        "CarterMultiSensorRobot",
        "RandomPathFollowingScenario",
    )
    assert (exported / config["scene_usd_rel_path"]).is_file() and any((exported / "assets").glob("*.png"))
    steps = [f"{200 * second:08d}" for second in range(len(carter.rows("front_left")))]
    for folder in [exported / "state/common", *(f for f in exported.glob("state/*/*") if f.is_dir())]:
        assert sorted(file.stem for file in folder.iterdir()) == steps
    state, name = dict(np.load(exported / "state/common/00000400.npz")), "sensor_rig.front_left"
    assert np.append(state["robot.position"], state["robot.orientation"]) == pytest.approx(
        carter.pose("carter")[60]
    )
    assert state["robot.action"] == pytest.approx(carter.actions[60]) and state["target_path"].shape[1] == 2

    def picture(kind, key, suffix):
        path = exported / f"state/{kind}/{name}.{key}/00000400.{suffix}"
        return np.load(path) if suffix == "npy" else np.array(Image.open(path))

    ranges = 65535 / (picture("depth", "depth_image_m", "png") + 1e-6) - 1
    (down, across), focal = np.indices(ranges.shape), 50 / math.tan(math.radians(33))
    rays = np.dstack([across - 79.5, 49.5 - down, np.full(down.shape, -focal)]).reshape(-1, 3)
    turn = Rotation.from_quat(state[f"{name}.orientation"], scalar_first=True)
    points = (
        state[f"{name}.position"]
        + turn.apply(rays) * (ranges.ravel() / np.linalg.norm(rays, axis=1))[:, None]
    )
    names = json.loads((exported / "simstrata.json").read_text())
    floor = picture("segmentation", "segmentation_image", "png") == names["classes"].index("floor")
    ids = picture("instance_id_segmentation", "instance_id_segmentation_image", "npy")
    assert floor.mean() > 0.2 and np.abs(points[floor.ravel(), 2]).max() < 1e-3
    assert ids.dtype == np.uint32 and (floor == (ids == names["instances"].index("floor"))).all()
    assert np.abs(picture("normals", "normals_image", "npy")[floor] - (0, 0, 1, 1)).max() < 1e-3
    assert np.abs(picture("rgb", "rgb_image", "jpg") - carter.rgb("front_left", 60).astype(int)).mean() < 3
    assert set(np.unique(Image.open(exported / "occupancy_map/map.png"))) == {0, 255}


def test_an_export_comes_back_with_the_same_pictures(carter, exported, tmp_path):
    run = simstrata.import_episodes(exported, tmp_path, workers=0).path
    simstrata.rerender(run, cameras="front_left", workers=0)
    back = simstrata.open_dataset(run)[0]
    assert back.joint_positions == pytest.approx(carter.joint_positions[::30]) and back.meta["fps"] == 1
    assert (np.abs(back.depth("front_left", 2) - carter.depth("front_left", 60)) < 1e-3).mean() > 0.998
    classes = [np.array(e.classes)[e.semantics("front_left", t)] for e, t in ((back, 2), (carter, 60))]
    assert (classes[0] == classes[1]).mean() > 0.998
    assert np.abs(back.rgb("front_left", 2) - carter.rgb("front_left", 60).astype(int)).mean() < 4


def test_other_episodes_are_refused(drop_run, tmp_path):
    pytest.importorskip("pxr")
    with pytest.raises(simstrata.InputError, match="one mobile robot"):
        simstrata.export(drop_run, "mobilitygen", tmp_path / "out")


def test_lerobot_takes_a_drive(carter, carter_run, tmp_path):
    out = simstrata.export(carter_run, "lerobot", tmp_path / "out", workers=0).path
    info, rows = (
        json.loads((out / "meta/info.json").read_text()),
        pq.read_table(out / "data/chunk-000/file-000.parquet"),
    )
    assert info["robot_type"] == "carter" and info["features"]["action"]["names"] == [
        "linear_velocity",
        "angular_velocity",
    ]
    assert np.array(rows["action"].to_pylist()) == pytest.approx(carter.actions[::30], abs=1e-6)
    assert simstrata.validate(out).faults == []


def test_imported_recordings_get_noise_of_their_own(cli, tmp_path):
    for name in ("monday", "tuesday"):
        recording(tmp_path / "recordings" / name, **{"robot.action": np.array([len(name), 0.0])})
    assert cli("import", "recordings", "--workers", 0).code == 0
    small = ("--cameras", "front_left", "--resolution", "64x40", "--stride", 10, "--workers", 0)
    assert cli("render", "data", *small, "--set", "effects.depth_noise=0.01").code == 0
    first, second = simstrata.open_dataset(tmp_path / "data")
    assert np.array_equal(first.depth("front_left", 0), second.depth("front_left", 0))
    assert not np.array_equal(first.noisy_depth("front_left", 0), second.noisy_depth("front_left", 0))
