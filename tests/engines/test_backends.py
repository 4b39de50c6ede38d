"""Choosing an engine, and what becomes of its episodes."""

import json
import sys

import mujoco
import numpy as np
import pytest
from toys import read

import simstrata
from simstrata.engines import find_engine
from simstrata.tasks.pick_cube import PickCube

PLUGIN = """
from simstrata.engines.mujoco import MujocoEngine

class Icy(MujocoEngine):
    def __init__(self, world, fps, controls):
        super().__init__(world, fps, controls)
        self._model.geom_friction[:] = 1e-4

class Armless(MujocoEngine):
    @classmethod
    def lacks(cls, world):
        return [f"arms ({name})" for name in world.robots]
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "odd_engines-1.dist-info").mkdir(parents=True)
    (site / "odd_engines.py").write_text(PLUGIN)
    (site / "odd_engines-1.dist-info/METADATA").write_text("Name: odd_engines\nVersion: 1\n")
    points = "[simstrata.engines]\nicy = odd_engines:Icy\narmless = odd_engines:Armless\n"
    (site / "odd_engines-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(site)
    yield
    find_engine.cache_clear()


def test_validate_finds_the_episodes_that_lean_on_an_engine(cli, plugin, panda_run):
    assert "1 of 1 still succeed" in cli("validate", panda_run, "--quick", "--backend", "mujoco").out
    ran = cli("validate", panda_run, "--quick", "--backend", "icy", "--json")
    (replay,), (fault,) = (json.loads(ran.out)[key] for key in ("replays", "faults"))
    assert ran.code == 1 and replay["failure"].startswith("goal: cube")
    assert fault["path"].endswith("episode_000000") and fault["message"].startswith("On icy: goal")


def test_a_lacking_feature_is_refused_before_the_run(cli, plugin, tmp_path):
    ran = cli("collect", "--task", "pick_cube", "--backend", "armless", "--out", "runs")
    assert ran.code == 2 and "It lacks: arms (panda)." in ran.err
    assert not (tmp_path / "runs").exists()
    assert "ovphysx, isaac, armless, icy" in cli("collect", "--task", "pick_cube", "--backend", "ice").err


def test_a_missing_extra_gives_its_command(cli, monkeypatch):
    find_engine.cache_clear()
    for module in ("simstrata.engines.sapien", "simstrata.engines.sapien_scene"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setitem(sys.modules, "sapien", None)
    ran = cli("collect", "--task", "pick_cube", "--backend", "sapien")
    assert ran.code == 2 and 'pip install ".[sapien]"' in ran.err


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "backend"), [("sapien", "sapien"), ("isaac", "ovphysx")])
def test_episodes_are_like_any_other(cli, tmp_path, panda_run, flag, backend):
    """Made by workers, and repeated exactly in this process."""
    ran = cli(
        "collect",
        "--task",
        "pick_cube",
        "--episodes",
        2,
        "--backend",
        flag,
        "--resolution",
        "96x72",
        "--json",
    )
    assert ran.code == 0 and json.loads(ran.out)["n_success"] == 2
    assert ran.err.count("without Isaac Sim's application") == (flag == "isaac")
    run = tmp_path / "data/pick_cube"
    episode = simstrata.open_dataset(run)[0]
    assert episode.meta["backend"] == backend and backend in read(run / "job.json")["versions"]
    assert cli("validate", run, "--backend", "mujoco").code == 0
    assert cli("validate", panda_run, "--backend", backend).code == 0
    for format in ("lerobot", "robomimic", "coco", "usd"):
        assert simstrata.export(run, format, tmp_path / format, workers=0).n_episodes == 2
    assert simstrata.validate(tmp_path / "lerobot").ok
    assert [(drift.metres, drift.link) for drift in simstrata.replay(episode.path)] == [(0, None)]
    np.testing.assert_array_equal(simstrata.restart(episode, 90).row.engine_state, episode.engine_state(90))
    ours = simstrata.open_dataset(panda_run)[0].pose("cube")
    assert np.abs(episode.pose("cube")[-1, :3] - ours[-1, :3]).max() < 0.003


class Hip(PickCube):
    def build(self, rng):
        world = super().build(rng)
        body = world.add_entity("lamp", "background", (0, 1, 2, 1, 0, 0, 0))
        body.add_joint(name="swivel", type=mujoco.mjtJoint.mjJNT_BALL)
        body.add_geom(size=(0.05, 0, 0))
        return world


@pytest.mark.slow
def test_physx_refuses_a_ball_joint_before_the_run(tmp_path):
    with pytest.raises(simstrata.InputError, match=r"sapien cannot.*ball joints \(swivel\)"):
        simstrata.collect(Hip(), 1, tmp_path / "runs", backend="sapien")
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sapien", "ovphysx"])
def test_a_drive_and_an_assisted_grasp(tmp_path, backend):
    settings = {"backend": backend, "render": False, "workers": 0, "max_attempts": 1}
    drive = simstrata.open_dataset(simstrata.drive(robot="carter", racks=4, out=tmp_path, **settings).path)[0]
    assert np.linalg.norm(drive.pose("carter")[-1, :2] - drive.meta["details"]["path"][-1]) < 0.5
    assert set(drive.contacts()["entity_b"].to_pylist()) == {"floor"}
    run = simstrata.collect("pick_cube", 1, tmp_path, grasping_mode="sticky", **settings).path
    assert simstrata.open_dataset(run)[0].channels["attached_panda"][-1] == "cube"


@pytest.mark.slow
def test_doctor_tries_each_engine(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ISAAC_SIM_DIR", str(tmp_path))
    found = {finding["name"]: finding for finding in json.loads(cli("doctor", "--json").out)["findings"]}
    assert all("picked up the cube" in found[name]["detail"] for name in ("physics", "sapien", "ovphysx"))
    assert not found["Isaac Sim"]["ok"] and "no python.sh" in found["Isaac Sim"]["detail"]
