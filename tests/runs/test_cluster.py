"""A real Dask scheduler and two worker processes, on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
from toys import Troubled, collect_drops, fingerprints, read, wait_until

import simstrata
from simstrata.runs.storage.folder import Staging
from simstrata.runs.storage.job import versions


@pytest.fixture
def cluster(tmp_path, toy_environment):
    distributed = pytest.importorskip("distributed", reason="It needs the extra `cluster`.")
    with ExitStack() as stack:

        def launch(program, *arguments):
            local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *local]
            log = stack.enter_context((tmp_path / "dask.log").open("a"))
            process = subprocess.Popen(command, cwd=tmp_path, env=toy_environment, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = launch("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = read(file)["address"]
        own = ("--local-directory", tmp_path)
        workers = [launch("worker", address, "--nthreads", "1", "--no-nanny", *own) for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


def at(count, action):
    """A progress function that acts once, when that many episodes are done."""
    done_before = []

    def progress(stage, done, total, note=""):
        if done == count and not done_before:
            done_before.append(action())

    return progress


@pytest.mark.slow
def test_workers_clusters_and_interruptions_all_give_the_same_dataset(cluster, tmp_path):
    def collect(name, **settings):
        summary = collect_drops(tmp_path / name, 30, keep_failures=True, **settings)
        assert summary.ok
        return summary.path

    def kill_a_worker():
        assert psutil.Process(cluster.workers[0].pid).children(), "It had no work."
        cluster.workers[0].kill()

    def interrupt():
        raise KeyboardInterrupt

    one = collect("one", workers=1)
    two = collect("two", workers=2)
    survived = collect("survived", cluster=cluster.address, progress=at(6, kill_a_worker))
    assert cluster.workers[0].poll() is not None
    with pytest.raises(KeyboardInterrupt):
        collect("resumed", cluster=cluster.address, progress=at(9, interrupt))
    assert not psutil.Process(cluster.workers[1].pid).children()
    for run in (two, survived, collect("resumed", workers=2)):
        assert simstrata.diff(one, run).differences == []
        assert fingerprints(run) == fingerprints(one)


@pytest.mark.slow
def test_sweep_and_render_run_on_the_cluster(cluster, cli, panda_run, tmp_path):
    on_cluster = ("--cluster", cluster.address)
    assert cli("sweep", "--tasks", "pick_cube", "--no-render", "--out", "state", *on_cluster).code == 0
    render_settings = (
        "--resolution",
        "128x96",
        "--cameras",
        "front,wrist",
        "--set",
        "camera.wrist={stride: 3, layers: 'all,normals'}",
    )
    assert cli("render", "state", *render_settings, *on_cluster).code == 0
    assert cli("diff", "state", panda_run).out == "1 episode compared: the same data.\n"


@pytest.mark.slow
def test_a_crashing_attempt_spares_the_cluster_and_a_lost_scheduler_spares_the_run(cluster, tmp_path):
    task = Troubled(trouble="crash", once=str(tmp_path))
    summary = collect_drops(tmp_path / "out", 6, task, render=False, cluster=cluster.address)
    assert summary.ok and "died of signal 9" in (summary.path / "log.txt").read_text()
    assert [worker.poll() for worker in cluster.workers] == [None, None]
    with pytest.raises(simstrata.SimstrataError, match="Lost the Dask scheduler"):
        collect_drops(tmp_path / "cut", 200, cluster=cluster.address, progress=at(2, cluster.scheduler.kill))
    assert simstrata.validate(tmp_path / "cut").ok
    assert {failure["cause"] for failure in read(tmp_path / "cut/drop/failures.json")} <= {
        "goal: box is lifted"
    }


@pytest.mark.slow
def test_an_address_where_nothing_listens(cli):
    pytest.importorskip("distributed", reason="It needs the extra `cluster`.")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        ran = cli("collect", "--task", "pick_cube", "--cluster", f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert (
        ran.code == 2
        and ran.err.startswith("error: Cannot reach a Dask scheduler")
        and ran.err.count("\n") == 1
    )


def test_without_dask_the_error_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = cli("collect", "--task", "pick_cube", "--cluster", "tcp://127.0.0.1:1")
    assert ran.code == 2 and 'pip install ".[cluster]"' in ran.err


def test_a_worker_refuses_a_folder_it_cannot_see_and_other_releases(tmp_path):
    with pytest.raises(simstrata.SimstrataError, match="shared file system"):
        Staging(tmp_path / "elsewhere", tmp_path, versions()).check()
    with pytest.raises(simstrata.SimstrataError, match=r"other releases \(mujoco: '3.0' -> "):
        Staging(tmp_path, tmp_path, versions() | {"mujoco": "3.0"}).check()
