"""Each test does real damage. Where checksums would give it away first, they are made to match."""

import hashlib
import json
import os
import shutil

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from toys import collect_drops, fingerprints

import simstrata


@pytest.fixture
def episode(drop_copy):
    return drop_copy / "episode_000001"


def reseal(episode):
    meta = json.loads((episode / "meta.json").read_text())
    for name in meta["files"]:
        data = (episode / name).read_bytes()
        meta["files"][name] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    (episode / "meta.json").write_text(json.dumps(meta))


def faults(path, quick=False):
    return "\n".join(fault.message for fault in simstrata.validate(path, quick).faults)


def test_sound_data_has_no_faults_and_is_left_alone(drop_run, panda_run, tmp_path):
    before = fingerprints(drop_run, "**/*")
    collect_drops(tmp_path, 1, name="state", render=False, keep_failures=True, seed=1)
    collect_drops(tmp_path, 1, name="colour", layers="rgb", cameras="front,wrist", stride=2)
    collect_drops(tmp_path, 1, name="labels", layers="depth,normals")
    collect_drops(tmp_path, 1, name="ids", layers="ids")
    for path, count in ((drop_run, 3), (panda_run, 1), (tmp_path, 4), (drop_run / "episode_000002", 1)):
        result = simstrata.validate(path)
        assert (result.n_episodes, result.faults) == (count, [])
    assert fingerprints(drop_run, "**/*") == before


FILES = [
    "scene.json",
    "trajectory.h5",
    "contact/contacts.parquet",
    "labels/front.h5",
    "video/composite_front.mp4",
]


@pytest.mark.parametrize("name", FILES)
def test_files_that_are_altered_cut_short_unreadable_or_missing(episode, name):
    path = episode / name
    data = bytearray((episode / name).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert f"{path} has changed" in faults(episode.parent, quick=True)
    os.truncate(path, len(data) // 2)
    assert f"{path} is truncated" in faults(episode, quick=True)
    reseal(episode)
    assert f"{path} is damaged" in faults(episode, quick=True)
    path.unlink()
    assert f"{path} is missing" in faults(episode, quick=True)


def test_a_damaged_meta_does_not_hide_the_other_episodes(episode):
    os.truncate(episode / "meta.json", 100)
    (episode.parent / "episode_000002/meta.json").unlink()
    result = simstrata.validate(episode.parent)
    assert result.n_episodes == 3
    assert [fault.path.name for fault in result.faults] == ["episode_000001", "episode_000002"]


@pytest.mark.parametrize("number", [0, 2])
def test_a_missing_episode(drop_copy, number):
    shutil.rmtree(drop_copy / f"episode_00000{number}")
    assert f"first missing is episode_00000{number}" in faults(drop_copy, quick=True)


def test_damaged_and_missing_assets(episode):
    (texture,) = (episode.parent / "assets").glob("*.png")
    os.truncate(texture, 60)
    assert f"{texture} is damaged" in faults(episode, quick=True)
    texture.unlink()
    assert f"{texture} is missing" in faults(episode, quick=True)


def recode(path, change):
    with av.open(path) as video:
        frames = change([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", rate=30, options={"crf": "18", "bf": "0", "g": "10"})
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        video.mux(stream.encode())


@pytest.mark.parametrize(
    ("layer", "change", "message"),
    [
        ("composite", lambda frames: frames, ""),
        ("composite", lambda frames: frames[:-1], "frames, but camera 'front' took"),
        ("composite", lambda frames: [0 * frame for frame in frames], "composite video is black"),
        ("composite", lambda frames: [*frames[:20], 0 * frames[0], *frames[21:]], "row 20: the composite"),
        ("object_only", lambda frames: [0 * frame for frame in frames], "object_only video is black"),
        ("background_only", lambda frames: [0 * frame for frame in frames], "video is black"),
        ("composite", lambda frames: frames[:1] * len(frames), "composite video is frozen"),
        ("composite", lambda frames: frames[:4] + frames[3:4] * (len(frames) - 4), "video is frozen"),
        ("object_only", lambda frames: frames[:1] * len(frames), "object_only video is frozen"),
        ("composite", lambda frames: [frame[:32] for frame in frames], "wrong size"),
    ],
)
def test_faults_of_videos(episode, layer, change, message):
    recode(episode / f"video/{layer}_front.mp4", change)
    reseal(episode)
    assert message in faults(episode) if message else not faults(episode)


def cut_hole(data):
    data[:, ::2] = 0
    return data


def with_nan(data):
    data[3, 0, 0] = np.nan
    return data


@pytest.mark.parametrize(
    ("file", "name", "change", "message"),
    [
        ("labels/front.h5", "depth/box/index", lambda i: i[:-1], "(depth/box) has"),
        ("labels/front.h5", "depth/box", None, "depth/box"),
        ("labels/front.h5", "depth/box/data", cut_hole, "mask of 'box' is not inside its amodal mask"),
        ("labels/front.h5", "depth/box/data", lambda d: d * 1.001, "depth of 'box' does not agree"),
        ("labels/front.h5", "background_depth/data", lambda d: d[:, ::-1], "'background' does not agree"),
        ("labels/front.h5", "link_ids/index", lambda i: np.roll(i, 1), "ids do not agree with the poses"),
        ("labels/front.h5", "link_ids/data", lambda d: d + 40, "an id belongs to no link"),
        ("trajectory.h5", "poses", lambda p: np.roll(p, 1, 0), "depth of 'box' does not agree"),
        ("trajectory.h5", "poses", lambda p: p[:-1], "rows of poses"),
        ("trajectory.h5", "poses", with_nan, "not finite in poses"),
        ("trajectory.h5", "time", lambda t: t[::-1], "timestamps do not rise"),
        ("trajectory.h5", "cameras/front/poses", lambda p: np.roll(p, 1, 1), "poses of camera 'front'"),
        ("trajectory.h5", "cameras/front/intrinsics", lambda k: 2 * k, "intrinsics of camera 'front'"),
    ],
)
def test_faults_of_labels_and_rows(episode, file, name, change, message):
    with h5py.File(episode / file, "r+") as opened:
        old = opened.pop(name)
        if change:
            opened[name] = change(old[:])
    reseal(episode)
    assert message in faults(episode)


def test_stored_normals_that_point_the_wrong_way(tmp_path):
    episode = collect_drops(tmp_path, 1, layers="normals").path / "episode_000000"
    with h5py.File(episode / "labels/front.h5", "r+") as labels:
        labels["normals/data"][:] = -labels["normals/data"][:]
    reseal(episode)
    assert "normals do not agree with the poses" in faults(episode)


def test_contacts_at_rows_that_do_not_exist(episode):
    table = pq.read_table(episode / "contact/contacts.parquet")
    later = pa.array(table["frame"].to_numpy() + 1)
    pq.write_table(table.set_column(0, "frame", later), episode / "contact/contacts.parquet")
    reseal(episode)
    assert "The contacts name frames" in faults(episode, quick=True)
