"""Damage to a run is seen, and its own command mends it."""

import json
import os
import shutil

import pytest
from toys import collect_drops, fingerprints, read

import simstrata
from simstrata import InputError


def faults(path):
    return [fault.message for fault in simstrata.validate(path, quick=True).faults]


def test_a_run_without_its_job_is_reported_and_only_its_own_command_mends_it(drop_copy):
    job = (drop_copy / "job.json").read_bytes()
    (drop_copy / "job.json").unlink()
    assert ["job.json" in fault for fault in faults(drop_copy.parent)] == [True]
    assert len(simstrata.open_dataset(drop_copy.parent)) == 3
    with pytest.raises(InputError, match=r"job\.json is missing"):
        collect_drops(drop_copy.parent, 3, seed=1)
    assert collect_drops(drop_copy.parent, 3).ok
    assert (drop_copy / "job.json").read_bytes() == job


def test_validate_finds_a_copied_episode(drop_copy):
    shutil.rmtree(drop_copy / "episode_000002")
    shutil.copytree(drop_copy / "episode_000000", drop_copy / "episode_000002")
    assert faults(drop_copy) == ["episode_000002 is a copy of episode_000000."]


def test_validate_finds_an_edited_rate(drop_copy):
    meta = drop_copy / "episode_000001/meta.json"
    meta.write_text(json.dumps(read(meta) | {"fps": 15}))
    assert ["gives 15 fps" in fault for fault in faults(drop_copy)] == [True]


def test_collect_mends_a_run_that_was_rendered_later(tmp_path):
    new = {"camera": {"over": {"position": (0, 0.1, 2), "look_at": (0, 0, 0)}}, "render": False}
    run = collect_drops(tmp_path, 2, **new).path
    simstrata.rerender(run, resolution="32x32", stride=30, workers=0)
    before = fingerprints(run)
    shutil.rmtree(run / "episode_000000")
    assert collect_drops(tmp_path, 2, **new).ok
    assert fingerprints(run) == before


def test_import_mends_a_damaged_episode(panda_run, tmp_path):
    dataset = simstrata.export(panda_run, "lerobot", tmp_path / "set", cameras="front", workers=0).path
    run = simstrata.import_episodes(dataset, tmp_path / "in", workers=0).path
    before = fingerprints(run)
    os.truncate(run / "episode_000000/video/composite_front.mp4", 100)
    simstrata.import_episodes(dataset, tmp_path / "in", workers=0)
    assert fingerprints(run) == before
