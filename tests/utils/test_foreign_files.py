"""No command loses a byte that it did not write, whatever it finds in its folder."""

import random
import re
import shlex
import shutil
from typing import NamedTuple

import pytest
import toys
import trimesh

import simstrata

DROP = f"--task {toys.__file__}:drop --workers 0"
JOB = f"""
kind: collect
task: {toys.__file__}:drop
options: {{x: 0}}
workers: 0
stride: 10
skip_checks: [settles, responds, sees]
video: {{resolution: 64x48, fps: 2, cameras: [front]}}
renders: [{{name: small, resolution: 32x32}}]
exports: [frames]
"""
NAMES = ("notes.txt", "norm_stats.json", "README.md", ".hidden", "mine/deep/ü x.mp4", "a.tmp", "report.html")


class Writer(NamedTuple):
    """Two commands that write into `out`. The second has something to replace or add."""

    first: str
    second: str
    overwrites: bool = False


def exporter(format, source="drop", out="out"):
    command = f"--format {format} --out {out} --workers 0"
    first = f"{source}/episode_000000" if source == "arm" else source
    return Writer(f"export {first} {command}", f"export {source}/episode_000001 {command}", True)


WRITERS = {
    "collect": Writer(f"collect {DROP} --episodes 2 --out out", f"collect {DROP} --episodes 3 --out out"),
    "collect --export": Writer(
        f"collect {DROP} --episodes 2 --export frames --out out",
        f"collect {DROP} --episodes 3 --export frames --out out",
    ),
    "collect --export lerobot": Writer(
        "collect --task pick_cube --no-render --workers 0 --export lerobot --out out",
        "collect --task pick_cube --no-render --workers 0 --export lerobot --out out --episodes 2",
    ),
    "render": Writer(
        f"collect {DROP} --episodes 2 --no-render --out out", "render out --stride 10 --workers 0", True
    ),
    "render --out": Writer(
        "render drop --out out --stride 10 --workers 0", "render drop --out out --stride 15 --workers 0", True
    ),
    "run": Writer("run job.yaml --out out", "run job.yaml --out out --set episodes=2"),
    "import": Writer("import lerobot --out out --workers 0", "import lerobot --out out --workers 0"),
    "review": Writer("review drop --out out --per-page 1 --stride 10", "review drop --out out --stride 10"),
    "report": Writer("report drop --out out", "report arm --out out"),
    "film": Writer(
        "film drop --out out/a.mp4 --cameras front --resolution 64x48 --fps 2 --workers 0",
        "film drop --out out/a.mp4 --cameras front --resolution 48x48 --fps 2 --workers 0",
        True,
    ),
    "map": Writer("map room.glb --out out", "map room.glb --out out --inflate 0.2", True),
    "assets add": Writer("assets add box.stl --name box", "assets add box.stl --name box --mass 0.2", True),
    "eval": Writer(
        *["eval --task pick_cube --policy hold:act --episodes 1 --max-seconds 0.2 --workers 0 --out out"] * 2
    ),
    "merge": Writer("merge lerobot other --out out", "merge other lerobot --out out", True),
    "export --append": Writer(
        "export arm/episode_000000 --format lerobot --out out --workers 0",
        "export arm --format lerobot --out out --workers 0 --append",
    ),
    **{f"export {name}": exporter(name) for name in ("frames", "coco", "bop")},
    **{f"export {name}": exporter(name, "arm") for name in ("lerobot", "lerobot-v2.1", "robomimic")},
    "export to a file": exporter("robomimic", "arm", "out/demo.hdf5"),
    "export usd": Writer(
        *(f"export {task} --format usd --out out" for task in ("pick_cube", "stack_cube")), True
    ),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    toys.collect_drops(folder, 3, stride=10)
    arm = simstrata.collect("pick_cube", 2, folder, name="arm", resolution="32x32", stride=15, workers=0).path
    simstrata.export(arm / "episode_000000", "lerobot", folder / "lerobot", workers=0)
    simstrata.export(arm / "episode_000001", "lerobot", folder / "other", workers=0)
    trimesh.creation.box((0.04, 0.03, 0.05)).export(folder / "box.stl")
    floor = trimesh.creation.box((4, 0.1, 4))
    trimesh.Scene([floor, trimesh.creation.box((1, 2, 1))]).export(folder / "room.glb")
    (folder / "job.yaml").write_text(JOB)
    (folder / "hold.py").write_text("def act(seen):\n    return seen['observation.state']\n")
    return folder


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def look_alike(path, rng):
    """A name that a careless pattern would take for one of the command's."""
    later = re.sub(r"\d(?=\D*$)", "7", path.name)
    return path.with_name(rng.choice([later, f"{path.stem}_old{path.suffix}", f"{path.name}.bak"]))


def plant(out, own, rng):
    """Foreign files and a link, anywhere among the command's own. Gives each one's bytes."""
    planted = {}
    for index in range(8):
        beside = rng.choice(own)
        path = look_alike(beside, rng) if index % 2 else beside.parent / rng.choice(NAMES)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(planted.setdefault(path, rng.randbytes(32)))
    (out.parent / "linked").write_bytes(planted.setdefault(out.parent / "linked", rng.randbytes(32)))
    link = rng.choice(own).with_name("link")
    link.symlink_to(out.parent / "linked")
    return planted | {link: planted[out.parent / "linked"]}


def edit(own, rng):
    """Add to some of the command's files, or put others in their place. Gives what must survive."""
    marks = []
    for path in rng.sample(own, min(len(own), rng.choice([1, 3]))):
        mark = f"# {rng.getrandbits(128):x}\n".encode()
        path.write_bytes(rng.choice([path.read_bytes(), b""]) + mark)
        marks.append(mark)
    return marks


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::simstrata.utils.errors.Notice")
@pytest.mark.parametrize("name", WRITERS)
def test_every_foreign_byte_survives(name, inputs, cli, tmp_path, monkeypatch):
    if "usd" in name:
        pytest.importorskip("pxr")
    writer = WRITERS[name]
    out = tmp_path / "out"
    monkeypatch.setenv("SIMSTRATA_DATA", str(out if name == "assets add" else tmp_path / "home"))
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    ran = cli(*shlex.split(writer.first))
    assert ran.code == 0, ran
    written = shutil.move(out, tmp_path / "written")
    for seed, kind in enumerate(["foreign", "edited", "edited", "no manifest", "only the names"]):
        for flags in (["--overwrite"], []) if writer.overwrites else ([],):
            rng = random.Random(f"{name} {seed} {flags}")
            shutil.copytree(written, out)
            own = [path for path in files_in(out) if not path.relative_to(out).match(".*")]
            own = [path for path in own if ".simstrata" not in path.parts]
            if kind in ("no manifest", "only the names"):
                for folder in list(out.rglob(".simstrata")):
                    shutil.rmtree(folder)
            planted = plant(out, own, rng)
            marks = edit(own, rng) if kind in ("edited", "no manifest") else []
            if kind == "only the names":
                marks = [rng.randbytes(32) for _ in own]
                for path, mark in zip(own, marks, strict=True):
                    path.write_bytes(mark)

            ran = cli(*shlex.split(writer.second), *flags)

            case = f"{kind} {flags}: {ran}"
            assert "Traceback" not in ran.err, case
            if kind == "foreign" and (flags or not writer.overwrites):
                assert ran.code == 0, case
                assert all(path.exists() for path in planted), case
            found = [path.read_bytes() for path in files_in(out)]
            assert [path for path, content in planted.items() if content not in found] == [], case
            assert [mark for mark in marks if not any(mark in content for content in found)] == [], case
            shutil.rmtree(out)
