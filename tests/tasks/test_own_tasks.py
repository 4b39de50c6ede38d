"""Tasks from YAML files, Python files and entry points."""

import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

import simstrata
from simstrata import InputError
from simstrata.gates import SafetyGate
from simstrata.rollout import Simulation
from simstrata.tasks import find_task

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SMALL = "objects:\n  foam_brick: {x: [0.45, 0.5], y: 0.1}\ngoal: {pick: foam_brick}\n"


def run(task, folder, workers=0, **settings):
    done = simstrata.collect(
        task, 1, folder, **{"render": False, "max_attempts": 1} | settings, workers=workers
    )
    assert done.ok, (done.path / "failures.json").read_text()
    return simstrata.open_dataset(done.path)[0]


def apart(episode, a, b):
    return np.linalg.norm((episode.pose(a) - episode.pose(b))[-1, :2])


@pytest.mark.slow
def test_a_yaml_task_as_people_save_it_with_their_own_mesh(tmp_path):
    """A byte-order mark, CRLF, 1e-3, accents and spaces; run in a worker from another folder."""
    folder = tmp_path / "mes tâches"
    folder.mkdir()
    trimesh.creation.box((40, 30, 50)).export(folder / "pièce en mm.stl")
    text = (
        "prompt: Pose la pièce.\nobjects:\n"
        "  pièce: {model: pièce en mm.stl, scale: 1e-3, mass: 5e-2, y: 0.2}\n"
        "markers:\n  cible: {y: -0.1}\ncameras:\n  côté: {position: [1, 0, 0.5], look_at: [0.4, 0, 0]}\n"
        "goal:\n  - {pick: pièce, place: cible}\n"
    )
    (folder / "ma tâche.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    options = {"render": True, "resolution": "96x72", "stride": 60, "overrides": ["markers.cible.x=0.5"]}
    episode = run(folder / "ma tâche.yaml", tmp_path / "out", workers=1, **options)
    assert (episode.meta["task"], episode.meta["prompt"], episode.cameras) == (
        "ma_tâche",
        "Pose la pièce.",
        ["côté"],
    )
    np.testing.assert_allclose(episode.pose("pièce")[-1, :3], (0.5, -0.1, 0.775), atol=0.005)
    assert episode.mask("côté", 0, "pièce").any()
    assert simstrata.restart(episode, 20, folder / "ma tâche.yaml").row.time == episode.time[20]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("objects", "objcts", "Did you mean 'objects'"),
        ("y: 0.1", "y: 0.7", "could start off the surface"),
        ("[0.45, 0.5]", "[0, 0.5]", "arm's base"),
        ("y: 0.1", "yaw: 10", "Unknown key 'yaw'.*yaw_degrees"),
        ("pick: foam_brick", "pick: brick", "Unknown object to pick 'brick'"),
        ("pick: foam_brick", "pick: foam_brick, place: bin", "Unknown place 'bin'"),
        ("[0.45, 0.5]", "[0.5, 0.45]", r"objects.foam_brick.x: a range is \[low, high\]"),
        ("y: 0.1", "model: foam_brik", "Did you mean 'foam_brick'"),
        ("y: 0.1", "model: gone.obj", "There is no file .*gone.obj"),
        ("y: 0.1", "mass: 2", "not a file, so it takes no mass"),
        ("goal:", "robot: pnada\ngoal:", "Did you mean 'panda'"),
        ("goal:", "  lemon: {x: 0.47, y: 0.1}\ngoal:", "no room"),
        ("goal: {pick: foam_brick}\n", "", "goal: Field required"),
    ],
)
def test_a_mistake_in_a_yaml_task_is_named(cli, tmp_path, old, new, words):
    (tmp_path / "task.yaml").write_text(SMALL.replace(old, new))
    done = cli("collect", "--task", "task.yaml")
    assert done.code == 2 and re.search(words, done.err), done.err
    assert not (tmp_path / "data").exists()


TWO = """
from simstrata.tasks.pick_cube import PickCube
from neighbour import SIZE

class Big(PickCube):
    name = "big"
    size: float = SIZE

class Small(PickCube):
    name = "small"
"""


@pytest.mark.slow
def test_a_python_task_reaches_workers_as_it_was_when_the_run_began(tmp_path):
    (tmp_path / "neighbour.py").write_text("SIZE = 0.06\n")
    path = tmp_path / "my tasks.py"
    path.write_text(TWO)
    with pytest.raises(InputError, match="defines big, small"):
        find_task(str(path))
    episode = run(f"{path}:big", tmp_path / "out", workers=1)
    assert episode.meta["task"] == "big" and episode.pose("cube")[0, 2] == pytest.approx(0.78, abs=1e-4)

    pickled = pickle.dumps(find_task(f"{path}:Big")(mass=0.2))
    path.write_text(TWO + "\nLATER = 1\n")
    with pytest.raises(InputError, match="different job"):
        run(f"{path}:big", tmp_path / "out")
    path.write_text("raise RuntimeError")
    show = "import pickle, sys; task = pickle.load(sys.stdin.buffer); print(task.size, task.mass)"
    assert subprocess.check_output([sys.executable, "-c", show], input=pickled).split() == [b"0.06", b"0.2"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\n1 / 0\n", "line 2: ZeroDivisionError"),
        ("def (:\n", "SyntaxError.*line 1"),
        ("x = 1\n", "defines no subclass"),
        (
            "from simstrata.rollout import Task\nclass A(Task): pass\n",
            "lacks `build`, `goal`, `prompt`, `name`",
        ),
    ],
)
def test_a_mistake_in_a_python_task_is_named(tmp_path, source, words):
    (tmp_path / "task.py").write_text(source)
    with pytest.raises(InputError, match=words):
        find_task(str(tmp_path / "task.py"))


@pytest.mark.slow
def test_the_example_package_installs_its_task(cli, tmp_path, monkeypatch):
    source = shutil.copytree(EXAMPLES / "plugin", tmp_path / "plugin")
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", site, source], check=True)
    monkeypatch.syspath_prepend(site)
    assert "pick_mug: A Panda picks up a mug." in cli("tasks").out
    heights = run("pick_mug", tmp_path / "out", workers=1).pose("mug")[:, 2]
    assert heights[-1] > heights[0] + 0.1


@pytest.mark.slow
def test_the_examples_do_what_they_say(tmp_path):
    fruit = run(EXAMPLES / "tasks/fruit_bowl.yaml", tmp_path)
    assert apart(fruit, "lemon", "bowl") < 0.04 and apart(fruit, "drink", "coaster") < 0.01
    heron = run(EXAMPLES / "arm/plum.yaml", tmp_path)
    assert apart(heron, "plum", "marker") < 0.01 and heron.robot("heron").state.shape[1] == 7
    carton = run(EXAMPLES / "tasks/over_the_carton.py", tmp_path)
    assert apart(carton, "sponge", "marker") < 0.01 and np.ptp(carton.pose("sponge")[:, 2]) > 0.15

    (tmp_path / "docs.yaml").write_text(
        (ROOT / "docs/own-tasks.md").read_text().split("```yaml")[1].split("```")[0]
    )
    assert run(tmp_path / "docs.yaml", tmp_path).meta["prompt"] == "Put the lemon in the bowl."


def test_in_and_on_follow_from_the_shapes(tmp_path):
    walls = "".join(
        f'<geom type="box" pos="{x} {y} {z}" size="{a} {b} {c}"/>'
        for x, y, z, a, b, c in [(0, 0, 0.003, 0.08, 0.08, 0.003)]
        + [(s * 0.077, 0, 0.03, 0.003, 0.08, 0.03) for s in (-1, 1)]
        + [(0, s * 0.077, 0.03, 0.08, 0.003, 0.03) for s in (-1, 1)]
    )
    (tmp_path / "model.xml").write_text(f"<mujoco><worldbody><body>{walls}</body></worldbody></mujoco>")
    for place, words in (("bin: {model: model.xml}", "in the bin"), ("bin: {model: cup}", "on the cup")):
        (tmp_path / "t.yaml").write_text(
            f"objects:\n  apple:\n  {place}\ncameras: [wrist]\ngoal: {{pick: apple, place: bin}}"
        )
        task = find_task(str(tmp_path / "t.yaml"))()
        world = task.build(np.random.default_rng(0)).compile()
        assert task.prompt(world) == f"Put the apple {words}." and world.scene.camera(task.cameras[0]).link
        assert ("apple is in bin" in [condition.name for condition in task.goal(world)]) == ("in" in words)


@pytest.mark.parametrize(
    ("pick", "reached", "kept"),
    [("can", "marker", True), ("soda_can", "marker", True), ("soda_can", "finish", False)],
)
def test_an_earlier_step_means_its_own_things_and_not_all_of_their_class(tmp_path, pick, reached, kept):
    """`can` and `marker` are names here, and also the classes of `soda_can` and `finish`."""
    steps = f"[{{pick: {pick}, place: marker}}, {{pick: {pick}, place: finish}}]"
    (tmp_path / "t.yaml").write_text(
        f"objects: {{can: , soda_can: }}\nmarkers: {{marker: , finish: }}\ngoal: {steps}"
    )
    task = find_task(str(tmp_path / "t.yaml"))()
    world = task.build(np.random.default_rng(0)).compile()
    scene = world.scene
    row = Simulation(world, task.fps).row
    poses = row.poses.copy()
    poses[scene.link(pick).id - 1, :2] = scene.link(reached).pose[:2]
    gate = SafetyGate(scene, task.all_clauses(world))
    gate.add(replace(row, poses=poses))
    assert (not gate.finish()) == kept


def test_a_run_that_kept_nothing_gives_way_to_the_mended_task(tmp_path):
    settings = {"render": False, "workers": 0, "max_attempts": 1}
    assert not simstrata.collect("pick_cube", 1, tmp_path, options={"x": 0.86, "y": 0.5}, **settings).ok
    mended = simstrata.collect("pick_cube", 1, tmp_path, **settings)
    assert mended.ok and mended.n_attempts == 1


def test_a_fault_in_a_tasks_methods_is_one_message(cli, tmp_path):
    head = "from simstrata.tasks.pick_cube import PickCube\nclass Mine(PickCube):\n    name = 'mine'\n"
    for method in ("clauses(self, world)", "goal(self, world)", "objects(self)"):
        (tmp_path / "mine.py").write_text(f"{head}    def {method}: return missing\n")
        done = cli("collect", "--task", "mine.py")
        assert done.code == 2 and "NameError" in done.err and "mine.py:4" in done.err
