import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from toys import Drop, collect_drops

import simstrata
from simstrata.analysis.review import CAPTION, GAP


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    task = Drop(x=(-0.25, 0.25), seconds=(0.9, 2))
    return collect_drops(tmp_path_factory.mktemp("review"), 5, task, cameras="front,wrist", layers="rgb").path


def decode(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)], video.streams.video[
            0
        ].average_rate


def tile(frame, index, cell, left=0, width=180):
    """An image 120 high, in cells of that width."""
    row, column = divmod(index, frame.shape[1] // (cell + GAP))
    y = GAP + CAPTION + row * (120 + CAPTION + GAP)
    x = GAP + column * (cell + GAP) + left
    return frame[y : y + 120, x : x + width]


def nearest(shown, images):
    shown = np.asarray(Image.fromarray(shown).resize(images[0].shape[1::-1]), dtype=float)
    return np.argmin([np.square(shown - image).mean() for image in images])


def test_episodes_start_together_and_are_padded_to_the_longest(run, tmp_path):
    (video,) = simstrata.review(run, tmp_path)
    frames, rate = decode(video)
    episodes = list(simstrata.open_dataset(run))
    assert len(set(map(len, episodes))) > 2 and (len(frames), rate) == (max(map(len, episodes)), 30)
    moments = (0, 4, 6, -1)
    images = [episode.rgb("front", t) for episode in episodes for t in moments]
    shown = [nearest(tile(frames[t], i, 180), images) for i in range(5) for t in moments]
    assert shown == list(range(len(images)))


def test_wrist_pairs_strides_and_pages(run, cli):
    ran = cli("review", run, "--out", "pages", "--wrist", "--stride", 4, "--per-page", 2, "--json")
    videos = json.loads(ran.out)["videos"]
    episodes = simstrata.open_dataset(run)
    assert [video.rpartition("/")[2] for video in videos] == [
        f"drop_front_wrist_00{i}.mp4" for i in (1, 2, 3)
    ]
    frames, rate = decode(videos[1])
    assert rate == 7.5 and len(frames) == 1 + -(-(max(len(episodes[2]), len(episodes[3])) - 1) // 4)
    assert nearest(tile(frames[1], 1, 300), episodes[3].clip("front", 0, 8)) == 4
    assert nearest(tile(frames[1], 1, 300, 180, 120), [episode.rgb("wrist", 4) for episode in episodes]) == 3


def test_every_camera_and_no_stale_pages(run, tmp_path):
    assert len(simstrata.review(run, tmp_path, per_page=2, stride=30)) == 3
    videos = simstrata.review(run, tmp_path, all_cameras=True, stride=30)
    assert (
        sorted(tmp_path.glob("[!.]*"))
        == videos
        == [tmp_path / f"drop_{name}_001.mp4" for name in ("front", "wrist")]
    )


def test_cameras_with_different_strides(panda_run, tmp_path):
    (video,) = simstrata.review(panda_run, tmp_path, wrist=True)
    assert len(decode(video)[0]) == len(simstrata.open_dataset(panda_run)[0])


def test_what_is_lacking_is_named(drop_run, tmp_path, cli):
    state_only = collect_drops(tmp_path, 1, render=False).path
    for arguments, message in [
        ((state_only,), "`simstrata render` can add it"),
        ((drop_run, "--wrist"), "--wrist needs a wrist camera"),
        ((drop_run, "--camera", "top"), "Choices: front"),
        ((drop_run, "--layer", "ids"), "Choices: composite"),
        ((drop_run, "--per-page", 0), "per_page"),
    ]:
        ran = cli("review", *arguments, "--out", "pages")
        assert ran.code == 2 and message in ran.err
    assert not (tmp_path / "pages").exists()


@pytest.mark.slow
def test_a_film_shows_the_episode_that_is_at_its_path_now(run, tmp_path):
    def first_frame(episode, name):
        film = simstrata.film(episode, tmp_path / name, cameras="front", resolution="96x64", fps=1, workers=0)
        return decode(film.path)[0][0]

    copy = shutil.copytree(run, tmp_path / "run")
    expected = first_frame(copy / "episode_000001", "expected.mp4")
    assert not np.array_equal(first_frame(copy / "episode_000000", "before.mp4"), expected)
    shutil.rmtree(copy / "episode_000000")
    shutil.move(copy / "episode_000001", copy / "episode_000000")
    assert np.array_equal(first_frame(copy / "episode_000000", "after.mp4"), expected)
