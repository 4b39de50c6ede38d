"""The manual's API reference, sentences and links. `tests/release/test_manuals.py` follows its pages."""

import re
import shlex
from pathlib import Path

import simstrata

DOCS = Path(__file__).parents[2] / "docs"


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api/*.md"))
    assert set(simstrata.__all__) - set(re.findall(r"^::: simstrata\.(\w+)$", text, re.M)) == set()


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
