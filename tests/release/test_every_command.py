"""Each `simstrata` command of the manual, in its page's order, with fewer and smaller images.

A command is left out only if the page says what it needs, in a comment.
"""

import re
import shlex
import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest
import trimesh
from browsing import serving

import simstrata

ROOT = Path(__file__).parents[2]
WHOLE = ("commands", "episodes", "runs", "tutorial")
"""`test_manual.py` runs these pages as they stand."""
LONG = (
    "families",
    "fleets",
    "grasps",
    "jobs",
    "mimic",
    "mobile-robots",
    "mobility",
    "own-tasks",
    "policies",
    "randomising",
    "realism",
    "teleop",
)
SERVERS = ("view", "ui", "teleop", "grasps annotate")
DRAWING = ("collect", "sweep", "drive", "fleet", "render")
SMALLER = {"--episodes": "1", "--racks": "8", "--duration": "2", "--resolution": "96x54"}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    lines = (line for block in blocks for line in block.splitlines() if line.startswith("simstrata "))
    return [line for line in lines if not re.search(r"#.*\bneeds (the network|an? |Isaac)", line, re.I)]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if page.stem not in WHOLE]


def smaller(words):
    words = [SMALLER.get(before, word) for before, word in zip(["", *words], words, strict=False)]
    more = {"--resolution": "96x54", "--stride": "30"} if words[0] in DRAWING else {}
    more |= {"--duration": "2"} if words[0] == "fleet" else {}
    more |= {"--limit-tasks": "1"} if words[0] == "sweep" else {}
    more |= {"--workers": "0"} if words[0] in (*DRAWING, "mimic", "export", "film") else {}
    if words[0] == "collect" and "--export" in words:
        del more["--stride"]
    return [*words, *(part for pair in more.items() if pair[0] not in words for part in pair)]


def prepare(page, folder, demo):
    """What a page takes its reader to have."""
    from formats.samples import write_captures

    shutil.copytree(ROOT / "examples", folder / "examples")
    if page in ("browser", "exports", "policies", "usd"):
        shutil.copytree(demo, folder / "data/demo/pick_cube")
    if page in ("exports", "policies"):
        simstrata.export(
            demo,
            "lerobot",
            folder / "data" / ("lerobot" if page == "policies" else "real_lerobot"),
            workers=0,
        )
    if page == "policies":
        (folder / "my_module.py").write_text("def act(seen):\n    return [seen['observation.state']] * 300\n")
    if page == "assets":
        trimesh.creation.box((40, 30, 50)).export(folder / "bracket.stl")
    if page == "imports":
        write_captures(folder / "captures/mug", {0: 12})
    if page == "jobs":
        job = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/jobs.md").read_text(encoding="utf-8"), re.S)[1]
        (folder / "stacks.yaml").write_text(re.sub(r"episodes: \d+", "episodes: 1", job))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return simstrata.collect(
        "pick_cube", 1, tmp_path_factory.mktemp("demo"), resolution="64x48", workers=0
    ).path


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.long] * (page.stem in LONG))
        for page in PAGES
        if commands(page)
    ],
)
def test_the_commands_of_a_page_run(page, cli, tmp_path, demo, monkeypatch):
    monkeypatch.setenv("SIMSTRATA_DATA", str(tmp_path / "home"))
    prepare(page.stem, tmp_path, demo)
    for line in commands(page):
        line, _, output = line.partition(" > ")
        words = smaller(shlex.split(line, comments=True)[1:])
        if words[0] in SERVERS or " ".join(words[:2]) in SERVERS:
            with serving(*words) as address, urlopen(address) as answer:
                assert b"<html" in answer.read()
            continue
        ran = cli(*words)
        assert ran.code == 0, f"{line}\n{ran.out}{ran.err}"
        if output:
            (tmp_path / output).write_text(ran.out)
