"""Exports that are written again keep what the user added, and damage to them is seen."""

import json
import os
import shutil
import sys

import h5py
import pytest
from toys import collect_drops, fingerprints

import simstrata
from simstrata import DamagedDataError, InputError

STATE_ONLY = {"render": False, "workers": 0}


def seeds(dataset):
    return [json.loads(line)["source"]["seed"] for line in (dataset / "meta/simstrata.jsonl").open()]


def add_own(dataset, panda_run):
    """An episode from elsewhere, a note in the card, and a trainer's file."""
    simstrata.export(panda_run, "lerobot", dataset, append=True, workers=0)
    with (dataset / "README.md").open("a") as card:
        card.write("My note.\n")
    (dataset / "norm_stats.json").write_text("{}")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return simstrata.collect("pick_cube", 1, tmp_path_factory.mktemp("other"), seed=7, **STATE_ONLY).path


@pytest.mark.slow
@pytest.mark.parametrize("has_manifests", [True, False])
@pytest.mark.parametrize("command", ["collect", "run"])
def test_a_growing_run_keeps_what_was_added_to_its_export(tmp_path, other, command, has_manifests):
    def grow(episodes):
        if command == "collect":
            return simstrata.collect(
                "pick_cube", episodes, tmp_path, export="lerobot", **STATE_ONLY
            ).export.path
        job = {"kind": "collect", "task": "pick_cube", "exports": ["lerobot"], "video": False, **STATE_ONLY}
        return simstrata.run_job(job, tmp_path, episodes=episodes).deliverables["export lerobot-v3"]

    dataset = grow(1)
    add_own(dataset, other)
    for folder in [] if has_manifests else list(tmp_path.rglob(".simstrata")):
        shutil.rmtree(folder)
    grow(2)
    assert seeds(dataset) == [0, 7, 0]
    assert "My note." in (dataset / "README.md").read_text()
    assert (dataset / "norm_stats.json").read_text() == "{}"
    assert simstrata.validate(dataset).ok


@pytest.mark.slow
def test_a_finished_job_writes_its_damaged_export_again_unless_episodes_would_be_lost(tmp_path, other):
    job = {"kind": "collect", "task": "pick_cube", "exports": ["lerobot"], "video": False, **STATE_ONLY}
    dataset = simstrata.run_job(job, tmp_path).deliverables["export lerobot-v3"]
    before = fingerprints(dataset, "data/*/*")
    os.truncate(dataset / next(iter(before)), 100)
    assert simstrata.run_job(job, tmp_path).ok
    assert fingerprints(dataset, "data/*/*") == before
    add_own(dataset, other)
    os.truncate(dataset / next(iter(before)), 100)
    assert "came from another run" in simstrata.run_job(job, tmp_path).failure.problem
    assert seeds(dataset) == [0, 7]


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"seed": 3}, {"options": {"size": 0.03}}])
def test_a_job_does_not_add_to_the_export_of_a_run_that_was_deleted_and_made_differently(tmp_path, change):
    job = {"kind": "collect", "task": "pick_cube", "exports": ["lerobot"], "video": False, **STATE_ONLY}
    made = simstrata.run_job(job, tmp_path, name="job").deliverables
    shutil.rmtree(made["data"])
    assert "two versions" in simstrata.run_job(job | change, tmp_path, name="job").failure.problem
    assert seeds(made["export lerobot-v3"]) == [0]


@pytest.mark.slow
def test_an_export_without_a_manifest_holds_a_mended_episode_once(tmp_path):
    dataset = simstrata.collect("pick_cube", 1, tmp_path, export="lerobot", **STATE_ONLY).export.path
    shutil.rmtree(dataset / ".simstrata")
    sources = dataset / "meta/simstrata.jsonl"
    line = json.loads(sources.read_text())
    line["source"]["id"] = "as another release recorded it"
    sources.write_text(json.dumps(line) + "\n")
    simstrata.collect("pick_cube", 1, tmp_path, export="lerobot", **STATE_ONLY)
    assert seeds(dataset) == [0]
    assert "another release" in (dataset / ".simstrata/replaced/meta/simstrata.jsonl").read_text()


@pytest.mark.parametrize("name", ["export.json", "meta/info.json", "README.md"])
def test_overwrite_refuses_a_folder_that_only_looks_like_a_dataset(drop_run, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=r"not an exported dataset|did not write"):
        simstrata.export(drop_run, "coco", tmp_path, overwrite=True, workers=0)
    assert list(fingerprints(tmp_path, "**/*")) == [name]


def test_validate_sees_damage_to_an_export_of_any_format(drop_run, tmp_path, monkeypatch):
    dataset = simstrata.export(drop_run, "coco", tmp_path / "coco", stride=30, workers=0).path
    assert simstrata.validate(dataset).ok
    image = next(dataset.glob("images/*/*"))
    os.truncate(image, 10)
    assert [image.name in fault.message for fault in simstrata.validate(dataset).faults] == [True]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(DamagedDataError, match="was not pushed"):
        simstrata.push(dataset, "me/drops")


@pytest.mark.slow
def test_a_tasks_usd_stage_without_a_manifest_can_be_overwritten(tmp_path):
    pytest.importorskip("pxr")
    stage = simstrata.export("pick_cube", "usd", tmp_path / "stage", workers=0).path
    shutil.rmtree(stage / ".simstrata")
    (stage / "pick_cube/scene.usda").write_text("# Mine.\n")
    simstrata.export("pick_cube", "usd", stage, workers=0, overwrite=True)
    assert "subLayers" in (stage / "pick_cube/scene.usda").read_text()
    assert (stage / ".simstrata/replaced/pick_cube/scene.usda").read_text() == "# Mine.\n"


def test_an_export_tells_of_a_missing_last_episode(drop_copy, tmp_path):
    shutil.rmtree(drop_copy / "episode_000002")
    made = simstrata.export(drop_copy, "coco", tmp_path / "coco", stride=30, workers=0)
    assert made.n_episodes == 2
    assert any("missing" in notice for notice in made.notices)


def test_ctrl_c_in_a_finaliser_still_interrupts(drop_run, cli, monkeypatch):
    class Finalised:
        def __del__(self):
            raise KeyboardInterrupt

    close = h5py.File.close
    unsent = [Finalised]

    def closing(file):
        while unsent:
            unsent.pop()()
        close(file)

    monkeypatch.setattr(h5py.File, "close", closing)
    assert cli("validate", drop_run, "--quick").code == 130
    assert not unsent


def test_review_and_report_leave_the_users_files(drop_copy, tmp_path):
    mine = drop_copy / "review/drop_front_002.mp4"
    mine.parent.mkdir()
    mine.write_text("mine")
    (page,) = simstrata.review(drop_copy, stride=30)
    with pytest.raises(InputError, match=r"drop_front_002\.mp4 is not replaced"):
        simstrata.review(drop_copy, stride=30, per_page=1)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html is not replaced"):
        simstrata.report(drop_copy, tmp_path)
    assert page.name == "drop_front_001.mp4"
    assert mine.read_text() == (tmp_path / "report.html").read_text() == "mine"


def test_a_run_without_manifests_goes_on_with_its_export_report_and_review(tmp_path):
    def everything(episodes):
        run = collect_drops(tmp_path, episodes, stride=30, export="frames").path
        simstrata.report(run)
        simstrata.review(run)
        return run

    run = everything(1)
    for folder in list(run.rglob(".simstrata")):
        shutil.rmtree(folder)
    (run / "report.html").write_text("annotated")
    everything(2)
    assert simstrata.validate(run / "exports/frames").n_episodes == 2
    assert (run / ".simstrata/replaced/report.html").read_text() == "annotated"
