"""`merge`, and `validate` and `diff` on LeRobot datasets."""

import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from plain_lerobot import Plain, assert_exact_stats, lines
from samples import barcode, code, read_barcode
from toys import fingerprints

import simstrata

FRONT = "observation.images.front"
WRIST = "observation.images.wrist"
LENGTHS = [23, 10, 31, 17, 1]


@pytest.fixture(scope="module")
def sets(real_runs, tmp_path_factory):
    """The mug's episodes as v2.1, and the towel's as v3."""
    folder = tmp_path_factory.mktemp("sets")
    return [
        simstrata.export(real_runs / name, format, folder / name).path
        for name, format in (("mug", "lerobot-v2.1"), ("towel", "lerobot-v3"))
    ]


def assert_every_frame_is_its_own(dataset, episodes, key=WRIST):
    for number, episode in enumerate(episodes):
        expected = [code(episode, row, 1) for row in range(LENGTHS[episode])]
        assert [read_barcode(image) for image in dataset.images(key, number)] == expected
        assert abs(dataset.column("observation.state", number)[0, 0] - episode) < 0.1
        assert dataset.prompt(number) == ("Move the mug." if episode < 3 else "Move the towel.")


@pytest.mark.parametrize("options", [{}, {"file_mb": 1e-6}, {"file_mb": 0.006}, {"format": "lerobot-v2.1"}])
def test_offsets_and_statistics(sets, tmp_path, options):
    before = [fingerprints(path, "**/*") for path in sets]
    simstrata.merge(sets[::-1], tmp_path / "once", **options)
    simstrata.merge([tmp_path / "once", sets[1]], tmp_path / "twice", **options)
    dataset = Plain(tmp_path / "twice")
    assert_every_frame_is_its_own(dataset, [3, 4, 0, 1, 2, 3, 4])
    assert dataset.prompts == ["Move the towel.", "Move the mug."]
    assert dataset.column("index").tolist() == list(range(100))
    assert_exact_stats(dataset)
    files = len({dataset.video(WRIST, number)[0] for number in range(7)})
    assert 1 < files < 7 if options.get("file_mb") == 0.006 else files == (7 if options else 1)
    assert simstrata.validate(tmp_path / "twice").ok
    assert [fingerprints(path, "**/*") for path in sets] == before


def test_a_merge_is_the_export_of_both_and_knows_its_episodes(sets, real_runs, tmp_path):
    simstrata.merge(sets, tmp_path / "merged")
    simstrata.export(real_runs, "lerobot", tmp_path / "whole")
    assert simstrata.diff(tmp_path / "merged", tmp_path / "whole").differences == []
    assert simstrata.export(real_runs, "lerobot", tmp_path / "merged", append=True).n_episodes == 0


def test_image_statistics_are_measured_where_they_are_not_known(sets, tmp_path):
    foreign = shutil.copytree(sets[0], tmp_path / "foreign", ignore=shutil.ignore_patterns("simstrata.jsonl"))
    simstrata.merge([foreign, sets[1]], tmp_path / "d")
    dataset = Plain(tmp_path / "d")
    pixels = np.concatenate([dataset.images(FRONT, i) for i in range(5)]).reshape(-1, 3) / 255
    np.testing.assert_allclose(np.ravel(dataset.stats()[FRONT]["mean"]), pixels.mean(0), atol=0.03)


def test_simulated_with_real(arm_runs, sets, tmp_path, cli):
    simstrata.export(arm_runs / "pick_cube", "lerobot", "fast")
    refused = cli("merge", "fast", sets[0], "--out", "d")
    assert (
        refused.code == 2
        and "30 and 15 fps" in refused.err
        and "[96, 128, 3] and video [48, 64, 3]" in refused.err
    )
    simstrata.export(arm_runs / "pick_cube", "lerobot", "sim", fps=15, workers=0)
    merged = cli("merge", sets[0], "sim", "--out", "d", "--resolution", "64x48", "--json")
    assert json.loads(merged.out)["n_episodes"] == 5 and "encoded again, at 64x48" in merged.err
    assert_every_frame_is_its_own(dataset := Plain(tmp_path / "d"), [0, 1, 2])
    assert np.array_equal(dataset.column("action", 4), Plain(tmp_path / "sim").column("action", 1))
    assert simstrata.validate("d").ok


def test_rename_and_drop_settle_differences(real_runs, sets, tmp_path, cli):
    simstrata.export(real_runs / "towel", "lerobot", "pi", keys="openpi")
    refused = cli("merge", sets[0], "pi", "--out", "d")
    assert (
        refused.code == 2
        and "action is only in the first" in refused.err
        and "actions is only in the second" in refused.err
    )
    flags = ["--rename", "state=observation.state,actions=action", "--rename", f"wrist_image={WRIST}"]
    flags += ["--drop", f"{FRONT},image", "--drop", "action_commanded", "--drop", "actions_commanded"]
    assert cli("merge", sets[0], "pi", "--out", "d", *flags).code == 0
    assert_every_frame_is_its_own(dataset := Plain(tmp_path / "d"), range(5))
    assert FRONT not in dataset.info["features"]
    for flags, message in [
        (["--drop", "acton"], "Did you mean 'action'?"),
        (["--rename", "action"], "OLD=NEW"),
        (["--rename", "action=observation.state"], "two features named observation.state"),
        (["--rename", f"{FRONT}=../up"], "rename"),
        (["--format", "coco"], "format"),
    ]:
        refused = cli("merge", sets[0], "--out", "e", *flags)
        assert refused.code == 2 and message in refused.err and not (tmp_path / "e").exists()


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def edit_column(path, key, change):
    table = pq.read_table(path)
    column = pa.array(change(table[key].to_pylist()), table[key].type)
    pq.write_table(table.set_column(table.column_names.index(key), key, column), path)


def test_columns_in_another_order_are_not_joined_silently(sets, tmp_path):
    other = shutil.copytree(sets[1], tmp_path / "other")
    edit_json(other / "meta/info.json", lambda info: info["features"]["action"]["names"].reverse())
    with pytest.raises(simstrata.InputError, match=r"action has the columns joint1.* and gripper,joint7"):
        simstrata.merge([sets[0], other], tmp_path / "d")
    assert simstrata.merge([sets[0], other], tmp_path / "d", ignore_names=True).n_episodes == 5


def test_held_out_episodes_stay_held_out(sets, tmp_path):
    mug = shutil.copytree(sets[0], tmp_path / "mug")
    edit_json(mug / "meta/info.json", lambda info: info.update(splits={"train": "0:2", "test": "2:3"}))
    merged = simstrata.merge([sets[1], mug, sets[1], sets[1]], tmp_path / "d").path
    assert Plain(merged).info["splits"] == {"train": "0:4", "test": "4:5", "train_2": "5:9"}
    edit_json(mug / "meta/info.json", lambda info: info.update(splits={"train": "80%"}))
    with pytest.raises(simstrata.InputError, match="not START:END"):
        simstrata.merge([mug], tmp_path / "refused")


def recode(path, numbers, x264, **options):
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream("libx264", 15, {"x264-params": x264}, width=64, height=48)
        for number in numbers:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(barcode(number))))
        video.mux(stream.encode())


def test_videos_with_b_frames_are_copied_and_those_that_cannot_be_cut_are_encoded(sets, tmp_path):
    mug, towel = (shutil.copytree(path, tmp_path / path.name) for path in sets)
    for episode in range(3):
        recode(
            Plain(mug).video(WRIST, episode)[0],
            [code(episode, t, 1) for t in range(LENGTHS[episode])],
            "bframes=3:b-adapt=0:scenecut=0",
        )
    assert simstrata.merge([mug, mug], tmp_path / "copied", format="lerobot").notices == [
        "3 of the episodes are copies of others."
    ]
    assert_every_frame_is_its_own(Plain(tmp_path / "copied"), [0, 1, 2, 0, 1, 2])
    recode(
        Plain(towel).video(WRIST, 0)[0], [*(code(3, t, 1) for t in range(17)), code(4, 0, 1)], "scenecut=0"
    )
    result = simstrata.merge([tmp_path / "copied", towel], tmp_path / "d")
    assert any("did not start at a keyframe" in notice for notice in result.notices)
    assert_every_frame_is_its_own(Plain(tmp_path / "d"), [0, 1, 2, 0, 1, 2, 3, 4])
    assert simstrata.validate(tmp_path / "d").ok


@pytest.mark.parametrize("flags", ["faststart", "negative_cts_offsets", "frag_keyframe+empty_moov"])
def test_other_layouts_of_mp4(sets, tmp_path, flags):
    mug = shutil.copytree(sets[0], tmp_path / "mug")
    x264 = "keyint=5:bframes=" + ("0" if "frag" in flags else "2:b-adapt=0:scenecut=0")
    recode(Plain(mug).video(WRIST, 1)[0], [code(1, t, 1) for t in range(10)], x264, movflags=flags)
    assert not simstrata.merge([mug], tmp_path / "d", format="lerobot").notices
    assert_every_frame_is_its_own(Plain(tmp_path / "d"), range(3))


ROWS = "data/chunk-000/file-000.parquet"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
VIDEO = f"videos/{WRIST}/chunk-000/file-000.mp4"
DAMAGE = {
    "is missing": lambda d: (d / VIDEO).unlink(),
    "file-000.mp4 is damaged": lambda d: (d / VIDEO).write_bytes((d / VIDEO).read_bytes()[:2000]),
    "has no frame at": lambda d: recode(d / VIDEO, range(12), "keyint=1"),
    "file-000.parquet is damaged": lambda d: (d / ROWS).write_bytes(b"PAR1"),
    "counts 3 episodes": lambda d: edit_json(
        d / "meta/info.json", lambda info: info.update(total_episodes=3)
    ),
    "counts 19 frames": lambda d: edit_json(d / "meta/info.json", lambda info: info.update(total_frames=19)),
    "names no file": lambda d: edit_json(d / "meta/info.json", lambda info: info.update(data_path="../x")),
    "not among the features": lambda d: edit_json(
        d / "meta/info.json", lambda info: info["features"].pop("action")
    ),
    "has the shape [8], not [9]": lambda d: edit_json(
        d / "meta/info.json", lambda i: i["features"]["action"].update(shape=[9])
    ),
    "the mean of action": lambda d: edit_json(
        d / "meta/stats.json", lambda stats: stats["action"].update(mean=[0] * 8)
    ),
    "load as a number": lambda d: pq.write_table(
        pq.read_table(d / "meta/tasks.parquet").replace_schema_metadata(), d / "meta/tasks.parquet"
    ),
    "index does not count": lambda d: edit_column(d / ROWS, "index", lambda values: values[::-1]),
    "timestamps are not": lambda d: edit_column(
        d / ROWS, "timestamp", lambda values: [1.01 * v for v in values]
    ),
    "not among the dataset's tasks": lambda d: edit_column(
        d / ROWS, "task_index", lambda values: [5] * len(values)
    ),
    "not finite": lambda d: edit_column(d / ROWS, "action", lambda values: [[np.nan] * 8, *values[1:]]),
    "overlaps": lambda d: edit_column(d / EPISODES, f"videos/{WRIST}/from_timestamp", lambda values: [0, 0]),
    "dataset_from_index": lambda d: edit_column(d / EPISODES, "dataset_from_index", lambda values: [0, 0]),
    "belongs to no episode": lambda d: shutil.copy(d / ROWS, d / "data/chunk-000/file-001.parquet"),
    "info.json is missing": lambda d: (d / "meta/info.json").unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_validate_names_damage(sets, tmp_path, cli, message):
    DAMAGE[message](shutil.copytree(sets[1], tmp_path / "d"))
    ran = cli("validate", "d", "--quick")
    assert ran.code == 1 and message in ran.out


def test_validate_checks_each_episodes_statistics_in_v2(sets, tmp_path):
    copy = shutil.copytree(sets[0], tmp_path / "d")
    edit_column(
        copy / "data/chunk-000/episode_000001.parquet",
        "action",
        lambda rows: [[v + 1 for v in r] for r in rows],
    )
    assert [fault.message for fault in simstrata.validate(copy).faults] == [
        "Episode 1: the min of action is not that of the rows."
    ]


def test_a_damaged_dataset_is_not_merged(sets, tmp_path):
    DAMAGE["has no frame at"](copy := shutil.copytree(sets[1], tmp_path / "copy"))
    with pytest.raises(simstrata.DamagedDataError, match="has no frame at"):
        simstrata.merge([sets[0], copy], tmp_path / "d")
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def overwrite_middle(path, count):
    data = bytearray(path.read_bytes())
    if path.suffix == ".mp4":
        with av.open(str(path)) as video:
            packet = list(video.demux())[10]
            middle = packet.pos + packet.size // 2
    else:
        column = pq.read_metadata(path).row_group(0).column(0)
        middle = column.data_page_offset + column.total_compressed_size - 4
    data[middle : middle + count] = bytes(byte ^ 1 if count == 1 else 0 for byte in data[middle:][:count])
    path.write_bytes(data)


@pytest.mark.parametrize(("version", "pattern"), [(0, "*0.mp4"), (1, "*0.mp4"), (0, "*0.parquet")])
def test_one_changed_bit_is_seen_and_not_merged(sets, tmp_path, version, pattern):
    copy = shutil.copytree(sets[version], tmp_path / "copy")
    overwrite_middle(path := min(copy.rglob(pattern)), 1)
    assert f"{path} is damaged" in simstrata.validate(copy, quick=True).faults[0].message
    with pytest.raises(simstrata.DamagedDataError, match=f"{path} is damaged"):
        simstrata.merge([copy], tmp_path / "d")
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize("kept", [(), ("episode_index", "length", "source", "levels")])
def test_a_video_without_a_checksum_is_decoded_before_it_is_merged(sets, tmp_path, kept):
    copy = shutil.copytree(sets[1], tmp_path / "copy")
    origins = [{key: line[key] for key in kept} for line in lines(copy / "meta/simstrata.jsonl")]
    (copy / "meta/simstrata.jsonl").write_text("".join(json.dumps(line) + "\n" for line in origins))
    overwrite_middle(copy / VIDEO, 16)
    with pytest.raises(simstrata.DamagedDataError, match=f"{VIDEO} is damaged"):
        simstrata.merge([copy], tmp_path / "d")
    assert simstrata.merge([copy], tmp_path / "d", drop=WRIST).n_episodes == 2


def test_diff_looks_at_content_and_not_at_layout(sets, tmp_path, cli):
    simstrata.merge([sets[1]], "v2", format="lerobot-v2.1")
    assert cli("diff", sets[1], "v2").code == 0
    copy = shutil.copytree(sets[1], tmp_path / "d")
    edit_column(copy / ROWS, "action", lambda rows: [*rows[:-1], [9.0] * 8])
    edit_column(copy / "meta/tasks.parquet", "task", lambda tasks: ["Fold it."])
    recode(copy / VIDEO, range(18), "keyint=1")
    ran = cli("diff", sets[1], "d")
    assert ran.code == 1
    for line in (
        "episode 1: action: 8 of 8",
        "'Move the towel.' -> 'Fold it.'",
        f"episode 0: {WRIST}: frame 0",
    ):
        assert line in ran.out
    assert FRONT not in ran.out
    assert "total_episodes: 3 -> 2" in cli("diff", *sets).out
    assert cli("diff", sets[0], tmp_path).code == 2
