"""The examples in the pages on commands, episodes and long runs, in the order of reading."""

import re
import shlex
from pathlib import Path

import pytest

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
