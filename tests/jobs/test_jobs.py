import json
import shutil
from fractions import Fraction
from pathlib import Path

import av
import jsonschema
import mujoco
import numpy as np
import pytest
import yaml

import simstrata
from simstrata.formats.common.video import encode
from simstrata.jobs import output_checks, resources
from simstrata.jobs.job_file import job_schema, resolve_job
from simstrata.jobs.job_runs import job_runs_of

PHASES = ["map", "check", "trial", "run", "validate", "deliver"]
SMALL = {"resolution": "96x64", "stride": 15, "layers": "rgb,masks", "workers": 0}
SMALL["video"] = {"resolution": "128x72", "fps": 2}
JOB = {"kind": "collect", "task": "pick_cube", "episodes": 2, **SMALL}
TASK = """
from simstrata.tasks.pick_cube import PickCube

class Odd(PickCube):
    name = "odd"

    def build(self, rng):
        world = super().build(rng)
        {}
        return world
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A job that is stopped by Ctrl-C while it validates, and then run again."""
    folder = tmp_path_factory.mktemp("job")
    more = {
        "request": "<b>two</b> | *cubes*",
        "renders": [{"name": "other", "randomise": "lights", "cameras": "side"}],
        "exports": ["lerobot", {"format": "coco", "render": "other"}],
    }
    (folder / "my job.yaml").write_text(yaml.safe_dump(JOB | more))

    def interrupt(stage, *figures):
        if stage == "Checking images":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simstrata.run_job(folder / "my job.yaml", folder, progress=interrupt)
    stopped = (folder / "my_job" / "WORKLOG.md").read_text()
    return simstrata.run_job(folder / "my job.yaml", folder), stopped


@pytest.mark.slow
def test_a_job_delivers_its_data_video_scene_and_account(finished):
    result = finished[0]
    assert result.ok and all(path.exists() for path in result.deliverables.values())
    assert set(result.deliverables) == {
        "data",
        "render other",
        "export lerobot-v3",
        "export other_coco",
        "scene",
        "video",
        "job",
    }
    runs, renders = (simstrata.open_dataset(result.deliverables[key]) for key in ("data", "render other"))
    assert (len(runs), runs[0].cameras, len(renders), renders[0].cameras) == (2, ["front"], 2, ["side"])
    assert (
        simstrata.validate(result.deliverables["export lerobot-v3"]).ok
        and len(simstrata.open_dataset(result.path)) == 4
    )
    with av.open(str(result.deliverables["video"])) as file:
        assert [(f.width, f.height) for f in file.decode(video=0)] == [(128, 72)] * len(runs[0].rows("front"))
    log = result.worklog.read_text()
    for words in (
        "Finished.",
        "assets load",
        "the scene settles",
        "the robots respond",
        "cameras see the subject",
    ):
        assert words in log
    assert "## Failures met" in log and "## Next time" in log and r"\<b\>two\</b\> \| \*cubes\*" in log
    jsonschema.validate(yaml.safe_load(result.deliverables["job"].read_text()), job_schema())


@pytest.mark.slow
def test_it_resumes_at_the_phase_where_it_stopped(finished, cli):
    result, stopped = finished
    assert "goes on at the phase **validate**" in stopped and result.phases == PHASES[-2:]
    ran = cli("run", result.deliverables["job"], "--json")
    assert ran.code == 0 and json.loads(ran.out)["phases"] == [] and "kind: collect" in ran.err


@pytest.mark.slow
def test_another_job_in_its_folder_is_refused_and_more_episodes_are_not(finished, tmp_path, cli):
    folder = shutil.copytree(finished[0].path, tmp_path / "my_job")
    before = {name: (folder / name).read_bytes() for name in ("job.yaml", "progress.json")}
    for change, words in (
        ("seed=1", "seed: 0 -> 1"),
        ("task=stack_cube", "a run pick_cube"),
        ("episodes=1", "has 2"),
    ):
        ran = cli("run", folder / "job.yaml", "--out", tmp_path, "--set", change)
        assert ran.code == 2 and words in ran.err
    assert before == {name: (folder / name).read_bytes() for name in before}
    result = simstrata.run_job(folder / "job.yaml", tmp_path, episodes=3)
    assert result.phases == PHASES and len(simstrata.open_dataset(folder)) == 6
    assert json.loads((folder / "exports/lerobot-v3/meta/info.json").read_text())["total_episodes"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "more", "phase", "capability", "words"),
    [
        ("self.load('unicorn')", {}, "check", "assets load", "unicorn"),
        ("pass", {"cameras": "nose"}, "check", "the settings apply", "Unknown camera 'nose'"),
        (
            "world.spec.option.gravity = (0, 0, 0.1)",
            {},
            "check",
            "the scene settles",
            "cube/cube still moves",
        ),
        ("world.spec.option.disableactuator = 1", {}, "check", "the robots respond", "panda moved by"),
        (
            "pass",
            {"camera": {"front": {"position": [0, 0, 2], "look_at": [0, 0, 3]}}},
            "check",
            "cameras see the subject",
            "'front'",
        ),
        (
            "pass",
            {"options": {"x": 0.87, "y": 0.55}, "max_attempts": 2},
            "trial",
            "one episode",
            "Kept 0 of 1",
        ),
        ("pass", {"episodes": 10**7}, "trial", "room on the disk", "TB more"),
        (
            "world.spec.lights[0].diffuse = world.spec.visual.headlight.ambient = (9, 9, 9)",
            {"episodes": 1},
            "validate",
            "videos of runs",
            "blown out",
        ),
    ],
)
def test_a_failed_phase_names_the_one_thing_that_failed(cli, change, more, phase, capability, words):
    Path("odd.py").write_text(TASK.format(change))
    Path("job.yaml").write_text(yaml.safe_dump(JOB | {"task": "odd.py"} | more))
    ran = cli("run", "job.yaml")
    assert ran.code and f"The phase '{phase}' failed at '{capability}'" in ran.err and words in ran.err, (
        ran.err
    )
    assert f"in the phase {phase}, at '{capability}'" in Path("data/job/WORKLOG.md").read_text()
    assert Path("data/job/runs").exists() == (phase == "validate")


@pytest.mark.slow
def test_a_mended_job_keeps_its_failures_and_without_usd_delivers_mjcf(tmp_path, monkeypatch):
    for module in ("scene_export", "phases"):
        monkeypatch.setattr(f"simstrata.jobs.{module}.has_usd", lambda: False)
    job = SMALL | {"kind": "fleet", "robots": "carter=2,panda", "racks": 2, "duration": 3}
    assert not simstrata.run_job(job | {"cameras": "nose"}, tmp_path).ok
    result = simstrata.run_job(job, tmp_path)
    assert result.ok and "Unknown camera 'nose'" in result.worklog.read_text()

    episode = simstrata.open_dataset(result.path)[0]
    model = mujoco.MjModel.from_xml_path(
        str(shutil.move(result.path / "scene", tmp_path / "moved") / "scene.xml")
    )
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("start").id)
    mujoco.mj_step(model, data, 100)
    for body, link in (("carter_1/chassis",) * 2, ("panda_0/hand",) * 2, ("rack_1", "rack_1")):
        assert np.allclose(data.body(body).xpos, episode.pose(link)[0, :3], atol=0.005)
    assert model.ntex > 3 and model.nmesh > 50
    simulated = simstrata.restart(episode, 0).world.model
    assert np.array_equal(model.actuator_gainprm, simulated.actuator_gainprm)


@pytest.mark.slow
def test_the_other_kinds_run(tmp_path, panda_run):
    jobs = {
        "sweep": {
            "tasks": ["pick_cube", {"task": "stack_cube", "cameras": "top"}],
            "exports": "usd",
            "video": False,
        },
        "mimic": {"source": panda_run, "exports": "robomimic", "inspect": 1, "episodes": 2},
        "drive": {
            "robot": "jetbot",
            "racks": 4,
            "options": {"distance": 1},
            "exports": "mobilitygen",
            "sensors": "scan",
        },
    }
    for kind, job in jobs.items():
        result = simstrata.run_job(SMALL | job | {"kind": kind, "workers": None}, tmp_path)
        assert result.ok, result.failure
        assert result.deliverables["scene"].suffix == ".usda" and "cores" in result.worklog.read_text()
    episodes = [
        (episode.meta["task"], episode.meta["driver"]) for episode in simstrata.open_dataset(tmp_path)
    ]
    assert sorted(episodes) == [
        *[("pick_cube", "mimic")] * 2,
        *((t, "script") for t in ("pick_cube", "random_path", "stack_cube")),
    ]


@pytest.mark.parametrize(
    ("level", "moves", "words"),
    [(0, 0, "is black"), (255, 9, "blown out"), (120, 0, "frozen"), (120, 9, None)],
)
def test_a_bad_film_is_found(tmp_path, level, moves, words):
    images = np.full((12, 72, 128, 3), level, dtype=np.uint8)
    for index, image in enumerate(images):
        image[20:30, moves * index :][:, :10] = 40
    encode(images, tmp_path / "film.mp4", (128, 72), Fraction(15))
    if words is None:
        assert "12 frames" in output_checks.film_plays(tmp_path / "film.mp4")
    else:
        with pytest.raises(simstrata.SimstrataError, match=words):
            output_checks.film_plays(tmp_path / "film.mp4")


def test_workers_fit_the_cores_and_the_memory(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 64000000 kB\nMemAvailable: 8000000 kB\n")
    assert resources.free_memory(tmp_path / "meminfo", tmp_path) == 8_192_000_000
    (tmp_path / "memory.max").write_text("3000000000\n")
    (tmp_path / "memory.stat").write_text("anon 500000000\nfile 2000000000\n")
    assert resources.free_memory(tmp_path / "meminfo", tmp_path) == 2_500_000_000
    monkeypatch.setattr(resources, "usable_cores", lambda: 16)
    for free, count in ((2.5e9, 4), (1e8, 1), (1e12, 16)):
        monkeypatch.setattr(resources, "free_memory", lambda free=free: free)
        assert resources.workers_for(500_000_000)[0] == count


@pytest.mark.slow
def test_the_estimate_of_the_disk_is_near_what_a_job_takes(finished):
    result = finished[0]
    found = dict(json.loads((result.path / "progress.json").read_text())["phases"]["trial"]["found"])
    taken = sum(
        f.stat().st_size for name in ("runs", "renders", "exports") for f in (result.path / name).rglob("*.*")
    )
    assert 0.8 < float(found["room on the disk"].split()[1]) * 1e6 / taken < 1.25


def test_the_published_schema_is_current_and_refuses_what_the_loader_does(cli):
    published = (Path(__file__).parents[2] / "docs" / "job.schema.json").read_text(encoding="utf-8")
    assert cli("run", "--schema").out == published, "Run: simstrata run --schema > docs/job.schema.json"
    jsonschema.Draft202012Validator.check_schema(schema := json.loads(published))
    jsonschema.validate(JOB, schema)
    for change, words in (
        ({"kind": "dance"}, "kind of job 'dance'"),
        ({"episode": 3}, "Did you mean 'episodes'"),
        ({"episodes": 0}, "greater than 0"),
        ({"robots": "carter"}, "Unknown job setting 'robots'"),
        ({"kind": "fleet"}, "takes no `task`"),
        ({"renders": [{"cameras": "top"}]}, "renders.0.name"),
        ({"exports": [{"format": "coco", "append": True}]}, "append"),
        ({"name": "../up"}, "name"),
    ):
        assert not jsonschema.Draft202012Validator(schema).is_valid(JOB | change)
        Path("job.json").write_text(json.dumps(JOB | change))
        ran = cli("run", "job.json")
        assert ran.code == 2 and words in ran.err, ran.err
    assert not Path("data").exists()


@pytest.mark.slow
def test_a_finished_job_mends_itself_where_it_lies(finished, tmp_path):
    folder = shutil.copytree(finished[0].path, tmp_path / "moved")
    shutil.rmtree(folder / "runs" / "pick_cube" / "episode_000001")
    result = simstrata.run_job(folder / "job.yaml")
    assert (result.path, result.phases) == (folder, PHASES[3:]) and len(simstrata.open_dataset(folder)) == 4
    with pytest.raises(simstrata.InputError, match="Give the render another name"):
        simstrata.run_job(folder / "job.yaml", renders=[{"name": "other"}], exports=[])


def test_a_task_of_a_sweep_keeps_its_own_settings(tmp_path):
    own = {"task": "stack_cube", "episodes": 5, "seed": 2, "stride": 6, "out": "elsewhere"}
    runs = job_runs_of(
        resolve_job({"kind": "sweep", "tasks": ["pick_cube", own], "stride": 3, "out": tmp_path})
    )
    assert [(run.settings.episodes, run.settings.seed, run.settings.stride) for run in runs] == [
        (1, 0, 3),
        (5, 2, 6),
    ]
    assert {run.path.parent for run in runs} == {tmp_path / "sweep_job/runs"}


def test_a_job_file_in_the_way_is_kept(tmp_path):
    (tmp_path / "job.yaml").write_text(text := "kind: fleet  # Mine.\n")
    with pytest.raises(simstrata.InputError, match="holds a different job"):
        simstrata.run_job(JOB, tmp_path.parent, name=tmp_path.name)
    assert (tmp_path / "job.yaml").read_text() == text


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"kind": "fleet", "options": {"robots": "jetbot"}}, "Move it out of `options`"),
        ({"kind": "fleet", "robots": {"carter": 1000}}, "at most 500"),
        ({"kind": "drive", "robot": "panda"}, "cannot drive"),
        (JOB | {"render": False, "exports": "coco"}, "needs images"),
        (JOB | {"exports": "mobilitygen"}, "kind: drive"),
        (JOB | {"task": "random_path"}, "kind: drive"),
        (JOB | {"name": "my job"}, "letters, digits"),
    ],
)
def test_a_job_that_cannot_be_done_is_refused_at_once(tmp_path, job, words):
    with pytest.raises(simstrata.InputError, match=words):
        simstrata.run_job(job, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(simstrata.InputError, match="not a job's folder"):
        simstrata.run_job(JOB, tmp_path.parent, name=tmp_path.name)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
