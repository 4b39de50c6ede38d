"""LeRobot and DROID exports, read back without simstrata."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from plain_lerobot import Plain, assert_exact_stats, stored_images
from samples import BASE_YAW, ELL, ODD_PROMPT, TILT, Tilted, capture, code, read_barcode
from scipy.spatial.transform import Rotation
from toys import fingerprints

import simstrata
from simstrata.runs.attempt import build_world
from simstrata.world.rooms import TABLE_HEIGHT

VERSIONS = pytest.mark.parametrize("format", ["lerobot-v2.1", "lerobot-v3"])
FRONT = "observation.images.front"
WRIST = "observation.images.wrist"


def export(path, format, out, **options):
    return simstrata.export(path, format, out, **{"workers": 0} | options)


@VERSIONS
def test_default_features_and_untouched_videos(arm_runs, tmp_path, format):
    result = export(arm_runs, format, tmp_path / "d")
    dataset = Plain(tmp_path / "d")
    assert not result.notices and result.n_frames == len(dataset.rows) == dataset.info["total_frames"]
    assert dataset.prompts == ["Pick up the red cube.", ODD_PROMPT]
    assert (dataset.info["fps"], dataset.info["robot_type"], dataset.info["splits"]) == (
        30,
        "panda",
        {"train": "0:3"},
    )
    assert dataset.column("index").tolist() == list(range(result.n_frames))
    for number, ep in enumerate(simstrata.open_dataset(arm_runs)):
        state = ep.state.astype(np.float32)
        commands = ep.actions.astype(np.float32)
        action = dataset.column("action", number)
        assert dataset.prompt(number) == ep.meta["prompt"]
        assert np.array_equal(dataset.column("observation.state", number), state)
        assert np.array_equal(dataset.column("action_commanded", number), commands)
        assert np.array_equal(action[:-1, :7], state[1:, :7]) and np.array_equal(
            action[-1, :7], state[-1, :7]
        )
        assert np.array_equal(action[:, 7], commands[:, 7])
        for key, camera in ((FRONT, "front"), (WRIST, "wrist")):
            assert np.array_equal(dataset.images(key, number), stored_images(ep, camera))
    assert_exact_stats(dataset)
    assert simstrata.validate(tmp_path / "d").ok


def test_image_statistics_are_those_of_the_pixels(arm_runs, tmp_path):
    export(arm_runs, "lerobot", tmp_path / "d")
    dataset = Plain(tmp_path / "d")
    pixels = np.concatenate([dataset.images(WRIST, i)[::3] for i in range(3)]).reshape(-1, 3) / 255
    stats = {name: np.array(value) for name, value in dataset.stats()[WRIST].items()}
    assert stats["mean"].shape == (3, 1, 1) and stats["count"] == len(dataset.rows)
    for name, true in {"mean": pixels.mean(0), "std": pixels.std(0), "q50": np.median(pixels, 0)}.items():
        np.testing.assert_allclose(stats[name].ravel(), true, atol=0.015)


def test_the_card_keeps_prompts_as_text_and_what_the_user_adds(arm_runs, tmp_path):
    export(arm_runs / "pick_cube", "lerobot", card := tmp_path / "d")
    card /= "README.md"
    card.write_text(card.read_text() + "\nMy own words.\n")
    export(arm_runs, "lerobot", tmp_path / "d", append=True)
    text = card.read_text(encoding="utf-8")
    assert "LeRobot" in yaml.safe_load(text.split("---\n")[1])["tags"]
    assert r'- Hebe den Würfel \<b\>auf\</b\> \| "jetzt" 立方体' in text
    assert "| panda | 3 |" in text and text.endswith("My own words.\n")


def test_openpi_keys_layers_masks_depth_and_channels(arm_runs, tmp_path):
    options = {
        "layers": "composite,robot_only",
        "masks": ["robot", ELL],
        "depth": True,
        "channels": "subtask",
    }
    export(arm_runs / "tilted", "lerobot", tmp_path / "d", keys="openpi", fps=3, **options)
    dataset = Plain(tmp_path / "d")
    ep = simstrata.open_dataset(arm_runs / "tilted")[0]
    named = {"state", "actions", "actions_commanded", "image", "wrist_image", "image_wrist_robot_only"}
    assert named <= dataset.info["features"].keys()
    rows = range(0, len(ep), 10)
    assert dataset.column("subtask").tolist() == ep.channels["subtask"][::10].tolist()
    depth = np.array([ep.depth("wrist", row) for row in rows])
    assert np.abs(dataset.images("depth_wrist", 0) - 1000 * depth).max() <= 0.501
    np.testing.assert_allclose(
        np.ravel(dataset.stats()["depth_wrist"]["mean"]), 1000 * depth.mean(), rtol=0.05
    )
    for entity in ("robot", ELL):
        for kind in ("visible", "amodal"):
            masks = np.array([ep.mask("front", row, entity, kind == "amodal") for row in rows])
            assert masks.any()
            assert np.array_equal(dataset.images(f"mask_front_{entity}_{kind}", 0)[..., 0], 255 * masks)
    layer = stored_images(ep, "front", "robot_only")[::10]
    assert np.abs(dataset.images("image_front_robot_only", 0) - layer.astype(int)).mean() < 1.5


def test_cameras_with_different_strides_share_their_common_rows(panda_run, tmp_path):
    result = export(panda_run, "lerobot", tmp_path / "d")
    dataset = Plain(tmp_path / "d")
    ep = simstrata.open_dataset(panda_run)[0]
    assert dataset.info["fps"] == 10
    assert [notice for notice in result.notices if "again" in notice] == [
        "Camera 'front' was encoded again, at 128x96 and 10 fps."
    ]
    assert np.array_equal(dataset.images(WRIST, 0), stored_images(ep, "wrist"))
    errors = np.abs(dataset.images(FRONT, 0)[10].astype(int) - stored_images(ep, "front")).mean((1, 2, 3))
    assert errors.argmin() == 30
    state = dataset.column("observation.state")
    assert np.array_equal(state, ep.state[::3].astype(np.float32))
    assert np.array_equal(dataset.column("action")[:-1, :7], state[1:, :7])
    assert np.array_equal(
        dataset.column("action_commanded")[:-1], ep.actions[2::3][: len(state) - 1].astype("f4")
    )


def test_a_new_shape_is_cut_from_the_middle_and_labels_follow(drop_run, tmp_path):
    ep = simstrata.open_dataset(drop_run)[0]
    export(ep.path, "lerobot", tmp_path / "d", cameras="front", resolution="64x64", masks="box")
    dataset = Plain(tmp_path / "d")
    assert np.abs(dataset.images(FRONT, 0) - stored_images(ep, "front")[:, :, 16:80].astype(int)).mean() < 2.5
    mask = dataset.images("observation.masks.front_box_visible", 0)[-1, ..., 0]
    assert mask.any() and np.array_equal(mask > 0, ep.mask("front", -1, "box")[:, 16:80])
    assert "observation.state" not in dataset.info["features"]  # It has no robot.


def test_a_rate_that_does_not_divide_takes_the_nearest_rows(real_runs, tmp_path):
    result = export(real_runs / "mug", "lerobot", tmp_path / "d", fps=4)
    dataset = Plain(tmp_path / "d")
    rows = [0, 4, 8, 11, 15, 19]
    assert "nearest row, up to 33 ms" in result.notices[0]
    assert [read_barcode(p) for p in dataset.images(WRIST, 0)] == [code(0, row, 1) for row in rows]
    joints = capture(0, 23)["observation/joint_position"]
    np.testing.assert_allclose(dataset.column("observation.state", 0)[:, :7], joints[rows], atol=1e-6)


def test_eef_against_mujocos_own_kinematics(arm_runs, tmp_path):
    import mujoco

    export(arm_runs / "tilted", "lerobot", tmp_path / "d", controller="eef")
    dataset = Plain(tmp_path / "d")
    ep = simstrata.open_dataset(arm_runs / "tilted")[0]
    model = build_world(Tilted(), 0, ep.meta["attempt"]).compile().model
    data = mujoco.MjData(model)
    base = Rotation.from_euler("z", BASE_YAW)

    def tool(joints):
        data.qpos[[model.joint(f"panda/joint{i + 1}").qposadr[0] for i in range(7)]] = joints[:7]
        mujoco.mj_kinematics(model, data)
        hand = data.body("panda/hand")
        turn = Rotation.from_matrix(hand.xmat.reshape(3, 3))
        return base.inv().apply(
            hand.xpos + turn.apply([0, 0, 0.1034]) - (0, 0, TABLE_HEIGHT)
        ), base.inv() * turn

    state, action, commanded = map(dataset.column, ("observation.state", "action", "action_commanded"))
    assert state.shape[1] == 8 and action.shape[1] == 7
    assert np.abs(np.diff(state[:, 3:6], axis=0)).max() < 0.2  # Pointing down, it is turned by π all along.
    for t in range(len(ep) - 1):
        for step, joints in (
            (np.zeros(7), ep.state[t]),
            (action[t], ep.state[t + 1]),
            (commanded[t], ep.actions[t]),
        ):
            position, turn = tool(joints)
            np.testing.assert_allclose(state[t, :3] + step[:3], position, atol=1e-6)
            reached = Rotation.from_rotvec(step[3:6]) * Rotation.from_rotvec(state[t, 3:6])
            assert (reached * turn.inv()).magnitude() < 1e-5
    assert np.abs(commanded - action)[:, :3].max() > 1e-4
    np.testing.assert_allclose(state[:, 6:].sum(1), ep.state[:, 7], atol=1e-7)
    np.testing.assert_allclose(action[:, 6], ep.actions[:, 7] / 0.04 - 1, atol=1e-6)


def test_quaternion_order_from_a_capture_to_eef(real_runs, tmp_path):
    export(real_runs / "mug", "lerobot", tmp_path / "d", controller="eef")
    dataset = Plain(tmp_path / "d")
    np.testing.assert_allclose(
        Rotation.from_rotvec(dataset.column("observation.state")[0, 3:6]).as_matrix(), TILT, atol=1e-6
    )
    np.testing.assert_allclose(dataset.column("action", 0)[:-1, 3:6], [[0, 0, 0.02]] * 22, atol=1e-6)


def test_droid_from_captures(real_runs, tmp_path):
    result = export(real_runs / "mug", "droid", tmp_path / "d")
    dataset = Plain(tmp_path / "d")
    source = {key.removeprefix("observation/"): values for key, values in capture(2, 31).items()}
    assert (dataset.info["codebase_version"], dataset.info["fps"], dataset.info["robot_type"]) == (
        "v2.1",
        15,
        "panda",
    )
    np.testing.assert_allclose(dataset.column("actions", 2)[:, 7], source["gripper_position"][1:], atol=1e-6)
    for key in ("joint_position", "gripper_position"):
        np.testing.assert_allclose(dataset.column(key, 2), source[key][:-1], atol=1e-6)
    for camera, key in enumerate(("exterior_image_1_left", "wrist_image_left")):
        images = dataset.images(key, 2)
        assert images.shape == (30, 180, 320, 3)
        assert [read_barcode(image) for image in images] == [code(2, row, camera) for row in range(30)]
    assert not dataset.images("exterior_image_2_left", 2).any() and "is black" in result.notices[0]


@VERSIONS
def test_appending_never_duplicates_and_equals_one_export(real_runs, tmp_path, format):
    grown = tmp_path / "grown"
    whole = tmp_path / "whole"
    export(real_runs / "mug", format, grown, append=True)
    (grown / "notes.txt").write_text("mine")
    shutil.copytree(real_runs, tmp_path / "moved")
    shutil.copytree(real_runs / "towel", tmp_path / "moved/towel again")
    result = export(tmp_path / "moved", format, grown, append=True)
    assert (result.n_episodes, result.n_skipped) == (2, 5)
    before = fingerprints(grown, "**/*")
    assert export(real_runs, format, grown, append=True).n_episodes == 0
    assert fingerprints(grown, "**/*") == before and "notes.txt" in before
    export(real_runs, format, whole)
    assert simstrata.diff(grown, whole).differences == []
    assert_exact_stats(dataset := Plain(grown))
    assert (
        read_barcode(dataset.images(FRONT, 3)[-1]) == code(3, 16) and dataset.prompt(3) == "Move the towel."
    )


def test_an_episode_rendered_again_at_another_size_is_the_same_episode(drop_run, tmp_path):
    export(drop_run, "lerobot", tmp_path / "d")
    simstrata.rerender(drop_run, tmp_path / "again", resolution="192x128", layers="rgb", workers=0)
    assert export(tmp_path / "again", "lerobot", tmp_path / "d", append=True).n_skipped == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "lerobot-v2.1"}, "is a LeRobot v3.0 dataset"),
        ({"fps": 5}, "has 15 fps, and the new episodes 5"),
        ({"controller": "eef"}, r"action is float32 \[8\] and float32 \[7\]"),
        ({"cameras": "front"}, "observation.images.wrist is only in the first"),
        ({"resolution": "32x32"}, r"video \[48, 64, 3\] and video \[32, 32, 3\]"),
    ],
)
def test_appending_what_does_not_fit_changes_nothing(real_runs, tmp_path, options, message):
    export(real_runs / "mug", "lerobot", tmp_path / "d")
    before = fingerprints(tmp_path, "**/*")
    with pytest.raises(simstrata.InputError, match=message):
        export(real_runs / "towel", out=tmp_path / "d", **{"format": "lerobot", "append": True} | options)
    assert fingerprints(tmp_path, "**/*") == before


def test_an_append_that_adds_nothing_is_checked_too(real_runs, tmp_path):
    export(real_runs, "lerobot", tmp_path / "d")
    with pytest.raises(simstrata.InputError, match=r"action is float32 \[8\] and float32 \[7\]"):
        export(real_runs, "lerobot", tmp_path / "d", append=True, controller="eef")


def test_more_cameras_make_no_new_episode_but_a_moved_one_does(arm_runs, tmp_path):
    source = arm_runs / "tilted"
    small = {"resolution": "32x18", "layers": "rgb", "stride": 2, "workers": 0}
    simstrata.rerender(source, tmp_path / "more", cameras="front,wrist,side", **small)
    export(tmp_path / "more", "droid", tmp_path / "d", cameras="front,wrist", workers=0)
    assert export(tmp_path / "more", "droid", tmp_path / "d", append=True, workers=0).n_episodes == 0
    simstrata.rerender(source, tmp_path / "moved", camera={"front": {"fov_degrees": 60}}, **small)
    assert export(tmp_path / "moved", "droid", tmp_path / "d", append=True, workers=0).n_episodes == 1


def test_a_gap_in_a_run_is_noticed(drop_copy, tmp_path):
    shutil.rmtree(drop_copy / "episode_000001")
    assert any("episode_000001" in text for text in export(drop_copy, "lerobot", tmp_path / "d").notices)
    assert not export(drop_copy / "episode_000002", "lerobot", tmp_path / "one").notices


def test_v3_prompts_are_the_pandas_index(real_runs, tmp_path):
    export(real_runs, "lerobot", tmp_path / "d")
    assert json.loads(pq.read_schema(tmp_path / "d/meta/tasks.parquet").metadata[b"pandas"])[
        "index_columns"
    ] == ["task"]


def test_state_only_episodes(tmp_path):
    simstrata.collect("pick_cube", 1, tmp_path / "runs", render=False, workers=0)
    assert "state only" in export(tmp_path / "runs", "lerobot", tmp_path / "d").notices[0]
    assert Plain(tmp_path / "d").info["video_path"] is None and simstrata.validate(tmp_path / "d").ok


@pytest.mark.slow
def test_two_arms_side_by_side(two_arm_run, tmp_path):
    export(two_arm_run, "lerobot", tmp_path / "d", keys="openpi")
    dataset = Plain(tmp_path / "d")
    ep = simstrata.open_dataset(two_arm_run)[0]
    names = dataset.info["features"]["actions"]["names"]
    assert (names[0], names[7], names[8], len(names)) == (
        "left_panda/joint1",
        "left_panda/gripper",
        "right_panda/joint1",
        16,
    )
    right = ep.robot("right_panda").state[::2].astype(np.float32)
    assert np.array_equal(dataset.column("state")[:, 8:], right)
    assert np.array_equal(dataset.column("actions")[:-1, 8:15], right[1:, :7])
    assert np.array_equal(
        dataset.images("image_right_panda_wrist", 0), stored_images(ep, "right_panda_wrist")
    )
    with pytest.raises(simstrata.InputError, match="DROID is for one arm"):
        export(two_arm_run, "droid", tmp_path / "droid", cameras="front,wrist")
