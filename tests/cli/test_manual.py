"""The manual's examples, in the order of reading, and its links."""

import json
import re
import shlex
from pathlib import Path

import pytest

import simstrata

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
def test_the_examples_run(cli, tmp_path):
    text = "".join(
        (DOCS / f"{page}.md").read_text(encoding="utf-8") for page in ("commands", "episodes", "runs")
    )
    examples = [
        block for block in re.findall(r"```(\w+)\n(.*?)```", text, re.S) if "from dask_" not in block[1]
    ]
    names = {}
    for language, example in examples:
        if language == "python":
            exec(example, names)
            continue
        if language == "yaml":
            (tmp_path / "example.yaml").write_text(example)
            example = f"simstrata {'sweep' if 'tasks:' in example else 'collect'} --config example.yaml"
        for line in example.splitlines():
            ran = cli(*shlex.split(line)[1:])
            assert ran.code == 0, f"{line}\n{ran.err}"
    assert len(examples) > 10
    assert (names["depth"] == names["ep"].depth("front", 40)).all()
    assert (names["hidden"] == names["amodal"] & ~names["visible"]).all()


@pytest.mark.slow
def test_the_tutorial_runs(cli, tmp_path):
    text = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    names = {}
    for language, example in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "python":
            exec(example, names)
        elif language == "yaml":
            (tmp_path / example.split()[1]).write_text(example)  # Its first line is a comment that names it.
        elif language == "sh":
            for line in example.splitlines():
                ran = cli(*shlex.split(line)[1:])
                assert ran.code == 0, f"{line}\n{ran.err}"
    assert names["image"].shape == (240, 320, 3)
    assert 0 < names["visible"].sum() < names["amodal"].sum()
    assert (tmp_path / "data/first/lemon/report.html").exists()
    assert json.loads((tmp_path / "data/lerobot/meta/info.json").read_text())["total_episodes"] == 4


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api/*.md"))
    assert set(simstrata.__all__) - set(re.findall(r"^::: simstrata\.(\w+)$", text, re.M)) == set()


@pytest.mark.slow
@pytest.mark.long
def test_the_commands_of_the_skill_run(cli):
    text = (DOCS.parent / "SKILL.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines()
    for line in lines:
        ran = cli(*shlex.split(line)[1:])
        assert ran.code == 0, f"{line}\n{ran.err}"
    assert len(lines) > 10


def test_the_examples_of_jobs_and_sentences_are_understood(cli, tmp_path):
    text = "".join((DOCS / f"{page}.md").read_text(encoding="utf-8") for page in ("jobs", "sentences"))
    (tmp_path / "stacks.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    lines = re.findall(r"^simstrata (run .* --dry-run.*)$", text, re.M)
    assert [cli(*shlex.split(line)).code for line in lines] == [0, 0, 0, 0]


def test_links_between_pages_lead_somewhere():
    for page in (*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
                assert anchor in slugs, f"{page.name}: {name}#{anchor}"
