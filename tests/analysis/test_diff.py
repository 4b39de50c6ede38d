import json
import os
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from toys import read

import simstrata


def lines(a, b):
    return [f"{d.name}: {d.detail}" for d in simstrata.diff(a, b).differences]


def edit_json(path, **changes):
    path.write_text(json.dumps(read(path) | changes))


def test_wall_times_logs_and_the_way_of_storing_do_not_count(drop_run, drop_copy, cli):
    edit_json(drop_copy / "summary.json", elapsed_s=999)
    edit_json(drop_copy / "episode_000000/meta.json")
    (drop_copy / "log.txt").write_text("another day")
    contacts = drop_copy / "episode_000001/contact/contacts.parquet"
    pq.write_table(pq.read_table(contacts), contacts, compression="none")
    with h5py.File(drop_copy / "episode_000001/labels/front.h5", "r+") as file:
        file["link_ids/data"] = file.pop("link_ids/data")[:]
    simstrata.report(drop_copy)
    assert cli("diff", drop_run, drop_copy.rename("renamed"))[:2] == (
        0,
        "3 episodes compared: the same data.\n",
    )


def nudge(name, index, by):
    def change(path):
        with h5py.File(path, "r+") as file:
            file[name][index] += by

    return change


def flip_forces(path):
    table = pq.read_table(path)
    flipped = pa.array([[-x for x in force] for force in table["force"].to_pylist()], table["force"].type)
    pq.write_table(table.set_column(7, "force", flipped), path)


def rename_event(path):
    with h5py.File(path, "r+") as file:
        file["events"][0] = (0, "subtask", "rise")


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("trajectory.h5", nudge("poses", (7, 0, 2), 1e-12), "values differ, by up to 1e-12, from index 7"),
        ("trajectory.h5", nudge("time", 3, np.nan), "time: 1 of "),
        ("trajectory.h5", rename_event, "events: 1 of 1 values differ"),
        ("trajectory.h5", lambda path: os.truncate(path, 900), "is damaged"),
        ("labels/front.h5", nudge("link_ids/data", (2, 30, 40), 1), "link_ids/data: 1 of "),
        ("contact/contacts.parquet", flip_forces, "force: "),
        (
            "meta.json",
            lambda path: edit_json(path, prompt="Go."),
            "prompt: 'Drop the box on the table.' -> 'Go.'",
        ),
        ("scene.json", lambda path: edit_json(path, extra=None), "extra: absent -> None"),
        (
            "video/composite_front.mp4",
            lambda p: shutil.copy(p.with_name("object_only_front.mp4"), p),
            "frame 0: ",
        ),
        ("video/composite_front.mp4", os.remove, "only in the first"),
    ],
)
def test_one_changed_field_is_named(drop_run, drop_copy, name, change, expected):
    change(drop_copy / "episode_000001" / name)
    (line,) = lines(drop_run, drop_copy)
    assert line.startswith(f"episode_000001/{name}: ") and expected in line
    assert lines(drop_run / "episode_000001", drop_copy / "episode_000001") == [
        line.removeprefix("episode_000001/")
    ]


def test_jobs_failures_assets_and_episodes_count(drop_run, drop_copy, cli):
    edit_json(drop_copy / "job.json", seed=1)
    (drop_copy / "failures.json").write_text(json.dumps(read(drop_copy / "failures.json")[:-1]))
    shutil.rmtree(drop_copy / "episode_000002")
    (texture,) = drop_copy.glob("assets/*.png")
    Image.open(texture).rotate(90).save(texture)
    ran = cli("diff", drop_run, drop_copy, "--json")
    names = [difference["name"] for difference in json.loads(ran.out)["differences"]]
    assert (ran.code, names) == (1, ["job.json", "failures.json", "episode_000002", f"assets/{texture.name}"])


def test_several_runs_are_paired_by_their_paths(drop_run, tmp_path):
    for name in ("a/x", "a/deep/y", "b/x", "b/deep/y"):
        shutil.copytree(drop_run, tmp_path / name)
    assert simstrata.diff(tmp_path / "a", tmp_path / "b").n_episodes == 6
    shutil.rmtree(tmp_path / "a/deep/y/episode_000000")
    assert lines(tmp_path / "a", tmp_path / "b") == ["deep/y/episode_000000: only in the second"]
    with pytest.raises(simstrata.InputError, match="an episode with an episode"):
        simstrata.diff(tmp_path / "a", drop_run / "episode_000000")
