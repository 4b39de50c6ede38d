"""lerobot 0.3.3 and 0.7.1, and robomimic, judge what simstrata writes. `make test-all` installs them.

Each loader is started a few times for all datasets, since it takes ten seconds to start.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from loaders.asking import RELEASES, ask
from plain_lerobot import Plain, assert_exact_stats, stored_images
from samples import ELL, barcode, capture, code, read_barcode, write_captures

import simstrata

pytestmark = pytest.mark.slow

FRONT = "observation.images.front"
WRIST = "observation.images.wrist"
LENGTHS = {0: 23, 1: 10, 2: 31, 3: 17, 4: 1, 5: 12, 6: 21, 7: 9} | dict.fromkeys(range(8, 18), 901)
PROMPTS = dict.fromkeys((0, 1, 2, 6), "Move the mug.") | dict.fromkeys((3, 4), "Move the towel.")
BARCODED = {
    "export": range(5),
    "append": range(5),
    "theirs": [5, 6],
    "append to theirs": [5, 6, 0, 1, 2, 3, 4],
    "merge": [3, 4, 5, 6, 5, 6, 0, 1, 2],
    "merge, then append": [5, 6, 0, 1, 2, 3, 4],
    "they append to ours": [0, 1, 2, 7],
    "imported from them": [5, 6],
    "ten minutes": range(8, 18),
}
"""The episodes that each dataset should hold."""
OTHERS = ["simulated", "openpi", "droid", "two arms", "image files"]


def columns(episode):
    source = capture(episode, LENGTHS[episode], (16, 16))
    state = np.column_stack(
        [source["observation/joint_position"], 0.08 * (1 - source["observation/gripper_position"])]
    )
    state = state.astype(np.float32)
    action = np.concatenate([state[1:], state[-1:]])
    return {"observation.state": state, "action": action, "action_commanded": action}


def their_request(root, episodes, dtype="video", **more):
    names = [*(f"joint{i + 1}" for i in range(7)), "gripper"]
    features = {key: {"dtype": "float32", "shape": (8,), "names": names} for key in columns(5)}
    features |= {
        key: {"dtype": dtype, "shape": (48, 64, 3), "names": ["height", "width", "channels"]}
        for key in (FRONT, WRIST)
    }

    def rows(episode):
        frames = range(LENGTHS[episode])
        images = {
            key: np.array([barcode(code(episode, t, i)) for t in frames])
            for i, key in enumerate((FRONT, WRIST))
        }
        return PROMPTS.get(episode, "Wait."), columns(episode) | images

    return {"root": str(root), "fps": 15, "features": features, "episodes": list(map(rows, episodes)), **more}


@pytest.fixture(scope="module")
def judge():
    folder = os.environ.get("SIMSTRATA_TEST_LOADERS")
    if not folder:
        pytest.skip("SIMSTRATA_TEST_LOADERS is not set; `make test-all` installs the loaders and sets it")
    assert all(Path(folder, release, "bin/python").exists() for release in RELEASES), (
        f"{folder} has no loaders"
    )
    return partial(ask, Path(folder).absolute())


@pytest.fixture(scope="module")
def folder(judge, real_runs, tmp_path_factory):
    """With what lerobot wrote, and with ten minutes of imported captures."""
    folder = tmp_path_factory.mktemp("judged")
    for release, format in RELEASES.items():
        ours = simstrata.export(real_runs / "mug", format, folder / release / "they append to ours").path
        requests = [their_request(folder / release / "theirs", [5, 6]), their_request(ours, [7], resume=True)]
        requests.append(their_request(folder / release / "their images", [5, 6], "image"))
        judge(release, "write", requests)
    captures = write_captures(
        folder / "long", {episode: LENGTHS[episode] for episode in BARCODED["ten minutes"]}
    )
    simstrata.import_episodes(captures, folder / "runs", prompt="Wait.", workers=0)
    return folder


@pytest.fixture(scope="module", params=RELEASES)
def loaded(request, judge, folder, real_runs, arm_runs, two_arm_run):
    """What one release's loader makes of each dataset, by the dataset's name and then by decoder."""
    release = request.param
    is_v3 = request.param == "v3"
    root = folder / release
    format = RELEASES[release]
    theirs = [folder / r / "theirs" for r in RELEASES]

    def export(path, name, format=format, **options):
        return simstrata.export(path, format, root / name, workers=0, **options).path

    export(real_runs, "export")
    mug = export(real_runs / "mug", "mug")
    shutil.copytree(mug, root / "append")
    shutil.copytree(root / "theirs", root / "append to theirs")
    tiny = {"file_mb": 0.004} if is_v3 else {}
    towel = export(real_runs / "towel", "towel", "lerobot-v2.1" if is_v3 else "lerobot-v3")
    simstrata.merge([towel, *theirs, mug], root / "merge", format=format, **tiny)
    simstrata.merge([theirs[not is_v3], mug], root / "merge, then append", format=format)
    for name in ("append", "append to theirs", "merge, then append"):
        export(real_runs, name, append=True)
    export(simstrata.import_episodes(root / "theirs", root / "runs", workers=0).path, "imported from them")
    export(folder / "runs", "ten minutes")
    export(arm_runs, "simulated")
    options = {"layers": "all", "masks": [ELL], "depth": is_v3, "channels": "subtask", "controller": "eef"}
    export(arm_runs / "tilted", "openpi", keys="openpi", fps=10, **options)
    export(real_runs / "mug", "droid as v2.1", "droid")
    simstrata.merge([root / "droid as v2.1"], root / "droid", format=format) if is_v3 else export(
        real_runs / "mug", "droid", "droid"
    )
    export(two_arm_run, "two arms")
    simstrata.merge([folder / r / "their images" for r in RELEASES], root / "image files", format=format)
    answers = judge(release, "load", [str(root / name) for name in (*BARCODED, *OTHERS)])

    def get(name):
        for answer in answers[str(root / name)].values():
            assert not isinstance(answer, str), answer
        assert simstrata.validate(root / name).faults == []
        return answers[str(root / name)].values()

    get.root = root
    get.is_v3 = is_v3
    return get


def pixels(tensor):
    return np.rint(255 * tensor.transpose(1, 2, 0)).astype(int)


def assert_holds(answer, episodes):
    assert answer["frames"] == sum(LENGTHS[episode] for episode in episodes)
    start = 0
    for number, (episode, frames) in enumerate(zip(episodes, answer["episodes"], strict=True)):
        expected = columns(episode)
        assert max(frames) == LENGTHS[episode] - 1
        for row, frame in frames.items():
            assert frame["task"] == PROMPTS.get(episode, "Wait.")
            assert (frame["episode_index"], frame["frame_index"], frame["index"]) == (
                number,
                row,
                start + row,
            )
            for key, values in expected.items():
                assert np.array_equal(frame[key], values[row])
            for camera, key in enumerate((FRONT, WRIST)):
                assert read_barcode(pixels(frame[key])) == code(episode, row, camera)
        start += LENGTHS[episode]
    states = np.concatenate([columns(episode)["observation.state"] for episode in episodes]).astype(float)
    for name in ("mean", "std", "min", "max"):
        np.testing.assert_allclose(
            answer["stats"]["observation.state"][name], getattr(states, name)(0), atol=1e-3
        )


@pytest.mark.parametrize("name", BARCODED)
def test_prompts_states_actions_and_pixels(loaded, name):
    for answer in loaded(name):
        assert_holds(answer, BARCODED[name])


def test_offsets_were_tried_with_many_files_and_timestamps_with_one(loaded):
    merged = Plain(loaded.root / "merge")
    long = Plain(loaded.root / "ten minutes")
    assert_exact_stats(merged)
    assert len({merged.video(WRIST, number)[0] for number in range(9)}) > 4
    if loaded.is_v3:
        assert len(list(long.root.glob(f"videos/{WRIST}/*/*"))) == 1 and long.video(WRIST, 9)[1] > 540
        assert_exact_stats(Plain(loaded.root / "append to theirs"))


def test_images_that_lerobot_stored_as_images(loaded):
    for answer in loaded("image files"):
        assert_holds(answer, [5, 6, 5, 6])


@pytest.mark.parametrize("name", ["simulated", "two arms"])
def test_simulated_episodes(loaded, arm_runs, two_arm_run, name):
    episodes = simstrata.open_dataset(arm_runs if name == "simulated" else two_arm_run)
    for answer in loaded(name):
        for ep, frames in zip(episodes, answer["episodes"], strict=True):
            rows = ep.rows("front")
            joints = np.arange(ep.state.shape[1]) % 8 < 7
            videos = {camera: stored_images(ep, camera) for camera in ep.cameras}
            assert max(frames) == len(rows) - 1
            for index, frame in frames.items():
                after = min(rows[index] + rows.step, len(ep) - 1)
                command = ep.actions[max(after - 1, rows[index])]
                assert frame["task"] == ep.meta["prompt"]
                assert np.array_equal(frame["observation.state"], ep.state[rows[index]].astype("f4"))
                assert np.array_equal(
                    frame["action"], np.where(joints, ep.state[after], command).astype("f4")
                )
                assert np.array_equal(frame["action_commanded"], command.astype("f4"))
                for camera, video in videos.items():
                    assert np.abs(pixels(frame[f"observation.images.{camera}"]) - video[index]).max() <= 3


def test_openpi_keys_with_layers_masks_depth_and_text(loaded, arm_runs):
    ep = simstrata.open_dataset(arm_runs / "tilted")[0]
    for answer in loaded("openpi"):
        for index, frame in answer["episodes"][0].items():
            row = 3 * index
            assert (frame["state"].shape, frame["actions"].shape) == ((8,), (7,))
            assert (frame["task"], frame["subtask"]) == (ep.meta["prompt"], ep.channels["subtask"][row])
            assert np.abs(pixels(frame["wrist_image"]) - ep.rgb("wrist", row)).mean() < 4
            assert (
                np.abs(pixels(frame["image_front_robot_only"]) - ep.rgb("front", row, "robot_only")).mean()
                < 2
            )
            assert np.array_equal(
                frame[f"mask_front_{ELL}_amodal"][0], ep.mask("front", row, ELL, amodal=True)
            )
            if loaded.is_v3:
                assert np.abs(frame["depth_front"][0] - 1000 * ep.depth("front", row)).max() <= 0.501


def test_droid(loaded):
    source = capture(2, 31)
    for answer in loaded("droid"):
        for row, frame in answer["episodes"][2].items():
            travel = np.diff(source["observation/joint_position"], axis=0)[row]
            share = 1 - np.exp(-1 / 15 / 0.1)  # Of the way to its target that a joint goes in a step.
            action = [*travel / share / 0.2, source["observation/gripper_position"][row + 1]]
            np.testing.assert_allclose(frame["actions"], action, atol=1e-6)
            assert (
                frame["exterior_image_1_left"].shape == (3, 180, 320)
                and not frame["exterior_image_2_left"].any()
            )
            assert read_barcode(pixels(frame["wrist_image_left"])) == code(2, row, 1)


def test_robomimics_own_dataset_class(judge, real_runs, tmp_path):
    simstrata.export(real_runs, "robomimic", tmp_path / "d.hdf5", controller="eef", workers=0)
    answer = judge("v2.1", "robomimic", str(tmp_path / "d.hdf5"))
    assert (answer["valid"]["demos"], answer["valid"]["frames"], answer["train"]["frames"]) == (
        ["demo_2"],
        31,
        51,
    )
    assert answer["prompt_1_train"]["demos"] == ["demo_3", "demo_4"]
    sample = answer["valid"]["sample"]
    positions = capture(2, 31)["observation/cartesian_position"][:, :3]
    np.testing.assert_allclose(sample["obs"]["robot0_eef_pos"], positions[5:7], atol=1e-6)
    np.testing.assert_allclose(sample["actions"][:, :3] * 0.05, np.diff(positions, axis=0)[5:7], atol=1e-6)
    for key, rows in (("obs", (5, 6)), ("next_obs", (6, 7))):
        assert list(map(read_barcode, sample[key]["wrist_image"])) == [code(2, row, 1) for row in rows]


def test_the_dataloader_example(examples, torch_environment, arm_runs):
    command = [sys.executable, examples / "torch_loader.py", arm_runs]
    ran = subprocess.run(command, env=torch_environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for line in (
        "rgb (16, 3, 96, 128) torch.uint8",
        "object_amodal (16, 96, 128) torch.bool",
        "actions (16, 8, 8)",
    ):
        assert line in ran.stdout


def test_a_familys_sweep(judge, tmp_path):
    options = {"family": "jar_transport", "limit_tasks": 2, "stride": 30, "workers": 0}
    assert [run.status for run in simstrata.sweep(out=tmp_path / "runs", **options)] == ["done"] * 2
    root = str(simstrata.export(tmp_path / "runs", "lerobot", tmp_path / "set", workers=0).path)
    for answer in judge("v3", "load", [root])[root].values():
        for ep, frames in zip(simstrata.open_dataset(tmp_path / "runs"), answer["episodes"], strict=True):
            assert frames[0]["task"] == "Close the jar, then carry it to the green goal."
            assert np.array_equal(frames[0]["observation.state"], ep.state[0].astype("f4"))
            for camera in ("opposite", "left", "right", "left_shoulder", "wrist"):
                assert (
                    np.abs(pixels(frames[0][f"observation.images.{camera}"]) - ep.rgb(camera, 0)).mean() < 3
                )
