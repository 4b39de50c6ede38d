"""Which attempts a run is made of, and when it stops."""

import subprocess
import sys
from dataclasses import replace

import pytest
from scipy.stats import binomtest
from toys import EDGE, Drop, Troubled, collect_drops, fingerprints, read

import simstrata
from simstrata.rollout import Command
from simstrata.runs.attempt import DriverSpec, run_attempt, scripted_driver
from simstrata.runs.collect import make_request, plan_run
from simstrata.runs.progress import silent
from simstrata.runs.scheduler import fill_run
from simstrata.runs.storage.folder import RunFolder
from simstrata.runs.success_rate import wilson_interval
from simstrata.runs.workers.pool import WorkerSettings, open_pool, usable_cores
from simstrata.scene import Texture


def test_episodes_are_the_kept_attempts_numbered_without_gaps(tmp_path):
    summary = collect_drops(tmp_path, 6, render=False, keep_failures=True)
    run = summary.path
    failures = read(summary.path / "failures.json")
    kept = simstrata.open_dataset(run)
    rejected = simstrata.open_dataset(run / "rejected")
    assert summary.ok and [path.name for path in kept.paths] == [f"episode_00000{i}" for i in range(6)]
    assert all(e.pose("box")[0, 0] < EDGE for e in kept) and all(e.pose("box")[0, 0] > EDGE for e in rejected)
    attempts = [episode.meta["attempt"] for episode in kept]
    assert attempts == sorted(attempts) and attempts[-1] == summary.n_attempts - 1
    assert sorted(attempts + [f["attempt"] for f in failures]) == list(range(summary.n_attempts))
    assert len(failures) == len(rejected) > 0
    for failure, episode in zip(failures, rejected, strict=True):
        assert (failure["attempt"], failure["seed"]) == (episode.meta["attempt"], 0)
        assert not episode.meta["success"] and episode.meta["rejection"]["detail"] in failure["error"]
        assert failure["starts"]["box"] == pytest.approx(episode.pose("box")[0], abs=1e-5)
    stored = read(run / "summary.json")
    assert (stored["n_success"], sum(stored["rejections"].values())) == (6, len(failures))


@pytest.mark.slow
def test_an_attempt_is_the_same_alone_after_others_and_in_two_workers(tmp_path):
    after = collect_drops(tmp_path / "after", 8, Drop(x=(-0.2, 0.2))).path
    two = collect_drops(tmp_path / "two", 8, Drop(x=(-0.2, 0.2)), workers=2).path
    order = plan_run(make_request({"task": "drop", "options": {"x": (-0.2, 0.2)}, "out": tmp_path}, Drop))
    with RunFolder.locked(order.path) as folder:
        alone = fingerprints(
            run_attempt(order.job, order.task, scripted_driver, folder.staging, 7).staged, "**/*"
        )
    assert alone and alone == fingerprints(after / "episode_000007", "**/*")
    assert fingerprints(two) == fingerprints(after)


def test_another_seed_gives_other_episodes(tmp_path, drop_run):
    other = simstrata.open_dataset(collect_drops(tmp_path, 3, seed=1, render=False).path)
    starts = {episode.pose("box")[0, 0] for episode in (*other, *simstrata.open_dataset(drop_run))}
    assert len(starts) == 6


def test_an_object_out_of_reach_stops_the_run_soon_with_its_cause(cli):
    ran = cli(
        "collect", "--task", "pick_cube", "--episodes", 5, "--set", "x=[3, 3]", "--workers", 0, "--no-render"
    )
    assert ran.code == 1 and "Kept 0 of 5 episodes in 20 attempts" in ran.err
    assert "unreachable" in ran.err and "--set" in ran.err


def test_a_hopeless_yield_stops_a_long_run_early_and_at_the_same_place_again(tmp_path):
    summaries = [collect_drops(tmp_path, 10_000, Drop(x=(1, 2)), render=False) for _ in range(2)]
    assert [(summary.ok, summary.n_attempts) for summary in summaries] == [(False, 27)] * 2
    assert "stopped early" in summaries[1].problem and "goal: box is lifted" in summaries[1].problem


def test_a_fair_yield_uses_every_attempt_and_its_advice_completes_the_run(tmp_path):
    short = collect_drops(tmp_path, 20, max_attempts=20, render=False)
    assert not short.ok and short.n_attempts == 20
    advised = int(short.problem.rstrip(".").rpartition("--max-attempts ")[2])
    assert collect_drops(tmp_path, 20, max_attempts=advised, render=False).ok


@pytest.mark.parametrize(("kept", "tried"), [(0, 10), (3, 7), (81, 263), (50, 50)])
def test_the_interval_is_wilsons(kept, tried):
    assert wilson_interval(kept, tried) == pytest.approx(
        tuple(binomtest(kept, tried).proportion_ci(method="wilson"))
    )


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """Six episodes with no trouble, and the attempts among them that `Troubled` would trouble."""
    run = collect_drops(tmp_path_factory.mktemp("calm"), 6, render=False).path
    troubled = [e.meta["attempt"] for e in simstrata.open_dataset(run) if e.pose("box")[0, 0] < 0]
    assert troubled
    return run, troubled


def errors(summary):
    return {f["attempt"]: f["error"] for f in read(summary.path / "failures.json") if f["cause"] == "error"}


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [("raise", "ZeroDivisionError"), ("missing file", "FileNotFoundError"), ("build", "KeyError")],
)
def test_an_attempt_that_raises_is_logged_and_the_run_goes_on(tmp_path, calm, trouble, kind):
    summary = collect_drops(tmp_path, 6, Troubled(trouble=trouble), render=False)
    assert summary.n_success == 6 and not summary.ok and kind in summary.problem
    assert all(kind in errors(summary)[attempt] for attempt in calm[1])
    assert "Traceback" in (summary.path / "log.txt").read_text()


def test_a_task_that_can_build_nothing_is_refused(tmp_path):
    with pytest.raises(simstrata.InputError, match=r"cannot build its world: KeyError: .* at toys.py:\d+"):
        collect_drops(tmp_path, 2, Troubled(trouble="build", x=(-1, -0.5)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("trouble", "fate"),
    [("crash", "died of signal 9"), ("hang in C", "no progress for 3 s")],
)
@pytest.mark.slow
def test_an_attempt_whose_worker_is_lost_once_is_run_again(tmp_path, calm, trouble, fate):
    task = Troubled(trouble=trouble, once=str(tmp_path))
    summary = collect_drops(tmp_path / "out", 6, task, render=False, workers=1, timeout=3)
    assert summary.ok and (summary.path / "log.txt").read_text().count(fate) == len(calm[1])
    assert fingerprints(summary.path, "*/*.h5") == fingerprints(calm[0], "*/*.h5")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "fate"), [("crash", "died of signal 9"), ("hang", "no progress for 3 s")]
)
def test_an_attempt_that_loses_its_worker_twice_is_an_error(tmp_path, calm, trouble, fate):
    summary = collect_drops(tmp_path, 6, Troubled(trouble=trouble), render=False, workers=2, timeout=3)
    assert summary.n_success == 6 and not summary.ok
    assert all(fate in errors(summary)[attempt] for attempt in calm[1])
    assert (summary.path / "log.txt").read_text().count(f"Attempt {calm[1][0]}: its worker") == 2


@pytest.mark.slow
def test_a_long_attempt_that_gets_on_has_not_hung(tmp_path):
    task = Troubled(trouble="dawdle", x=(-0.2, -0.1))
    summary = collect_drops(tmp_path, 1, task, render=False, workers=1, timeout=3)
    assert summary.ok and "its worker" not in (summary.path / "log.txt").read_text()


SCRIPT = """
import os, simstrata, threadpoolctl, toys

class Mine(toys.Drop):
    def prompt(self, world):
        print("a task's own words")
        return f"{os.getpid()} {max(pool['num_threads'] for pool in threadpoolctl.threadpool_info())}"

print(os.getpid(), simstrata.open_dataset(simstrata.collect(Mine(), render=False).path)[0].meta["prompt"])
"""


@pytest.mark.slow
def test_a_plain_script_gets_single_threaded_workers_for_its_own_task(tmp_path, toy_environment):
    (tmp_path / "mine.py").write_text(SCRIPT)
    environment = toy_environment | {"OPENBLAS_NUM_THREADS": "2"}
    ran = subprocess.run(
        [sys.executable, "mine.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert ran.stderr == "a task's own words\n"
    parent, worker, threads = ran.stdout.split()
    assert parent != worker and threads == "1"
    (tmp_path / "mine.py").write_text(SCRIPT.replace("Mine(), ", "Mine(), 2, workers=0, "))
    subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, env=environment, check=True)
    assert len(simstrata.open_dataset(tmp_path)) == 2


def test_another_driver_fills_a_run_the_same_way(tmp_path):
    class Counter:
        def __init__(self, task, simulation, rng, attempt):
            self.commands = (Command({}, {"count": i}) for i in range(40))

        def act(self):
            return next(self.commands, None)

    order = plan_run(make_request({"task": "drop", "episodes": 2, "out": tmp_path, "render": False}, Drop))
    order = replace(order, job=order.job.changed(driver="counter"), driver=DriverSpec(make=Counter))
    with open_pool(WorkerSettings(workers=0), 2) as pool:
        episode = simstrata.open_dataset(fill_run(order, pool, silent).path)[1]
    assert (episode.meta["driver"], len(episode), episode.channels["count"][39]) == ("counter", 41, 39)


@pytest.mark.slow
def test_a_worker_that_finds_other_assets_adds_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("toys.Texture", lambda pixels: Texture(255 - pixels))  # In this process alone.
    with pytest.raises(simstrata.InputError, match="give every worker the same files"):
        collect_drops(tmp_path, 2, render=False, workers=1)
    assert not fingerprints(tmp_path / "drop")


def test_a_containers_quota_limits_the_workers(tmp_path):
    (tmp_path / "half").write_text("50000 100000\n")
    (tmp_path / "all").write_text("max 100000\n")
    assert usable_cores(tmp_path / "half") == 1
    assert usable_cores(tmp_path / "all") == usable_cores(tmp_path / "none") >= 1
