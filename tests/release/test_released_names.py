"""The names, flags and extras that the released manual showed are all still there."""

import importlib
import inspect
import re
import tomllib
from typing import get_args

import pytest
from manual import FROZEN, RELEASED, ROOT, arguments
from PIL import Image

import simstrata
from simstrata.motion.live import Live
from simstrata.world.sites.map_files import read_map


def listed(name):
    lines = (FROZEN / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def resolve(name):
    """What `from a.b import c` gives for "a.b.c". The last parts may be a class and its member."""
    value = simstrata
    for part in name.split(".")[1:]:
        if inspect.ismodule(value) and not hasattr(value, part):
            importlib.import_module(f"{value.__name__}.{part}")
        value = getattr(value, part)
    return value


def assert_takes(function, shown):
    """`shown` is the leading arguments in order, and then keywords, each with a closing `=`."""
    parameters = inspect.signature(function).parameters
    leading = [name for name in shown if not name.endswith("=")]
    by_either = [name for name, each in parameters.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert by_either[: len(leading)] == leading
    keywords = {name[:-1] for name in shown if name.endswith("=")} - parameters.keys()
    for each in parameters.values():
        if each.kind == each.VAR_KEYWORD:
            typed = get_args(each.annotation)  # Unpack[a TypedDict], where only some keywords are taken.
            keywords -= typed[0].__annotations__.keys() if typed else set(keywords)
    assert keywords == set()


@pytest.fixture(scope="module")
def objects(panda_run, tmp_path_factory):
    """What the manual's tables call `ep`, `occupancy` and so on."""
    folder = tmp_path_factory.mktemp("map")
    Image.new("L", (4, 4), 254).save(folder / "map.png")
    (folder / "map.yaml").write_text(
        "image: map.png\nresolution: 1\norigin: [0, 0, 0]\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    with simstrata.open_episode(panda_run / "episode_000000") as episode:
        yield {
            "ep": episode,
            "entity": episode.entities["cube"],
            "link": next(iter(episode.links.values())),
            "robot": episode.robot("panda"),
            "occupancy": read_map(folder / "map.yaml"),
            "live": Live,
        }


@pytest.mark.parametrize("line", listed("names.txt"))
def test_a_name_resolves_and_takes_its_arguments(line, objects):
    name, _, shown = line.partition("(")
    owner, _, member = name.partition(".")
    if owner == "simstrata":
        value = resolve(name)
    else:
        assert member in dir(objects[owner])
        value = getattr(objects[owner], member) if shown else None
    if shown:
        assert_takes(value, re.findall(r"\w+=?", shown))


@pytest.mark.slow
@pytest.mark.parametrize("line", listed("flags.txt"), ids=lambda line: line.partition(" --")[0])
def test_a_command_offers_its_flags(line, cli):
    help_text = cli(*arguments(line.partition(" --")[0]), "--help").out
    offered = re.findall(r"^[│ ] (?:-\w(?: \S+)?, )?(--[\w-]+)", help_text, re.M)
    assert set(re.findall(r"--[\w-]+", line)) - set(offered) == set()


def test_the_extras_and_make_targets_remain():
    text = "".join(RELEASED.pages.values())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set() < set(re.findall(r"'\.\[(\w+)\]'", text)) <= set(project["optional-dependencies"])
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.M)
    assert set() < set(re.findall(r"^make ([\w-]+)", text, re.M)) <= set(targets)
