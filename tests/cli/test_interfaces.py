"""One declaration of a setting serves config files, flags, help and Python keywords."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import simstrata
from simstrata.cli.flags import parse_command_line
from simstrata.runs.drive import drive_settings

ROOT = Path(__file__).parents[2]


def test_the_flags_and_keywords_are_those_of_the_models():
    for path, generate in runpy.run_path(f"{ROOT}/tools/generate_interfaces.py")["FILES"].items():
        assert path.read_text(encoding="utf-8") == generate(), "Run: make interfaces"


@pytest.mark.parametrize("text", ["007", "None", "1e3", "no"])
def test_only_the_given_flags_are_passed_and_text_stays_text(cli, monkeypatch, text):
    calls = []
    monkeypatch.setattr("simstrata.runs.sweep.sweep", lambda progress, **given: calls.append(given) or [])
    assert (
        cli("sweep", "--name", text, "--seed", 0, "--no-render", "--safety", "a", "--safety", "b").code == 0
    )
    wanted = {"name": text, "seed": 0, "render": False, "safety": ("a", "b")}
    assert calls == [wanted]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("map office --bounds -5,-5,5,5 --floor -1e-2 --out -", {"bounds": "-5,-5,5,5", "floor": -0.01}),
        ("collect --max_attempts=3 --name=--a_b", {"max_attempts": 3, "name": "--a_b"}),
        ("merge a --out c b", {"paths": ("a", "b"), "out": "c"}),
        ("teleop --tasks 0001 4 --dry-run", {"tasks": "0001,4", "dry_run": True}),
        ("grasps review --grasp 2 apple --grasp 1", {"objects": ("apple",), "grasp": (2, 1)}),
    ],
)
def test_a_line_is_read_as_people_type_it(line, wanted):
    assert parse_command_line(line.split())[1].items() >= wanted.items()


def test_a_scenarios_option_follows_the_order_of_file_argument_and_override(tmp_path):
    (config := tmp_path / "drive.yaml").write_text("options: {racks: 1, scene_seed: 1}\nrig: multi")
    given = drive_settings({"racks": 2, "scene_seed": 2}, config, ["scene_seed=3"])
    assert given["options"] == {"rig": "multi", "racks": 2, "scene_seed": "3"}


def test_a_sweep_refuses_to_export(tmp_path):
    with pytest.raises(simstrata.InputError, match="Unknown setting 'export'"):
        simstrata.sweep("pick_cube", out=tmp_path, export="lerobot", dry_run=True)


@pytest.mark.slow
def test_a_type_checker_knows_the_keywords(tmp_path):
    (tmp_path / "program.py").write_text(
        "import simstrata\n"
        "simstrata.collect('pick_cube', resolution='64x48', cameras=['front'], render=False)\n"
        "simstrata.collect('pick_cube', resolutoin='64x48')\n"
        "simstrata.export('run', 'lerobot', 'out', fps='ten')\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports", "silent", tmp_path / "program.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if ": error:" in line] == ["3", "4"]
