import json
import os
import shutil

import mujoco
import numpy as np
import pytest
from toys import collect_drops, fingerprints

import simstrata
from simstrata import DamagedDataError, InputError
from simstrata.render.registry import RENDERERS


def render(*arguments, **settings):
    (run,) = simstrata.rerender(*arguments, **{"workers": 0} | settings)
    return run


def test_filling_in_a_state_only_run_gives_what_collect_would(drop_run, tmp_path, monkeypatch):
    run = collect_drops(tmp_path, 3, render=False).path
    assert not list(run.glob("*/video"))
    with pytest.raises(InputError, match="`simstrata render` can add it"):
        simstrata.open_dataset(run)[0].rgb("front", 0)
    monkeypatch.setattr(mujoco, "MjData", None)  # No physics.
    assert render(run).n_rendered == 3
    assert fingerprints(run) == fingerprints(drop_run)
    assert (run / "job.json").read_text() == (drop_run / "job.json").read_text()
    assert render(run).n_rendered == 0


@pytest.mark.slow
def test_workers_render_the_same(drop_run, tmp_path):
    assert simstrata.diff(render(drop_run, tmp_path, workers=2).path, drop_run).same


@pytest.mark.slow
def test_a_moved_run_renders_again_and_its_source_is_left_alone(panda_run, tmp_path):
    moved = shutil.copytree(panda_run, tmp_path / "élan d'été" / "my run")
    before = fingerprints(moved, "**/*")
    again = render(moved, tmp_path / "out")
    assert again.path == tmp_path / "out/my run" and again.contact_sheet.exists()
    assert fingerprints(moved, "**/*") == before
    shutil.rmtree(moved)
    assert fingerprints(again.path) == fingerprints(panda_run)
    assert fingerprints(again.path, "assets/*") == fingerprints(panda_run, "assets/*")


def test_other_cameras_sizes_layers_and_strides(drop_run, tmp_path):
    above = {"position": (0, 0, 1.3), "look_at": (0, 0, 0), "up": (0, 1, 0), "layers": "depth"}
    settings = {"resolution": "48x32", "layers": "rgb", "stride": 2, "camera": {"above": above}}
    run = render(drop_run, tmp_path, cameras="wrist,above", **settings).path
    episode = simstrata.open_dataset(run)[2]
    source = simstrata.open_dataset(drop_run)[2]
    assert episode.cameras == ["wrist", "above"]
    assert episode.clip("wrist", 0, 10).shape == (5, 32, 48, 3)
    assert episode.depth("above", 2, "background")[16, 24] == pytest.approx(1.0)
    assert sorted(path.name for path in episode.path.glob("*/*[45]")) == ["above.h5", "composite_wrist.mp4"]
    np.testing.assert_array_equal(episode.pose("box"), source.pose("box"))
    assert episode.contacts().equals(source.contacts())
    assert simstrata.validate(run).ok


def test_images_are_replaced_only_on_request_and_the_users_files_stay(drop_copy):
    (drop_copy / "episode_000001/notes.txt").write_text("mine")
    before = fingerprints(drop_copy)
    with pytest.raises(InputError, match="--overwrite"):
        render(drop_copy, layers="rgb")
    assert fingerprints(drop_copy) == before
    render(drop_copy, layers="rgb", overwrite=True)
    assert not (drop_copy / "episode_000001/labels").exists()
    assert (drop_copy / "episode_000001/notes.txt").read_text() == "mine"
    assert json.loads((drop_copy / "job.json").read_text())["pictures"]["layers"] == ["composite"]


def test_images_of_one_renderer_do_not_pass_for_anothers(drop_copy, monkeypatch):
    monkeypatch.setitem(RENDERERS, "gl", RENDERERS["cpu"])  # Its cameras have no settings of their own.
    job = (drop_copy / "job.json").read_text()
    with pytest.raises(InputError, match="--overwrite"):
        render(drop_copy, renderer="gl")
    assert (drop_copy / "job.json").read_text() == job
    assert render(drop_copy, renderer="gl", overwrite=True).n_rendered == 3
    assert render(drop_copy).n_rendered == 0


def test_one_episode_of_a_run(drop_run, tmp_path):
    run = render(drop_run / "episode_000002", tmp_path, name="one").path
    assert [path.name for path in simstrata.open_dataset(run).paths] == ["episode_000002"]
    assert simstrata.validate(run).ok


def test_rejected_attempts_can_be_drawn(tmp_path):
    run = collect_drops(tmp_path, 3, keep_failures=True, render=False).path
    render(run / "rejected")
    assert simstrata.open_dataset(run / "rejected")[0].rgb("front", 0).any()
    assert simstrata.validate(run / "rejected").ok


def test_a_damaged_video_is_drawn_again(drop_copy, drop_run):
    os.truncate(drop_copy / "episode_000001/video/composite_front.mp4", 100)
    assert render(drop_copy).n_rendered == 1
    assert fingerprints(drop_copy) == fingerprints(drop_run)


def test_a_damaged_recording_is_named_and_the_rest_are_rendered(drop_copy, tmp_path):
    with (drop_copy / "episode_000001/trajectory.h5").open("r+b") as file:
        file.seek(9000)
        file.write(b"rot")
    with pytest.raises(DamagedDataError, match=r"000001/trajectory.h5 has changed.* 1 of 3 episodes"):
        render(drop_copy, tmp_path / "out")
    assert [path.name[-1] for path in simstrata.open_dataset(tmp_path / "out").paths] == ["0", "2"]


def test_output_never_lands_on_other_data(drop_copy, tmp_path):
    other = collect_drops(tmp_path / "other", 1, seed=9).path
    before = fingerprints(tmp_path, "**/episode_*/**/*")
    for out, message in (
        (tmp_path, "itself"),
        (drop_copy, "inside the run"),
        (other.parent, "a different job"),
    ):
        with pytest.raises(InputError, match=message):
            render(drop_copy, out, overwrite=True)
    assert fingerprints(tmp_path, "**/episode_*/**/*") == before
