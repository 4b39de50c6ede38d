"""What a release promises: programs keep working, and stored data keeps opening.

`python tests/release/test_promises.py` adds new names to `interface.txt`. None may ever leave it.
"""

import contextlib
import inspect
import io
import re
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import simstrata
from simstrata.cli.main import COMMANDS, main
from simstrata.episodes.layout import FORMAT_VERSION
from simstrata.runs.settings import CollectSettings

HERE = Path(__file__).parent
INTERFACE = HERE / "interface.txt"


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = f" at {place}" * (parameter.kind == parameter.POSITIONAL_OR_KEYWORD)
        yield f"{name}({parameter.name}{where})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def flags(words):
    with contextlib.redirect_stdout(io.StringIO()) as page, contextlib.suppress(SystemExit):
        main([*words, "--help"])
    name = " ".join(["simstrata", *words])
    text = page.getvalue()
    yield name
    yield from (f"{name} {flag}" for flag in re.findall(r"^[│ ] (?:-\w(?: \S+)?, )?(--[\w-]+)", text, re.M))
    for verb in re.findall(r"^[│ ] +• ([\w-]+)", text, re.M):
        yield from flags([*words, verb])


def interface():
    for name in simstrata.__all__:
        value = getattr(simstrata, name)
        if inspect.isfunction(value):
            yield from parameters(name, value)
            continue
        yield name
        for key, member in (vars(value) if inspect.isclass(value) else {}).items():
            if not key.startswith("_"):
                yield from (
                    parameters(f"{name}.{key}", member) if inspect.isfunction(member) else [f"{name}.{key}"]
                )
    for command in COMMANDS:
        yield from flags(command.split())
    yield from settings("collect", CollectSettings)


def settings(name, kind):
    if isinstance(kind, type) and hasattr(kind, "model_fields"):
        for key, field in kind.model_fields.items():
            yield f"{name}:{key}"
            yield from settings(f"{name}:{key}", field.annotation)
    for argument in get_args(kind):
        yield from settings(name, argument)


def test_no_public_name_has_gone_and_new_ones_are_listed():
    listed = set(INTERFACE.read_text().splitlines())
    offered = set(interface())
    assert {
        "simstrata collect --episodes",
        "simstrata assets add --scale",
        "Episode.rgb(camera at 1)",
    } < listed
    assert not listed - offered, "These were released, and must keep working."
    assert not offered - listed, "Run this file to list these."


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_opens_validates_and_renders(version, tmp_path):
    run = shutil.copytree(HERE / f"format_{version}", tmp_path / "old")
    assert simstrata.validate(run).ok
    (again,) = simstrata.rerender(run, tmp_path, name="new", workers=0)
    old, new = (simstrata.open_dataset(path)[0] for path in (run, again.path))
    assert old.meta["format_version"] == version and old.contacts().num_rows > 0
    (camera,) = old.cameras
    row = old.rows(old.cameras[0])[-1]
    assert old.mask(camera, row, "object").any()
    assert np.array_equal(old.instances(camera, row), new.instances(camera, row))
    np.testing.assert_allclose(old.depth(camera, row), new.depth(camera, row), atol=1e-4)
    assert np.abs(old.rgb(camera, row) - new.rgb(camera, row).astype(float)).mean() < 10


if __name__ == "__main__":
    INTERFACE.touch()
    INTERFACE.write_text("\n".join(sorted({*INTERFACE.read_text().splitlines(), *interface()})) + "\n")
