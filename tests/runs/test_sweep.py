import json

import pytest
from toys import Drop, Troubled, collect_drops, fingerprints, read

import simstrata
from simstrata.tasks import TASKS

NAMES = [f"toy/{letter}" for letter in "abcde"]
QUICK = ("--workers", 0, "--no-render")


@pytest.fixture(autouse=True)
def tasks(monkeypatch):
    for name, kind in [*((name, Drop) for name in reversed(NAMES)), ("troubled", Troubled)]:
        monkeypatch.setitem(TASKS, name, type(kind.__name__, (kind,), {"name": name, "__module__": "toys"}))


def planned(*arguments, **settings):
    return [result.task for result in simstrata.sweep(*arguments, dry_run=True, **settings)]


@pytest.mark.slow
def test_names_patterns_limits_and_shards(tmp_path):
    assert planned("toy/d, toy/*,pick_cube", out=tmp_path) == ["toy/d", *NAMES[:3], "toy/e", "pick_cube"]
    shards = [planned("toy/*", out=tmp_path, limit_tasks=4, shard=i, num_shards=3) for i in range(3)]
    assert shards == [["toy/a", "toy/d"], ["toy/b"], ["toy/c"]]
    assert planned("toy/a", out=tmp_path, shard=1, num_shards=2) == []
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_job_file_gives_tasks_their_own_settings(cli, tmp_path):
    (tmp_path / "job.yaml").write_text("""
episodes: 2
seed: 5
options: {y: [0, 0.1]}
tasks:
  - toy/[ab]
  - {task: toy/b, episodes: 3, seed: 6, options: {x: [0, 0.1]}}
  - {task: toy/b, name: again}
""")
    assert cli("sweep", "--config", "job.yaml", "--seed", 7, *QUICK).code == 0
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["again", "toy_a", "toy_b"]
    alone = collect_drops(
        tmp_path / "alone", 3, "toy/b", seed=7, render=False, options={"x": (0, 0.1), "y": (0, 0.1)}
    )
    assert simstrata.diff(alone.path, "data/toy_b").same
    assert read("data/again/summary.json")["n_success"] == 2
    assert "kept as episode_000001" in (tmp_path / "data/toy_a/log.txt").read_text()


@pytest.mark.slow
def test_failing_tasks_do_not_stop_the_rest_even_in_shared_workers(tmp_path):
    tasks = [
        {"task": "toy/a", "options": {"x": (1, 2)}, "episodes": 50},
        {"task": "troubled", "options": {"trouble": "build", "x": (-2, -1)}},
        "toy/b",
    ]
    results = simstrata.sweep(tasks, out=tmp_path, render=False, workers=1)
    assert [result.status for result in results] == ["failed", "failed", "done"]
    assert "stopped early" in results[0].problem
    assert "no such shelf" in (tmp_path / "troubled/log.txt").read_text()
    assert not list(tmp_path.glob("*/.staging"))


@pytest.mark.slow
def test_skipping_what_exists_and_finishing_the_rest(cli, tmp_path):
    collect_drops(tmp_path / "data", 2, "toy/a", render=False, seed=9)
    collect_drops(tmp_path / "data", 1, "toy/b", render=False)
    sweep = ("sweep", "--tasks", "toy/[abc]", "--episodes", 2, *QUICK)
    before = fingerprints(tmp_path, "**/*")
    lines = [line.split()[:2] for line in cli(*sweep, "--skip-existing", "--dry-run").out.splitlines()]
    assert lines[:3] == [["skipped", "2/2"], ["planned", "1/2"], ["planned", "0/2"]]
    assert fingerprints(tmp_path, "**/*") == before
    ran = cli(*sweep, "--skip-existing", "--json")
    assert ran.code == 0 and [run["status"] for run in json.loads(ran.out)["runs"]] == [
        "skipped",
        "done",
        "done",
    ]
    ran = cli(*sweep)
    assert ran.code == 1 and "error: toy_a: " in ran.err and "seed: 9 -> 0" in ran.err
    assert ran.out.split()[:2] == ["failed", "2/2"]  # It still has its episodes.


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "A sweep needs `tasks`"),
        ({"tasks": "toy/a,toys/*"}, "Unknown task 'toys/\\*'"),
        ({"tasks": "toy/a,pick_cube", "overrides": ["seconds=[1, 1]"]}, "Unknown pick_cube option 'seconds'"),
        ({"tasks": "toy/*", "shard": 0}, "go together"),
        ({"tasks": "toy/*", "shard": 2, "num_shards": 2}, "from 0 to 1"),
        ({"tasks": "toy/*", "name": "one"}, "Give each its own `name`"),
        ({"tasks": ["toy/a", {"task": "toy/a", "seed": 1}]}, "Give each its own `name`"),
        ({"tasks": [{"seed": 1}]}, "This has none"),
        ({"tasks": [{"task": "toy/a", "workers": 1}]}, "belongs to the whole sweep"),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, settings, message):
    with pytest.raises(simstrata.InputError, match=message):
        simstrata.sweep(out=tmp_path, **settings)
    assert not list(tmp_path.iterdir())
