"""What GR00T reads beside a LeRobot dataset: `meta/modality.json`, `meta/stats.json` and annotations."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plain_lerobot import Plain, lines
from samples import capture

import simstrata
from simstrata.formats.lerobot.groot import modality_of
from simstrata.formats.lerobot.schema import Feature

MODALITY = "meta/modality.json"
NOTE = "annotation.human.validity"


def export(source, out, format="lerobot-v2.1", **options):
    return simstrata.export(source, format, out, workers=0, **options).path


def modality(root):
    return json.loads((root / MODALITY).read_text())


def part(root, section, name):
    own = modality(root)[section][name]
    return Plain(root).column(own["original_key"], 0).reshape(23, -1)[:, own["start"] : own["end"]]


@pytest.mark.parametrize("keys", ["lerobot", "openpi"])
def test_each_part_holds_what_it_is_named_for(real_runs, tmp_path, keys):
    source = capture(0, 23)
    joints = export(real_runs / "mug", tmp_path / "joints", keys=keys)
    assert part(joints, "state", "single_arm") == pytest.approx(
        source["observation/joint_position"], abs=1e-6
    )
    opening = 0.08 * (1 - source["observation/gripper_position"])
    assert part(joints, "action", "gripper")[:-1, 0] == pytest.approx(opening[1:], abs=1e-6)
    videos = [video["original_key"] for video in modality(joints)["video"].values()]
    assert [len(Plain(joints).images(key, 0)) for key in videos] == [23, 23]
    assert modality(joints)["annotation"]["human.task_description"] == {"original_key": "task_index"}
    tool = export(real_runs / "mug", tmp_path / "tool", keys=keys, controller="eef")
    positions = source["observation/cartesian_position"][:, :3]
    assert part(tool, "state", "eef_position") == pytest.approx(positions, abs=1e-6)
    assert part(tool, "action", "eef_position")[:-1] == pytest.approx(np.diff(positions, axis=0), abs=1e-6)
    actions = modality(tool)["action"]
    assert [own.get("absolute", True) for own in actions.values()] == [False, False, True]
    assert actions["eef_rotation"]["rotation_type"] == "axis_angle"


@pytest.mark.parametrize(
    ("names", "ends"),
    [
        ("a/j1 a/j2 a/gripper b/j1 b/gripper", {"a_arm": 2, "a_gripper": 3, "b_arm": 4, "b_gripper": 5}),
        ("pan.pos lift.pos gripper.pos", {"single_arm": 2, "gripper": 3}),
        ("l_j l_gripper r_j r_gripper", {"single_arm": 1, "gripper": 2, "single_arm_2": 3, "gripper_3": 4}),
        ("linear_velocity angular_velocity", {"all": 2}),
    ],
)
def test_every_column_is_in_one_part(names, ends):
    feature = Feature(dtype="float32", shape=(len(names.split()),), names=names.split())
    parts = modality_of({"observation.state": feature, "action": feature})["action"]
    assert {name: own["end"] for name, own in parts.items()} == ends
    assert [own["start"] for own in parts.values()] == [0, *ends.values()][:-1]


def test_an_append_renews_the_statistics_and_keeps_the_users_names(real_runs, tmp_path):
    root = export(real_runs / "mug", tmp_path / "d")
    edited = (root / MODALITY).read_text().replace("single_arm", "my_arm")
    (root / MODALITY).write_text(edited)
    export(real_runs / "towel", root, append=True)
    assert (root / MODALITY).read_text() == edited
    stats = json.loads((root / "meta/stats.json").read_text())["action"]
    actions = Plain(root).column("action").astype(float)
    assert len(actions) == 82 and {len(values) for values in stats.values()} == {8}
    assert stats["mean"] == pytest.approx(actions.mean(0))
    assert stats["q99"] == pytest.approx(np.quantile(actions, 0.99, axis=0))


def annotated(source, root, text):
    """A dataset with a column of task numbers, as GR00T's own have."""
    export(source, root)
    with (root / "meta/tasks.jsonl").open("a") as file:
        file.write(json.dumps({"task_index": 1, "task": text}) + "\n")
    for path in root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        pq.write_table(table.append_column(NOTE, pa.array([1] * len(table))), path)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"][NOTE] = {"dtype": "int64", "shape": [1]}
    (root / "meta/info.json").write_text(json.dumps(info | {"total_tasks": 2}))
    parts = {"arm": {"start": 0, "end": 8}}
    videos = {name: {"original_key": f"observation.images.{name}"} for name in ("front", "wrist")}
    own = {"state": parts, "action": parts, "video": videos, "annotation": {"human.validity": {}}}
    (root / MODALITY).write_text(json.dumps(own))
    return root


def test_a_merge_keeps_the_users_names_and_what_annotations_say(real_runs, tmp_path):
    mug = annotated(real_runs / "mug", tmp_path / "mug", "valid")
    towel = annotated(real_runs / "towel", tmp_path / "towel", "blurred")
    options = {"rename": "observation.images.front=side", "drop": "observation.images.wrist"}
    root = simstrata.merge([mug, towel], tmp_path / "d", **options).path
    assert modality(root)["video"] == {"front": {"original_key": "side"}}
    assert list(modality(root)["state"]) == ["arm"]
    tasks = [line["task"] for line in lines(root / "meta/tasks.jsonl")]
    said = [tasks[Plain(root).column(NOTE, episode)[0]] for episode in range(5)]
    assert said == ["valid"] * 3 + ["blurred"] * 2
    assert simstrata.validate(root).ok
    other = shutil.copytree(towel, tmp_path / "other")
    (other / MODALITY).write_text((other / MODALITY).read_text().replace('"arm"', '"leg"'))
    with pytest.raises(simstrata.InputError, match="divide the state differently"):
        simstrata.merge([mug, other], tmp_path / "refused")
