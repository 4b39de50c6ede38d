"""LeRobot datasets as GR00T, OpenX conversions, AgiBot, Galaxea and others lay them out."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from foreign_lerobot import ROWS, TOP, foreign, state, video_path, write_lines, write_video
from plain_lerobot import Plain, lines
from samples import barcode, code, jpeg, read_barcode
from toys import fingerprints

import simstrata
from simstrata import DamagedDataError, InputError
from simstrata.formats.lerobot.schema import Feature

CODES = [code(0, row) for row in range(ROWS)]
NOTE = "annotation.human.validity"
IMAGE = {TOP: {"dtype": "image", "shape": [3, 48, 64]}}
JPEGS = [jpeg(barcode(number)) for number in CODES]


def imported(root, **options):
    result = simstrata.import_episodes(root, root.parent / "runs", workers=0, **options)
    assert result.ok
    return simstrata.open_dataset(result.path)


def merged(*roots, **options):
    return Plain(simstrata.merge(roots, roots[0].parent / "merged", **options).path)


def with_video(*arguments, columns=None, **options):
    return lambda root: write_video(video_path(foreign(root, columns=columns), 0), *arguments, **options)


def with_image_files(root):
    foreign(
        root, columns={TOP: [{"bytes": None, "path": f"{row}.jpg"} for row in range(ROWS)]}, features=IMAGE
    )
    for row, data in enumerate(JPEGS):
        (root / f"{row}.jpg").write_bytes(data)


def saved_on_windows(root):
    for path in foreign(root).glob("meta/*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))


DIALECTS = {
    "no indices": lambda root: foreign(
        root, columns=dict.fromkeys(("frame_index", "index", "episode_index", "timestamp", "task_index"))
    ),
    "lists of one": lambda root: foreign(
        root, columns=dict.fromkeys(("task_index", "episode_index"), [[0]] * ROWS)
    ),
    "wrong dtypes": lambda root: foreign(
        root,
        features={
            "observation.state": {"dtype": "object", "shape": 3},
            "action": {"dtype": "int64", "shape": [3]},
        },
    ),
    "stale count": lambda root: foreign(root, info={"total_episodes": 100, "splits": {"train": "0:100"}}),
    "wall clock": lambda root: foreign(root, columns={"timestamp": 1.7e9 + np.array([0, 0.11, 0.19, 0.3])}),
    "trimmed rows": with_video([9, 9, *CODES, 9], columns={"timestamp": [0.2, 0.3, 0.4, 0.5]}),
    "video at another rate": with_video(CODES, rate=30),
    "video that starts late": with_video(CODES, first=2),
    "OpenCV's codec": with_video(CODES, "mpeg4"),
    "bare JPEG bytes": lambda root: foreign(root, columns={TOP: JPEGS}, features=IMAGE),
    "image files": with_image_files,
    "Windows": saved_on_windows,
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_imports_and_merges_as_the_plain_form_does(tmp_path, dialect):
    DIALECTS[dialect](root := tmp_path / "d")
    (ep,) = imported(root)
    assert (ep.meta["prompt"], ep.meta["fps"], ep.meta["success"]) == ("go", 10, None)
    assert np.array_equal(ep.state, state(0)) and np.array_equal(ep.actions, -state(0))
    assert [read_barcode(image) for image in ep.clip("top", 0, ROWS)] == CODES
    both = merged(root, root)
    assert np.array_equal(both.column("action", 1), -state(0)) and both.prompt(1) == "go"
    assert [read_barcode(image) for image in both.images(TOP, 1)] == CODES
    assert simstrata.validate(both.root).ok and simstrata.diff(root, root).differences == []


def with_pointer(root):
    video_path(foreign(root), 0).write_text("version https://git-lfs.github.com/spec/v1\n")


def with_lines(name, records):
    return lambda root: write_lines(foreign(root) / name, records)


FAULTS = {
    "row 2 is at 0.3 s": lambda root: foreign(root, columns={"timestamp": [0, 0.1, 0.3, 0.4]}),
    "order of their frame_index": lambda root: foreign(root, columns={"frame_index": [1, 0, 2, 3]}),
    "12 frames at 30 fps": with_video(range(12), rate=30),
    "action has rows that are empty or differ": lambda root: foreign(
        root, columns={"action": [[0.0] * width for width in (3, 2, 4, 3)]}
    ),
    "outside the dataset": lambda root: foreign(root, columns={TOP: ["../a.png"] * ROWS}, features=IMAGE),
    "Git LFS pointer": with_pointer,
    "storage_format lance": lambda root: foreign(root, info={"storage_format": "lance"}),
    "task 0 has no text": with_lines("meta/tasks.jsonl", [{"task_index": 0, "name": "go"}]),
    "two records with the task_index 0": with_lines(
        "meta/tasks.jsonl", [{"task_index": 0, "task": task} for task in "ab"]
    ),
    "episode 0 twice": with_lines("meta/episodes.jsonl", [{"episode_index": 0, "length": ROWS}] * 2),
}


@pytest.mark.parametrize("message", FAULTS)
def test_what_cannot_be_read_rightly_is_refused_by_name(tmp_path, message):
    FAULTS[message](root := tmp_path / "d")
    for command in (imported, merged):
        with pytest.raises((InputError, DamagedDataError), match=message):
            command(root)
    assert [path.name for path in tmp_path.iterdir()] == ["d"]


@pytest.mark.parametrize(
    "names",
    [
        list("abc"),
        [list("abc")],
        {"motors": list("abc")},
        {"l": ["a"], "r": ["b", "c"]},
        {"c": 2, "a": 0, "b": 1},
    ],
)
def test_names_in_any_nesting(names):
    assert Feature(dtype="float32", shape=(3,), names=names).columns == ["a", "b", "c"]


def test_a_dataset_without_names_does_not_hide_a_clash_of_names(tmp_path):
    roots = [
        foreign(tmp_path / str(n), features={"action": {"dtype": dtype, "shape": [3], "names": names}})
        for n, (dtype, names) in enumerate(
            [("float32", None), ("float64", list("xyz")), ("float32", list("zyx"))]
        )
    ]
    with pytest.raises(InputError, match="x,y,z and z,y,x"):
        merged(*roots)
    assert merged(*roots[:2]).info["features"]["action"] == {
        "dtype": "float64",
        "shape": [3],
        "names": list("xyz"),
    }


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_a_camera_that_was_not_asked_for_may_be_missing(tmp_path, dtype):
    side = "observation.images.side"
    root = foreign(tmp_path / "d", features={side: {"dtype": dtype, "shape": [48, 64, 3]}})
    with pytest.raises(InputError, match=side):
        imported(root)
    assert imported(root, cameras="top")[0].cameras == ["top"]
    with pytest.raises((InputError, DamagedDataError), match=f"Give --drop {side}"):
        merged(root)
    assert len(simstrata.diff(root, foreign(tmp_path / "plain")).differences) == 1
    write_video(root / f"videos/chunk-000/{side}/episode_000000.mp4", CODES)
    assert len(imported(root, cameras="top")) == 1
    assert side not in merged(root, drop=side).info["features"]


def test_a_split_state_is_joined_without_the_simulators(tmp_path):
    columns = {
        "observation.state": None,
        "action": None,
        "observation.states.joint.position": state(0).tolist(),
        "observation.states.sim": state(9).tolist(),
        "observation.states.end.position": [[[1.0], [2.0]]] * ROWS,
        "actions.gripper": [0.5] * ROWS,
        "observation.images.head_depth": JPEGS,
    }
    features = dict.fromkeys(("observation.state", "action"))
    features["observation.images.head_depth"] = {"dtype": "image", "shape": [48, 64, 1]}
    (ep,) = imported(foreign(tmp_path / "d", columns=columns, features=features))
    assert np.array_equal(ep.state, np.column_stack([state(0), [(1, 2)] * ROWS])) and ep.cameras == ["top"]
    assert len(set(ep.robot("so-100, so-100").state_names)) == 5 and ep.actions.tolist() == [[0.5]] * ROWS


def test_cameras_with_like_names_are_both_kept(tmp_path):
    other = {"image_top": {"dtype": "image", "shape": [48, 64, 3]}}
    (ep,) = imported(foreign(tmp_path / "d", columns={"image_top": JPEGS[::-1]}, features=other))
    assert [read_barcode(ep.rgb(camera, 0)) for camera in (TOP, "image_top")] == [CODES[0], CODES[-1]]


@pytest.mark.parametrize(
    ("changes", "success"),
    [
        ({"columns": {"next.success": [False] * ROWS}}, False),
        ({"columns": {"next.success": [False, False, True, False]}}, True),
        ({"listed": {"success": False}}, False),
        ({"info": {"discarded_episode_indices": [0]}}, False),
    ],
)
def test_the_outcome_is_the_datasets_own_after_a_merge_too(tmp_path, changes, success):
    root = foreign(tmp_path / "d", **changes)
    assert imported(root)[0].meta["success"] is success
    assert imported(merged(root, format="lerobot-v3").root)[0].meta["success"] is success


@pytest.mark.parametrize("key", [NOTE, "coarse_task_index", "quality_index"])
def test_columns_that_index_the_tasks_keep_their_text(tmp_path, key):
    column = {key: pa.array([1, 1, 0, -1], pa.int8())}
    pear = foreign(tmp_path / "pear", ("pear", "valid"), columns=column)
    plum = foreign(tmp_path / "plum", ("plum", "blurred"), columns=column)
    both = merged(pear, plum)
    said = [both.prompts[number] if number >= 0 else None for number in both.column(key)]
    assert said == ["valid", "valid", "pear", None, "blurred", "blurred", "plum", None]
    assert both.episodes[1]["tasks"] == ["plum", "blurred"] and simstrata.validate(both.root).ok
    assert imported(plum)[0].channels[key].tolist() == ["blurred", "blurred", "plum", ""]
    blurred = foreign(tmp_path / "blurred", ("pear", "blurred"), columns=column)
    assert any(key in str(line) for line in simstrata.diff(pear, blurred).differences)
    stray = foreign(tmp_path / "stray", columns=column)
    assert any(f"{key} 1 is not in" in fault.message for fault in simstrata.validate(stray).faults)
    with pytest.raises(DamagedDataError, match=f"--drop {key}"):
        merged(stray, overwrite=True)


@pytest.mark.parametrize(
    ("key", "name", "field"),
    [
        ("subtask_index", "meta/subtasks.parquet", "subtask_index"),
        ("task_index_high_level", "meta/tasks_high_level.parquet", "task_index"),
        ("subtask_annotation", "annotations/subtask_annotations.jsonl", "subtask_index"),
    ],
)
def test_columns_that_index_another_table_keep_their_text(tmp_path, key, name, field):
    roots = []
    for steps in (("reach", "lift"), ("push", "reach")):
        roots.append(root := foreign(tmp_path / steps[0], columns={key: [0, 0, 1, 1]}))
        records = [{field: number, "subtask": step} for number, step in enumerate(steps)]
        write_lines(root / name, records)
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(records), root / name)
    both = merged(*roots)
    path = both.root / name
    records = lines(path) if name.endswith(".jsonl") else pq.read_table(path).to_pylist()
    assert [record[field] for record in records] == [0, 1, 2]
    assert [records[n]["subtask"] for n in both.column(key)[::2]] == ["reach", "lift", "push", "reach"]
    (roots[1] / name).unlink()
    with pytest.raises(InputError, match=f"{key} indexes {name}"):
        merged(*roots, overwrite=True)


def test_a_column_that_may_index_the_tasks_is_kept_only_while_their_numbers_stay(tmp_path):
    pear, plum = (
        foreign(tmp_path / t, ("wait", t), columns={"next_task_index": [1] * ROWS}) for t in ("a", "b")
    )
    with pytest.raises(InputError, match="next_task_index may refer to tasks"):
        merged(pear, plum)
    assert merged(pear, pear).prompts == ["wait", "a"]


def test_side_files_are_kept_where_they_hold_for_all(tmp_path):
    roots = [foreign(tmp_path / name) for name in "ab"]
    for root in roots:
        (root / "meta/embodiment.json").write_text('{"robot": "gr1"}')
        (root / "meta/relative_stats.json").write_text("{}")
        (root / "meta/cameras.json").write_text(json.dumps({"serial": root.name}))
        write_lines(root / "meta/grades.jsonl", [{"episode_index": 0, "grade": "good"}])
    with pytest.raises(InputError, match=r"differs between the datasets\. Give --drop meta/cameras\.json"):
        merged(*roots)
    with pytest.raises(InputError, match=r"grades\.jsonl cannot be merged, since it refers to episodes"):
        merged(*roots, drop="meta/cameras.json")
    meta = merged(*roots, drop="meta/cameras.json,meta/grades.jsonl").root / "meta"
    assert (meta / "embodiment.json").read_text() == '{"robot": "gr1"}'
    assert not any((meta / name).exists() for name in ("relative_stats.json", "cameras.json", "grades.jsonl"))


def test_modality_files_are_joined_or_refused(tmp_path):
    roots = [foreign(tmp_path / name, ("go", name), columns={"grade": [1] * ROWS}) for name in "ab"]

    def describe(root, **annotations):
        parts = {name: {"original_key": key} for name, key in annotations.items()}
        (root / "meta/modality.json").write_text(json.dumps({"video": {"top": {}}, "annotation": parts}))

    describe(roots[0], said="task_index")
    describe(roots[1], said="grade")
    with pytest.raises(InputError, match="name the annotation differently"):
        merged(*roots)
    describe(roots[1], grade="grade")
    both = merged(*roots)
    modality = json.loads((both.root / "meta/modality.json").read_text())
    assert (
        list(modality["annotation"]) == ["said", "grade"] and modality["video"]["top"]["original_key"] == TOP
    )
    assert [both.prompts[number] for number in both.column("grade")[::ROWS]] == ["a", "b"]


@pytest.mark.parametrize("format", ["lerobot-v2.1", "lerobot-v3"])
def test_gaps_close_and_what_refers_to_episodes_follows(tmp_path, format):
    facts = {"splits": {"train": "0:4", "test": "4:2000"}, "discarded_episode_indices": [1003]}
    steps = {"action_config": [{"start_frame": 0, "skill": "Pick"}]}
    columns = {"force": [0.5] * ROWS, "note": [["ok"]] * ROWS}
    first = foreign(tmp_path / "a", columns=columns)
    gappy = foreign(tmp_path / "b", episodes=(0, 2, 1003), info=facts, listed=steps, columns=columns)
    both = merged(first, gappy, format=format)
    assert both.info["splits"] == {"train": "0:3", "test": "3:4"}
    assert both.info["discarded_episode_indices"] == [3]
    assert [line.get("action_config") for line in both.episodes] == [None, *[steps["action_config"]] * 3]
    assert np.array_equal(both.column("observation.state", 3), state(1003))
    assert read_barcode(both.images(TOP, 3)[1]) == code(3, 1)
    assert set(both.column("force")) == {0.5} and set(both.column("note")) == {"ok"}
    assert simstrata.validate(both.root).ok


def test_validate_goes_on_without_statistics_and_asks_for_no_frame_index(tmp_path):
    root = foreign(tmp_path / "d", ("go", "valid"), columns={"frame_index": None, NOTE: [1] * ROWS})
    result = simstrata.validate(root)
    assert result.n_episodes == 1 and ["episodes_stats" in f.message for f in result.faults] == [True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": (0, 2)}, "not numbered from 0 to 1"),
        ({"info": {"total_frames": 3}}, "3 frames"),
        ({"columns": {"index": [[0]] * ROWS}}, "index holds lists of one number"),
        ({}, "episode_000001.mp4 is in the way"),
    ],
)
def test_an_append_never_writes_over_or_unlike_the_old_episodes(tmp_path, changes, message):
    run = imported(foreign(tmp_path / "new", episodes=(5,)))[0].path
    commanded = {"action_commanded": state(0).astype(np.float32).tolist()}
    changes = changes | {"columns": commanded | changes.get("columns", {})}
    root = foreign(
        tmp_path / "d", features={"action_commanded": {"dtype": "float32", "shape": [3]}}, **changes
    )
    write_lines(root / "meta/episodes_stats.jsonl", [])
    write_video(video_path(root, 1), CODES)
    before = fingerprints(root, "**/*")
    with pytest.raises((InputError, DamagedDataError), match=message):
        simstrata.export(run, "lerobot-v2.1", root, append=True, workers=0)
    assert fingerprints(root, "**/*") == before
    copy = merged(root).root
    simstrata.export(run, "lerobot-v2.1", copy, append=True, workers=0)
    assert simstrata.validate(copy).ok


def test_an_append_does_not_leave_gr00ts_relative_statistics_behind_the_episodes(tmp_path):
    first, second = (imported(foreign(tmp_path / str(n), episodes=(n,)))[0].path for n in (1, 2))
    root = tmp_path / "d"
    simstrata.export(first, "lerobot-v2.1", root, workers=0)
    (root / "meta/relative_stats.json").write_text("{}")
    before = fingerprints(root, "**/*")
    with pytest.raises(InputError, match=r"relative_stats\.json would not cover"):
        simstrata.export(second, "lerobot-v2.1", root, append=True, workers=0)
    assert fingerprints(root, "**/*") == before
