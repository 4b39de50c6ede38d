import json

import pytest
from toys import Drop

import simstrata
from simstrata.runs.settings import CollectSettings, gather_settings

YAML = "name: würfel 🎲\nseed: 007\nrender: no\noptions:\n  y: [-1e-2, .05]\n"
JSON = {"name": "würfel 🎲", "seed": 7, "render": False, "options": {"y": [-1e-2, 0.05]}}


def collect(tmp_path, content):
    (tmp_path / "my job").write_bytes(content)
    return simstrata.collect(Drop(), out=tmp_path, config=tmp_path / "my job", workers=0)


@pytest.mark.parametrize(
    "content",
    [
        YAML.encode(),
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        json.dumps(JSON).encode(),
        json.dumps(JSON, indent="\t", ensure_ascii=False).encode(),
    ],
    ids=["plain", "notepad", "powershell", "escaped json", "tabbed json"],
)
def test_files_as_people_save_them(tmp_path, content):
    run = collect(tmp_path, content).path
    job = json.loads((run / "job.json").read_text())
    assert (run.name, job["seed"], job["render"], job["options"]["y"]) == (
        "würfel 🎲",
        7,
        False,
        [-0.01, 0.05],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2: 'seed' is given twice"),
        (b"sed: 1\n", "Did you mean 'seed'"),
        (b"options:\n\ty: 1\n", "line 2"),
        (b"- seed\n", "`key: value` lines"),
        ("name: würfel".encode("latin-1"), "Save it as UTF-8"),
        (b'name: "two\\nlines"', "on one line"),
        (b"seed: !!python/name:os.sep", "line 1"),
        (b"options: &a {y: *a}", "refers to itself"),
        (b"options: {y: [0.2, 0.1]}", r"a range is \[low, high\]"),
    ],
)
def test_faulty_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(simstrata.InputError, match=message):
        collect(tmp_path, content)
    assert [path.name for path in tmp_path.iterdir()] == ["my job"]


def test_safety_clauses_add_up_from_every_source(tmp_path):
    (tmp_path / "job.yaml").write_text("safety: a\noptions: {safety: [d], definition: {safety: f}}\n")
    arguments = {"safety": ["b"], "options": {"safety": "e"}}
    given = gather_settings(
        CollectSettings, tmp_path / "job.yaml", arguments, ["safety=c", "definition.safety=g"]
    )
    assert given["safety"] == ["a", "b", "c"]
    assert given["options"] == {"safety": ["d", "e"], "definition": {"safety": ["f", "g"]}}


def test_a_camera_may_be_named_safety(tmp_path):
    camera = {"safety": {"position": (1, 0, 1), "look_at": (0, 0, 0)}}
    run = simstrata.collect(Drop(), out=tmp_path, camera=camera, render=False, workers=0).path
    assert "safety" in simstrata.open_dataset(run)[0].cameras
